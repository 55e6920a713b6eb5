"""A daemon with few descriptors, and more silent receivers than it could connect to."""

import socket
from contextlib import ExitStack

import psutil

from tests.harness import TIMERD, until
from tests.helpers.grpc_calls import Calls
from tests.helpers.webhook_receiver import Request, hold


def limited(start_daemon, descriptors):
    command = ["sh", "-c", f'ulimit -n {descriptors} && exec "$@"', "sh", *TIMERD]
    return start_daemon("--manual-clock", "--webhook-allow", "127.0.0.1", command=command)


def test_350_silent_origins_leave_room_for_probes_and_healthy_receivers(start_daemon, receiver):
    daemon = limited(start_daemon, 1024)
    noisy, other = (Calls(daemon, name) for name in ("noisy", "other"))
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(350)]
        urls = [f"http://127.0.0.1:{listener.getsockname()[1]}" for listener in silent]
        timers = [{"webhook": {"url": url}, "delay": {}} for url in urls for _ in range(8)]
        noisy.Batch(operations=[{"schedule": timer} for timer in timers])
        assert 350 <= noisy.advance(0) <= 512
        for caller in (other, noisy):
            caller.schedule_to(receiver.url)
            caller.wait_for(delivered=1)
        assert psutil.Process(daemon.process.pid).num_fds() < 640
        assert daemon.http_get("/readyz")


def test_a_namespace_that_waits_for_a_slot_is_woken_by_anothers_reply(start_daemon, start_receiver):
    daemon, receiver = limited(start_daemon, 64), start_receiver(hold)
    stub = daemon.stub()
    callers = [Calls(stub, f"tenant-{n}") for n in range(40)]
    for caller in callers:
        caller.schedule_to(receiver.url)
    in_flight = sum(caller.Stats().in_flight for caller in callers)
    assert in_flight <= 32
    held = receiver.take(in_flight)
    receiver.respond = Request.answer
    held[0].answer()
    until(lambda: len(receiver.requests) == 40)
