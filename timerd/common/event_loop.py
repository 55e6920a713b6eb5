"""Slices of long work take turns, so that a due event never waits for more than one of them."""

import asyncio
from functools import lru_cache

# An event needs about this many passes of the loop to get from the alarm to its socket.
_PASSES = 8


@lru_cache(maxsize=1)
def _lock(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()


async def yield_to_loop() -> None:
    """Await it before each slice."""
    async with _lock(asyncio.get_running_loop()):
        for _ in range(_PASSES):
            await asyncio.sleep(0)
