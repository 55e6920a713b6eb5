"""How a daemon stops on a signal, and what it finishes first."""

import signal
import urllib.error

import pytest

from tests.harness import PATIENCE
from tests.helpers.grpc_calls import Calls, refusal


def test_a_stop_refuses_new_timers_sends_no_more_and_waits_for_what_is_in_flight(start_daemon):
    daemon = start_daemon("--grace", "1h")
    calls = Calls(daemon)
    calls.schedule_many(["out", "waiting"])
    events = calls.subscribe(max_in_flight=1)
    (out,) = events.take(1)

    daemon.process.terminate()
    daemon.wait_for_log("stopping")
    with pytest.raises(urllib.error.HTTPError, match="503"):
        daemon.http_get("/readyz")
    assert daemon.http_get("/healthz")
    assert refusal(calls.schedule, "new")[0] == "UNAVAILABLE"
    assert calls.Ack(receipts=[out.receipt]).stale_receipts == []
    assert refusal(events.take, 1)[0] == "UNAVAILABLE"
    assert daemon.process.wait(PATIENCE) == 0

    assert [(timer.id, timer.attempts) for timer in Calls(daemon.start()).listed()] == [
        ("waiting", 0)
    ]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_subscriber_that_never_reads_or_acks_cannot_hold_up_a_stop(start_daemon, how):
    daemon = start_daemon("--grace", "0.3s")
    calls = Calls(daemon)
    silent = calls.subscribe()
    for batch in range(4):
        calls.schedule_many([f"{batch}-{n}" for n in range(15)], payload=b"x" * 250_000)
    calls.schedule("other", callback="other")
    assert calls.subscribe("other").take(1)[0].timer_id == "other"
    assert daemon.stop(how) == 0
    assert Calls(daemon.start()).Stats().timers == 61
    silent.stream.cancel()


def test_a_second_signal_cuts_the_grace_period_short(start_daemon):
    daemon = start_daemon("--memory", "--grace", "1h")
    calls = Calls(daemon)
    calls.schedule("out")
    events = calls.subscribe()
    events.take(1)
    daemon.process.terminate()
    daemon.wait_for_log("stopping")
    assert daemon.stop() == 0


def test_a_paused_daemon_fires_nothing_and_a_memory_one_keeps_nothing(start_daemon):
    daemon = start_daemon("--memory", "--paused", "--manual-clock")
    calls = Calls(daemon)
    events = calls.subscribe()
    calls.schedule("k")
    calls.AdvanceClock(by={"seconds": 60})
    assert (calls.Stats().sent, calls.Stats().timers) == (0, 1)
    events.stream.cancel()
    assert Calls(daemon.restart()).Stats().timers == 0
