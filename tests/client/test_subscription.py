"""Loops over `subscribe`, and how they end."""

from itertools import islice

import pytest

from tests.client.support import due, outcomes
from tests.harness import PATIENCE, until
from timerd_client import InvalidArgument
from timerd_client.v1 import timers_pb2 as pb


def test_a_backlog_larger_than_the_window_comes_once_and_in_order(timers):
    due(timers, 1200)
    seen = []
    for event in islice(timers.subscribe("c"), 1200):
        with event:
            seen.append(event.timer_id)
    assert seen == [f"t{n}" for n in range(1200)]
    assert outcomes(timers) == {"delivered": 1200}


def test_break_hands_back_what_was_not_started_and_keeps_what_was(timers):
    due(timers, 50)
    for held in timers.subscribe("c"):  # noqa: B007
        break
    rest = list(islice(timers.subscribe("c"), 49))
    assert {event.attempt for event in rest} == {1}
    for event in [held, *rest]:
        event.ack()
    assert outcomes(timers) == {"delivered": 50, "handed_back": 49}
    until(lambda: timers.stats().subscribers == 0)


def test_a_subscription_serves_one_loop_after_another(timers):
    due(timers, 2)
    events = timers.subscribe("c")
    for expected in "t0", "t1":
        for event in events:
            with event:
                assert event.timer_id == expected
            break


def test_a_drain_from_outside_ends_the_loop(timers, direct):
    events = timers.subscribe("c")
    direct.call("Drain", pb.DrainRequest(subscription_id=events.id))
    until(lambda: events.id is None)
    assert list(events) == []


def test_idle_timeout_ends_the_loop(timers):
    assert list(timers.subscribe("c", idle_timeout=0.02)) == []
    until(lambda: timers.stats().subscribers == 0)


def test_a_stream_without_heartbeats_is_replaced(nodes, connect):
    nodes[0].heartbeat = 0.02
    events = connect(nodes[0].address).subscribe("c")
    assert all(nodes[0].subscribed.acquire(timeout=PATIENCE) for _ in range(2))
    events.close()


def test_bad_subscriptions_are_refused(timers):
    for call in (
        lambda: timers.subscribe("no spaces"),
        lambda: timers.subscribe("c", max_in_flight=0),
        lambda: timers.consume({}),
        lambda: timers.consume({"c": id}, concurrency=0),
        lambda: timers.consume({"no spaces": id}),
    ):
        with pytest.raises(InvalidArgument):
            call()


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
