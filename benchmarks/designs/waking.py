"""Ways to wake an event loop at a deadline.

Each is given what to call, and yields a function that sets the next deadline.
"""

import asyncio
import random
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import quantiles

import uvloop

from benchmarks.designs.queues import TICK_US
from timerd.common.units import MILLISECOND, NEVER, SECOND
from timerd.runtime.alarm import Alarm
from timerd.runtime.clock import Clock

Ring = Callable[[], None]
Arm = Callable[[int], object]

_WAITS_US = (MILLISECOND, 5 * MILLISECOND)


def now_us() -> int:
    return time.time_ns() // 1000


@contextmanager
def polling_tick(ring: Ring) -> Iterator[Arm]:
    loop = asyncio.get_running_loop()
    deadline_us = NEVER

    def arm(at_us: int) -> None:
        nonlocal deadline_us
        deadline_us = at_us

    def tick() -> None:
        nonlocal handle
        handle = loop.call_later(TICK_US / SECOND, tick)
        if deadline_us <= now_us():
            arm(NEVER)
            ring()

    handle = loop.call_soon(tick)
    yield arm
    handle.cancel()


@contextmanager
def loop_timer(ring: Ring) -> Iterator[Arm]:
    loop = asyncio.get_running_loop()
    yield lambda at_us: loop.call_later((at_us - now_us()) / SECOND, ring)


@contextmanager
def interval_timer(ring: Ring) -> Iterator[Arm]:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGALRM, ring)
    # A delay of 0 would turn the timer off.
    yield lambda at_us: signal.setitimer(signal.ITIMER_REAL, max(at_us - now_us(), 1) / SECOND)
    loop.remove_signal_handler(signal.SIGALRM)


@contextmanager
def timerd_alarm(ring: Ring) -> Iterator[Arm]:
    alarm = Alarm(Clock(), on_step=lambda: None)
    yield lambda at_us: alarm.set(None, at_us - alarm.clock.read().wall_us, ring)
    alarm.close()


WAYS = {
    "1 ms polling tick": (polling_tick, uvloop.run),
    "asyncio's timer": (loop_timer, asyncio.run),
    "uvloop's timer": (loop_timer, uvloop.run),
    "POSIX interval timer": (interval_timer, uvloop.run),
    "timerd (timerfd on Linux)": (timerd_alarm, uvloop.run),
}


def measure(name: str, wakes: int) -> dict[str, float]:
    """Lateness over `wakes` waits of 1 to 5 ms, and the CPU that a long wait takes."""
    way, run = WAYS[name]
    return run(_measure(way, wakes))


async def _measure(way: Callable, wakes: int) -> dict[str, float]:
    rng = random.Random(0)
    rang: asyncio.Queue[int] = asyncio.Queue()
    with way(lambda: rang.put_nowait(now_us())) as arm:

        async def lateness_us(wait_us: int) -> int:
            deadline_us = now_us() + wait_us
            arm(deadline_us)
            return await rang.get() - deadline_us

        late_us = [await lateness_us(rng.randint(*_WAITS_US)) for _ in range(wakes)]
        idle_us = wakes * MILLISECOND
        began = time.process_time()
        await lateness_us(idle_us)
        idle_cpu_s = time.process_time() - began
    percentiles = quantiles(late_us, n=100, method="inclusive")
    return {
        "p50_late_us": percentiles[49],
        "p99_late_us": percentiles[98],
        "early_percent": 100 * sum(us < 0 for us in late_us) / wakes,
        "idle_cpu_percent": 100 * idle_cpu_s * SECOND / idle_us,
    }
