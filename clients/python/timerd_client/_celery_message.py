"""A Celery message as a timer's payload: a line of JSON that says how to publish it, then its body.

The body is serialized once, by the task's own serializer, and is only bytes from then on.
"""

from datetime import UTC, datetime
from typing import Any

from celery.utils.time import maybe_iso8601, maybe_make_aware
from kombu import Exchange, Queue, binding, compression, serialization
from kombu.utils import json

# These are about one try to publish, and the relay has its own.
_NOT_KEPT = ("retry", "retry_policy", "timeout", "confirm_timeout")
_LONG_AGO = datetime.fromtimestamp(0, UTC).isoformat()


def parse_time(text: str) -> datetime:
    """Reads an `eta` or `expires` header as a worker does: without a zone, it is in UTC."""
    time: datetime = maybe_make_aware(maybe_iso8601(text))  # type: ignore[arg-type]
    return time


def exchange_name(options: dict[str, Any]) -> str:
    exchange = options.get("exchange")
    return str(getattr(exchange, "name", exchange) or "")


def pack(body: object, options: dict[str, Any]) -> bytes:
    """The payload for the arguments of `Producer.publish`."""
    kept = {name: value for name, value in options.items() if name not in _NOT_KEPT}
    kept["content_type"], kept["content_encoding"], serialized = serialization.dumps(
        body, kept.pop("serializer")
    )
    data = serialized.encode() if isinstance(serialized, str) else serialized
    if method := kept.pop("compression"):
        data, compressed_as = compression.compress(data, method)
        kept["headers"] = {**kept["headers"], "compression": compressed_as}
    kept["exchange"] = exchange_name(options)
    kept["declare"] = [_describe(entity) for entity in kept["declare"] or ()]
    line: str = json.dumps(kept, separators=(",", ":"))
    return b"%b\n%b" % (line.encode(), data)


def unpack(payload: bytes, revoked: bool) -> tuple[bytes, dict[str, Any]]:
    """The arguments with which to publish a payload now."""
    line, body = payload.split(b"\n", 1)
    options = json.loads(line)
    options["declare"] = [_rebuild(entity) for entity in options["declare"]]
    headers, now = options["headers"], datetime.now(UTC)
    if parse_time(headers["eta"]) > now:  # moved forward in timerd: no worker should hold it back
        headers["eta"] = now.isoformat()
    if revoked:
        # Any worker discards an expired task, and tells its result, its chord and the monitors.
        headers["expires"] = _LONG_AGO
    if headers.get("expires"):
        # The broker's time to live starts now. One that has run out is left to the worker.
        left = (parse_time(headers["expires"]) - now).total_seconds()
        options["expiration"] = left if left > 0 else None
    return body, options


def _describe(entity: Any) -> dict[str, Any]:
    """A queue, exchange or binding as JSON. The relaying worker may never have heard of it."""
    fields = {name: value for name, value in entity.as_dict().items() if value is not None}
    if "exchange" in fields:
        fields["exchange"] = _describe(fields["exchange"])
    if "bindings" in fields:
        fields["bindings"] = [_describe(each) for each in fields["bindings"]]
    return fields


def _rebuild(fields: dict[str, Any]) -> Any:
    if "type" in fields:
        return Exchange(**fields)
    if "exchange" in fields:
        fields["exchange"] = _rebuild(fields["exchange"])
    if "bindings" not in fields:
        return binding(**fields)
    fields["bindings"] = [_rebuild(each) for each in fields["bindings"]]
    return Queue(**fields)
