"""The measurements. Each takes a daemon and the timers of its load, and yields figures."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from statistics import median
from typing import Any

import click
import uvloop

from benchmarks.capacity.population import FAR, HOUR_US, Block, Population, Queue
from benchmarks.capacity.subjects import LONG_S, OnPostgres, OnSqlite
from benchmarks.probe import probing
from timerd.bench.figures import Figure
from timerd.bench.processes import PATIENCE_S, BenchError, child, wait_for
from timerd.bench.receiver import percentile
from timerd.bench.subject import CALLBACK, instant
from timerd.bench.system import Consumer, now_us
from timerd.bench.workloads import IN_FLIGHT, check_pending
from timerd.common.units import MIB, SECOND
from timerd_client import AsyncClient, CancelOutcome, Client, Event
from timerd_client.v1 import timers_pb2 as pb

Figures = Iterator[Figure]

BACKLOG = Queue("backlog", -24 * HOUR_US, 24 * HOUR_US)
BURST = Queue("burst", -SECOND, SECOND)
DOOMED = Queue("doomed", -24 * HOUR_US, 24 * HOUR_US)
MIXED = (*[BACKLOG] * 5, BURST, DOOMED, *[FAR] * 3)
CHURN_RATE = 10_000
_FIRST = "first"  # the callback of the event that a restart is timed to
_PAGE, _REPEATS = 100, 5
_ROWS = {"List": "timers", "History": "entries", "ListDeadLetters": "dead_letters"}


def peak(system: Any, key: str, when: str) -> Figure:
    return Figure(f"{key}_peak", f"Peak memory {when}", system.server.peak_bytes() / MIB, "MiB")


def with_progress(timers: Population) -> Iterator[Block]:
    began, done = time.monotonic(), 0
    shown = began
    for block in timers.blocks():
        yield block
        done += len(block.ids)
        if (now := time.monotonic()) > shown + 30:
            shown = now
            click.echo(f"  {done:,} sent in {now - began:.0f} s", err=True)


def load(timerd: OnSqlite, timers: Population) -> Figures:
    timerd.client.schedule(_FIRST, after=0)
    written, began = timerd.written_bytes(), time.perf_counter()
    timerd.load(with_progress(timers))
    elapsed = time.perf_counter() - began
    check_pending(timerd, timers.count + 1)
    yield Figure("load", f"Loading {timers.count:,}", timers.count / elapsed, "/s")
    timerd.settle()
    yield peak(timerd, "load", "while loading and checkpointing")
    yield from at_rest(timerd, timers, timerd.written_bytes() - written, timerd.disk_bytes())


def at_rest(system: Any, timers: Population, written: int, size: int) -> Figures:
    yield Figure("memory", "Memory at rest", system.server.resident_bytes() / MIB, "MiB")
    yield Figure("written", "Written to disk for each timer", written / timers.count, "B")
    yield Figure("disk", "Size on disk for each timer", size / timers.count, "B")


def restart(timerd: OnSqlite, timers: Population, key: str = "restart", when: str = "") -> Figures:
    pending, began = timerd.pending(), time.perf_counter()
    timerd.crash()
    with timerd.client.subscribe(_FIRST, idle_timeout=PATIENCE_S) as events:
        event = next(iter(events))
        elapsed = time.perf_counter() - began
        event.ack()
        check_pending(timerd, pending - 1)
    yield Figure(key, f"From kill -9{when} to the first event", elapsed, "s")
    yield peak(timerd, key, "in that restart")


def crash(timerd: OnSqlite, timers: Population) -> Figures:
    timerd.client.schedule(_FIRST, after=0)
    more = replace(timers, seed="crash", count=timers.count // 10)
    timerd.load(more.blocks())
    yield from restart(timerd, timers, "crash", f" just after loading {more.count:,} more")


def _page(timerd: OnSqlite, key: str, label: str, rpc: str, request: Any, rows: int) -> Figures:
    """Times a call whose reply must have at least `rows`, or none if that is 0."""
    times_ms = []
    for _ in range(_REPEATS):
        began = time.perf_counter()
        reply = timerd.client.call(rpc, request)
        times_ms.append(1000 * (time.perf_counter() - began))
    if field := _ROWS.get(rpc):
        found = len(getattr(reply, field))
        if found < rows or (found and not rows):
            raise BenchError(f"{label} has {found} rows, where {rows} were expected")
    yield Figure(f"{key}_first", f"{label}, the first time", times_ms[0], "ms")
    yield Figure(key, f"{label}, median of {_REPEATS}", median(times_ms), "ms")


def _listings(timerd: OnSqlite, timers: Population) -> dict[str, pb.ListRequest]:
    late = instant(timers.start_us + FAR.earliest_us + FAR.span_us * 9 // 10)
    deep = timerd.client.call("List", pb.ListRequest(deadline_from=late, page_size=1))
    return {
        "plain": pb.ListRequest(),
        "by callback": pb.ListRequest(callback=CALLBACK),
        "by prefix": pb.ListRequest(id_prefix="a"),
        "deep": pb.ListRequest(page_token=deep.next_page_token),
    }


def pages(timerd: OnSqlite, timers: Population) -> Figures:
    rows = min(_PAGE, timers.count // 100)
    for name, request in _listings(timerd, timers).items():
        key, label = f"list_{name.split()[-1]}", f"A page of List, {name}"
        yield from _page(timerd, key, label, "List", request, rows)
    yield from _page(timerd, "stats", "Stats", "Stats", pb.StatsRequest(), 0)


def changes(timerd: OnSqlite, timers: Population) -> Figures:
    """Single calls, each for a timer that nothing has touched since a restart."""
    count = min(200_000, timers.count // 10)
    ids = chain.from_iterable(block.ids for block in timers.blocks())

    async def cancel(client: AsyncClient, id: str) -> None:
        if await client.cancel(id) is not CancelOutcome.CANCELLED:
            raise BenchError(f"{id} was not there to cancel")

    async def reschedule(client: AsyncClient, id: str) -> None:
        await client.reschedule(id, after=(FAR.earliest_us + hash(id) % FAR.span_us) / SECOND)

    async def rate(change: Callable[..., Any], remaining: Iterator[str]) -> float:
        async def work() -> None:
            for id in remaining:
                await change(client, id)

        async with AsyncClient(**timerd.options) as client:
            await client.cancel("none")
            began = time.perf_counter()
            await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))
            return count / (time.perf_counter() - began)

    timerd.crash()
    before = timerd.pending()
    for change in (cancel, reschedule):
        name, value = change.__name__, uvloop.run(rate(change, iter(list(islice(ids, count)))))
        yield Figure(name, f"{name.title()} on disk, {IN_FLIGHT} in flight", value, "/s")
    check_pending(timerd, before - count)


def lateness(timerd: OnSqlite, timers: Population) -> Figures:
    """Loads a fifth more at full speed, and lists without pause, until a checkpoint has ended."""
    requests, done = _listings(timerd, timers).values(), threading.Event()

    def keep_listing() -> None:
        while not done.is_set():
            for request in requests:
                timerd.client.call("List", request)

    with probing(timerd) as late, ThreadPoolExecutor() as pool:
        listing = pool.submit(keep_listing)
        try:
            timerd.load(replace(timers, seed="lateness", count=timers.count // 5).blocks())
            finished = partial(timerd.metric, "timerd_compactions_total")
            before = finished()
            wait_for(lambda: finished() > before, "a checkpoint", 0.25, LONG_S)
        finally:
            done.set()
        listing.result()
    for name, share in {"p50": 0.5, "p99.9": 0.999, "worst": 1}.items():
        label = f"Lateness at 1,000/s during a load and listings, {name}"
        yield Figure(f"lateness_{name}", label, percentile(late, share), "ms")


def failover(timerd: OnSqlite, timers: Population) -> Figures:
    """The longest silence that a subscriber hears from a series that runs every 10 ms."""
    timerd.client.schedule("tick", every=0.01, id="tick")
    pending = timerd.pending()
    for how, label in ((signal.SIGKILL, "kill -9"), (signal.SIGTERM, "a graceful stop")):
        with OnSqlite(*timerd.flags) as other:
            nodes = {node.options["address"]: node for node in (timerd, other)}
            with (
                Client(list(nodes), timeout=PATIENCE_S) as client,
                client.subscribe("tick", idle_timeout=PATIENCE_S) as events,
            ):
                ticks = (event.ack() or time.monotonic() for event in events)
                heard = list(islice(ticks, 100))[-1:]
                cluster = client.cluster()
                [owner] = [it for it in cluster.nodes if it.id == cluster.placements[0].owner]
                os.kill(nodes[owner.address].server.pid, how)
                heard += islice(ticks, 300)
                if len(heard) <= 300 or client.stats().timers != pending:
                    raise BenchError(f"timers were lost through {label}")
        pause_s = max(later - earlier for earlier, later in pairwise(heard))
        yield Figure(f"failover_{how.name}", f"Failover after {label}", pause_s, "s")
        timerd.crash()


def _drain(
    timerd: OnSqlite, timers: Population, queue: Queue, answer: Callable[[Event], object]
) -> tuple[int, float]:
    """Has each timer of a queue answered, once and in order. Returns their count and rate."""
    count = checksum = last_us = 0
    for block in timers.blocks(queue.callback):
        count, checksum = count + len(block.ids), checksum + sum(map(hash, block.ids))
    timerd.crash()
    left, began = timerd.pending() - count, time.perf_counter()
    with timerd.client.subscribe(queue.callback, idle_timeout=PATIENCE_S) as events:
        for event in islice(events, count):
            if (deadline_us := event.deadline_us) < last_us:
                raise BenchError(f"{event.timer_id} came out of order")
            last_us = deadline_us
            checksum -= hash(event.timer_id)
            answer(event)
        if checksum:
            raise BenchError("the events that came are not those that were scheduled")
        wait_for(lambda: timerd.pending() == left, "the last ack")
    return count, count / (time.perf_counter() - began)


def drain(queue: Queue, timerd: OnSqlite, timers: Population) -> Figures:
    count, rate = _drain(timerd, timers, queue, Event.ack)
    name = queue.callback
    yield Figure(name, f"A {name} of {count:,} on disk, acked in order", rate, "/s")
    timerd.settle()
    yield peak(timerd, name, f"in that {name}")


def history(timerd: OnSqlite, timers: Population) -> Figures:
    """Ends every timer that is left, so that the history has an entry for each of the load."""
    dead, _ = _drain(timerd, timers, DOOMED, lambda event: event.fail("doomed", permanent=True))
    with Client(**timerd.options | {"timeout": LONG_S}) as client:
        for queue in (BURST, BACKLOG, FAR):
            client.cancel_many(callback=queue.callback)
    timerd.settle()
    rows, label = min(_PAGE, dead), f"A page of {dead:,} dead letters"
    yield from _page(timerd, "dead", label, "ListDeadLetters", pb.ListDeadLettersRequest(), rows)
    for name, request, expected in (
        ("plain", pb.HistoryRequest(), rows),
        ("by id", pb.HistoryRequest(id=next(timers.blocks(BACKLOG.callback)).ids[0]), 1),
        ("a miss", pb.HistoryRequest(id="never"), 0),
        ("by outcome", pb.HistoryRequest(outcome=pb.OUTCOME_DEAD), rows),
    ):
        key, label = f"history_{name.split()[-1]}", f"A page of History, {name}"
        yield from _page(timerd, key, label, "History", request, expected)


def churn(minutes: float, timerd: OnSqlite) -> Figures:
    """Timers come and are delivered at a steady rate. Each waits for up to a tenth of the time."""
    queue, step_s = Queue(CALLBACK, 0, round(6 * minutes * SECOND)), 3 * minutes
    count = max(1, round(CHURN_RATE * step_s))

    def paced(seed: str) -> Iterator[Block]:
        due_s = time.monotonic()
        for block in Population(seed, count, (queue,), start_us=0).blocks():
            at_us = now_us()
            yield block._replace(deadlines_us=[at_us + it for it in block.deadlines_us])
            due_s += len(block.ids) / CHURN_RATE
            time.sleep(max(0, due_s - time.monotonic()))

    with child(_acknowledge, timerd.consumer()):
        began = time.monotonic()
        for step in range(1, 21):
            timerd.load(paced(f"churn {step}"))
            label = f"Size after {step * step_s / 60:g} min, {timerd.pending():,} pending"
            yield Figure(f"churn_{step}", label, timerd.disk_bytes() / MIB, "MiB")
            if isinstance(timerd, OnPostgres):
                size = timerd.disk_bytes(but="timerd_history%") / MIB
                yield Figure(f"churn_{step}_live", "  without the history", size, "MiB")
        yield Figure(
            "churn", "The rate of that churn", 20 * count / (time.monotonic() - began), "/s"
        )


def _acknowledge(pipe: object, consumer: Consumer) -> None:
    consumer(lambda id, payload: None, lambda: None)
