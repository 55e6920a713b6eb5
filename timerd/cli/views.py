"""How timers, dead letters and history entries are shown to people."""

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from operator import attrgetter, itemgetter

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from timerd.cli.connection import Connection
from timerd.cli.options import choose
from timerd.cli.output import (
    Columns,
    counted,
    print_fields,
    print_json,
    print_payload,
    print_table,
    remark,
    say,
    show_distance,
    show_duration,
    show_payload,
    show_size,
    show_target,
    show_time,
)
from timerd.cli.parsing.zones import parse_zone
from timerd.cli.proto_json import Record, short_names, to_datetime, to_record
from timerd_client.v1 import timers_pb2 as pb

STATE_NAMES = short_names(pb.TimerState.DESCRIPTOR)


def print_one(daemon: Connection, thing: pb.Timer | pb.DeadLetter, payload_only: bool) -> None:
    choose({"--payload-only": payload_only, "--json": daemon.as_json}, required=False)
    if payload_only:
        print_payload(thing.payload)
    elif daemon.as_json:
        print_json([to_record(thing)])
    else:
        fields = _describe(thing, daemon.now())
        fields.pop("payload", None)  # it goes last, as it can be long
        fields["payload"] = show_payload(thing.payload)
        print_fields(fields)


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
                fields["state"] = STATE_NAMES[value]
            case "header_names", _:
                fields["headers"] = ", ".join(value)
            case "payload_size", _:
                fields["payload_size"] = show_size(value)
            case "max_attempts", -1:
                fields["max_attempts"] = "unlimited"
            case name, _:
                fields[name] = "yes" if value is True else value
    return fields


def print_timers(timers: Iterator[pb.Timer], now: datetime) -> int:
    return print_table(
        {
            "ID": attrgetter("id"),
            "TARGET": lambda timer: timer.callback or timer.webhook_origin,
            "STATE": lambda timer: STATE_NAMES[timer.state],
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
        notes.append(counted(timer.attempts, "attempt"))
    if timer.last_error:
        notes.append(timer.last_error)
    return "; ".join(notes)


def _history_details(entry: Record) -> str:
    status = entry["http_status"]
    said = [f"HTTP {status}"] if status and str(status) not in entry["error"] else []
    text = ": ".join(filter(None, [*said, entry["error"], entry["reply"]]))
    missed = entry["missed"] and f"with {counted(entry['missed'], 'earlier run')}"
    return "; ".join(filter(None, [text, missed]))


def describe_series(request: pb.ScheduleRequest) -> str:
    # Not by Preview, which refuses some rules that a stored series can be declared again with.
    from timerd.recurrence.rule import Recurrence  # slow to import, and most timers run once

    rule = Recurrence(
        every_us=request.every.ToMicroseconds(),
        gap_us=request.gap.ToMicroseconds(),
        cron=request.cron,
        timezone=request.timezone,
    )
    return rule.checked().describe()


def format_due(
    reply: pb.ScheduleResponse | pb.RescheduleResponse, now: datetime, zone: tzinfo | None
) -> str:
    if not reply.HasField("deadline"):
        return ""
    deadline = to_datetime(reply.deadline)
    return f", due {show_time(deadline, zone)} ({show_distance(deadline, now)})"


def print_preview(reply: pb.PreviewResponse, now: datetime, zone: tzinfo | None) -> None:
    if reply.timezone:
        zone = parse_zone(reply.timezone)
    runs = [to_datetime(deadline) for deadline in reply.deadlines]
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


HISTORY_COLUMNS: Columns = {
    "TIME": lambda entry: show_time(entry["time"]),
    "TIMER": itemgetter("timer_id"),
    "TARGET": show_target,
    "OUTCOME": itemgetter("outcome"),
    "ATTEMPT": lambda entry: entry["attempt"] or "",
    "DETAILS": _history_details,
}
