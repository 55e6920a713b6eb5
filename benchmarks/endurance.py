"""timerd alone: under other work, idle, and with keepalives. Needs Linux."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle

import uvloop

from benchmarks.probe import probing
from tests.helpers.measurements import disk_bytes
from timerd.bench import load, workloads
from timerd.bench.figures import Figure
from timerd.bench.load import Size
from timerd.bench.processes import BenchError
from timerd.bench.receiver import percentile
from timerd.bench.subject import CALLBACK, Timerd
from timerd.bench.workloads import MILLION, check_pending
from timerd_client import AsyncClient, NewTimer, NotFound
from timerd_client.v1 import timers_pb2 as pb

TICK_S = 0.01
CHECKPOINT_S = 600  # under load, one begins after a minute and can take two more


def cpu_s(timerd: Timerd) -> float:
    """By the process's CPU clock, as /proc counts only in hundredths of a second."""
    return time.clock_gettime(~timerd.server.pid << 3 | 2)


def idle(timerd: Timerd, size: Size) -> list[Figure]:
    count = size.count(MILLION)
    workloads.bulk_rate(timerd, load.timers(count))
    with timerd.client.subscribe(CALLBACK):
        timerd.settle()
        seconds, before = size.seconds(5), cpu_s(timerd)
        time.sleep(seconds)
        share = (cpu_s(timerd) - before) / seconds
    return [Figure("idle", f"Idle with {count:,} pending, of a core", 100 * share, "%")]


def busy(timerd: Timerd, size: Size) -> list[Figure]:
    """Replaces pending timers at full speed, lists and scrapes, until a checkpoint has ended."""
    timers = load.timers(size.count(MILLION))
    workloads.bulk_rate(timerd, timers)
    timerd.settle()
    done = threading.Event()
    again, request = cycle(timers), pb.ListRequest(page_size=1000)

    def replace() -> None:
        timerd.client.schedule_many(
            NewTimer(CALLBACK, after=delay, id=id, payload=payload, if_exists="replace")
            for _, (id, delay, payload) in zip(range(size.count(50_000)), again, strict=False)
        )

    def list_page() -> None:
        request.page_token = timerd.client.call("List", request).next_page_token

    def repeat(step: Callable[[], None]) -> None:
        try:
            while not done.is_set():
                step()
        finally:
            done.set()

    checkpoints = partial(timerd.metric, "timerd_compactions_total")
    before, began = checkpoints(), time.monotonic()
    with probing(timerd) as late, ThreadPoolExecutor() as pool:
        loops = [pool.submit(repeat, step) for step in (replace, list_page)]
        try:
            while not done.wait(size.seconds(1)):
                elapsed = time.monotonic() - began
                if checkpoints() > before and elapsed > size.seconds(10):
                    break
                if elapsed > CHECKPOINT_S:
                    raise BenchError(f"no checkpoint ended within {CHECKPOINT_S} s")
        finally:
            done.set()
        for loop in loops:
            loop.result()
    check_pending(timerd, len(timers))
    during = f"at 1,000/s with {len(timers):,} pending, under other work"
    return [
        Figure("busy_p50", f"p50 lateness {during}", percentile(late, 0.5), "ms"),
        Figure("busy", f"p99.9 lateness {during}", percentile(late, 0.999), "ms"),
    ]


def keepalive(timerd: Timerd, size: Size) -> list[Figure]:
    """Single reschedule calls. Each timer would fire half a period after a missed reset."""
    count, period_s, rounds = size.count(500_000), size.seconds(30), 3
    timeout_s, lead_s = 1.5 * period_s, 0.25 + count / 150_000
    timers = [
        (id, period_s * (n / count + 0.5), payload)
        for n, (id, _, payload) in enumerate(load.timers(count))
    ]
    peaks = [[0, 0] for _ in range(rounds)]  # of memory and disk, in each round

    async def reset_all(start: float) -> None:
        async with AsyncClient(**timerd.options) as client:
            done = 0
            while done < rounds * count:
                await asyncio.sleep(TICK_S)
                owed = int((time.time() - start) / period_s * count)
                some = range(done, min(owed, done + 1000, rounds * count))
                resets = (client.reschedule(timers[n % count][0], after=timeout_s) for n in some)
                await asyncio.gather(*resets)
                disk = disk_bytes(timerd.folder / "data")
                peak = peaks[done // count]
                peak[:] = map(max, peak, (timerd.server.resident_bytes(), disk))
                done += len(some)

    with timerd.client.subscribe(CALLBACK):
        start = time.time() + lead_s
        timerd.place(timers, round(start * 1e6))
        time.sleep(max(0, start - time.time()))
        began, before = time.monotonic(), cpu_s(timerd)
        try:
            uvloop.run(reset_all(start))
        except NotFound:
            raise BenchError("a keepalive timer was gone when it was reset") from None
        share = (cpu_s(timerd) - before) / (time.monotonic() - began)
        fired = timerd.client.stats().sent
    check_pending(timerd, count)
    name = f"{count:,} keepalives reset every {period_s:g} s"
    memory, disk = (last / earlier for last, earlier in zip(peaks[-1], peaks[-2], strict=True))
    return [
        Figure("keepalive_fired", f"{name}: fired falsely", fired, ""),
        Figure("keepalive_cpu", f"{name}: of a core", 100 * share, "%"),
        Figure("keepalive_memory", f"{name}: peak memory, round 3 to round 2", memory, "x"),
        Figure("keepalive_disk", f"{name}: peak disk, round 3 to round 2", disk, "x"),
    ]
