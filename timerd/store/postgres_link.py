"""Connections to PostgreSQL that mend themselves, and keep no state that a pooler would lose."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import asyncpg

from timerd.store.base import StoreError

TIMEOUT_S = 5.0
_GOODBYE_S = 0.25
_FAULTS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)


# Arrays go as text[], the one kind that asyncpg knows without asking the server. Behind PgBouncer
# that question is compiled by the JIT, which stalls a connection's first use for seconds.
NUMBERS = "text[]::bigint[]"


def numbers(values: Iterable[int]) -> list[str]:
    """For a parameter that is cast to `NUMBERS`."""
    return list(map(str, values))


class Database:
    def __init__(self, url: str) -> None:
        self._url = url
        self._links: list[Link] = []

    @property
    def statements(self) -> int:
        return sum(link.statements for link in self._links)

    def link(self) -> "Link":
        self._links.append(Link(self._url))
        return self._links[-1]

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links))


class Link:
    """Runs statements in turn, each a transaction of its own. Each must be harmless to repeat."""

    def __init__(self, url: str) -> None:
        self.statements = 0
        self._url = url
        self._connection: asyncpg.Connection | None = None
        self._turn = asyncio.Lock()
        self._failures = 0
        self._failure = ""

    async def fetch(
        self, query: str, *values: Any, timeout_s: float = TIMEOUT_S
    ) -> list[asyncpg.Record]:
        failures = self._failures
        async with self._turn:
            if self._failures == failures:  # or each in the queue would wait out its own timeout
                try:
                    async with asyncio.timeout(timeout_s):
                        return await self._fetch(query, values)
                except _FAULTS as error:
                    self._failures += 1
                    self._failure = _explain(error, timeout_s)
            raise StoreError(self._failure)

    async def close(self) -> None:
        if connection := self._connection:
            with suppress(*_FAULTS):
                await connection.close(timeout=_GOODBYE_S)

    async def _fetch(self, query: str, values: tuple[Any, ...]) -> list[asyncpg.Record]:
        if self._connection:
            # A pooler or a proxy may have recycled it, which is no fault of the database.
            with suppress(*_FAULTS):
                return await self._run(self._connection, query, values)
        try:
            # PgBouncer in transaction mode cannot keep prepared statements.
            self._connection = await asyncpg.connect(self._url, statement_cache_size=0)
        except asyncio.CancelledError:
            # asyncpg tries hosts in order, and never gets past one that is silent.
            self._url = _first_host_last(self._url)
            raise
        return await self._run(self._connection, query, values)

    async def _run(
        self, connection: asyncpg.Connection, query: str, values: tuple[Any, ...]
    ) -> list[asyncpg.Record]:
        self.statements += 1
        try:
            return await connection.fetch(query, *values)
        except BaseException:
            self._connection = None
            connection.terminate()
            raise


def _first_host_last(url: str) -> str:
    authority = urlsplit(url).netloc
    user, at, hosts = authority.rpartition("@")
    first, *rest = hosts.split(",")
    return url.replace(authority, user + at + ",".join([*rest, first]), 1)


def _explain(error: Exception, timeout_s: float) -> str:
    """Only the server's first line: the details that follow can quote a row."""
    if isinstance(error, TimeoutError):
        return f"no answer within {timeout_s:.2g} s"
    if isinstance(error, asyncpg.ClientConfigurationError):
        raise ValueError from None  # its text can quote the URL
    return str(error).partition("\n")[0] or type(error).__name__
