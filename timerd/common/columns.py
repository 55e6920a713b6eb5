"""A column with few different values is kept as those values and an index for each row."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

H = TypeVar("H", bound=Hashable)
T = TypeVar("T")


def is_uniform(column: Sequence[object]) -> bool:
    """Whether all its rows are equal. Quick if they are one object, as they mostly are."""
    return not column or (column[0] == column[-1] and column.count(column[0]) == len(column))


def distinct(column: list[H]) -> tuple[list[H], list[int]]:
    """Its different values, and each row's index among them unless there is only one."""
    if is_uniform(column):
        return column[:1], []
    values = list(dict.fromkeys(column))
    places = {value: place for place, value in enumerate(values)}
    return values, [places[value] for value in column]


def spread(values: list[T], indexes: Sequence[int], rows: int) -> list[T]:
    """The reverse of `distinct`."""
    return [values[index] for index in indexes] if indexes else values * rows
