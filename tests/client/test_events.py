import asyncio
import sys
import threading
from collections import Counter
from datetime import timedelta
from itertools import islice

import pytest

from tests.harness import PATIENCE, until
from timerd_client import AsyncClient, Client, GiveUp, InvalidArgument, NewTimer, Retry
from timerd_client.v1 import timers_pb2 as pb


def due(timers, count, callback="c"):
    timers.schedule_many(NewTimer(callback, after=0, id=f"t{n}") for n in range(count))


def outcomes(timers):
    return {name: count for name, count in timers.stats().outcomes.items() if count}


def test_an_event_has_what_its_timer_was_given(timers):
    timer = timers.schedule("a", after=0, id="k", payload=[1], headers={"trace": "7"})
    timers.schedule("b", after=0, payload="é")
    first, second = islice(timers.subscribe("a", "b"), 2)
    assert (first.timer_id, first.callback, first.json()) == ("k", "a", [1])
    assert (first.deadline, first.attempt, first.missed) == (timer.deadline, 1, 0)
    assert first.headers == {"trace": "7", "content-type": "application/json"}
    assert (second.callback, second.text(), second.headers) == ("b", "é", {})


def test_a_backlog_larger_than_the_window_comes_once_and_in_order(timers):
    due(timers, 1200)
    seen = []
    for event in islice(timers.subscribe("c"), 1200):
        with event:
            seen.append(event.timer_id)
    assert seen == [f"t{n}" for n in range(1200)]
    assert outcomes(timers) == {"delivered": 1200}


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


def test_close_sends_acks_hands_back_the_rest_and_ends_a_waiting_loop(timers, direct, background):
    due(timers, 10)
    waiting = background.submit(list, timers.subscribe("other"))
    events = timers.subscribe("c")
    next(events).ack()
    timers.close()
    assert waiting.result(PATIENCE) == []
    assert outcomes(direct) == {"delivered": 1, "handed_back": 9}


async def test_a_blocked_loop_holds_back_no_ack(daemon, direct, namespace):
    due(direct, 3)
    async with AsyncClient(daemon.address, namespace=namespace) as timers:
        async for event in timers.subscribe("c"):
            if event.timer_id == "t2":
                assert until(lambda: outcomes(direct) == {"delivered": 2})
                break
            event.ack()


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
