"""Long work is written as a generator that yields between slices, so that events stay on time.

Work that needs the tables yields `LOCK`, and then a function for each read, and is sent the result.
Until its slice ends, nothing else moves between the tables and its engine's memory. So what it has
read stays true while it acts on it. Work that only looks, and may be slow, yields `SCAN_LOCK`
instead, which keeps out evictions alone. Work that needs both takes that one first.
"""

from collections.abc import Awaitable, Callable, Generator, Sequence
from typing import Any, Final, Literal, TypeVar

from timerd.common.quantum import Quantum

LOCK: Final = "lock"
SCAN_LOCK: Final = "scan lock"

T = TypeVar("T")
R = TypeVar("R")
Step = Literal["lock", "scan lock"] | Callable[[Any], Awaitable[Any]] | None
Sliced = Generator[Step, Any, T]  # run it with `Namespace.run_sliced`


def lock_for_eviction() -> Sliced[None]:
    yield SCAN_LOCK
    yield LOCK


def run_at_once(work: Sliced[T]) -> T:
    """Runs work that is known to be short, and to need no read."""
    try:
        while True:
            step = next(work)
            assert step is None
    except StopIteration as end:
        result: T = end.value
        return result


def in_slices(rows: int, most: int, apply: Callable[[int, int], Sliced[int]]) -> Sliced[None]:
    """Gives `apply` spans of up to `most` rows. It returns how many of them it got through."""
    start, step = 0, most
    while start < rows:
        if start:
            yield None
        done = yield from apply(start, min(start + step, rows))
        start, step = start + done, min(most, 2 * done)


def map_in_slices(function: Callable[[R], T], rows: Sequence[R], most: int) -> Sliced[list[T]]:
    """A slice has up to `most` rows, and fewer if they prove expensive."""
    results: list[T] = []
    while (start := len(results)) < len(rows):
        if start:
            yield None
        results += map(function, Quantum().take(rows[start : start + most]))
    return results
