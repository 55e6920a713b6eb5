"""Cuts the result of a listing into pages, and makes and reads the tokens between them."""

import base64
import binascii
from collections.abc import Callable
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from google.protobuf.message import Message

from timerd.api.call import Call
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.common.slicing import Sliced
from timerd.common.units import MIB
from timerd.model.filters import FIRST_PAGE, Cursor

LARGEST_PAGE = 1_000
PAGE_BYTES = MIB  # a page ends with the item that passes this
SHOWN_IN_A_SLICE = 125

T = TypeVar("T")
M = TypeVar("M", bound=Message)


def page_size(asked: int) -> int:
    return min(asked or 100, LARGEST_PAGE)


def page(
    call: Call,
    search: Sliced[list[tuple[Cursor, T]]],
    size: int,
    show: Callable[[T], tuple[Any, M] | None],
) -> Sliced[tuple[list[M], str]]:
    """The messages of one page, and the next page's token. `search` must look for `size + 1`.

    `show` gives an item's sort key and message, or None to leave it out.
    """
    found = yield from search
    shown, size_bytes, token = [], 0, ""
    for count, (cursor, item) in enumerate(found[:size], 1):
        if count % SHOWN_IN_A_SLICE == 1 and len(found) > SHOWN_IN_A_SLICE:
            yield
        if pair := show(item):
            shown.append(pair)
            size_bytes += pair[1].ByteSize()
        if count < len(found) and (count == size or size_bytes > PAGE_BYTES):
            token = _token(call, cursor)
            break
    return [message for _, message in sorted(shown, key=itemgetter(0))], token


def read_token(call: Call, token: str) -> Cursor:
    if not token:
        return FIRST_PAGE
    try:
        data = base64.urlsafe_b64decode(token.encode())
        startup, number, key = msgspec.msgpack.decode(data, type=tuple[str, int, str])
    except (binascii.Error, ValueError):
        raise InvalidArgument("page_token is not one that timerd gave") from None
    if startup != call.engine.startup_id:
        raise ApiError(Code.ABORTED, "page_token is from before a restart; list from the start")
    return number, key


def _token(call: Call, cursor: Cursor) -> str:
    token = msgspec.msgpack.encode((call.engine.startup_id, *cursor))
    return base64.urlsafe_b64encode(token).decode()
