"""The commands that list timers and their history."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import click

from timerd.cli import options, output, views
from timerd.cli.command import client_command
from timerd.cli.connection import PAGE_SIZE, Connection
from timerd.cli.options import one_of
from timerd.cli.parsing.click_types import COUNT, NAME
from timerd.cli.proto_json import short_names, to_datetime, to_record
from timerd.cli.time_options import TimeOptions
from timerd_client.v1 import timers_pb2 as pb

_SCREENFUL = 50

_filters = options.combine(
    options.callback_option(),
    click.option("--prefix", type=NAME, metavar="TEXT", help="Only ids that start with this."),
    options.key_option(),
    options.label_option(),
)
_all = click.option("--all", "everything", is_flag=True, help="All of them, on a terminal too.")


class _EnumName(click.Choice[str]):
    """One of an enum's values, typed in any case, with hyphens or as it is printed."""

    def __init__(self, enum: Any) -> None:
        names = short_names(enum.DESCRIPTOR)
        self._numbers = {it.lower().replace("_", "-"): n for n, it in names.items() if n}
        super().__init__(list(self._numbers), case_sensitive=False)

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return self._numbers[super().convert(value.strip().replace("_", "-"), param, ctx)]


class _Extent:
    """How much of a listing to show: --limit, a screenful on a terminal, or else all."""

    def __init__(self, limit: int | None, everything: bool, for_programs: bool) -> None:
        one_of({"--limit": limit, "--all": everything}, required=False)
        self._screenful = output.on_terminal() and not (limit or everything or for_programs)
        self.most = _SCREENFUL if self._screenful else limit
        self.page_size = _SCREENFUL + 1 if self._screenful else min(limit or PAGE_SIZE, PAGE_SIZE)

    def note_more(self, rest: Iterator[object], which: str) -> None:
        if self._screenful and next(rest, None):
            output.print_note(f"These are the {which} {_SCREENFUL}. --limit or --all shows more.")


@client_command(
    "list",
    """
    timerd list --callback carts --limit 10
    timerd list --state retrying
    timerd list --label user=42
    timerd list --before 'tomorrow 6am' --json
    """,
)
@_filters
@click.option(
    "--state",
    type=_EnumName(pb.TimerState),
    metavar="STATE",
    help="Only waiting, due, blocked, in-flight, retrying or paused ones.",
)
@click.option("--from", "start", metavar="TIME", help="Only deadlines at or after this.")
@click.option("--before", metavar="TIME", help="Only deadlines before this.")
@click.option("--until", metavar="TIME", help="Only deadlines up to this, or to this day's end.")
@click.option("--limit", type=COUNT, help="Only this many, soonest first, also with --prefix.")
@_all
@click.option("--ids", is_flag=True, help="Print just the ids.")
def list_timers(
    daemon: Connection,
    prefix: str | None,
    start: str | None,
    before: str | None,
    until: str | None,
    limit: int | None,
    everything: bool,
    ids: bool,
    **filters: Any,
) -> None:
    """Show timers, by deadline, or with --prefix by id.

    A table on a terminal has the first 50. Anywhere else, and with --all, --ids or --json, every
    timer is listed.
    """
    extent, times = _Extent(limit, everything, ids or daemon.as_json), TimeOptions(daemon)
    one_of({"--ids": ids, "--json": daemon.as_json}, required=False)
    request = pb.ListRequest(
        id_prefix=prefix,
        deadline_from=times.read("--from", start),
        deadline_before=times.end(before, until),
        page_size=extent.page_size,
        soonest_first=bool(limit),
        omit_payloads=not daemon.as_json,
        **filters,
    )
    found = daemon.pages("List", request, "timers", ahead=not extent.most)
    timers = islice(found, extent.most)
    if daemon.as_json:
        output.print_json(map(to_record, timers))
    elif ids:
        output.print_lines(map(_id_on_one_line, timers))
    elif not views.print_timers(timers, daemon.now()):
        output.print_note("No timers found.")
    extent.note_more(found, "first" if prefix else "soonest")


def _id_on_one_line(timer: pb.Timer) -> str:
    # Its parts would read as the ids of other timers.
    if "\n" in timer.id or "\r" in timer.id:
        raise click.ClickException(f"the id {timer.id!r} has a line break: use --json, not --ids")
    return timer.id


@client_command(
    "history",
    """
    timerd history cart-42
    timerd history --callback invoices --limit 20
    timerd history --outcome dead --from yesterday
    timerd history --prefix cart- --from '2h ago' --json
    """,
)
@options.id_argument(required=False)
@_filters
@click.option(
    "--outcome",
    type=_EnumName(pb.Outcome),
    metavar="OUTCOME",
    help="Only delivered, failed, timed-out, disconnected, handed-back, dead, dropped, folded, "
    "cancelled or replaced ones.",
)
@click.option(
    "--from", "--since", "start", metavar="TIME", help="Only at or after this: 2h, 9am, yesterday."
)
@click.option("--before", metavar="TIME", help="Only before this.")
@click.option("--until", metavar="TIME", help="Only up to this, or to this day's end.")
@click.option("--limit", type=COUNT, help="Only this many.")
@_all
def history(
    daemon: Connection,
    prefix: str | None,
    start: str | None,
    before: str | None,
    until: str | None,
    limit: int | None,
    everything: bool,
    **filters: Any,
) -> None:
    """Show whether events fired, when, and what the receiver said. Newest first.

    A table on a terminal has the latest 50. Anywhere else, and with --all or --json, every entry
    is listed.
    """
    extent, times = _Extent(limit, everything, daemon.as_json), TimeOptions(daemon, looks_back=True)
    first, end = times.read("--from", start), times.end(before, until)
    if first and end and to_datetime(first) >= to_datetime(end):
        span = " to ".join(output.format_time(to_datetime(it)) for it in (first, end))
        raise click.UsageError(f"There is no time from {span}. Give whole dates, in order.")
    request = pb.HistoryRequest(
        id_prefix=prefix, time_from=first, time_before=end, limit=extent.page_size, **filters
    )
    found = daemon.pages("History", request, "entries", ahead=not extent.most)
    entries = map(to_record, islice(found, extent.most))
    daemon.show_all(entries, views.HISTORY_COLUMNS, "No entries found.")
    extent.note_more(found, "latest")
    if not daemon.as_json:
        oldest = to_datetime(daemon.call("History", pb.HistoryRequest(limit=1)).reaches_back_to)
        output.print_note(f"History reaches back to {output.format_time(oldest)}.")
