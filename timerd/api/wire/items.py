"""The items of an export, complete with their secrets, and the same read back for an import."""

import re
from functools import lru_cache

from msgspec.structs import replace

from timerd.api.wire import options as wire_options
from timerd.api.wire.options import read_instant
from timerd.api.wire.times import deadline_us, set_us
from timerd.common import limits
from timerd.common.errors import InvalidArgument
from timerd.common.units import KIB, NEVER
from timerd.delivery.webhooks.addresses import AddressPolicy
from timerd.delivery.webhooks.signatures import check_secret
from timerd.model.backup import TimerCopy
from timerd.model.callback import Callback, Secret
from timerd.model.dead_letter import DeadLetter
from timerd.model.lasting_reply import LASTING_ERRORS, LONGEST_US, LastingReply
from timerd.model.options import TimerOptions
from timerd.model.run import Run
from timerd.model.series import MAX_BACKLOGS, Backlog, Series
from timerd_client.v1 import timers_pb2 as pb

# No dot, which both receipts and webhook signatures use to set an event id apart.
_EVENT_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")
_FIELD_BYTES = 2  # what protobuf adds to a short text
# More than any series can reach, and so few that all its runs can fold into 64 bits.
_MOST_RUNS = 2**50
_ANSWER_BYTES = 2 * KIB  # an error can quote an id, with each byte escaped


def write_timer(stored: pb.StoredTimer, timer: TimerCopy) -> None:
    _write_definition(stored.definition, timer.id, timer.payload, timer.options)
    stored.paused = timer.paused
    if timer.start_us is not None:
        set_us(stored.definition.deadline, timer.start_us)
    for run in timer.runs:
        _write_run(stored.runs.add(), run, with_deadline=timer.series is not None)
    if timer.series:
        stored.owner = timer.options.owner
        _write_position(stored.position, timer.series)
        for backlog in timer.series.backlogs:
            message = stored.position.backlogs.add()
            wire_options.write_options(message.schedule, TimerOptions("", recurrence=backlog.rule))
            _write_position(message, backlog.position)


def write_dead_letter(stored: pb.StoredDeadLetter, letter: DeadLetter) -> None:
    _write_definition(stored.definition, letter.timer_id, letter.payload, letter.options)
    _write_run(stored.run, letter.run, with_deadline=True)
    set_us(stored.died, letter.died_us)


def write_callback(stored: pb.StoredCallback, callback: Callback, now_us: int) -> None:
    definition = stored.definition
    definition.name = callback.name
    stored.registered, stored.paused = callback.registered, callback.paused
    wire_options.write_settings(definition, callback)
    _write_request(definition, callback)
    if callback.secret:
        wire_options.write_secret(stored.secret, callback.secret, now_us)


def write_request(stored: pb.StoredRequest, reply: LastingReply) -> None:
    stored.request_id, stored.fingerprint = reply.request_id, reply.fingerprint
    stored.answer.MergeFromString(reply.reply)
    set_us(stored.expires, reply.expires_us)


def read_request(stored: pb.StoredRequest, now_us: int) -> LastingReply:
    if not (stored.request_id and stored.HasField("expires")):
        raise InvalidArgument("a request needs request_id and expires")
    limits.check_size("request_id", len(stored.request_id.encode()), limits.REQUEST_ID_BYTES)
    answer, kind = stored.answer, stored.answer.WhichOneof("kind")
    if kind not in ("schedule", "reschedule", "cancel") and answer.error.code not in LASTING_ERRORS:
        raise InvalidArgument(
            "answer needs schedule, reschedule, cancel, or the error NOT_FOUND or ALREADY_EXISTS"
        )
    limits.check_size("answer", answer.ByteSize(), _ANSWER_BYTES)
    if kind == "schedule":
        limits.check_id(answer.schedule.id)
    expires_us = min(read_instant(stored.expires, "expires"), now_us + LONGEST_US)
    return LastingReply(
        expires_us, stored.request_id, stored.fingerprint, answer.SerializeToString()
    )


def read_timer(
    stored: pb.StoredTimer, policy: AddressPolicy, namespace: str, now_us: int
) -> TimerCopy:
    definition = stored.definition
    start_us = deadline_us(definition, now_us)
    timer_id, payload, options = _read_definition(definition, policy, namespace)
    if stored.owner:
        options = options.owned_by(limits.check_callback(stored.owner, "owner"))
    if start_us is not None:
        limits.check_deadline(start_us, now_us, "delay or deadline")
    runs = [_read_run(run, start_us, now_us) for run in stored.runs[:]]  # a slice is quicker
    series = None
    if stored.HasField("position"):
        if len(stored.position.backlogs) > MAX_BACKLOGS:
            raise InvalidArgument(f"position.backlogs has more than the limit of {MAX_BACKLOGS}")
        series = _read_position(stored.position)
        series.backlogs = tuple(map(_read_backlog, stored.position.backlogs))
    return TimerCopy(timer_id, payload, options, start_us, stored.paused, runs, series)


def read_dead_letter(
    stored: pb.StoredDeadLetter, policy: AddressPolicy, namespace: str, now_us: int
) -> DeadLetter:
    timer_id, payload, options = _read_definition(stored.definition, policy, namespace)
    run = _read_run(stored.run, None, now_us)
    series = Series.prefix_of(run.event_id) if options.recurrence else ""
    return DeadLetter(timer_id, payload, options, run, read_instant(stored.died, "died"), series)


def read_callback(stored: pb.StoredCallback, policy: AddressPolicy, namespace: str) -> Callback:
    callback = wire_options.read_callback(stored.definition, policy, namespace)
    if not stored.registered and callback == Callback(callback.name, registered=True):
        return Callback(callback.name, paused=stored.paused)
    secret = read_secret(stored.secret) if stored.HasField("secret") else callback.secret
    return replace(callback, paused=stored.paused, secret=secret)


def read_secret(stored: pb.Secret) -> Secret:
    check_secret(stored.current)
    if not stored.previous:
        return Secret(stored.current)
    check_secret(stored.previous)
    until_us = read_instant(stored.previous_until, "previous_until")
    return Secret(stored.current, stored.previous, until_us)


def _write_definition(
    request: pb.ScheduleRequest, timer_id: str, payload: bytes, options: TimerOptions
) -> None:
    request.CopyFrom(_definition(options))
    request.id, request.payload = timer_id, payload


@lru_cache(maxsize=256)
def _definition(options: TimerOptions) -> pb.ScheduleRequest:
    request = pb.ScheduleRequest()
    wire_options.write_options(request, options)
    _write_request(request, options)
    return request


def _write_request(
    request: pb.ScheduleRequest | pb.RegisterCallbackRequest, source: TimerOptions | Callback
) -> None:
    request.headers.update(dict(source.headers))
    if source.webhook:
        request.webhook.url, request.webhook.method = source.webhook.url, source.webhook.method


def _write_position(position: pb.SeriesPosition | pb.Backlog, series: Series) -> None:
    position.runs, position.event_prefix = series.runs, series.prefix
    if series.next_us is not None:
        set_us(position.deadline, series.next_us)
    if series.anchor_us is not None:
        set_us(position.anchor, series.anchor_us)


def _write_run(stored: pb.StoredRun, run: Run, *, with_deadline: bool) -> None:
    stored.event_id = run.event_id
    if with_deadline:
        set_us(stored.deadline, run.deadline_us)
    if run.due_us != run.deadline_us:
        set_us(stored.next_attempt, run.due_us)
    if run.sent:
        stored.attempts, stored.last_error = run.attempts, run.last_error
        stored.missed = run.missed
    if run.timer_id:
        stored.timer_id = run.timer_id


def _read_definition(
    request: pb.ScheduleRequest, policy: AddressPolicy, namespace: str
) -> tuple[str, bytes, TimerOptions]:
    if request.HasField("dedupe_for"):
        raise InvalidArgument("dedupe_for is for a call, not for the definition of an item")
    timer_id, payload = limits.check_id(request.id), request.payload
    limits.check_size("payload", len(payload), limits.PAYLOAD_BYTES)
    return timer_id, payload, wire_options.take_schedule_options(request, policy, namespace).timer


def _read_position(position: pb.SeriesPosition | pb.Backlog) -> Series:
    next_us, anchor_us = (
        read_instant(getattr(position, name), f"position.{name}")
        if position.HasField(name)
        else None
        for name in ("deadline", "anchor")
    )
    prefix = _event_id(position.event_prefix, "position.event_prefix")
    return Series(prefix, 0, next_us, min(position.runs, _MOST_RUNS), anchor_us=anchor_us)


def _read_backlog(stored: pb.Backlog) -> Backlog:
    rule, position = wire_options.read_series_rule(stored.schedule), _read_position(stored)
    if position.anchor_us is not None:
        rule.check_anchor(position.anchor_us)
    if rule.until_us == NEVER or not position.overdue(rule, rule.until_us):
        raise InvalidArgument("each of position.backlogs needs an until, and a deadline up to that")
    return Backlog(rule, position)


def _read_run(stored: pb.StoredRun, deadline_us: int | None, now_us: int) -> Run:
    event_id = _event_id(stored.event_id, "runs.event_id")
    if deadline_us is not None and stored.ByteSize() == len(event_id) + _FIELD_BYTES:
        # It has only its id, as nearly all do.
        return Run(event_id, deadline_us, deadline_us, 0, deadline_us <= now_us)
    if stored.HasField("deadline"):
        deadline_us = read_instant(stored.deadline, "runs.deadline")
    if deadline_us is None:
        raise InvalidArgument(limits.UNTIMED)
    due_us = deadline_us
    if stored.HasField("next_attempt"):
        due_us = max(due_us, read_instant(stored.next_attempt, "runs.next_attempt"))
    return Run(
        event_id,
        deadline_us,
        due_us,
        missed=min(stored.missed, _MOST_RUNS),
        sent=bool(stored.attempts) or deadline_us <= now_us,  # the old daemon may have sent it
        attempts=min(stored.attempts, 2**31),
        last_error=stored.last_error[: limits.ERROR_CHARACTERS],
        timer_id=stored.timer_id and limits.check_id(stored.timer_id),
    )


def _event_id(text: str, field: str) -> str:
    if not _EVENT_ID.fullmatch(text):
        raise InvalidArgument(f"{field} must be 1 to 128 letters, digits, _ and -")
    return text
