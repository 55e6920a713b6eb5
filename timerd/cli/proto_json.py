"""Protobuf messages to JSON objects and back, for --json and for exports.

Fields keep their names. A time is RFC 3339 in UTC, a duration is "90s", an enum has its short name,
and a payload is text, or `payload_base64` if it is not UTF-8. Each message type is looked at once
and gets a table of converters, which is several times faster than protobuf's json_format.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, MutableSequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.timestamp_pb2 import Timestamp

from timerd.cli.parsing.values import parse_duration

Record = dict[str, Any]
Convert = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_record(message: Message, *, defaults: bool = True) -> Record:
    """A message as a dict. `defaults` includes unset fields, so that scripts can rely on them."""
    record: Record = _writer(message.DESCRIPTOR, defaults)(message)
    return record


def from_record(record: Record, kind: type[Message]) -> Record:
    """Turns `record`, in place, into the keyword arguments that make a `kind`."""
    _reader(kind.DESCRIPTOR)(record)
    return record


def to_datetime(timestamp: Timestamp) -> datetime:
    return _EPOCH + timedelta(0, timestamp.seconds, timestamp.nanos // 1000)


def timestamp_fields(instant: datetime) -> Record:
    since = instant - _EPOCH
    return {"seconds": since.days * 86_400 + since.seconds, "nanos": since.microseconds * 1000}


def duration_fields(length: timedelta) -> Record:
    sign, size = -1 if length.days < 0 else 1, abs(length)
    seconds = size.days * 86_400 + size.seconds
    return {"seconds": sign * seconds, "nanos": sign * size.microseconds * 1000}


def decode_base64(text: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        raise ValueError("it is not base64") from None


@cache
def short_names(enum: Any) -> dict[int, str]:
    """By number, the names of an enum descriptor's values without their common prefix."""
    prefix = re.sub(r"(?<!^)(?=[A-Z])", "_", enum.name).upper() + "_"
    return {value.number: value.name.removeprefix(prefix) for value in enum.values}


def _duration_text(duration: Duration) -> str:
    return f"{(Decimal(duration.nanos).scaleb(-9) + duration.seconds).normalize():f}s"


def _shape(descriptor: Any, name: str) -> tuple[str, Any]:
    """Whether a field is a "map", a "list" or "one", and its value when it is not set."""
    unset = getattr(GetMessageClass(descriptor)(), name)
    if isinstance(unset, Mapping):
        return "map", unset
    return "list" if isinstance(unset, MutableSequence) else "one", unset


@cache
def _writer(descriptor: Any, defaults: bool) -> Convert:
    if descriptor is Timestamp.DESCRIPTOR:
        return to_datetime
    if descriptor is Duration.DESCRIPTOR:
        return _duration_text
    plan: dict[Any, tuple[str, Convert | None]] = {}
    blank: Record = {}
    for field in descriptor.fields:
        shape, unset = _shape(descriptor, field.name)
        convert = _writer(field.message_type, defaults) if field.message_type else None
        if field.enum_type:
            convert = short_names(field.enum_type).get
        if shape != "one":
            convert = _sorted_dict if shape == "map" else _each(convert)
        plan[field] = field.name, convert
        if defaults:
            is_message = isinstance(unset, Message)
            blank[field.name] = None if is_message else convert(unset) if convert else unset
    has_payload = "payload" in descriptor.fields_by_name

    def write(message: Message) -> Record:
        record = blank.copy()
        for field, value in message.ListFields():
            name, convert = plan[field]
            record[name] = convert(value) if convert else value
        if has_payload and "payload" in record:
            try:
                record["payload"] = record["payload"].decode()
            except UnicodeDecodeError:
                record["payload_base64"] = b64encode(record.pop("payload")).decode()
        return record

    return write


@cache
def _reader(descriptor: Any) -> Convert:
    if descriptor is Timestamp.DESCRIPTOR:
        return lambda text: timestamp_fields(datetime.fromisoformat(text))
    if descriptor is Duration.DESCRIPTOR:
        return cache(lambda text: duration_fields(parse_duration(text)))
    plan: dict[str, Convert] = {}
    for field in descriptor.fields:
        shape, _ = _shape(descriptor, field.name)
        if field.message_type and shape != "map":
            inner = _reader(field.message_type)
            plan[field.name] = _each(inner) if shape == "list" else inner
        elif field.enum_type:
            numbers = {name: number for number, name in short_names(field.enum_type).items()}
            plan[field.name] = numbers.__getitem__
        elif field.name == "payload":
            plan[field.name] = str.encode

    def read(record: Record) -> Record:
        for name, value in record.items():
            if name in plan:
                record[name] = plan[name](value)
        if "payload_base64" in record:
            record["payload"] = decode_base64(record.pop("payload_base64"))
        return record

    return read


def _each(convert: Convert | None) -> Convert:
    # Slicing copies a repeated field in one call, while iterating ends in a slow IndexError.
    return list if convert is None else lambda values: list(map(convert, values[:]))


def _sorted_dict(mapping: Any) -> Record:
    return {key: mapping[key] for key in sorted(mapping)}
