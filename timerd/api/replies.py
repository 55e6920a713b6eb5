"""Keeps each reply within what a gRPC client takes by default.

A larger one would reach its caller as RESOURCE_EXHAUSTED, which says that nothing was changed.
"""

from timerd.common.units import KIB, MIB

REPLY_BYTES = 4 * MIB - KIB  # less the fields that a reply has once


def shorten(text: str, most_bytes: int) -> str:
    """Cuts out the middle, where a message quotes its input, and keeps the cause at either end."""
    data = text.encode()
    if len(data) <= most_bytes:
        return text
    half = (most_bytes - 3) // 2
    return (data[:half] + b"..." + data[-half:]).decode(errors="ignore")
