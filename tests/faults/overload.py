"""Offers ten times what fits in a container's memory. Fails unless the daemon stays within it.

With a store it must take all, and with --memory it must refuse clearly. Either way it must go on.
"""

import argparse
import asyncio
import itertools
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import grpc

from tests.faults import memory_cases, memory_loads
from tests.faults.report import logged_faults, report_and_exit
from tests.harness import Daemon, seconds
from tests.helpers.grpc_calls import Calls
from tests.helpers.measurements import metric, peak_bytes, resident_bytes
from timerd import process
from timerd.common.units import KIB, MIB
from timerd_client.v1 import timers_pb2 as pb
from timerd_client.v1.timers_pb2_grpc import TimerServiceStub

TIMES = 10
CONNECTIONS = 8
LONG_S = 1_200  # for a flood, and for cancelling it
FULL = grpc.StatusCode.RESOURCE_EXHAUSTED.value[0]


class Bounds(NamedTuple):
    """The limits that an overloaded daemon must keep."""

    limit_bytes: int  # --max-memory
    container_bytes: int  # which the real memory must stay within
    with_store: bool
    late_s: float = 1.0  # how late a stored timer may be
    refusal_s: float = 0.25  # how long a refusal may take, for a caller that is alone


class Flood:
    """Offers more timers than fit. Each method is one way, and returns after the last reply."""

    def __init__(self, stubs, limit_bytes):
        self.stubs = itertools.cycle(stubs)
        self.left_bytes = TIMES * limit_bytes
        self.answers = Counter()  # by status code and message
        self._names = itertools.count()

    async def bulk(self):
        async def call(stub):
            for operations in self._batches(rows=1_000, size=KIB):
                self._count(await stub.Batch(pb.BatchRequest(operations=operations)))

        await self._at_once(4, call)

    async def long_batches(self):
        async def call(stub):
            for ids, payload in self._timers(rows=10_000, size=100):
                self.left_bytes -= 1_000 * len(ids)  # a row takes far more than its payload
                timer = {"callback": "flood", "delay": seconds(3600), "payload": payload}
                rows = [{"schedule": {"id": id, **timer}} for id in ids]
                for result in (await stub.Batch(pb.BatchRequest(operations=rows))).results:
                    self.answers[result.error.code, result.error.message] += 1

        await self._at_once(40, call)

    async def unary(self):
        async def call(stub):
            for ids, payload in self._timers(rows=1, size=64 * KIB):
                timer = {"id": ids[0], "callback": "flood", "payload": payload}
                try:
                    await stub.Schedule(pb.ScheduleRequest(delay=seconds(3600), **timer))
                    self.answers[0, ""] += 1
                except grpc.aio.AioRpcError as error:
                    self.answers[error.code().value[0], error.details()] += 1

        await self._at_once(250, call)

    async def streams(self):
        async def call(stub):
            batches = self._batches(rows=100, size=2 * KIB)
            async for response in stub.Pipeline(pb.PipelineRequest(operations=b) for b in batches):
                if response.HasField("error"):
                    self.answers[response.error.code, response.error.message] += 100
                self._count(response)

        await self._at_once(200, call)

    async def _at_once(self, count, call):
        await asyncio.gather(*(call(next(self.stubs)) for _ in range(count)))

    def _timers(self, rows, size):
        while self.left_bytes > 0:
            self.left_bytes -= rows * size
            yield [f"flood-{next(self._names)}" for _ in range(rows)], b"x" * size

    def _batches(self, rows, size):
        for ids, payload in self._timers(rows, size):
            columns = {"ids": ids, "delays_us": [3600 * 10**6] * rows, "payloads": [payload] * rows}
            yield [{"schedule_columns": columns | {"shared": [{"callback": "flood"}]}}]

    def _count(self, response):
        for result in response.results:
            errors = result.columns.errors.values()
            self.answers[0, ""] += len(result.columns.outcomes) - len(errors)
            self.answers.update((error.code, error.message) for error in errors)


WAYS = [Flood.bulk, Flood.long_batches, Flood.unary, Flood.streams]


async def _offer(address, way, limit_bytes):
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    channels = [grpc.aio.insecure_channel(address, options) for _ in range(CONNECTIONS)]
    flood = Flood(list(map(TimerServiceStub, channels)), limit_bytes)
    await way(flood)
    for channel in channels:
        await channel.close()
    return flood.answers


def _start(folder, bounds):
    limit = f"{bounds.limit_bytes // KIB}KiB"
    store = [] if bounds.with_store else ["--memory"]
    return Daemon(folder, *store, "--max-memory", limit, "--webhook-allow", "127.0.0.1").start()


def _read_on(stream):
    with suppress(grpc.RpcError):
        for _ in stream:
            pass


def _lateness_s(stats):
    """The bound of the highest bucket in use."""
    bounds = [*stats.lateness_bounds_seconds, float("inf")]
    return max(bound for bound, count in zip(bounds, stats.lateness_counts, strict=True) if count)


def flood(folder, way, bounds):
    with closing(_start(folder, bounds)) as daemon:
        calls = Calls(daemon)
        calls.Schedule(callback="ticks", every=seconds(0.05), catch_up=True, max_concurrent=1_000)
        calls.options["timeout"] = LONG_S
        ticks = calls.Subscribe(callbacks=["ticks"], auto_ack=True)
        next(ticks)
        threading.Thread(target=_read_on, args=[ticks], daemon=True).start()
        began_s = time.monotonic()
        answers = asyncio.run(_offer(daemon.address, way, bounds.limit_bytes))
        flood_s, stats = time.monotonic() - began_s, calls.Stats()
        taken = answers.pop((0, ""))

        began_s = time.monotonic()
        refused = calls.schedule_many(["more"], 3600, b"x" * 256 * KIB).errors
        refusal_s = time.monotonic() - began_s
        cancelled = calls.CancelMany(callback="flood").cancelled
        peak, lateness_s = peak_bytes(daemon), _lateness_s(stats)
        print(
            f"{way.__name__}: {taken:,} taken and {answers.total():,} refused in {flood_s:.0f} s,",
            f"peak {peak // MIB} MiB, at most {lateness_s:g} s late,",
            f"one more call in {refusal_s * 1000:.0f} ms",
        )
        unclear = [key for key in answers if key[0] != FULL or "--max-memory" not in key[1]]
        broken = {
            f"unclear refusals: {unclear}": unclear,
            "it refused, with room on disk": bounds.with_store and (answers or refused),
            "refusals were slow, or did not come": not bounds.with_store
            and (not refused or refusal_s > bounds.refusal_s),
            "it outgrew its container": peak > bounds.container_bytes,
            "the subscriber was cut off": ticks.done(),
            "a stored timer was late": lateness_s > bounds.late_s,
            f"{cancelled:,} timers were stored": cancelled != taken,
            "it did not recover": calls.schedule_many(["again"], 3600, b"x" * 256 * KIB).errors,
        }
        faults = [words for words, found in broken.items() if found] + logged_faults(daemon)
        return [f"{way.__name__}: {fault}" for fault in faults]


def measure_memory(folder, kind, bounds):
    with closing(_start(folder, bounds)) as daemon:
        idle_bytes = resident_bytes(daemon)
        count = memory_loads.fill(Calls(daemon), kind)
        counted, peak = metric(daemon, "timerd_memory_used_bytes"), peak_bytes(daemon)
        print(
            f"{count:9,} {kind.__name__:24} each counted as {counted / count:5,.0f} bytes",
            f"and took {(peak - idle_bytes) / count:5,.0f}; peak {peak // MIB} MiB",
        )
        return (
            [f"{kind.__name__}: it outgrew its container"] if peak > bounds.container_bytes else []
        )


def run_case(folder, case, bounds, share=1):
    with closing(_start(folder, bounds)) as daemon:
        began_s = time.monotonic()
        peak = max(case(daemon, share), peak_bytes(daemon))
        print(f"{case.__name__}: peak {peak // MIB} MiB, in {time.monotonic() - began_s:.0f} s")
        faults = ["it outgrew its container"] * (peak > bounds.container_bytes)
        return [f"{case.__name__}: {fault}" for fault in faults + logged_faults(daemon)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--container-mib", type=int, default=384)
    parser.add_argument("--memory", action="store_true", help="run the daemon with no store")
    parser.add_argument("--only", nargs="+", default=[], help="the names of some trials")
    options, faults = parser.parse_args(), []
    container_bytes = options.container_mib * MIB
    trials = [(flood, way) for way in WAYS]
    if options.memory:
        bounds = Bounds(process.max_memory_within(container_bytes), container_bytes, False)
        trials += [(measure_memory, kind) for kind in memory_loads.KINDS]
    else:
        bounds = Bounds(container_bytes, container_bytes, True)
        trials += [(run_case, case) for case in memory_cases.CASES]
    for trial, subject in trials:
        if subject.__name__ in (options.only or [subject.__name__]):
            with tempfile.TemporaryDirectory() as folder:
                faults += trial(Path(folder), subject, bounds)
    report_and_exit(faults)
