"""get, list, history and stats."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import accumulate, islice
from operator import attrgetter, itemgetter

import click
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from timerd.cli import output
from timerd.cli.command import callback_names, client_command, timer_ids
from timerd.cli.connection import PAGE_SIZE, Connection
from timerd.cli.options import COUNT, NAME, TimeOptions, choose, payload_only_option
from timerd.cli.output import remark, show_distance, show_duration, show_size, show_time
from timerd.cli.records import Record, short_names, to_datetime, to_record
from timerd_client.v1 import timers_pb2 as pb

_SCREENFUL = 50
_STATES = short_names(pb.TimerState.DESCRIPTOR)


@client_command(
    "get",
    """
    timerd get cart-42
    timerd get cart-42 --payload-only > cart.json
    """,
)
@click.argument("id", type=NAME, shell_complete=timer_ids)
@payload_only_option
def get(daemon: Connection, id: str, payload_only: bool) -> None:
    """Show one timer, with its attempts and last error."""
    print_one(daemon, daemon.call("Get", pb.GetRequest(id=id)).timer, payload_only)


def print_one(daemon: Connection, thing: pb.Timer | pb.DeadLetter, payload_only: bool) -> None:
    choose({"--payload-only": payload_only, "--json": daemon.as_json}, required=False)
    if payload_only:
        output.print_payload(thing.payload)
    elif daemon.as_json:
        output.print_json([to_record(thing)])
    else:
        fields = _describe(thing, daemon.now())
        fields.pop("payload", None)  # it goes last, as it can be long
        fields["payload"] = output.show_payload(thing.payload)
        output.print_fields(fields)


def _describe(message: Message, now: datetime) -> Record:
    fields: Record = {}
    for field, value in message.ListFields():
        match field.name, value:
            case "retry", _:
                fields |= _describe(value, now)
            case name, Timestamp():
                instant = to_datetime(value)
                fields[name] = f"{show_time(instant)} ({show_distance(instant, now)})"
            case name, Duration():
                fields[name] = show_duration(value.ToTimedelta())
            case "state", _:
                fields["state"] = _STATES[value]
            case "header_names", _:
                fields["headers"] = ", ".join(value)
            case "payload_size", _:
                fields["payload_size"] = show_size(value)
            case "max_attempts", -1:
                fields["max_attempts"] = "unlimited"
            case name, _:
                fields[name] = "yes" if value is True else value
    return fields


@client_command(
    "list",
    """
    timerd list --callback carts --limit 10
    timerd list --state retrying
    timerd list --before 'tomorrow 6am' --json
    """,
)
@click.option("--callback", type=NAME, shell_complete=callback_names, help="Only this callback's.")
@click.option("--prefix", type=NAME, metavar="TEXT", help="Only ids that start with this.")
@click.option(
    "--state",
    type=click.Choice(
        [name.lower().replace("_", "-") for number, name in _STATES.items() if number],
        case_sensitive=False,
    ),
    metavar="STATE",
    help="Only waiting, due, in-flight, retrying or paused ones.",
)
@click.option("--from", "start", metavar="TIME", help="Only deadlines at or after this.")
@click.option("--before", metavar="TIME", help="Only deadlines before this.")
@click.option("--until", metavar="TIME", help="Only deadlines up to this, or to this day's end.")
@click.option("--limit", type=COUNT, help="Only this many, soonest first.")
@click.option("--all", "everything", is_flag=True, help="All of them, on a terminal too.")
@click.option("--ids", is_flag=True, help="Print just the ids.")
def list_timers(
    daemon: Connection,
    callback: str | None,
    prefix: str | None,
    state: str | None,
    start: str | None,
    before: str | None,
    until: str | None,
    limit: int | None,
    everything: bool,
    ids: bool,
) -> None:
    """Show timers.

    A table on a terminal has the soonest 50. Anywhere else, and with --all, --ids or --json,
    every timer is listed, in deadline order within each thousand.
    """
    choose({"--limit": limit, "--all": everything}, required=False)
    choose({"--ids": ids, "--json": daemon.as_json}, required=False)
    choose({"--before": before, "--until": until}, required=False)
    times = TimeOptions(daemon)
    deadline_from, end = times.read("--from", start), times.read("--before", before)
    if last := times.read("--until", until, last=True):
        end = Timestamp()
        end.FromMicroseconds(last.ToMicroseconds() + 1)
    screenful = output.on_terminal() and not (limit or everything or ids or daemon.as_json)
    request = pb.ListRequest(
        callback=callback,
        id_prefix=prefix,
        state=state and "TIMER_STATE_" + state.upper().replace("-", "_"),
        deadline_from=deadline_from,
        deadline_before=end,
        page_size=_SCREENFUL + 1 if screenful else min(limit or PAGE_SIZE, PAGE_SIZE),
        soonest_first=bool(screenful or limit),
        omit_payloads=not daemon.as_json,
    )
    found = daemon.pages("List", request, "timers", ahead=not request.soonest_first)
    timers = islice(found, _SCREENFUL if screenful else limit)
    if daemon.as_json:
        output.print_json(map(to_record, timers))
    elif ids:
        output.print_lines(map(_id_on_one_line, timers))
    elif not _print_timers(timers, daemon.now()):
        remark("No timers found.")
    elif screenful and next(found, None):
        remark(f"These are the soonest {_SCREENFUL}. --limit or --all shows more.")


def _id_on_one_line(timer: pb.Timer) -> str:
    # Its parts would read as the ids of other timers.
    if "\n" in timer.id or "\r" in timer.id:
        raise click.ClickException(f"the id {timer.id!r} has a line break: use --json, not --ids")
    return timer.id


def _print_timers(timers: Iterator[pb.Timer], now: datetime) -> int:
    return output.print_table(
        {
            "ID": attrgetter("id"),
            "TARGET": lambda timer: timer.callback or timer.webhook_origin,
            "STATE": lambda timer: _STATES[timer.state],
            "DEADLINE": lambda timer: show_time(to_datetime(timer.deadline)),
            "DUE": lambda timer: show_distance(to_datetime(timer.deadline), now),
            "DETAILS": _details,
        },
        timers,
    )


def _details(timer: pb.Timer) -> str:
    notes = [f"cron {timer.cron} {timer.timezone}".rstrip()] if timer.cron else []
    for rule in ("every", "gap"):
        if timer.HasField(rule):
            length = show_duration(getattr(timer, rule).ToTimedelta())
            notes.append(f"{rule} {length} {timer.timezone}".rstrip())
    if timer.attempts:
        notes.append(output.counted(timer.attempts, "attempt"))
    if timer.last_error:
        notes.append(timer.last_error)
    return "; ".join(notes)


@client_command(
    "history",
    """
    timerd history cart-42
    timerd history --callback invoices --limit 20
    """,
)
@click.argument("id", type=NAME, required=False, shell_complete=timer_ids)
@click.option("--callback", type=NAME, shell_complete=callback_names, help="Only this callback's.")
@click.option("--limit", type=COUNT, help="At most this many entries. Default 100.")
def history(daemon: Connection, id: str | None, callback: str | None, limit: int | None) -> None:
    """Show whether events fired, when, and what the receiver said. Newest first."""
    reply = daemon.call("History", pb.HistoryRequest(id=id, callback=callback, limit=limit))
    columns: output.Columns = {
        "TIME": lambda entry: show_time(entry["time"]),
        "TIMER": itemgetter("timer_id"),
        "TARGET": output.show_target,
        "OUTCOME": itemgetter("outcome"),
        "ATTEMPT": lambda entry: entry["attempt"] or "",
        "DETAILS": _what_was_said,
    }
    daemon.show_all(map(to_record, reply.entries), columns, "No entries found.")
    if not daemon.as_json:
        remark(f"History reaches back to {show_time(to_datetime(reply.reaches_back_to))}.")


def _what_was_said(entry: Record) -> str:
    status = entry["http_status"]
    said = [f"HTTP {status}"] if status and str(status) not in entry["error"] else []
    text = ": ".join(filter(None, [*said, entry["error"], entry["reply"]]))
    missed = entry["missed"] and f"with {output.counted(entry['missed'], 'earlier run')}"
    return "; ".join(filter(None, [text, missed]))


@client_command("stats", "timerd stats\ntimerd stats --json")
def stats(daemon: Connection) -> None:
    """Count the namespace's timers, and its outcomes since the daemon started."""
    reply = daemon.call("Stats", pb.StatsRequest())
    if daemon.as_json:
        output.print_json([to_record(reply)])
        return
    counts = ("timers", "series", "in_flight", "paused", "dead_letters", "subscribers")
    outcomes = [f"{count:,} {name}" for name, count in sorted(reply.outcomes.items()) if count]
    paused = ", started with --paused: nothing fires" if reply.daemon_paused else ""
    held = ", held after a jump of over a day: nothing fires" if reply.clock_held else ""
    output.print_fields(
        {
            "daemon": f"timerd {reply.version}{paused}",
            "clock": show_time(to_datetime(reply.now)) + held,
            "memory": f"{show_size(reply.memory_used_bytes)} of "
            f"{show_size(reply.memory_limit_bytes)}",
            "namespace": daemon.namespace or "default",
            **{it: f"{getattr(reply, it):,}" for it in counts},
            "since_start": f"{reply.scheduled:,} scheduled, {reply.sent:,} sent",
            "outcomes": ", ".join(outcomes).replace("_", " "),
            "lateness": _lateness(reply),
        }
    )


def _lateness(reply: pb.StatsResponse) -> str:
    totals = list(accumulate(reply.lateness_counts))
    if not any(totals):
        return ""
    bounds = [show_duration(timedelta(seconds=it)) for it in reply.lateness_bounds_seconds]
    ranges = [f"within {bound}" for bound in bounds] + [f"over {bounds[-1]}"]
    return ", ".join(
        f"p{it} {ranges[bisect_left(totals, totals[-1] * it / 100)]}" for it in (50, 99)
    )
