"""What callers can do to a timer."""

import tracemalloc

import pytest

from tests.core.rig import START_US, Rig, ids, us
from timerd.common.budget import Budget
from timerd.common.errors import ApiError, Code
from timerd.model.attempt import Again
from timerd.model.options import IfExists, ScheduleOptions, TimerOptions
from timerd.model.retry import RetryPolicy


def test_cancel_tells_the_truth_up_to_the_moment_of_sending(rig):
    rig.subscribe(limit=1)
    for timer_id in ("sent", "due", "waiting"):
        rig.schedule(timer_id, 10 if timer_id == "waiting" else 1)
    (event,) = rig.at(1)
    outcomes = [rig.cancel(key) for key in ("sent", "due", "waiting", "due")]
    assert outcomes == ["TOO_LATE", "CANCELLED", "CANCELLED", "NOT_FOUND"]
    assert rig.fail(event) == []
    assert rig.at(10_000) == []
    assert rig.engine.gauges().timers == 0


def test_what_was_due_at_the_start_up_may_have_been_sent(rig):
    rig.schedule("due", 1)
    rig.schedule("later", 5)
    rig.at(2)
    rig.restart()
    rig.at(6)
    assert [rig.cancel("due"), rig.cancel("later")] == ["TOO_LATE", "CANCELLED"]


def test_a_replaced_timer_fires_once_with_the_new_payload(rig):
    rig.subscribe()
    rig.schedule("k", 1, payload=b"A")
    assert rig.schedule("k", 3, payload=b"B", if_exists="REPLACE") == "REPLACED"
    assert [(event.payload, event.deadline) for event in rig.next_events()] == [(b"B", 3)]
    assert rig.time == 3


def test_a_debounce_fires_by_max_wait_and_then_starts_a_new_burst(rig):
    rig.subscribe()
    fired = []
    for time in range(70):
        events = rig.at(time)
        fired += [event.deadline for event in events]
        rig.schedule("doc", time + 2, if_exists="REPLACE", max_wait_us=us(30))
        rig.ack(*events)
    assert fired == [30, 60]


def test_keep_throttles_but_loses_no_trigger_that_comes_during_a_run(rig):
    rig.subscribe()
    assert [rig.schedule("k", at, if_exists="KEEP") for at in (5, 9)] == ["CREATED", "KEPT"]
    (event,) = rig.at(5)
    assert rig.schedule("k", 12, if_exists="KEEP") == "REPLACED"
    rig.ack(event)
    assert [event.deadline for event in rig.at(20)] == [12]


def test_memory_follows_the_one_live_timer_through_100000_resets(rig):
    for n in range(200):
        rig.schedule(f"other-{n}", 86_400 + n)
    rig.schedule("k", 86_400, payload=b"x" * 1_000)

    def reset(times):
        for n in range(times // 1_000):
            rig.engine.reschedule(["k"] * 1_000, [START_US + us(86_400 + n)] * 1_000)
            rig.fire()
            rig.entries.clear()

    reset(90_000)
    tracemalloc.start()
    reset(10_000)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 100_000
    assert rig.engine.queue_stats("jobs").waiting == 201


def test_again_cannot_grow_a_payload_past_the_memory_limit():
    rig = Rig(budget=Budget())
    rig.subscribe()
    rig.schedule("a", 0, payload=b"old")
    [event] = rig.fire()
    rig.shared.budget.limit = rig.shared.budget.used
    with pytest.raises(ApiError, match="memory limit"):
        rig.ack(event, again=Again(START_US, b"larger"))
    assert rig.ack(event, again=Again(START_US, b"new")) == []
    assert [event.payload for event in rig.fire()] == [b"new"]


def test_past_the_memory_limit_new_timers_are_refused_and_stored_ones_go_on():
    rig = Rig(budget=Budget(100_000))
    with pytest.raises(ApiError, match="--max-memory") as refusal:
        for n in range(100):
            rig.schedule(str(n), 1, payload=b"x" * 10_000)
    assert (refusal.value.code, n) == (Code.RESOURCE_EXHAUSTED, 9)
    assert rig.schedule("0", 1, payload=b"y" * 10_000, if_exists="REPLACE") == "REPLACED"
    rig.subscribe()
    events = rig.at(1)
    assert len(events) == 9
    rig.ack(*events)
    assert rig.schedule("9", 1, payload=b"x" * 10_000) == "CREATED"


def test_an_extra_run_does_not_start_the_gap_of_a_run_that_is_unfinished(rig):
    rig.subscribe()
    rig.schedule("a", 0, gap_us=us(10))
    rig.fail(*rig.fire(), delay_us=us(30))
    rig.engine.run_now("a")
    rig.ack(*rig.fire())
    rig.ack(*rig.at(30))
    assert [event.deadline for event in rig.next_events()] == [40]


def test_cancel_knows_that_an_extra_run_may_have_left_before_a_crash(rig):
    rig.subscribe()
    rig.schedule("a", 100, every_us=us(100))
    rig.engine.run_now("a")
    assert ids(rig.fire()) == ["a"]
    rig.restart()
    assert rig.cancel("a") == "TOO_LATE"


def test_extra_runs_that_keep_failing_are_bounded(rig, monkeypatch):
    rig.subscribe()
    monkeypatch.setattr("timerd.model.series.MAX_CONCURRENT", 3)
    rig.schedule("a", 100, every_us=us(100), retry=RetryPolicy(-1))
    for _ in range(4):
        rig.engine.run_now("a")
        rig.fail(*rig.fire())
    with pytest.raises(ApiError, match="unfinished runs"):
        rig.engine.run_now("a")


def test_a_webhook_timer_that_is_not_stored_makes_no_secret(rig):
    with pytest.raises(ApiError):
        rig.schedule("a", 9, to="https://example.com", every_us=us(1), until_us=START_US + us(5))
    rig.fire()
    assert rig.engine.disposable
    rig.schedule("a", 9)
    written = rig.engine.journal.records_written
    assert rig.schedule("a", 9, to="https://example.com", if_exists="KEEP") == "KEPT"
    assert rig.engine.journal.records_written == written


def test_a_row_that_does_not_fit_takes_no_memory_from_one_that_does():
    rig = Rig(budget=Budget(4_000))
    rig.schedule("first", 9)
    asked = [ScheduleOptions(TimerOptions(name).interned()) for name in ("other", "jobs")]
    payloads = [b"x" * 5_000, b"x" * 1_000]
    results = rig.engine.schedule(asked, ["large", "small"], [START_US] * 2, payloads)
    assert list(results.errors) == [0]


def test_a_row_can_use_the_memory_that_an_earlier_one_frees():
    rig = Rig(budget=Budget(10_000))
    rig.schedule("a", 9, payload=b"x" * 7_000)
    asked = [ScheduleOptions(TimerOptions("jobs").interned(), IfExists.REPLACE)] * 2
    assert not rig.engine.schedule(asked, ["a", "b"], [START_US] * 2, [b"", b"x" * 5_000]).errors
