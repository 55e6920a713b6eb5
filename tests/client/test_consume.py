"""`consume` runs handlers, and lets them finish when it stops."""

import asyncio
import signal
import sys
import threading
from collections import Counter

import pytest

from tests.client.support import due, outcomes
from tests.harness import PATIENCE, until
from timerd_client import AsyncClient, Client, GiveUp, NewTimer, Retry


def test_consume_acks_retries_and_gives_up(timers, caplog):
    stop = threading.Event()
    for name in "fine", "hopeless", "broken", "busy":
        timers.schedule(name, after=0, id=name)

    def hopeless(event):
        raise GiveUp("never")

    async def busy(event):
        if event.attempt == 1:
            raise Retry(after=0.01)
        stop.set()

    handlers = {"fine": id, "hopeless": hopeless, "broken": lambda event: 1 / 0, "busy": busy}
    timers.consume(handlers, concurrency=2, stop=stop)
    assert [letter.last_error for letter in timers.list_dead_letters()] == ["never"]
    [left] = timers.list()
    assert (left.id, left.last_error) == ("broken", "ZeroDivisionError: division by zero")
    assert "ZeroDivisionError" in caplog.text


def test_consume_awaits_what_a_plain_function_returns(timers):
    due(timers, 1)
    stop = threading.Event()

    async def handle():
        stop.set()

    timers.consume({"c": lambda event: handle()}, stop=stop)
    assert outcomes(timers) == {"delivered": 1}


def test_consume_takes_little_and_close_lets_its_handlers_finish(timers, direct, background):
    due(timers, 100)
    started, finish = threading.Semaphore(0), threading.Event()

    def handle(event):
        started.release()
        finish.wait(PATIENCE)
        timers.schedule("follow-up", after=60)

    consuming = background.submit(timers.consume, {"c": handle}, concurrency=4)
    assert all(started.acquire(timeout=PATIENCE) for _ in range(4))
    assert direct.stats().in_flight == 6
    closing = background.submit(timers.close)
    until(lambda: direct.stats().in_flight == 4)
    finish.set()
    closing.result(PATIENCE), consuming.result(PATIENCE)
    assert outcomes(direct) == {"delivered": 4, "handed_back": 2}


def test_a_handler_can_cancel_its_series_and_close_its_client(daemon, direct, namespace):
    timers = Client(daemon.address, namespace=namespace)
    timers.schedule("c", every=0.01, id="series")
    answers = []
    timers.consume({"c": lambda event: (answers.append(timers.cancel("series")), timers.close())})
    assert answers == ["too_late"]
    assert direct.stats().timers == 0


def test_sys_exit_in_a_handler_ends_consume(direct):
    due(direct, 1)
    with pytest.raises(SystemExit):
        direct.consume({"c": lambda event: sys.exit(3)}, concurrency=3)


async def test_cancelling_consume_lets_its_handlers_finish(daemon, direct, namespace):
    due(direct, 10)
    started, finish = asyncio.Barrier(3), asyncio.Event()
    runs = Counter()

    async def handle(event):
        await started.wait()
        await finish.wait()
        runs[event.id] += 1

    async with AsyncClient(daemon.address, namespace=namespace) as timers:
        task = asyncio.create_task(timers.consume({"c": handle}, concurrency=2))
        await started.wait()
        task.cancel()
        await asyncio.to_thread(until, lambda: direct.stats().in_flight == 2)
        finish.set()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert list(runs.values()) == [1, 1]
    assert outcomes(direct) == {"delivered": 2, "handed_back": 1}


WORKER = """
import asyncio, os, sys
from timerd_client import AsyncClient, Client

timers = AsyncClient() if sys.argv[1] == "async" else Client()
holds = {"event": sys.argv[2] == "old"}

def handle(event):
    os.write(1, f"{event.timer_id}\\n".encode())
    if holds.pop("event", False):  # so that a handler is running all through the shutdown
        timers._session._subscribers[0].drain_done.wait()

async def handle_async(event):
    await asyncio.to_thread(handle, event)

async def main():
    async with timers:
        await timers.consume({"c": handle_async}, concurrency=4)

if sys.argv[1] == "async":
    asyncio.run(main())
else:
    timers.consume({"c": handle}, concurrency=4)
"""


def test_replacing_three_workers_under_load_runs_no_event_twice(python, direct, background):
    replaced = threading.Event()

    def load():
        ids = []
        while not replaced.is_set():
            ids += [timer.id for timer in direct.schedule_many([NewTimer("c", after=0)] * 50)]
            until(lambda: replaced.is_set() or direct.stats().timers < 100)
        return ids

    def start(kind, age):
        worker = python(WORKER, kind, age)
        first = worker.stdout.readline()
        return worker, background.submit(lambda: [first.strip(), *worker.stdout.read().split()])

    def stop(worker, how):
        worker[0].send_signal(how)
        assert worker[0].wait(PATIENCE) == 0
        runs.update(worker[1].result())

    runs = Counter()
    loading = background.submit(load)
    try:
        old = [start(kind, "old") for kind in ("sync", "async", "sync")]
        new = []
        for worker, how in zip(old, (signal.SIGTERM, signal.SIGTERM, signal.SIGINT), strict=True):
            new.append(start("async" if how == signal.SIGINT else "sync", "new"))
            stop(worker, how)
    finally:
        replaced.set()
    ids = loading.result()
    until(lambda: direct.stats().timers == 0)
    for worker in new:
        stop(worker, signal.SIGTERM)
    assert runs == Counter(ids)
    assert direct.stats().outcomes.get("disconnected", 0) == 0
