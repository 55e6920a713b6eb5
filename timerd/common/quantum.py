"""Ends a slice early when its rows prove expensive, as calendar rules that are not cached can.

Work is charged by estimate and not by a clock, so the core stays deterministic.
"""

from collections.abc import Iterable, Iterator
from typing import TypeVar

_SLICE_US = 3_000

T = TypeVar("T")

_charged_us = 0


def charge(us: int) -> None:
    """Counts work of about this long against every quantum."""
    global _charged_us
    _charged_us += us


class Quantum:
    """What one slice may spend, from now on."""

    __slots__ = ("_end_us",)

    def __init__(self) -> None:
        self._end_us = _charged_us + _SLICE_US

    @property
    def spent(self) -> bool:
        return _charged_us >= self._end_us

    def take(self, rows: Iterable[T]) -> Iterator[T]:
        """At least one row, and more until the work on them has spent it."""
        for row in rows:
            yield row
            if _charged_us >= self._end_us:
                return
