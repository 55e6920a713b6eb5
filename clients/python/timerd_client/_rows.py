"""Turns a schedule, reschedule or cancel call into a row of a Columns operation.

This runs for each timer, so it makes no protobuf object: what rows have in common is built
once, as their RowTemplate. Only a call with a request id needs an operation of its own.
"""

import functools
from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

from timerd_client import _headers
from timerd_client._tracing import current_trace
from timerd_client._units import (
    MAX_TEXT_BYTES,
    duration_us,
    instant_us,
    labels_size,
    payload_bytes,
    start_zone,
    text_size,
    zone_name,
)
from timerd_client._wire import build
from timerd_client.errors import InvalidArgument
from timerd_client.v1 import timers_pb2 as pb
from timerd_client.values import Duration, RetryPolicy, Webhook, to_datetime

Target = str | Webhook
_SERIES_RULES = ("every", "gap", "cron", "rrule")


class TimerOptions(TypedDict, total=False):
    """The further keyword options of a timer. `Client.schedule` explains each."""

    headers: Mapping[str, str] | None
    key: str | None
    labels: Mapping[str, str] | None
    if_exists: Literal["fail", "replace", "keep"] | None
    max_wait: Duration | None
    retry: RetryPolicy | None
    max_lateness: Duration | None
    every: Duration | None
    gap: Duration | None
    cron: str | None
    rrule: str | None
    offset: Duration | None
    timezone: str | tzinfo | None
    jitter: Duration | None
    until: datetime | None
    max_runs: int | None
    max_concurrent: int | None
    catch_up: bool | None
    request_id: str | None
    dedupe_for: Duration | None


class NewTimer:
    """The arguments of one `schedule` call, for `schedule_many` and `apply`."""

    __slots__ = ("after", "at", "id", "options", "payload", "target")

    def __init__(
        self,
        target: Target,
        *,
        after: Duration | None = None,
        at: datetime | None = None,
        id: str | None = None,
        payload: object = None,
        **options: Unpack[TimerOptions],
    ) -> None:
        self.target = target
        self.after = after
        self.at = at
        self.id = id
        self.payload = payload
        self.options = options

    def __repr__(self) -> str:
        return f"<NewTimer {self.id!r} for {self.target!r}>"


class Layout(NamedTuple):
    """Which operation a row goes in. Consecutive rows with the same layout share a Columns."""

    operation: str
    column: str  # that of the rows' times, or "" if they have none
    alone: bool = False  # each row is an operation, and has its encoded request as its payload


class RowTemplate:
    """What rows can share: all but the id, time, payload, key, labels and varying headers."""

    __slots__ = ("cost", "layout", "shared", "size_bytes")

    def __init__(self, layout: Layout, shared: pb.ScheduleRequest | None = None) -> None:
        self.layout = layout
        self.shared = shared
        self.size_bytes = 32 + (0 if shared is None else shared.ByteSize())
        # A series, or a timer that may meet another, holds the daemon's loop for longer.
        fields = set() if shared is None else {field.name for field, _ in shared.ListFields()}
        self.cost = 3 if layout.alone or fields & {"if_exists", *_SERIES_RULES} else 1


Own = tuple[str, Mapping[str, str], Mapping[str, str], int]  # key, labels, headers, their bytes
Row = tuple[RowTemplate, str, int, bytes, Own | None]  # with its id, delay or deadline, and payload

CANCEL = RowTemplate(Layout("cancel_columns", ""))
CANCEL_ALONE = RowTemplate(Layout("cancel", "", alone=True))
_SCHEDULE_ALONE = RowTemplate(Layout("schedule", "", alone=True))
_RESCHEDULE_ALONE = RowTemplate(Layout("reschedule", "", alone=True))
_RESCHEDULE_AFTER = RowTemplate(Layout("reschedule_columns", "delays_us"))
_RESCHEDULE_AT = RowTemplate(Layout("reschedule_columns", "deadlines_us"))
_EMPTY: Mapping[str, str] = {}
NO_OWN: Own = ("", _EMPTY, _EMPTY, 0)
_varying = _headers.varying
_MAX_REQUEST_ID_BYTES = 128
_LARGE_TEMPLATE_BYTES = 1024
_MAX_LARGE_TEMPLATES = 1024
# With these, any row fits into any message that is not full.
_MAX_PAYLOAD_BYTES = 256 * 1024
_MAX_TEMPLATE_BYTES = 32 * 1024


def schedule_row(
    target: Target,
    after: Duration | None,
    at: datetime | None,
    id: str | None,
    payload: object,
    options: TimerOptions,
    trace: Mapping[str, str] | None = None,
) -> Row:
    if options and ("request_id" in options or "dedupe_for" in options):
        options = options.copy()
        request_id, dedupe_for = options.pop("request_id", None), options.pop("dedupe_for", None)
        if request_id is not None or dedupe_for is not None:
            request = _request(schedule_row(target, after, at, id, payload, options, trace))
            return _alone(_SCHEDULE_ALONE, request, request_id, dedupe_for)

    if at is not None:
        if after is not None:
            raise InvalidArgument("give either after or at, not both")
        column, time_us = "deadlines_us", instant_us("at", at)
        if options and "rrule" in options and not options.get("timezone"):
            options = {**options, "timezone": start_zone(options["rrule"], at)}
    elif after is not None:
        column, time_us = "delays_us", duration_us("after", after)
    else:
        column, time_us = "", 0

    if id is None:
        id = ""
    elif type(id) is not str or not id.isascii() or len(id) > MAX_TEXT_BYTES:
        text_size("id", id)

    is_json = False
    if payload is None:
        payload = b""
    elif type(payload) is not bytes:
        payload, is_json = payload_bytes(payload)
    if len(payload) > _MAX_PAYLOAD_BYTES:
        check_payload(payload)

    own = None
    if trace or (
        options
        and (
            "key" in options
            or "labels" in options
            or (type(given := options.get("headers")) is dict and not _varying.isdisjoint(given))
        )
    ):
        options = options.copy()
        own = _take_own(options, trace)

    try:
        if not options:
            return _plain_template(target, column, is_json), id, time_us, payload, own
        hashable: Any = options
        if (headers := options.get("headers")) is not None:
            hashable = {**options, "headers": tuple(headers.items())}
        if (until := options.get("until")) is not None:
            # In a repeated hour, two different instants of one zone compare as equal.
            hashable = {**hashable, "until": to_datetime(instant_us("until", until))}
        if (zone := options.get("timezone")) is not None and type(zone) is not str:
            hashable = {**hashable, "timezone": zone_name(zone)}
        template = _template(target, column, is_json, **hashable)
        if (
            template.size_bytes > _LARGE_TEMPLATE_BYTES
            and _template.cache_info().currsize > _MAX_LARGE_TEMPLATES
        ):
            _template.cache_clear()  # or headers that differ for each timer would fill 300 MB
    except (TypeError, AttributeError):  # it cannot be cached; if it is bad, this names the option
        template = _new_template(target, column, is_json, **options)
    return template, id, time_us, payload, own


def schedule_request(timer: NewTimer, *, traced: bool = True) -> pb.ScheduleRequest:
    """A timer as a message of its own, for a call that takes no columns."""
    if not isinstance(timer, NewTimer):
        raise InvalidArgument(f"expected a NewTimer, not {type(timer).__name__}")
    trace = current_trace() if traced else None
    return _request(
        schedule_row(
            timer.target, timer.after, timer.at, timer.id, timer.payload, timer.options, trace
        )
    )


def _request(row: Row) -> pb.ScheduleRequest:
    template, id, time_us, payload, own = row
    if template is _SCHEDULE_ALONE:
        return pb.ScheduleRequest.FromString(payload)
    key, labels, headers, _ = own or NO_OWN
    request = pb.ScheduleRequest(id=id, payload=payload, key=key, labels=labels, headers=headers)
    assert template.shared is not None
    request.MergeFrom(template.shared)
    if template.layout.column == "deadlines_us":
        request.deadline.FromMicroseconds(time_us)
    elif template.layout.column:
        request.delay.FromMicroseconds(time_us)
    return request


def reschedule_row(
    id: str,
    after: Duration | None,
    at: datetime | None,
    request_id: str | None = None,
    dedupe_for: Duration | None = None,
) -> Row:
    text_size("id", id)
    if after is not None and at is None:
        template, time_us = _RESCHEDULE_AFTER, duration_us("after", after)
    elif at is not None and after is None:
        template, time_us = _RESCHEDULE_AT, instant_us("at", at)
    else:
        raise InvalidArgument("give exactly one of after and at")
    if request_id is None and dedupe_for is None:
        return template, id, time_us, b"", None
    request = pb.RescheduleRequest(id=id)
    (request.delay if at is None else request.deadline).FromMicroseconds(time_us)
    return _alone(_RESCHEDULE_ALONE, request, request_id, dedupe_for)


def cancel_row(id: str, request_id: str | None = None, dedupe_for: Duration | None = None) -> Row:
    text_size("id", id)
    if request_id is None and dedupe_for is None:
        return CANCEL, id, 0, b"", None
    return _alone(CANCEL_ALONE, pb.CancelRequest(id=id), request_id, dedupe_for)


def _alone(
    template: RowTemplate,
    request: pb.ScheduleRequest | pb.RescheduleRequest | pb.CancelRequest,
    request_id: str | None,
    dedupe_for: Duration | None,
) -> Row:
    if request_id is None:
        raise InvalidArgument("dedupe_for needs a request_id, which is what it remembers")
    if not text_size("request_id", request_id, _MAX_REQUEST_ID_BYTES):
        raise InvalidArgument("request_id is empty: give it a value, or leave it out")
    request.request_id = request_id
    if dedupe_for is not None:
        request.dedupe_for.FromMicroseconds(duration_us("dedupe_for", dedupe_for))
    return template, request.id, 0, request.SerializeToString(), None


def check_payload(payload: bytes) -> None:
    if len(payload) > _MAX_PAYLOAD_BYTES:
        raise InvalidArgument(f"payload has {len(payload):,} bytes; the limit is 256 KiB")


def _take_own(options: TimerOptions, trace: Mapping[str, str] | None) -> Own | None:
    """Removes from `options` what mostly differs for each timer."""
    key, labels = options.pop("key", None), options.pop("labels", None)
    size = 0 if key is None else text_size("key", key)
    if labels is not None:
        size += labels_size(labels)
    headers = trace or _EMPTY
    if (given := options.get("headers")) is not None:
        try:
            options["headers"], headers = _headers.split(given, trace)
        except (TypeError, ValueError):
            return None  # the template names what is wrong
        if not options["headers"]:
            del options["headers"]
    for name in headers:
        size += len(name) + len(headers[name])
    # A copy, as the caller may change its mapping before the row is sent.
    return (key or "", dict(labels) if labels else _EMPTY, headers, size) if size else None


def _new_template(target: Target, column: str, is_json: bool, /, **options: Any) -> RowTemplate:
    if unknown := options.keys() - TimerOptions.__optional_keys__:
        known = ", ".join(["after", "at", "id", "payload", *TimerOptions.__annotations__])
        raise InvalidArgument(f"{min(unknown)} is not an option of a timer; these are: {known}")
    if not column and all(options.get(name) is None for name in _SERIES_RULES):
        raise InvalidArgument("say when the timer fires: give after, at, every, gap, cron or rrule")
    if isinstance(target, Webhook):
        shared = build(pb.ScheduleRequest, webhook=target, **options)
    elif isinstance(target, str) and "://" in target:
        raise InvalidArgument("a callback name cannot be a URL; give Webhook(url) as the target")
    else:
        shared = build(pb.ScheduleRequest, callback=target, **options)
    if is_json and "content-type" not in map(str.lower, shared.headers):
        shared.headers["content-type"] = "application/json"
    template = RowTemplate(Layout("schedule_columns", column), shared)
    if template.size_bytes > _MAX_TEMPLATE_BYTES:
        raise InvalidArgument(
            f"the target, headers and options have {template.size_bytes:,} bytes; "
            "headers may have 8 KiB"
        )
    _headers.watch(shared.headers)
    return template


_plain_template = functools.lru_cache(maxsize=16_384)(_new_template)
_template = functools.lru_cache(maxsize=16_384, typed=True)(
    _new_template
)  # or True would pass as 1
