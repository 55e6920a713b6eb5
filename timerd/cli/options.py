"""Options and arguments that several commands take."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from typing import IO, Any, TypeVar

import click

from timerd.cli.completion import callback_names, timer_ids
from timerd.cli.output import print_note
from timerd.cli.parsing.click_types import DURATION, HEADER, LABEL, NAME, TEXT, Parsed, parse_count
from timerd.cli.parsing.values import looks_like_more_labels, merge_labels
from timerd.cli.parsing.zones import parse_zone
from timerd.cli.schedule_request import parse_max_attempts, payload_limit
from timerd.cli.text import quoted
from timerd.common.webhook_methods import METHODS

F = TypeVar("F", bound=Callable[..., Any])


def _zone(text: str) -> tzinfo:
    zone = parse_zone(text)
    if re.fullmatch(r"Etc/GMT[+-][1-9].*|EST|MST", str(zone)):  # names that mislead
        offset = timezone(datetime.now(zone).utcoffset() or timedelta())
        print_note(f"The zone {zone} is {offset} all year.")
    return zone


ZONE = Parsed("zone", _zone)


def combine(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


when_options = combine(
    click.option("--in", "delay", type=DURATION, help="After this long: 90s, 1h30m, '2 days'."),
    click.option("--at", metavar="TIME", help="At this time: '2030-03-01 09:00', 'tomorrow 9am'."),
)
recurrence_options = combine(
    click.option("--every", type=DURATION, help="Recur at this fixed rate."),
    click.option("--gap", type=DURATION, help="Recur this long after each run ends."),
    click.option("--cron", type=NAME, metavar="EXPR", help="Recur by cron: '0 9 * * MON'."),
    click.option(
        "--rrule",
        type=NAME,
        metavar="RULE",
        multiple=True,
        callback=lambda _context, _option, lines: "\n".join(lines) or None,
        help="Recur by RFC 5545: 'FREQ=WEEKLY;BYDAY=TU'. Repeat for DTSTART, RDATE and EXDATE.",
    ),
    click.option("--offset", type=DURATION, help="Move each run: -15m is 15 minutes before."),
    click.option(
        "--timezone",
        type=ZONE,
        help="The zone of --cron and --rrule (default UTC), of --every in whole days, "
        "and of times without one (default local).",
    ),
    click.option("--until", metavar="TIME", help="No run is later. A bare date includes that day."),
)
payload_options = combine(
    click.option("--payload", type=TEXT, help="The payload."),
    click.option(
        "--payload-file",
        type=click.File("rb"),
        metavar="FILE",
        help="Take the payload from a file, byte for byte. - is standard input.",
    ),
)
payload_only_option = click.option(
    "--payload-only", is_flag=True, help="Print just the payload. Unchanged, but on a terminal."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Only count them. Change nothing.")
header_option = click.option(
    "--header", "-H", "headers", type=HEADER, multiple=True, help="A header. Repeat for more."
)
method_option = click.option(
    "--method",
    type=click.Choice(METHODS, case_sensitive=False),
    metavar="METHOD",
    help="For a webhook: POST (the default), PUT, PATCH, DELETE or GET.",
)
retry_options = combine(
    click.option(
        "--max-attempts",
        type=Parsed("N", lambda text: parse_max_attempts(text, parse_count)),
        help="Attempts before an event becomes a dead letter, or 'unlimited'. Default 25.",
    ),
    click.option("--min-backoff", type=DURATION, help="The first wait to retry. Default 1s."),
    click.option("--max-backoff", type=DURATION, help="The longest wait to retry. Default 1h."),
)
request_id_options = combine(
    click.option(
        "--request-id", type=NAME, metavar="ID", help="Makes the command safe to run again."
    ),
    click.option(
        "--dedupe-for",
        type=DURATION,
        help="Remember --request-id this long. Default 60s, most 30d.",
    ),
)


def request_id_fields(request_id: str | None, dedupe_for: timedelta | None) -> dict[str, Any]:
    """The client makes up a request id where there is none, so the daemon would not object."""
    if dedupe_for is not None and not request_id:
        raise click.UsageError("--dedupe-for needs --request-id, which is what it remembers.")
    return {"request_id": request_id, "dedupe_for": dedupe_for}


def one_of(choices: Mapping[str, object], *, required: bool = True) -> None:
    """Fails if several of `choices` are given, or none if `required`. Keys are as users type."""
    given = [name for name, value in choices.items() if value is not None and value is not False]
    if len(given) > 1:
        raise click.UsageError(f"Give {given[0]} or {given[1]}, but not both.")
    if required and not given:
        *others, last = choices
        raise click.UsageError(f"Give {', '.join(others)} or {last}.")


def read_payload(text: str | None, file: IO[bytes] | None) -> bytes | None:
    one_of({"--payload": text, "--payload-file": file}, required=False)
    if file is None:
        return None if text is None else text.encode()
    most_bytes, too_large = payload_limit()
    if len(payload := file.read(most_bytes + 1)) > most_bytes:
        raise click.BadParameter(too_large, param_hint="'--payload-file'")
    return payload


def expand_stdin(words: Sequence[str]) -> Iterator[str]:
    """The arguments, with the lines of standard input in the place of "-"."""
    for word in words:
        if word != "-":
            yield word
            continue
        for number, line in enumerate(sys.stdin.buffer, 1):
            try:
                text = line.decode("utf-8-sig").rstrip("\r\n")
            except UnicodeDecodeError:
                raise click.ClickException(f"standard input, line {number}: not UTF-8") from None
            if text:
                yield text


def id_argument(**how: Any) -> Callable[[F], F]:
    return click.argument("id", type=NAME, shell_complete=timer_ids, **how)


def callback_option(help: str = "Only this callback's.") -> Callable[[F], F]:
    return click.option("--callback", type=NAME, shell_complete=callback_names, help=help)


def key_option(help: str = "Only those with this key.") -> Callable[[F], F]:
    return click.option("--key", type=NAME, metavar="KEY", help=help)


def label_option(
    help: str = "Only those with this label. Repeat: all must match.",
) -> Callable[[F], F]:
    return click.option("--label", "labels", type=LABEL, multiple=True, callback=_labels, help=help)


def _labels(
    ctx: click.Context, _: click.Parameter, pairs: Sequence[tuple[str, str]]
) -> dict[str, str]:
    try:
        labels = merge_labels(pairs)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    for name, value in labels.items():
        if looks_like_more_labels(value) and not ctx.resilient_parsing:
            print_note(f"Read {quoted(value)} as the value of {name}. For more, repeat --label.")
    return labels
