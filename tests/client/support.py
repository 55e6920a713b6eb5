"""Lets one test drive either client."""

import asyncio
import inspect
import threading

from timerd_client import AsyncClient


class Blocking:
    """An AsyncClient, or what it returns, with the manners of a Client. Its loop has a thread."""

    def __init__(self, target, loop):
        self._target = target
        self._loop = loop

    @classmethod
    def client(cls, *args, **options):
        client = AsyncClient(*args, **options)
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        return cls(client, loop)

    def __getattr__(self, name):
        method = getattr(self._target, name)
        if not callable(method):
            return method

        def call(*args, **options):
            result = method(*args, **options)
            if inspect.isawaitable(result):
                return self._await(result)
            if hasattr(result, "__aenter__"):
                self._await(result.__aenter__())
            return Blocking(result, self._loop) if hasattr(result, "__aiter__") else result

        return call

    def __iter__(self):
        items = aiter(self._target)
        try:
            while (item := self._await(anext(items, None))) is not None:
                yield item
        finally:
            self._await(items.aclose())

    def __next__(self):
        if (item := self._await(anext(self._target, None))) is None:
            raise StopIteration
        return item

    def stop_loop(self):
        self._await(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _await(self, awaitable):
        async def wait():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self._loop).result()
