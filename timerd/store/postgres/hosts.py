"""Finds the primary among the hosts of --store, and connects to it."""

import asyncio
import itertools
import socket
from typing import Any, cast

import asyncpg
import structlog

from timerd.store.base import StoreError
from timerd.store.postgres.url import Host, Url

FAULTS = (
    OSError,
    StoreError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)
_CONNECT_TIMEOUT_S = 5
# A host that has not replied by then is still waited for, while the next is tried too.
_HEAD_START_S = 0.25
# Asked, because what a pooler reports at login can date from before a promotion.
_READ_ONLY = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::boolean"

_Attempt = asyncio.Task[asyncpg.Connection | list[Host]]

log = structlog.get_logger()


def explain(error: Exception, timeout_s: float) -> str:
    """An error as text to log. Only the server's first line: the details can quote user data."""
    if isinstance(error, TimeoutError):
        return f"no answer within {round(timeout_s, 2):g} s"
    return str(error).partition("\n")[0] or type(error).__name__


class Hosts:
    """Connects to the primary. A node's clients share it, so that all learn which hosts work."""

    def __init__(self, url: Url) -> None:
        self.timeout_s = url.connect_timeout_s or _CONNECT_TIMEOUT_S
        self._url = url
        # Lowest first: the host that last worked leads, and the one that last failed trails.
        self._ranks: dict[Host, int] = {}
        self._tries = itertools.count(1)

    async def connect(self) -> asyncpg.Connection:
        """A connection to the first address that accepts and is writable. Raises `StoreError`."""
        untried = self._ranked(self._url.hosts)
        attempts: dict[_Attempt, Host] = {}
        failures: dict[Host, str] = {}
        try:
            while untried or attempts:
                if untried:
                    host = untried.pop(0)
                    attempts[asyncio.create_task(self._attempt(host))] = host
                    self._ranks[host] = next(self._tries)
                done, _ = await asyncio.wait(
                    attempts,
                    timeout=_HEAD_START_S if untried else None,
                    return_when=asyncio.FIRST_COMPLETED,
                )
                for attempt in done:
                    host = attempts.pop(attempt)
                    try:
                        found = attempt.result()
                    except FAULTS as error:
                        failures[host] = explain(error, self.timeout_s)
                        continue
                    if isinstance(found, list):
                        untried[:0] = self._ranked(found)
                        continue
                    self._ranks[host] = self._ranks[host._replace(address="")] = -next(self._tries)
                    failures |= dict.fromkeys(attempts.values(), "another answered first")
                    return found
            reported, failures = failures, {}
            named = [f"{host}: {failure}" for host, failure in reported.items()]
            raise StoreError("; ".join(named if len(named) > 1 else reported.values()))
        finally:
            for host, failure in failures.items():
                log.warning("database_host_skipped", host=str(host), error=failure)
            for attempt in attempts:
                attempt.cancel()
                attempt.add_done_callback(_discard)

    def _ranked(self, hosts: list[Host]) -> list[Host]:
        return sorted(dict.fromkeys(hosts), key=lambda host: self._ranks.get(host, 0))

    async def _attempt(self, host: Host) -> asyncpg.Connection | list[Host]:
        """Connects to an address or a socket. For a name, it returns the addresses."""
        try:
            async with asyncio.timeout(self.timeout_s):
                if host.address or not host.name or host.name.startswith("/"):
                    return await _check_writable(await self._log_in(host))
                loop = asyncio.get_running_loop()
                found = await loop.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
                return [host._replace(address=str(entry[4][0])) for entry in found]
        except OSError:  # some of which are also a ValueError
            raise
        except ValueError:  # its text can quote the URL
            raise StoreError("the host's name, a TLS file or a PG variable is not valid") from None

    async def _log_in(self, host: Host) -> asyncpg.Connection:
        settings = self._url.server_settings
        try:
            return await asyncpg.connect(
                self._url.dsn,
                host=host.name or None,
                port=host.port,
                loop=cast(asyncio.AbstractEventLoop, _PinnedLoop(host, self._url)),
                server_settings=settings,
                timeout=self.timeout_s,
                statement_cache_size=0,  # PgBouncer in transaction mode cannot keep statements
            )
        except asyncpg.UndefinedObjectError as error:
            if unknown := [name for name in settings if f'"{name}"' in str(error)]:
                message = f"the option {unknown[0]} is neither libpq's nor a setting of the server"
                raise StoreError(message) from None
            raise


class _PinnedLoop:
    """Stands in for the event loop, which is asyncpg's only hook for making the socket.

    asyncpg keeps the host's name, for TLS, while its connections go to one address of it.
    """

    def __init__(self, host: Host, url: Url) -> None:
        self._loop = asyncio.get_running_loop()
        self._address = host.address
        self._socket_options = url.socket_options

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loop, name)

    async def create_connection(self, factory: Any, name: str, port: int, ssl: Any = None) -> Any:
        transport, protocol = await self._loop.create_connection(
            factory, self._address or name, port, ssl=ssl, server_hostname=name if ssl else None
        )
        for option in self._socket_options:
            transport.get_extra_info("socket").setsockopt(*option)
        return transport, protocol


async def _check_writable(connection: asyncpg.Connection) -> asyncpg.Connection:
    try:
        ((standby, read_only),) = await connection.fetch(_READ_ONLY)
        if standby:
            raise StoreError("it is a standby, which cannot be written: give the primary")
        if read_only:
            raise StoreError("it has default_transaction_read_only = on")
    except BaseException:
        connection.terminate()
        raise
    return connection


def _discard(attempt: _Attempt) -> None:
    if not (attempt.cancelled() or attempt.exception()):
        found = attempt.result()
        if not isinstance(found, list):
            found.terminate()
