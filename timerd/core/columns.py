"""A column with few different values is kept as those values and an index for each row."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

H = TypeVar("H", bound=Hashable)
T = TypeVar("T")


def distinct(column: list[H]) -> tuple[list[H], list[int]]:
    """The indexes are left out if there is only one value."""
    values = list(dict.fromkeys(column))
    if len(values) == 1:
        return values, []
    places = {value: place for place, value in enumerate(values)}
    return values, [places[value] for value in column]


def spread(values: list[T], indexes: Sequence[int], rows: int) -> list[T]:
    """The reverse of `distinct`."""
    return [values[index] for index in indexes] if indexes else values * rows
