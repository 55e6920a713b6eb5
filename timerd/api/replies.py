"""Keeps each reply within what a gRPC client takes by default.

A larger one would reach its caller as RESOURCE_EXHAUSTED, which says that nothing was changed.
"""

from timerd.common.errors import ApiError
from timerd.common.units import KIB, MIB
from timerd_client.v1 import timers_pb2 as pb

REPLY_BYTES = 4 * MIB - KIB  # less the fields that a reply has once
_FAILED_ROW_BYTES = 80  # the most that one takes in a reply, beside its message


def shorten(text: str, most_bytes: int) -> str:
    """Cuts out the middle, where a message quotes its input, and keeps the cause at either end."""
    data = text.encode()
    if len(data) <= most_bytes:
        return text
    half = (most_bytes - 3) // 2
    return (data[:half] + b"..." + data[-half:]).decode(errors="ignore")


def write_error(message: pb.Error, error: ApiError, room: int = REPLY_BYTES) -> None:
    """`room` is the row's share of the reply, in bytes."""
    message.code, message.message = error.code, shorten(str(error), room - _FAILED_ROW_BYTES)
