"""An event's fields, its answers and its lease."""

import threading
from datetime import timedelta
from itertools import islice

import pytest

from tests.client.support import due, outcomes
from tests.harness import PATIENCE, until
from timerd_client import AsyncClient, InvalidArgument, Retry


def test_an_event_has_what_its_timer_was_given(timers):
    timer = timers.schedule("a", after=0, id="k", payload=[1], headers={"trace": "7"})
    timers.schedule("b", after=0, payload="é")
    first, second = islice(timers.subscribe("a", "b"), 2)
    assert (first.timer_id, first.callback, first.json()) == ("k", "a", [1])
    assert (first.deadline, first.attempt, first.missed) == (timer.deadline, 1, 0)
    assert first.headers == {"trace": "7", "content-type": "application/json"}
    assert (second.callback, second.text(), second.headers) == ("b", "é", {})


def test_an_exception_fails_the_event(manual):
    due(manual, 1)
    events = manual.subscribe("c", idle_timeout=PATIENCE)
    with pytest.raises(OSError, match="disk"), next(events) as event:
        raise OSError("disk \udc80 full")
    assert manual.get("t0").last_error == "OSError: disk ? full"
    manual.advance_clock(2)
    with next(events) as again:
        assert (again.id, again.attempt) == (event.id, 2)
        raise Retry(after=500)
    assert manual.get("t0").next_attempt == manual.advance_clock(0) + timedelta(seconds=500)


def test_again_sets_the_timer_anew_and_only_the_first_answer_counts(manual):
    due(manual, 1)
    with next(manual.subscribe("c")) as event:
        with pytest.raises(InvalidArgument):
            event.again(after="soon")
        event.again(after=60, payload="second")
        event.fail(permanent=True)
    timer = manual.get("t0")
    assert (timer.deadline, timer.payload) == (event.deadline + timedelta(minutes=1), b"second")


def test_an_ack_lands_before_the_next_call(timers):
    events = timers.subscribe("c")
    for _ in range(20):
        timers.schedule("c", after=0, id="same")
        next(events).ack()
    assert outcomes(timers) == {"delivered": 20}


async def test_a_blocked_loop_holds_back_no_ack(daemon, direct, namespace):
    due(direct, 3)
    async with AsyncClient(daemon.address, namespace=namespace) as timers:
        async for event in timers.subscribe("c"):
            if event.timer_id == "t2":
                assert until(lambda: outcomes(direct) == {"delivered": 2})
                break
            event.ack()


def test_an_event_is_failed_even_if_its_retry_is_malformed(timers):
    done = threading.Event()

    def handle(event):
        done.set()
        raise Retry(after="soon")

    timers.schedule("c", after=0, id="k")
    timers.consume({"c": handle}, stop=done)
    assert timers.history("k").entries[-1].outcome == "failed"


def test_held_and_prefetched_events_are_extended(manual):
    due(manual, 3)
    events = manual.subscribe("c", ack_timeout=1.5)
    next(events)
    pipeline = manual._pipeline
    extended, answer = threading.Semaphore(0), pipeline.answer
    pipeline.answer = lambda request: (answer(request), extended.release())
    for _ in range(2):
        assert extended.acquire(timeout=PATIENCE)
        manual.advance_clock(1.2)
    assert outcomes(manual) == {}
    assert manual.stats().in_flight == 3


def test_extending_stops_at_the_cap(timers):
    timers.schedule("c", after=0, id="k")
    events = timers.subscribe("c", ack_timeout=0.1, max_hold=0.1)
    next(events)
    assert until(lambda: "timed_out" in outcomes(timers))
