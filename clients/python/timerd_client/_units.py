"""Users' times and payloads, checked and put into the units of the wire."""

import json
from datetime import UTC, datetime, timedelta
from math import ceil

from timerd_client.errors import InvalidArgument

Duration = float | timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LONGEST_SECONDS = 315_576_000_000.0  # what a protobuf Duration can hold
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def duration_us(name: str, value: Duration) -> int:
    """Rounds up, so that nothing is early."""
    try:
        if type(value) is float or not isinstance(value, timedelta):
            if -_LONGEST_SECONDS < value < _LONGEST_SECONDS:
                # Less half a nanosecond, or the float error in 1.1 s would give 1,100,001.
                return ceil(float(value) * 1e6 - 0.0005)
        elif abs(value.days) < _LONGEST_SECONDS // 86_400:
            return value // _MICROSECOND
    except TypeError:
        raise InvalidArgument(
            f"{name} must be seconds or a timedelta, not {type(value).__name__}"
        ) from None
    raise InvalidArgument(f"{name} must be finite and at most 100 years, not {value}")


def positive_seconds(name: str, value: Duration) -> float:
    if (count_us := duration_us(name, value)) <= 0:
        raise InvalidArgument(f"{name} must be more than 0")
    return count_us / 1e6


def instant_us(name: str, value: datetime) -> int:
    try:
        return (value - EPOCH) // _MICROSECOND
    except TypeError:
        if isinstance(value, datetime):
            raise InvalidArgument(
                f"{name} is a naive datetime; give it a time zone, as in datetime.now(UTC)"
            ) from None
        raise InvalidArgument(f"{name} must be a datetime, not {type(value).__name__}") from None


def to_datetime(time_us: int) -> datetime:
    return EPOCH + _MICROSECOND * time_us


def payload_bytes(payload: object) -> tuple[bytes, bool]:
    """The bytes of a payload, and whether they are a value written as JSON."""
    if isinstance(payload, bytes | bytearray | memoryview):
        return bytes(payload), False
    try:
        if isinstance(payload, str):
            return payload.encode(), False
        return _to_json(payload).encode(), True
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"payload must be bytes, text or a JSON value: {error}") from None
