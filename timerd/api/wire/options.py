"""The options of timers and callbacks, read from requests and written back into messages."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

from msgspec.structs import replace

from timerd.api.wire.times import duration_us, set_us, to_us
from timerd.common import limits
from timerd.common.errors import InvalidArgument
from timerd.common.units import HOUR, KIB, MILLISECOND, NEVER
from timerd.common.webhook_methods import METHODS
from timerd.delivery.webhooks.addresses import AddressPolicy
from timerd.delivery.webhooks.signatures import check_secret
from timerd.model.callback import Callback, Secret
from timerd.model.history import Ended
from timerd.model.options import TRACE_HEADERS, IfExists, ScheduleOptions, TimerOptions, Webhook
from timerd.model.retry import INHERIT, UNLIMITED, RetryPolicy
from timerd.recurrence.rule import MIN_INTERVAL_US, Recurrence
from timerd_client.v1 import timers_pb2 as pb

_SERIES_ONLY = ("timezone", "jitter", "until", "max_runs", "max_concurrent", "catch_up", "offset")
_SLOWEST_RATE, _FASTEST_RATE = 1e-5, 1e6


def read_schedule_options(
    request: pb.ScheduleRequest, policy: AddressPolicy, namespace: str
) -> ScheduleOptions:
    """`request` has no id, time or payload. It clears the key, the labels and the trace, which
    mostly differ for each timer, so that calls which otherwise ask alike are checked once."""
    if key := request.key:
        request.ClearField("key")
    if labels := dict(request.labels) if request.labels else None:
        request.ClearField("labels")
    trace = None
    if (headers := request.headers) and "traceparent" in headers:
        trace = {name: [headers.pop(name)] for name in TRACE_HEADERS if name in headers}
    data = request.SerializeToString()
    if len(data) > KIB:
        options = _read(request, policy, namespace)
    else:
        options = _read_cached(data, policy, namespace)
    if trace:
        [options] = with_headers(options, trace)
    return with_own(options, key, labels) if key or labels else options


def with_own(options: ScheduleOptions, key: str, labels: dict[str, str] | None) -> ScheduleOptions:
    """Adds a key and labels to those that it may have."""
    shared = options.timer
    if shared.key or shared.labels:
        key, labels = key or shared.key, dict(shared.labels) | (labels or {})
        shared = replace(shared, key="", labels=()).interned()
    own = shared.with_own(limits.check_key(key), limits.check_labels(labels) if labels else ())
    return ScheduleOptions(own, options.if_exists)


def with_headers(
    options: ScheduleOptions, named: Mapping[str, Sequence[str]]
) -> list[ScheduleOptions]:
    """The options of rows that each have their own values of these headers."""
    shared, if_exists = options.timer, options.if_exists
    make_room = _make_room_cached if shared.size_bytes < 2 * KIB else _make_room
    blank, size_bytes, room = make_room(shared, *named)
    columns = [
        zip(repeat(pair[0]), named[pair[0]]) if pair[0] in named else repeat(pair) for pair in blank
    ]
    texts = list(map("".join, zip(*named.values(), strict=True)))
    rows = list(zip(*columns, strict=False))
    joined = "".join(texts)
    if max(map(len, texts)) > room or not (joined.isascii() and joined.isprintable()):
        for headers in rows:
            limits.check_headers(dict(headers), for_webhook=shared.webhook is not None)
    return [
        ScheduleOptions(replace(shared, headers=row, size_bytes=size_bytes + len(text)), if_exists)
        for row, text in zip(rows, texts, strict=True)
    ]


def _make_room(shared: TimerOptions, *names: str) -> tuple[limits.Headers, int, int]:
    """With these added and still empty: its headers, its size, and the bytes left for values."""
    blank = limits.check_headers(
        dict(shared.headers) | dict.fromkeys(names, ""), for_webhook=shared.webhook is not None
    )
    room = limits.HEADER_BYTES - sum(len((name + value).encode()) for name, value in blank)
    return blank, replace(shared, headers=blank).interned().size_bytes, room


_make_room_cached = lru_cache(maxsize=1024)(_make_room)


def take_schedule_options(
    request: pb.ScheduleRequest, policy: AddressPolicy, namespace: str
) -> ScheduleOptions:
    """Clears the id, time, payload and request id of a request, and reads its options."""
    for field in ("id", "delay", "deadline", "payload", "request_id", "dedupe_for"):
        request.ClearField(field)
    return read_schedule_options(request, policy, namespace)


@lru_cache(maxsize=16_384)
def _read_cached(data: bytes, policy: AddressPolicy, namespace: str) -> ScheduleOptions:
    return _read(pb.ScheduleRequest.FromString(data), policy, namespace)


def _read(request: pb.ScheduleRequest, policy: AddressPolicy, namespace: str) -> ScheduleOptions:
    given = {field.name for field, _ in request.ListFields()}
    if own := given & {"id", "delay", "deadline", "payload", "request_id", "dedupe_for"}:
        raise InvalidArgument(f"shared.{min(own)} cannot be shared among rows")
    if ("callback" in given) == ("webhook" in given):
        raise InvalidArgument("a timer needs exactly one target: callback or webhook")
    if request.if_exists not in pb.IfExists.values():
        raise InvalidArgument("if_exists must be FAIL, REPLACE or KEEP")
    webhook = _webhook(request, policy, namespace)
    recurrence = None
    if given & {"every", "gap", "cron", "rrule"}:
        if "max_wait" in given:
            raise InvalidArgument(
                "max_wait is for one-shot timers, not for every, gap, cron or rrule"
            )
        recurrence = read_series_rule(request)
    elif stray := given.intersection(_SERIES_ONLY):
        raise InvalidArgument(f"{min(stray)} is for a series: it needs every, gap, cron or rrule")
    options = TimerOptions(
        queue=webhook.origin if webhook else limits.check_callback(request.callback),
        webhook=webhook,
        headers=limits.check_headers(request.headers, for_webhook=webhook is not None),
        retry=_retry(request.retry),
        max_lateness_us=duration_us(request, "max_lateness", least_us=MILLISECOND),
        max_wait_us=duration_us(request, "max_wait", least_us=MILLISECOND),
        recurrence=recurrence,
    )
    return ScheduleOptions(options.interned(), IfExists(request.if_exists or IfExists.FAIL))


def read_series_rule(request: pb.ScheduleRequest) -> Recurrence:
    return read_recurrence(
        request,
        jitter_us=duration_us(request, "jitter"),
        max_runs=min(request.max_runs, NEVER),
        max_concurrent=request.max_concurrent or 1,
        catch_up=request.catch_up,
    )


def read_recurrence(request: pb.ScheduleRequest | pb.PreviewRequest, **more: Any) -> Recurrence:
    return Recurrence(
        every_us=duration_us(request, "every", least_us=MIN_INTERVAL_US),
        gap_us=duration_us(request, "gap", least_us=MIN_INTERVAL_US),
        cron=request.cron,
        rrule=request.rrule,
        offset_us=to_us(request.offset),
        timezone=request.timezone,
        until_us=read_instant(request.until, "until") if request.HasField("until") else NEVER,
        **more,
    ).checked()


def read_instant(timestamp: Any, field: str) -> int:
    us = to_us(timestamp)
    if not limits.EARLIEST_US <= us <= limits.LATEST_US:
        raise InvalidArgument(f"{field} must be in the years 1 to 9999")
    return us


def read_callback(
    request: pb.RegisterCallbackRequest, policy: AddressPolicy, namespace: str
) -> Callback:
    webhook = _webhook(request, policy, namespace)
    if not webhook and (request.headers or request.secret or request.HasField("timeout")):
        raise InvalidArgument("headers, secret and timeout are for a callback with a webhook.url")
    if request.secret:
        check_secret(request.secret)
    for field in ("rate", "key_rate"):
        if (rate := getattr(request, field)) and not _SLOWEST_RATE <= rate <= _FASTEST_RATE:
            raise InvalidArgument(
                f"{field} must be 0, or from {_SLOWEST_RATE:.5f} to {_FASTEST_RATE:,.0f}"
            )
    if request.key_concurrency > limits.KEY_CONCURRENCY:
        raise InvalidArgument(f"key_concurrency must be from 1 to {limits.KEY_CONCURRENCY:,}")
    return Callback(
        name=limits.check_callback(request.name, "name"),
        registered=True,
        webhook=webhook,
        headers=limits.check_headers(request.headers, for_webhook=True),
        secret=Secret(request.secret) if request.secret else None,
        timeout_us=duration_us(request, "timeout", least_us=MILLISECOND, most_us=HOUR),
        retry=_retry(request.retry),
        concurrency=request.concurrency,
        rate=request.rate,
        key_concurrency=request.key_concurrency,
        key_rate=request.key_rate,
    )


def write_options(message: pb.ScheduleRequest | pb.Timer, options: TimerOptions) -> None:
    """The options that hold no secret."""
    message.callback = options.callback
    write_own(message, options)
    _write_retry(message.retry, options.retry)
    durations = {"max_lateness": options.max_lateness_us, "max_wait": options.max_wait_us}
    if rule := options.recurrence:
        durations |= {"every": rule.every_us, "gap": rule.gap_us, "jitter": rule.jitter_us}
        message.cron, message.timezone = rule.cron, rule.timezone
        message.max_runs, message.max_concurrent = rule.max_runs, rule.max_concurrent
        message.catch_up, message.rrule = rule.catch_up, rule.rrule
        if rule.offset_us:
            message.offset.FromMicroseconds(rule.offset_us)
        if rule.until_us != NEVER:
            set_us(message.until, rule.until_us)
    for field, us in durations.items():
        if us:
            set_us(getattr(message, field), us)


def write_own(message: Any, source: TimerOptions | Ended) -> None:
    """The key and the labels."""
    message.key = source.key
    for name, value in source.labels:
        message.labels[name] = value


def write_settings(message: pb.RegisterCallbackRequest | pb.Callback, callback: Callback) -> None:
    """The settings that hold no secret."""
    message.concurrency, message.rate = callback.concurrency, callback.rate
    message.key_concurrency, message.key_rate = callback.key_concurrency, callback.key_rate
    _write_retry(message.retry, callback.retry)
    if callback.timeout_us:
        set_us(message.timeout, callback.timeout_us)


def write_secret(message: pb.Secret, secret: Secret, now_us: int) -> None:
    message.current = secret.current
    if secret.previous_until_us > now_us:
        message.previous = secret.previous
        set_us(message.previous_until, secret.previous_until_us)


def _webhook(
    request: pb.ScheduleRequest | pb.RegisterCallbackRequest, policy: AddressPolicy, namespace: str
) -> Webhook | None:
    if not request.HasField("webhook"):
        return None
    url, method = request.webhook.url, request.webhook.method.upper() or "POST"
    if method not in METHODS:
        raise InvalidArgument(f"webhook.method must be one of {', '.join(METHODS)}")
    return Webhook(url, method, policy.check(namespace, url))


def _retry(message: pb.RetryPolicy) -> RetryPolicy:
    if message.max_attempts < UNLIMITED:
        raise InvalidArgument("retry.max_attempts must be 1 or more, or -1 for unlimited")
    least_us, most_us = (
        duration_us(message, field, least_us=MILLISECOND, prefix="retry.")
        for field in ("min_backoff", "max_backoff")
    )
    if 0 < most_us < least_us:
        raise InvalidArgument("retry.min_backoff must not be more than retry.max_backoff")
    policy = RetryPolicy(message.max_attempts, least_us, most_us)
    return INHERIT if policy == INHERIT else policy


def _write_retry(message: pb.RetryPolicy, policy: RetryPolicy) -> None:
    if policy.max_attempts:
        message.max_attempts = policy.max_attempts
    if policy.min_backoff_us:
        set_us(message.min_backoff, policy.min_backoff_us)
    if policy.max_backoff_us:
        set_us(message.max_backoff, policy.max_backoff_us)
