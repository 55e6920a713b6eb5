"""Workers that are replaced, and programs that fork or just exit."""

import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from tests.harness import PATIENCE, clean_env, until
from timerd_client import NewTimer

WORKER = """
import asyncio, os, sys, time
from timerd_client import AsyncClient, Client

def handle(event):
    os.write(1, f"{event.timer_id}\\n".encode())
    time.sleep(event.json())

async def handle_async(event):
    os.write(1, f"{event.timer_id}\\n".encode())
    await asyncio.sleep(event.json())

async def main():
    async with AsyncClient() as timers:
        await timers.consume({"c": handle_async}, concurrency=4)

if sys.argv[1] == "async":
    asyncio.run(main())
else:
    Client().consume({"c": handle}, concurrency=4)
"""

FORKS = """
import asyncio, faulthandler, os, sys, threading
from timerd_client import AsyncClient, Client

timers, async_timers = Client(timeout=30), AsyncClient(timeout=30)
events = timers.subscribe("parent")
asyncio.run(async_timers.stats())
stop = threading.Event()

def keep_busy():
    while not stop.is_set():
        assert timers.cancel("absent") == "not_found"
        stop.wait(0.005)

def round_trip(callback, events):
    timers.schedule(callback, after=0, id=callback)
    asyncio.run(async_timers.schedule(callback, after=0, id=f"{callback}-async"))
    for expected in callback, f"{callback}-async":
        with next(events) as event:
            assert event.timer_id == expected
    assert timers.history(callback).entries[0].outcome == "delivered"
    asyncio.run(async_timers.stats())

busy = threading.Thread(target=keep_busy, daemon=True)
for n in range(int(sys.argv[1])):
    round_trip("parent", events)
    if n == 1:
        busy.start()
    if (pid := os.fork()) == 0:
        faulthandler.dump_traceback_later(20, exit=True)
        round_trip("child", timers.subscribe("child"))
        sys.exit()
    round_trip("parent", events)
    assert os.waitpid(pid, 0)[1] == 0
stop.set()
busy.join()
"""


@pytest.fixture
def python(daemon, namespace):
    processes = []

    def start(code, *arguments):
        env = clean_env(TIMERD_ADDRESS=daemon.address, TIMERD_NAMESPACE=namespace)
        command = [sys.executable, "-c", code, *arguments]
        processes.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
        process.stdout.close()


def test_replacing_three_workers_under_load_runs_no_event_twice(python, direct, background):
    replaced = threading.Event()

    def load():
        ids = []
        while not replaced.wait(0.03):
            work = (NewTimer("c", after=0, payload=s) for s in [0.005] * 8 + [0.02, 0.2])
            ids += [timer.id for timer in direct.schedule_many(work)]
        return ids

    def start(kind):
        worker = python(WORKER, kind)
        first = worker.stdout.readline()
        return worker, background.submit(lambda: [first.strip(), *worker.stdout.read().split()])

    def stop(worker, how):
        worker[0].send_signal(how)
        assert worker[0].wait(PATIENCE) == 0
        runs.update(worker[1].result())

    runs = Counter()
    loading = background.submit(load)
    try:
        old = [start(kind) for kind in ("sync", "async", "sync")]
        new = []
        for worker, how in zip(old, (signal.SIGTERM, signal.SIGTERM, signal.SIGINT), strict=True):
            new.append(start("async" if how == signal.SIGINT else "sync"))
            stop(worker, how)
    finally:
        replaced.set()
    ids = loading.result()
    until(lambda: direct.stats().timers == 0)
    for worker in new:
        stop(worker, signal.SIGTERM)
    assert runs == Counter(ids)
    assert direct.stats().outcomes.get("disconnected", 0) == 0


def test_parent_and_child_both_work_after_a_fork(python, direct):
    assert python(FORKS, "2").wait(100) == 0
    outcomes = direct.stats().outcomes
    assert (outcomes["delivered"], outcomes.get("disconnected", 0)) == (12, 0)


def test_queued_acks_are_sent_at_exit(python, direct):
    direct.schedule("c", after=0)
    code = """
import threading
from timerd_client import Client
timers = Client()
threading.Thread(target=timers.consume, args=[{"other": print}], daemon=True).start()
next(timers.subscribe("c")).ack()
"""
    assert python(code).wait(PATIENCE) == 0
    assert direct.stats().outcomes["delivered"] == 1


SIGNALLED = """
import signal, sys, threading
from timerd_client import Client

def interrupt():
    while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "take":
        pass
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
with Client() as timers:
    events = timers.subscribe("jobs")
    threading.Thread(target=interrupt).start()
    next(events)
"""


def test_a_signal_that_wakes_no_waiting_thread_still_ends_a_loop(python):
    assert python(SIGNALLED).wait(PATIENCE) == 7


EXITS = """
import gc, threading, grpc
from timerd_client import Client

gc.disable()  # so that the stream lasts until the exit
with Client() as timers:
    timers.schedule("c", after=60)
    calls = [each for each in gc.get_objects() if isinstance(each, grpc.Call)]
locks = [call._state.condition for call in calls]
del timers, calls
assert locks
for lock in locks:
    taker = threading.Thread(target=lock.acquire)
    taker.start()
    taker.join()
"""


def test_a_program_exits_even_if_a_thread_of_grpc_is_stopped_with_a_streams_lock(daemon, namespace):
    env = clean_env(TIMERD_ADDRESS=daemon.address, TIMERD_NAMESPACE=namespace)
    subprocess.run([sys.executable, "-c", EXITS], env=env, timeout=PATIENCE, check=True)
