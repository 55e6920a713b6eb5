"""Forwards one caller's batches to another node in order, without waiting for each reply."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable

from timerd.api.routing import NotHere, Write
from timerd.common.errors import ApiError, Code

Reply = asyncio.Future[bytes | ApiError]


class Pipeline:
    """Sends batches to a node over the stream that `run` opens, and pairs them with replies."""

    def __init__(self, run: Callable[[AsyncIterator[bytes], Write], Awaitable[None]]) -> None:
        self._unsent: asyncio.Queue[bytes] = asyncio.Queue()
        self._replies: deque[Reply] = deque()
        self._taken = asyncio.Event()
        self._error: NotHere | None = None
        self._task = asyncio.create_task(self._run(run))

    async def send(self, request: bytes) -> Reply:
        if self._error:
            raise self._error
        reply: Reply = asyncio.get_running_loop().create_future()
        self._replies.append(reply)
        self._taken.clear()
        self._unsent.put_nowait(request)
        if self._unsent.qsize() > 1:
            await self._taken.wait()
        return reply

    async def answered(self) -> None:
        if self._replies:
            await asyncio.wait([self._replies[-1]])
        if self._error:
            raise self._error

    def close(self) -> None:
        self._task.cancel()

    async def _run(self, run: Callable[[AsyncIterator[bytes], Write], Awaitable[None]]) -> None:
        error: ApiError = NotHere("the namespace's node has ended the stream; try again shortly")
        try:
            await run(self._requests(), self._receive)
        except ApiError as refusal:
            error = NotHere(str(refusal)) if refusal.code is Code.UNAVAILABLE else refusal
        finally:
            self._error = NotHere(str(error))  # ends the caller's stream, whose next gets a new one
            self._taken.set()
            while self._replies:
                self._replies.popleft().set_result(error)

    async def _requests(self) -> AsyncIterator[bytes]:
        while True:
            yield await self._unsent.get()
            self._taken.set()

    async def _receive(self, reply: bytes) -> None:
        self._replies.popleft().set_result(reply)
