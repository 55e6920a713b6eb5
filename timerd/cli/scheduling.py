"""schedule, reschedule and preview."""

import time
from datetime import UTC, datetime, timedelta, tzinfo
from typing import IO, Any

import click
from google.protobuf.timestamp_pb2 import Timestamp

from timerd.cli import options
from timerd.cli.command import callback_names, client_command, timer_ids
from timerd.cli.connection import Connection
from timerd.cli.options import COUNT, NAME, ZONE, TimeOptions, choose
from timerd.cli.output import print_json, print_table, remark, say, show_distance, show_time
from timerd.cli.records import to_datetime, to_duration, to_record
from timerd.cli.series import own_zone, series_zone
from timerd.cli.values import DURATION
from timerd.cli.zones import parse_zone
from timerd_client.v1 import timers_pb2 as pb

_DONE = {
    pb.SCHEDULE_OUTCOME_CREATED: "Created",
    pb.SCHEDULE_OUTCOME_REPLACED: "Replaced",
    pb.SCHEDULE_OUTCOME_KEPT: "Kept",
}


@client_command(
    "schedule",
    """
    timerd schedule reminders --in 90s --payload 'tea is ready'
    timerd schedule carts --id cart-42 --at 'tomorrow 9am' --payload-file cart.json
    timerd schedule https://shop.example/due --in 2h -H 'Content-Type: application/json'
    timerd schedule index --id doc-7 --in 2s --if-exists replace --max-wait 30s
    timerd schedule report --id weekly --cron '0 9 * * MON' --timezone Europe/Berlin
    """,
)
@click.argument("target", metavar="CALLBACK_OR_URL", type=NAME, shell_complete=callback_names)
@options.when_options
@options.recurrence_options
@click.option("--id", type=NAME, metavar="ID", help="Without it, the daemon makes one.")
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
@click.option("--max-concurrent", type=COUNT, help="Runs that may be out at once. Default 1.")
@click.option("--catch-up", is_flag=True, help="Deliver each missed run, instead of folding them.")
@click.option("--max-lateness", type=DURATION, help="Drop a run that cannot start within this.")
@options.retry_options
@click.option("--request-id", type=NAME, metavar="ID", help="Makes the command safe to run again.")
def schedule(
    daemon: Connection,
    target: str,
    delay: timedelta | None,
    at: str | None,
    payload: str | None,
    payload_file: IO[bytes] | None,
    headers: tuple[tuple[str, str], ...],
    method: str | None,
    if_exists: str,
    **fields: Any,
) -> None:
    """Set a timer that fires once, or recurs.

    It is aimed at a callback name, which subscribers listen on, or at a webhook URL.
    With --every, --gap or --cron, --in and --at say when the series starts.
    """
    rules = {f"--{name}": fields[name] for name in ("every", "gap", "cron")}
    if delay is None and at is None:
        choose({"--in": None, "--at": None} | rules)
    if "://" in target:
        fields["webhook"] = pb.Webhook(url=target, method=method)
    elif method:
        raise click.UsageError("--method needs a webhook URL as the target.")
    else:
        fields["callback"] = target
    zone = fields["timezone"]
    retry = options.take_retry(fields)
    choose({"--in": delay, "--at": at}, required=False)
    deadline, fields = _read_series(daemon, "--at", at, fields)
    request = pb.ScheduleRequest(
        delay=to_duration(delay),
        deadline=deadline,
        **fields,
        payload=options.read_payload(payload, payload_file),
        headers=dict(headers),
        if_exists=f"IF_EXISTS_{if_exists.upper()}",
        retry=retry,
    )
    now = None if daemon.as_json else daemon.now()
    reply = daemon.call("Schedule", request)
    if now is None:
        print_json([to_record(reply)])
        return
    say(f"{_DONE[reply.outcome]} {reply.id}{_due(reply, now, zone)}")
    if reply.outcome == pb.SCHEDULE_OUTCOME_KEPT:
        return  # the stored series may have another rule
    if request.cron or request.HasField("every") or request.HasField("gap"):
        say(_in_words(request))
    if request.cron and not zone and not own_zone(request.cron):
        remark("Read --cron in UTC. --timezone names another zone.")


@client_command(
    "reschedule",
    """
    timerd reschedule cart-42 --in 10m
    timerd reschedule cart-42 --at 'friday 17:00'
    """,
)
@click.argument("id", type=NAME, shell_complete=timer_ids)
@options.when_options
@click.option("--timezone", type=ZONE, help="The zone of a time without one. Default local.")
def reschedule(
    daemon: Connection, id: str, delay: timedelta | None, at: str | None, timezone: tzinfo | None
) -> None:
    """Move a timer's deadline, and change nothing else."""
    choose({"--in": delay, "--at": at})
    request = pb.RescheduleRequest(id=id, **TimeOptions(daemon, timezone).when(delay, at))
    now = None if daemon.as_json else daemon.now()
    reply = daemon.call("Reschedule", request)
    if now is None:
        print_json([{"id": id} | to_record(reply)])
    else:
        say(f"Rescheduled {id}{_due(reply, now, timezone)}")


@client_command(
    "preview",
    """
    timerd preview '0 9 * * MON-FRI' --timezone Europe/Berlin
    timerd preview --every 90m --start 'tomorrow 8:00' --count 3
    """,
)
@click.argument("expression", metavar="[CRON]", type=NAME, required=False)
@options.recurrence_options
@click.option("--start", "--from", metavar="TIME", help="List the runs after this. Default now.")
@click.option("--count", type=COUNT, help="How many runs. Default 10.")
def preview(daemon: Connection, expression: str | None, start: str | None, **fields: Any) -> None:
    """Say a recurrence in words, and list its coming runs. Nothing is stored."""
    choose({"CRON": expression} | {f"--{it}": fields[it] for it in ("cron", "every", "gap")})
    zone = fields["timezone"]
    fields["cron"] = fields["cron"] or expression
    after, fields = _read_series(daemon, "--start", start, fields)
    reply = daemon.call("Preview", pb.PreviewRequest(start=after, **fields))
    if daemon.as_json:
        print_json([to_record(reply)])
        return
    if reply.timezone:
        zone = parse_zone(reply.timezone)
    now, runs = daemon.now(), [to_datetime(deadline) for deadline in reply.deadlines]
    say(reply.description)
    columns = {
        "DAY": lambda run: f"{run.astimezone(zone):%a}",
        "DEADLINE": lambda run: show_time(run, zone),
    }
    if any(show_time(run) != show_time(run, zone) for run in runs):
        columns["LOCAL"] = lambda run: show_time(run)
    if not print_table(columns | {"DUE": lambda run: show_distance(run, now)}, runs):
        remark("No run is to come.")
    elif runs[0] < now - timedelta(minutes=1):
        remark("A new series skips its runs from over a minute ago, unless it has --catch-up.")


def _read_series(
    daemon: Connection, flag: str, start: str | None, fields: dict[str, Any]
) -> tuple[Timestamp | None, dict[str, Any]]:
    """The start, and `fields` with the values of `recurrence_options` as a request takes them."""
    choose({f"--{name}": fields[name] for name in ("every", "gap", "cron")}, required=False)
    cron, every, given = fields["cron"], fields["every"], fields["timezone"]
    try:
        day_zone = (own_zone(cron) or given or UTC) if cron else given
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="'--cron'") from None
    times = TimeOptions(daemon, given)
    first = times.read(flag, start, day_zone=day_zone)
    of_start, is_local = times.reader.written_zone, times.reader.assumed_zone
    zone = series_zone(cron, every, given, of_start)
    until = times.read("--until", fields["until"], day_zone=day_zone or of_start, last=True)
    if every and not zone and (given or (is_local and time.daylight)):
        remark(
            "This --every counts real time, and so moves when the clocks change. "
            "--cron, or whole days with --timezone, keep the local time."
        )
    return first, fields | {"timezone": zone and str(zone), "until": until}


def _in_words(request: pb.ScheduleRequest) -> str:
    # Not by Preview, which refuses some rules that a stored series can be declared again with.
    from timerd.recurrence.rule import Recurrence  # slow to import, and most timers run once

    rule = Recurrence(
        every_us=request.every.ToMicroseconds(),
        gap_us=request.gap.ToMicroseconds(),
        cron=request.cron,
        timezone=request.timezone,
    )
    return rule.checked().describe()


def _due(
    reply: pb.ScheduleResponse | pb.RescheduleResponse, now: datetime, zone: tzinfo | None
) -> str:
    if not reply.HasField("deadline"):
        return ""
    deadline = to_datetime(reply.deadline)
    return f", due {show_time(deadline, zone)} ({show_distance(deadline, now)})"
