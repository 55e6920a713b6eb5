"""Request ids with `dedupe_for`, on real daemons."""

import pytest

from tests.harness import seconds, until
from tests.helpers.grpc_calls import Calls, assert_refused
from tests.helpers.instrumented import TINY_WINDOW, instrumented
from tests.helpers.measurements import metric

HOUR, DAY = 3600, 86_400


def lasting(request_id, duration=DAY):
    return {"request_id": request_id, "dedupe_for": seconds(duration)}


def rows(count, duration=DAY):
    timer = {"callback": "jobs", "delay": seconds(60 * DAY)}
    return [{"schedule": timer | lasting(f"row-{n}", duration)} for n in range(count)]


def checkpointed(daemon):
    until(lambda: metric(daemon, "timerd_memory_used_bytes") < 300)


@pytest.fixture(params=["memory", "journal", "tables"])
def kept(request, start_daemon):
    """A daemon, and what to call so that its request ids are only in that place."""
    flags = ["--manual-clock", "--clock-start", "2030-01-01T00:00:00Z"]
    if request.param == "memory":
        return start_daemon(*flags, "--memory"), lambda: None
    if request.param == "journal":
        daemon = start_daemon(*flags)
        return daemon, daemon.restart
    daemon = start_daemon(*flags, command=instrumented(TINY_WINDOW))
    return daemon, lambda: until(lambda: metric(daemon, "timerd_memory_used_bytes") < 2_000)


def test_each_form_of_call_gets_its_first_answer_until_its_id_expires(kept):
    daemon, settle = kept

    def send(calls):
        assert_refused("NOT_FOUND", calls.Reschedule, id="late", delay=seconds(0), **lasting("e"))
        return [
            calls.schedule("fired", 0, **lasting("s")),
            calls.schedule("", 60 * DAY, **lasting("Größe\0☃")),
            calls.Reschedule(id="moved", delay=seconds(50 * DAY), **lasting("r")),
            calls.Cancel(id="late", **lasting("c")),
            calls.Batch(operations=rows(3)),
            calls.Batch(operations=rows(1_200)),
        ]

    calls = Calls(daemon)
    calls.schedule("moved", 60 * DAY)
    first = send(calls)
    assert first[-1].results[:3] == first[-2].results[:]
    calls.Ack(receipts=[calls.subscribe().take(1)[0].receipt])
    calls.schedule("late", 60 * DAY)
    settle()
    calls = Calls(daemon)
    calls.advance(DAY)
    assert send(calls) == first
    assert calls.Stats().timers == 1_203
    assert "different request" in assert_refused(
        "INVALID_ARGUMENT", calls.Cancel, id="moved", **lasting("c")
    )
    calls.advance(1)
    assert calls.Cancel(id="late", **lasting("c")).outcome == 1
    assert calls.Cancel(id="late", **lasting("c")).outcome == 1
