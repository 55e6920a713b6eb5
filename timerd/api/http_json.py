"""Protobuf's JSON mapping, in slices short enough to leave timers on time.

Messages are walked here, because json_format cannot pause, its errors quote the input, and it
drops whatever is not base64 from a payload without a word.
"""

import base64
import codecs
import re
import time
from collections.abc import Callable, MutableSequence
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from timerd.core.errors import Code, Invalid, Refusal
from timerd.turns import take_turn

SLICE_S = 0.0005
VALUES_AT_ONCE = 200
BYTES_AT_ONCE = 1024
# Decoding the text cannot pause, so it is bounded. A full batch with every field set has fewer.
MAX_VALUES = 500_000

_DURATION = re.compile(r"-?[0-9]+(\.[0-9]*)?s")
_FORMS = {
    "google.protobuf.Duration": 'seconds as a string, such as "90s" or "0.25s"',
    "google.protobuf.Timestamp": 'an RFC 3339 time with a zone, such as "2030-01-31T09:00:00Z"',
}
_SCALAR_FORMS = {
    FieldDescriptor.TYPE_STRING: "a string",
    FieldDescriptor.TYPE_BYTES: "a string in base64",
    FieldDescriptor.TYPE_BOOL: "true or false",
    FieldDescriptor.TYPE_DOUBLE: "a number",
    FieldDescriptor.TYPE_INT32: "a whole number that fits 32 bits",
    FieldDescriptor.TYPE_UINT32: "a whole number from 0 to 4,294,967,295",
    FieldDescriptor.TYPE_UINT64: "a whole number, 0 or more, that fits 64 bits",
}


async def parse(body: bytes, message: Message) -> None:
    """Fills `message`. Errors name the field and what it takes, never what it was given."""
    body = body.removeprefix(codecs.BOM_UTF8).strip() or b"{}"
    if len(body) > MAX_VALUES and body.count(b",") > MAX_VALUES:
        raise Refusal(Code.RESOURCE_EXHAUSTED, f"the body has over {MAX_VALUES:,} values")
    try:
        document = msgspec.json.decode(body)
    except msgspec.DecodeError as error:
        raise Invalid(f"the body is not valid JSON ({error})") from None
    except (UnicodeDecodeError, RecursionError):
        raise Invalid("the body must be JSON in UTF-8, and not deeply nested") from None
    await _fill(message, document, "", _Slicer())


async def render(message: Message) -> bytes:
    """The JSON of `message`, which is used up. Fields at their defaults are written too."""
    return msgspec.json.encode(await _unpack(message, _Slicer())) + b"\n"


class _Slicer:
    def __init__(self) -> None:
        self._until = time.perf_counter() + SLICE_S

    async def pause_if_due(self) -> None:
        if time.perf_counter() > self._until:
            await take_turn()
            self._until = time.perf_counter() + SLICE_S


async def _fill(message: Message, document: Any, path: str, slicer: _Slicer) -> None:
    if not isinstance(document, dict):
        raise Invalid(f"{path or 'the body'} must be a JSON object")
    await slicer.pause_if_due()
    message.SetInParent()
    given: dict[object, str] = {}
    for key, value in document.items():
        field = _field(message, key, path)
        where = f"{path}.{key}" if path else key
        if value is None:
            continue
        rival = given.setdefault(field.containing_oneof or field, key)
        if rival != key:
            raise Invalid(f"{where} cannot be given together with {rival}")
        await _fill_field(message, field, value, where, slicer)


async def _fill_field(
    message: Message, field: FieldDescriptor, value: Any, path: str, slicer: _Slicer
) -> None:
    target = getattr(message, field.name)
    if _is_map(field):
        if not isinstance(value, dict):
            raise Invalid(f"{path} must be {_form(field)}")
        keys = list(value)
        for start in range(0, len(keys), VALUES_AT_ONCE):
            part = {key: value[key] for key in keys[start : start + VALUES_AT_ONCE]}
            _merge(message, field, part, path)
            await slicer.pause_if_due()
    elif isinstance(target, MutableSequence):
        if not isinstance(value, list):
            raise Invalid(f"{path} must be a list")
        if _is_object(field):
            for index, item in enumerate(value):
                await _fill(getattr(message, field.name).add(), item, f"{path}[{index}]", slicer)
        else:
            for start in range(0, len(value), VALUES_AT_ONCE):
                _merge(message, field, value[start : start + VALUES_AT_ONCE], f"each of {path}")
                await slicer.pause_if_due()
    elif _is_object(field):
        await _fill(target, value, path, slicer)
    else:
        _merge(message, field, value, path)


def _merge(message: Message, field: FieldDescriptor, value: Any, path: str) -> None:
    try:
        target = getattr(message, field.name)
        if isinstance(target, Duration | Timestamp):
            if isinstance(target, Duration) and not _DURATION.fullmatch(value):
                raise ValueError  # protobuf would read "5.5e-05s" as five seconds
            target.FromJsonString(value)
        elif not (read := _READERS.get(field.type)):
            message.MergeFrom(json_format.ParseDict({field.name: value}, type(message)()))
        elif isinstance(target, MutableSequence):
            target.extend(list(map(read, value)))
        else:
            setattr(message, field.name, read(value))
    except (json_format.ParseError, ValueError, TypeError, AttributeError, OverflowError):
        raise Invalid(f"{path} must be {_form(field)}") from None


def _from_base64(text: str) -> bytes:
    text = text.rstrip("=")
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars="-_", validate=True)


# Protobuf itself refuses what is not text.
_READERS: dict[int, Callable[[Any], object]] = {
    FieldDescriptor.TYPE_STRING: lambda text: text,
    FieldDescriptor.TYPE_BYTES: _from_base64,
}


def _field(message: Message, key: str, path: str) -> FieldDescriptor:
    descriptor: Any = message.DESCRIPTOR
    field: FieldDescriptor | None = descriptor.fields_by_name.get(key)
    if field := field or descriptor.fields_by_camelcase_name.get(key):
        return field
    # A key that does not look like a name may be a misplaced URL or payload.
    named = f'no field "{key}"' if re.fullmatch(r"[A-Za-z_]{1,32}", key) else "an unknown field"
    known = ", ".join(descriptor.fields_by_name) or "no fields"
    raise Invalid(f"{path or descriptor.name} has {named}; it takes {known}")


def _form(field: FieldDescriptor) -> str:
    if _is_map(field):
        return "a JSON object of strings"
    if field.message_type:
        return _FORMS[field.message_type.full_name]
    if field.enum_type:
        return "one of " + ", ".join(value.name for value in field.enum_type.values[1:])
    return _SCALAR_FORMS.get(field.type, "a whole number that fits 64 bits")


def _is_map(field: FieldDescriptor) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def _is_object(field: FieldDescriptor) -> bool:
    return field.message_type is not None and field.message_type.full_name not in _FORMS


async def _unpack(message: Any, slicer: _Slicer) -> Any:
    await slicer.pause_if_due()
    parts: dict[str, Any] = {}
    if message.ByteSize() > BYTES_AT_ONCE:
        for field, value in message.ListFields():
            if field.message_type is not None:
                parts[field.json_name] = await _unpack_field(field, value, slicer)
                message.ClearField(field.name)
    rest = json_format.MessageToDict(message, always_print_fields_with_no_presence=True)
    return rest | parts if parts else rest


async def _unpack_field(field: Any, value: Any, slicer: _Slicer) -> Any:
    if isinstance(value, Message):
        return await _unpack(value, slicer)
    if not _is_map(field):
        return [await _unpack(item, slicer) for item in value]
    if field.message_type.fields_by_name["value"].message_type:
        return {str(key): await _unpack(value[key], slicer) for key in value}
    # The other maps hold strings or 64-bit numbers, and JSON has both as strings.
    return {str(key): str(value[key]) for key in value}
