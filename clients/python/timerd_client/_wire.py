"""Converts between Python values and protobuf messages, led by the messages' own descriptors."""

import functools
from collections.abc import Callable, Mapping, MutableSequence
from operator import methodcaller
from typing import Any, TypeVar

from google.protobuf.message import Message

from timerd_client import values
from timerd_client._units import duration_us, instant_us, labels_size, zone_name
from timerd_client.errors import InvalidArgument
from timerd_client.values import to_datetime

M = TypeVar("M", bound=Message)
T = TypeVar("T")

MAX_MESSAGE_BYTES = 4 * 1024 * 1024 - 1024  # leaves room for the request id and the framing
PROXY_BODY_BYTES = 1024 * 1024 - 64  # what nginx takes by default, in a call or in a whole stream
FULL_MESSAGE_BYTES = 512 * 1024  # so that with the row that fills it, a message is within that
FULL_MESSAGE_ROWS = 1000  # more would hold up the daemon's loop

# On the wire 0 means "not set", which for a count that ran down to 0 would mean "no end".
_NOT_ZERO = {
    "max_runs",
    "max_attempts",
    "max_concurrent",
    "concurrency",
    "key_concurrency",
    "count",
    "limit",
}


def build(kind: type[M], /, **fields: object) -> M:
    """A message with those of `fields` that are not None."""
    message = kind()
    _fill(message, fields)
    return message


def _fill(message: Message, fields: Mapping[str, Any]) -> None:
    for name, value in fields.items():
        if value is not None:
            try:
                _set(message, name, value)
            except InvalidArgument:
                raise
            except (TypeError, ValueError, AttributeError) as error:
                # The library's own text can quote the value, which may be a secret.
                cause = "is out of range" if type(error) is ValueError else "has the wrong type"
                raise InvalidArgument(f"{name} {cause} ({type(value).__name__})") from None


def _set(message: Message, name: str, value: Any) -> None:
    field = message.DESCRIPTOR.fields_by_name.get(name)
    if field is None:
        raise InvalidArgument(f"{name} is not a field of {message.DESCRIPTOR.name}")
    place = getattr(message, name)
    if field.enum_type is not None:
        choices = _choices(field.enum_type)
        if str(value).lower() not in choices:
            raise InvalidArgument(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        setattr(message, name, choices[value.lower()])
    elif isinstance(place, MutableSequence):
        place.extend([value] if isinstance(value, str) else value)
    elif field.message_type is None:
        if name in _NOT_ZERO and value == 0:
            raise InvalidArgument(f"{name} must not be 0; None gives the default")
        if isinstance(value, bool) and field.type != field.TYPE_BOOL:
            raise TypeError
        setattr(message, name, zone_name(value) if name == "timezone" else value)
    elif field.message_type.name == "Duration":
        place.FromMicroseconds(duration_us(name, value))
    elif field.message_type.name == "Timestamp":
        place.FromMicroseconds(instant_us(name, value))
    elif isinstance(place, Message):
        place.SetInParent()
        _fill(place, value if isinstance(value, Mapping) else value._asdict())
    else:
        if name == "labels":
            labels_size(value)
        pairs = dict(value)
        if not all(isinstance(text, str) for pair in pairs.items() for text in pair):
            raise InvalidArgument(f"{name} must be a mapping of text to text")
        place.update(pairs)


@functools.cache
def _choices(enum: Any) -> dict[str, int]:
    """The numbers of an enum by short lower-case name."""
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    return {item.name.removeprefix(prefix).lower(): item.number for item in enum.values[1:]}


def read(kind: type[T], message: Message) -> T:
    """A named tuple of `kind`, from the message's fields of the same names."""
    named_tuple: Any = kind
    return kind(*[reader(message) for reader in _readers(named_tuple, message.DESCRIPTOR)])


@functools.cache
def _readers(kind: Any, descriptor: Any) -> list[Callable[[Message], object]]:
    return [_reader(descriptor.fields_by_name[name]) for name in kind._fields]


def _reader(field: Any) -> Callable[[Message], object]:
    name = field.name
    if field.enum_type is not None:
        enum = getattr(values, field.enum_type.name)
        members = {number: enum(short) for short, number in _choices(field.enum_type).items()}
        return lambda message: members.get(getattr(message, name))
    if field.message_type is None:
        if field.default_value == []:
            return lambda message: list(getattr(message, name))
        if field.has_presence:
            return lambda message: getattr(message, name) if message.HasField(name) else None
        return lambda message: getattr(message, name)
    if field.message_type.GetOptions().map_entry:
        return lambda message: dict(getattr(message, name))
    convert = _WELL_KNOWN.get(field.message_type.name) or functools.partial(
        read, getattr(values, field.message_type.name)
    )
    if field.has_presence:
        return lambda message: convert(getattr(message, name)) if message.HasField(name) else None
    return lambda message: [convert(item) for item in getattr(message, name)]


_WELL_KNOWN: dict[str, Callable[[Any], object]] = {
    "Duration": methodcaller("ToTimedelta"),
    "Timestamp": lambda time: to_datetime(time.seconds * 1_000_000 + time.nanos // 1000),
}
