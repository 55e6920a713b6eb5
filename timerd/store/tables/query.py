"""Builds queries in the SQL that SQLite and PostgreSQL share."""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from timerd.model.filters import Cursor
from timerd.store.base import Statement, Tables

T = TypeVar("T")

MOST_VALUES = 1024  # in one IN
_AFTER_ANY_ID = "\U0010ffff" * 64  # ids have too few bytes for so many
_MANY = 1024  # rows with one term are counted up to this


class NamespaceQuery(Statement):
    """A query on the namespace that is its first value. A cluster runs it only for the owner."""

    @property
    def namespace(self) -> str:
        return str(self.values[0])


class Query:
    """Builds a SELECT from one table, within one namespace."""

    def __init__(self, table: str, namespace: str) -> None:
        self._sql = f"FROM {table} WHERE namespace = ?"
        self._values: list[Any] = [namespace]
        self._groups = ""

    def where(self, condition: str, *values: object) -> Self:
        self._sql += f" AND {condition}"
        self._values += values
        return self

    def among(self, column: str, values: Sequence[object]) -> Self:
        """Give it after the other conditions that the index is sought by."""
        # Padded to a power of two, so that there are few different statements to prepare.
        count = 1 << (len(values) - 1).bit_length()
        padding = [values[0]] * (count - len(values))
        return self.where(f"{column} IN ({','.join('?' * count)})", *values, *padding)

    def starting_with(self, column: str, prefix: str, least: str = "") -> Self:
        return self.where(f"{column} BETWEEN ? AND ?", max(prefix, least), prefix + _AFTER_ANY_ID)

    def grouped_by(self, columns: str) -> Self:
        self._groups = f" GROUP BY {columns}"
        return self

    def select(self, columns: str, order: str = "", limit: int = 0) -> Statement:
        sql = f"SELECT {columns} {self._sql}{self._groups}"
        if order:
            return NamespaceQuery(f"{sql} ORDER BY {order} LIMIT ?", [*self._values, limit])
        return NamespaceQuery(sql, self._values[:])

    def page(self, columns: str, order: str, after: Cursor, limit: int) -> Statement:
        if after:
            self.where(f"({order}) > ({','.join('?' * len(after))})", *after)
        return self.select(columns, order, limit)


def split(values: Sequence[str]) -> list[Sequence[str]]:
    """Parts that each fit into one `Query.among`."""
    return [values[start : start + MOST_VALUES] for start in range(0, len(values), MOST_VALUES)]


async def rarest(
    tables: Tables, terms: list[T], having: Callable[[T], Query], *, count: bool = False
) -> tuple[T, bool]:
    """The term that the fewest rows have, and with `count` whether they are many."""
    if len(terms) == 1 and not count:
        return terms[0], False
    counts = [
        it._replace(sql=f"SELECT count(*) FROM ({it.sql} LIMIT {_MANY}) AS few")
        for it in (having(term).select("term") for term in terms)
    ]
    found = [number for [(number,)] in await tables.select(counts)]
    return terms[found.index(min(found))], min(found) == _MANY
