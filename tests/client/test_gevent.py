"""The client works under gevent, or says why it cannot."""

import subprocess
import sys

import pytest

from tests.harness import PATIENCE, clean_env

GEVENT = """
import asyncio, subprocess, threading, gevent
from timerd_client import AsyncClient, Client

with Client(timeout=30) as timers:
    calls = [gevent.spawn(timers.schedule, "c", after=0.05, id=str(n)) for n in range(20)]
    gevent.joinall(calls, raise_error=True)
    subprocess.run(["true"], check=True)
    seen, done = set(), threading.Event()

    def handle(event):
        seen.add(event.timer_id)
        if len(seen) == 20:
            done.set()

    timers.consume({"c": handle}, concurrency=4, stop=done)
    assert timers.stats().timers == 0
    assert not any(item.HasField("timer") for item in timers.export())

async def main():
    async with AsyncClient(timeout=30) as timers:
        await timers.schedule("c", after=0, id="k")
        async for event in timers.subscribe("c"):
            event.ack()
            break
        assert (await timers.stats()).timers == 0

asyncio.run(main())
Client().schedule("c", after=60)  # and one that is still open at exit
"""


PATCH = "from gevent import monkey; monkey.patch_all()\n"


def run(code, daemon, namespace):
    env = clean_env(TIMERD_ADDRESS=daemon.address, TIMERD_NAMESPACE=namespace)
    env["GRPC_ENABLE_FORK_SUPPORT"] = "1"  # as a parent process with a client passes on
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)


@pytest.mark.parametrize("first", ["", "import grpc\n"])
def test_under_gevent(daemon, namespace, first):
    result = run(PATCH + first + GEVENT, daemon, namespace)
    assert (result.returncode, result.stderr) == (0, "")


FORK = """
import os, traceback
from timerd_client import Client

timers = Client()
timers.cancel("k")
if not os.fork():
    try:
        timers.cancel("k")
    except Exception:
        traceback.print_exc()
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        (f"from timerd_client import Client\n{PATCH}Client().cancel('k')", "patch_all() before"),
        (PATCH.replace("()", "(thread=False)") + FORK, "needs queue=False"),
        (PATCH + FORK, "fork before a client's first call"),
    ],
    ids=["patched late", "real threads", "forked late"],
)
def test_what_would_hang_under_gevent_is_refused(daemon, namespace, code, advice):
    last_line = run(code, daemon, namespace).stderr.splitlines()[-1]
    assert "FailedPrecondition" in last_line
    assert advice in last_line


RUNNING = """
from timerd_client import Client, FailedPrecondition

timers = Client()
timers.cancel("k")
events = timers.subscribe("c")
"""


def test_patching_beside_a_running_client_fails_its_calls_and_loops(daemon, namespace):
    calls = """
for call in lambda: timers.cancel("k"), timers.stats, lambda: next(events):
    try:
        call()
    except FailedPrecondition as error:
        print(error)
timers.close()
"""
    result = run(RUNNING + PATCH + calls, daemon, namespace)
    assert (result.returncode, result.stdout.count("patch_all() before")) == (0, 3)


def test_a_child_that_is_forked_under_gevent_can_exit(daemon, namespace):
    fork = """
import atexit, os, signal, sys
if not os.fork():
    signal.alarm(20)  # so that a hang leaves no process behind
    atexit.register(print, "shut down")
    sys.exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]), timers.cancel("k"))
"""
    assert run(PATCH + RUNNING + fork, daemon, namespace).stdout == "shut down\n7 not_found\n"
