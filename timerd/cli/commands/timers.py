"""The commands that set and change timers, and show one."""

from collections.abc import Iterator
from datetime import timedelta, tzinfo
from itertools import islice
from operator import itemgetter
from typing import IO, Any

import click

from timerd.cli import options, output, schedule_request, views
from timerd.cli.command import client_command
from timerd.cli.completion import callback_names, timer_ids
from timerd.cli.connection import Connection
from timerd.cli.options import one_of
from timerd.cli.parsing.click_types import COUNT, DURATION, NAME
from timerd.cli.proto_json import Record, short_names, to_record
from timerd.cli.text import quoted
from timerd.cli.time_options import TimeOptions, read_series_options
from timerd_client.v1 import timers_pb2 as pb

_BATCH_IDS = 5000
_OUTCOME_VERBS = {
    pb.SCHEDULE_OUTCOME_CREATED: "Created",
    pb.SCHEDULE_OUTCOME_REPLACED: "Replaced",
    pb.SCHEDULE_OUTCOME_KEPT: "Kept",
}

_whole_callback = options.callback_option("All timers of this callback.")


@client_command(
    "schedule",
    """
    timerd schedule reminders --in 90s --payload 'tea is ready'
    timerd schedule carts --id cart-42 --at 'tomorrow 9am' --payload-file cart.json
    timerd schedule https://shop.example/due --in 2h -H 'Content-Type: application/json'
    timerd schedule index --id doc-7 --in 2s --if-exists replace --max-wait 30s
    timerd schedule report --id weekly --cron '0 9 * * MON' --timezone Europe/Berlin
    timerd schedule remind --rrule 'FREQ=WEEKLY;BYDAY=TU' --at '9am Europe/Berlin' --offset -15m
    timerd schedule orders --in 0 --key order-7 --label user=42 --payload paid
    """,
)
@click.argument("target", metavar="CALLBACK_OR_URL", type=NAME, shell_complete=callback_names)
@options.when_options
@options.recurrence_options
@click.option("--id", type=NAME, metavar="ID", help="Without it, the daemon makes one.")
@options.key_option("Events with the same key go out one at a time, in deadline order.")
@options.label_option("A label to find it by. Repeat for up to 8.")
@options.payload_options
@options.header_option
@options.method_option
@click.option(
    "--if-exists",
    type=click.Choice(["fail", "replace", "keep"], case_sensitive=False),
    default="fail",
    metavar="ACTION",
    help="If the id is taken: fail (the default), replace or keep.",
)
@click.option(
    "--max-wait", type=DURATION, help="With replace: fire this soon after the first call."
)
@click.option("--jitter", type=DURATION, help="Put each run off by a random part of this.")
@click.option("--max-runs", type=COUNT, help="End the series after this many runs.")
@click.option("--max-concurrent", type=COUNT, help="Runs in flight at once. Default 1.")
@click.option("--catch-up", is_flag=True, help="Deliver each missed run, instead of folding them.")
@click.option("--max-lateness", type=DURATION, help="Drop a run that cannot start within this.")
@options.retry_options
@options.request_id_options
def schedule(
    daemon: Connection,
    target: str,
    payload: str | None,
    payload_file: IO[bytes] | None,
    headers: tuple[tuple[str, str], ...],
    if_exists: str,
    request_id: str | None,
    dedupe_for: timedelta | None,
    **fields: Any,
) -> None:
    """Set a timer that fires once, or recurs.

    It is aimed at a callback name, which subscribers listen on, or at a webhook URL.
    With --every, --gap, --cron or --rrule, --in and --at say when the series starts.
    """
    zone, fields = fields["timezone"], schedule_request.given(fields)
    try:
        schedule_request.check_when(fields)
        schedule_request.set_target(fields, target)
    except schedule_request.OptionError as error:
        raise click.UsageError(error.usage) from None
    schedule_request.nest_retry(fields)
    read_series_options(daemon, fields, "at")
    request = pb.ScheduleRequest(
        **fields,
        **options.request_id_fields(request_id, dedupe_for),
        payload=options.read_payload(payload, payload_file),
        headers=dict(headers),
        if_exists=f"IF_EXISTS_{if_exists.upper()}",
    )
    now = None if daemon.as_json else daemon.now()
    reply = daemon.call("Schedule", request)
    if now is None:
        output.print_json([to_record(reply)])
        return
    output.print_text(
        f"{_OUTCOME_VERBS[reply.outcome]} {reply.id}{views.format_due(reply, now, zone)}"
    )
    if reply.outcome == pb.SCHEDULE_OUTCOME_KEPT:
        return  # the stored series may have another rule
    if fields.keys() & schedule_request.SERIES_RULES:
        output.print_text(views.describe_series(request, reply))
    if request.cron and not zone and not schedule_request.cron_zone(request.cron):
        output.print_note("Read --cron in UTC. --timezone names another zone.")


@client_command(
    "reschedule",
    """
    timerd reschedule cart-42 --in 10m
    timerd reschedule cart-42 --at 'friday 17:00'
    """,
)
@options.id_argument()
@options.when_options
@click.option(
    "--timezone", type=options.ZONE, help="The zone of a time without one. Default local."
)
@options.request_id_options
def reschedule(
    daemon: Connection,
    id: str,
    delay: timedelta | None,
    at: str | None,
    timezone: tzinfo | None,
    **once: Any,
) -> None:
    """Move a timer's deadline, and change nothing else."""
    when = TimeOptions(daemon, timezone).when(delay, at)
    request = pb.RescheduleRequest(id=id, **when, **options.request_id_fields(**once))
    now = None if daemon.as_json else daemon.now()
    reply = daemon.call("Reschedule", request)
    if now is None:
        output.print_json([{"id": id} | to_record(reply)])
    else:
        output.print_text(f"Rescheduled {id}{views.format_due(reply, now, timezone)}")


@client_command(
    "preview",
    """
    timerd preview '0 9 * * MON-FRI' --timezone Europe/Berlin
    timerd preview --every 90m --start 'tomorrow 8:00' --count 3
    timerd preview --rrule 'FREQ=MONTHLY;BYDAY=-1FR;BYHOUR=9' --offset -1h
    """,
)
@click.argument("expression", metavar="[CRON]", type=NAME, required=False)
@options.recurrence_options
@click.option("--start", "--from", metavar="TIME", help="List the runs after this. Default now.")
@click.option("--at", metavar="TIME", help="The start of --rrule, as for schedule.")
@click.option("--count", type=COUNT, help="How many runs. Default 10.")
def preview(daemon: Connection, expression: str | None, **fields: Any) -> None:
    """Say a recurrence in words, and list its coming runs. Nothing is stored."""
    one_of(
        {"CRON": expression} | {f"--{it}": fields[it] for it in ("cron", "every", "gap", "rrule")}
    )
    one_of({"--at": fields["at"], "--start": fields["start"]}, required=False)
    if fields["at"] and not fields["rrule"]:
        raise click.UsageError("--at is the start of --rrule. For other series, give --start.")
    zone, fields = (
        fields["timezone"],
        schedule_request.given(fields | {"cron": fields["cron"] or expression}),
    )
    read_series_options(daemon, fields, "at" if "at" in fields else "start")
    reply = daemon.call("Preview", pb.PreviewRequest(start=fields.pop("deadline", None), **fields))
    if daemon.as_json:
        output.print_json([to_record(reply)])
    else:
        views.print_preview(reply, daemon.now(), zone)


@client_command(
    "cancel",
    """
    timerd cancel cart-42 cart-43
    timerd cancel --callback carts --prefix cart-4 --dry-run
    timerd cancel --label user=42
    timerd list --state retrying --ids | timerd cancel -
    """,
)
@click.argument("ids", metavar="[ID]...", type=NAME, nargs=-1, shell_complete=timer_ids)
@_whole_callback
@click.option(
    "--prefix", "id_prefix", type=NAME, metavar="TEXT", help="All timers whose id starts with this."
)
@options.key_option("All timers with this key.")
@options.label_option("All timers with this label. Repeat: all must match.")
@options.dry_run_option
@options.request_id_options
def cancel(
    daemon: Connection,
    ids: tuple[str, ...],
    dry_run: bool,
    request_id: str | None,
    dedupe_for: timedelta | None,
    **filters: Any,
) -> None:
    """Cancel timers. The ID - reads ids from standard input, one to a line.

    \b
    CANCELLED  The coming run was never sent, and never will be.
    TOO_LATE   The run has been sent, or may have been. No retry or later run follows.
    NOT_FOUND  There is no such timer.
    """
    a_filter = "a filter (--callback, --prefix, --key, --label)"
    one_of({"ID": ids or None, a_filter: any(filters.values())})
    if ids and dry_run:
        raise click.UsageError(f"--dry-run needs {a_filter}. For an ID, see timerd get.")
    once = options.request_id_fields(request_id, dedupe_for)
    if ids:
        columns = {"ID": itemgetter("id"), "OUTCOME": itemgetter("outcome")}
        each = options.expand_stdin(ids)
        records = _cancel_once(daemon, each, once) if request_id else _cancel_each(daemon, each)
        daemon.show_all(records, columns, "No ids were given.")
        return
    if dedupe_for is not None:
        raise click.UsageError("--dedupe-for needs one ID, not a filter.")
    request_id = None if dry_run else request_id  # or the real run would be refused as another
    request = pb.CancelManyRequest(dry_run=dry_run, request_id=request_id, **filters)
    reply = daemon.call("CancelMany", request)
    did = "Would cancel" if dry_run else "Cancelled"
    late = f"; too late for {reply.too_late:,} more, already sent" if reply.too_late else ""
    daemon.show(to_record(reply), f"{did} {output.plural(reply.cancelled, 'timer')}{late}")


def _cancel_once(daemon: Connection, ids: Iterator[str], once: Record) -> Iterator[Record]:
    first = list(islice(ids, 2))
    if len(first) > 1:
        raise click.UsageError("--request-id names one call: give one ID with it.")
    for id in first:
        yield {"id": id} | to_record(daemon.call("Cancel", pb.CancelRequest(id=id, **once)))


def _cancel_each(daemon: Connection, ids: Iterator[str]) -> Iterator[Record]:
    outcomes = short_names(pb.CancelOutcome.DESCRIPTOR)
    failures = []
    while batch := list(islice(ids, _BATCH_IDS)):
        operation = pb.Operation(cancel_columns=pb.Columns(ids=batch))
        (result,) = daemon.call("Batch", pb.BatchRequest(operations=[operation])).results
        if result.HasField("error"):
            raise click.ClickException(result.error.message)
        for row, (id, outcome) in enumerate(zip(batch, result.columns.outcomes, strict=True)):
            if outcome:
                yield {"id": id, "outcome": outcomes[outcome]}
            else:
                failures.append(f"{quoted(id)}: {result.columns.errors[row].message}")
    if failures:
        raise click.ClickException(f"{output.plural(len(failures), 'id')} refused; {failures[0]}")


@client_command(
    "purge",
    """
    timerd purge --label user=42 --dry-run
    timerd purge --label user=42
    timerd purge cart-42
    """,
)
@options.id_argument(required=False)
@options.label_option("All with this label. Repeat: all must match.")
@options.dry_run_option
def purge(daemon: Connection, id: str | None, labels: dict[str, str], dry_run: bool) -> None:
    """Erase the timers, dead letters and history of an ID or of labels, for good.

    It covers one namespace, and needs the admin role.
    """
    if not id and not labels:
        raise click.UsageError("Give ID or --label.")
    reply = daemon.call("Purge", pb.PurgeRequest(id=id, labels=labels, dry_run=dry_run))
    did = "Would purge" if dry_run else "Purged"
    daemon.show(to_record(reply), f"{did} {views.format_erased(reply)}")
    if id and "=" in id and not reply.ListFields():
        output.print_note(f"Read {quoted(id)} as an id. A label needs --label.")


@client_command(
    "pause",
    """
    timerd pause weekly
    timerd pause --callback invoices
    """,
)
@options.id_argument(required=False)
@_whole_callback
def pause(daemon: Connection, id: str | None, callback: str | None) -> None:
    """Hold back a timer, or all timers of a callback. Attempts in flight can finish."""
    record, name = _subject(id, callback)
    daemon.client().pause(**record)
    daemon.show(record | {"paused": True}, f"Paused {name}")


@client_command(
    "resume",
    """
    timerd resume weekly
    timerd resume --callback invoices
    """,
)
@options.id_argument(required=False)
@_whole_callback
def resume(daemon: Connection, id: str | None, callback: str | None) -> None:
    """Undo a pause. What fell due meanwhile fires, as it would after downtime."""
    record, name = _subject(id, callback)
    daemon.client().resume(**record)
    daemon.show(record | {"paused": False}, f"Resumed {name}")


def _subject(id: str | None, callback: str | None) -> tuple[Record, str]:
    one_of({"ID": id, "--callback": callback})
    return ({"id": id}, id) if id else ({"callback": callback}, f"the callback {callback}")


@client_command("run-now", "timerd run-now weekly")
@options.id_argument()
def run_now(daemon: Connection, id: str) -> None:
    """Make a one-shot timer due now, or give a series one extra run."""
    daemon.client().run_now(id)
    daemon.show({"id": id}, f"{id} is due now")


@client_command(
    "get",
    """
    timerd get cart-42
    timerd get cart-42 --payload-only > cart.json
    """,
)
@options.id_argument()
@options.payload_only_option
def get(daemon: Connection, id: str, payload_only: bool) -> None:
    """Show one timer, with its attempts and last error. If it is gone, say what became of it."""
    views.print_details(daemon, daemon.call("Get", pb.GetRequest(id=id)).timer, payload_only)
