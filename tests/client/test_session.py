"""What happens to a client on close, fork and exit."""

import subprocess
import sys
from datetime import timedelta

import pytest

from tests.client.support import due, outcomes
from tests.harness import PATIENCE, clean_env, until
from timerd_client import Client, ClientClosed

HOUR = timedelta(hours=1)


def test_a_closed_client_refuses_calls(timers):
    timers.schedule("c", after=HOUR)
    timers.close()
    for call in lambda: timers.cancel("k"), timers.stats, lambda: timers.subscribe("c"):
        with pytest.raises(ClientClosed):
            call()


def test_a_dropped_client_closes_itself(daemon, namespace):
    client = Client(daemon.address, namespace=namespace)
    client.schedule("c", after=HOUR)
    connection = client._connection
    del client
    assert until(lambda: connection.closed)


def test_close_sends_acks_hands_back_the_rest_and_ends_a_waiting_loop(timers, direct, background):
    due(timers, 10)
    waiting = background.submit(list, timers.subscribe("other"))
    events = timers.subscribe("c")
    next(events).ack()
    timers.close()
    assert waiting.result(PATIENCE) == []
    assert outcomes(direct) == {"delivered": 1, "handed_back": 9}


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


def test_parent_and_child_both_work_after_a_fork(python, direct):
    assert python(FORKS, "2").wait(100) == 0
    outcomes = direct.stats().outcomes
    assert (outcomes["delivered"], outcomes.get("disconnected", 0)) == (12, 0)


FORKS_IN_A_SEND = """
import faulthandler, os, sys, threading
from timerd_client import Client
from grpc import _common

timers = Client(timeout=30)
timers.cancel("absent")
sending, forked, wait = threading.Event(), threading.Event(), _common.wait

def slow_wait(*arguments, spin_cb=None, **options):
    if spin_cb and not sending.is_set():  # only gRPC's sending thread gives a spin_cb
        sending.set()
        forked.wait(0.5)  # times out, as the fork waits for this thread
        spin_cb()
    return wait(*arguments, spin_cb=spin_cb, **options)

_common.wait = slow_wait
caller = threading.Thread(target=timers.cancel, args=["absent"])
caller.start()
sending.wait()
if (pid := os.fork()) == 0:
    faulthandler.dump_traceback_later(10, exit=True)
    assert timers.cancel("absent") == "not_found"
    sys.exit()
forked.set()
caller.join()
assert timers.cancel("absent") == "not_found"
assert os.waitpid(pid, 0)[1] == 0
"""


def test_a_child_works_if_it_is_forked_while_a_request_is_being_sent(python):
    assert python(FORKS_IN_A_SEND).wait(100) == 0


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
