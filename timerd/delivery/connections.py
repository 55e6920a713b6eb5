"""Connections for webhooks: each address is checked at the moment it is dialled."""

import asyncio
import socket
import ssl
import threading
from concurrent.futures import Future
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.connector import Connection

from timerd.delivery.addresses import AddressPolicy, Reach


class Progress:
    """How far one request has got, which aiohttp's exceptions do not tell."""

    objection: str | None = None  # to an address that the host resolved to
    families: tuple[int, ...] = ()  # of the addresses that were dialled
    connected = False
    reused = False


progress: ContextVar[Progress] = ContextVar("progress")


def open_session(
    policy: AddressPolicy, reach: Reach, tls: ssl.SSLContext, *, reuse: bool
) -> aiohttp.ClientSession:
    """A client that connects only within `reach`, and reports to the current `progress`."""

    # Unlike a resolver, a socket factory also sees the addresses that a URL gives literally.
    def checked_socket(info: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = info
        so_far = progress.get()
        if objection := policy.objection(reach, address[0], address[1]):
            so_far.objection = objection
            raise PermissionError(objection)
        so_far.families += (family,)
        return socket.socket(family, kind, protocol)

    return aiohttp.ClientSession(
        connector=_Connector(
            socket_factory=checked_socket,
            resolver=_Resolver(),
            ssl=tls,
            limit=0,
            force_close=not reuse,
        ),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        auto_decompress=False,
        trust_env=False,
        # Real sites send policies and cookies longer than the default of 8 KiB.
        max_field_size=32 * 1024,
    )


class _Connector(aiohttp.TCPConnector):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._used: WeakSet[Any] = WeakSet()

    async def connect(self, *args: Any, **options: Any) -> Connection:
        so_far = progress.get()
        if so_far.connected:
            # aiohttp resends GET, PUT and DELETE by itself. The sender decides that, for all.
            raise aiohttp.ServerDisconnectedError
        connection = await super().connect(*args, **options)
        so_far.connected = True
        so_far.reused = connection.protocol in self._used
        if not so_far.reused:
            self._used.add(connection.protocol)
        return connection


class _Resolver(AbstractResolver):
    """Gives each look-up a thread. In the loop's small pool, a few slow names would block all.

    aiohttp asks once at a time for each host, and keeps the answer for ten seconds.
    """

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        answer: Future[list[Any]] = Future()
        answer.set_running_or_notify_cancel()

        def look_up() -> None:
            try:
                answer.set_result(socket.getaddrinfo(host, port, family, socket.SOCK_STREAM))
            except Exception as error:
                answer.set_exception(error)

        # As a daemon thread, a look-up that hangs does not hold up the exit.
        threading.Thread(target=look_up, name="dns", daemon=True).start()
        return [
            ResolveResult(
                hostname=host,
                host=address[0],
                port=port,
                family=found_family,
                proto=protocol,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for found_family, _, protocol, _, address in await asyncio.wrap_future(answer)
        ]

    async def close(self) -> None:
        """There is nothing to release."""
