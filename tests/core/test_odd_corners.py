"""Where two features meet: extra runs, retried dead letters, imports, followers and closing."""

import gc
import weakref

import pytest

from tests.core.rig import START_US, Rig, ids, us
from timerd.common.errors import ApiError
from timerd.core.engine import Engine
from timerd.core.importer import Importer, TimerCopy
from timerd.core.journal import replay
from timerd.core.outcomes import Again
from timerd.model.retry import RetryPolicy
from timerd.model.series import Series
from timerd.model.timer import TimerOptions, shared
from timerd.recurrence.rule import Recurrence


@pytest.fixture
def rig():
    rig = Rig()
    rig.subscribe()
    return rig


def kill(rig, at):
    """The dead letter of the event that comes by then."""
    [event] = rig.at(at)
    rig.fail(event, permanent=True)
    return rig.engine.dead_letters.table.get(event.id)


def take(rig, item):
    return Importer(rig.engine, validate_only=False).take(item)


def test_a_retried_dead_letter_is_not_early_after_a_backward_step(rig):
    rig.schedule("a", 10)
    letter = kill(rig, 10)
    rig.step_to(5)
    rig.engine.dead_letters.retry(letter)
    assert rig.fire() == []
    assert ids(rig.at(10)) == ["a"]


def test_a_retried_dead_letter_keeps_its_timer_id_when_it_is_set_again(rig):
    rig.schedule("a", 1)
    letter = kill(rig, 1)
    rig.schedule("a", 1000)
    rig.engine.dead_letters.retry(letter)
    rig.ack(*rig.fire(), again=Again(START_US + us(5)))
    assert ids(rig.at(5)) == ["a"]


def test_an_extra_run_does_not_start_the_gap_of_a_run_that_is_unfinished(rig):
    rig.schedule("a", 0, gap_us=us(10))
    rig.fail(*rig.fire(), delay_us=us(30))
    rig.engine.scheduling.run_now("a")
    rig.ack(*rig.fire())
    rig.ack(*rig.at(30))
    assert [event.deadline for event in rig.next_events()] == [40]


def test_cancel_knows_that_an_extra_run_may_have_left_before_a_crash(rig):
    rig.schedule("a", 100, every_us=us(100))
    rig.engine.scheduling.run_now("a")
    assert ids(rig.fire()) == ["a"]
    rig.restart()
    assert rig.cancel("a") == "TOO_LATE"


def test_extra_runs_that_keep_failing_are_bounded(rig, monkeypatch):
    monkeypatch.setattr("timerd.model.series.MAX_CONCURRENT", 3)
    rig.schedule("a", 100, every_us=us(100), retry=RetryPolicy(-1))
    for _ in range(4):
        rig.engine.scheduling.run_now("a")
        rig.fail(*rig.fire())
    with pytest.raises(ApiError, match="unfinished runs"):
        rig.engine.scheduling.run_now("a")


def test_an_old_export_does_not_displace_the_latest_dead_letter_of_a_series(rig):
    rig.schedule("a", 10, every_us=us(10))
    old, latest = kill(rig, 10), kill(rig, 20)
    assert not take(rig, old)
    assert rig.dead_letters() == [latest]


def test_a_dead_letter_that_is_being_retried_under_its_first_id_is_not_imported_again(rig):
    rig.schedule("a", 1)
    first = kill(rig, 1)
    rig.schedule("a", 1000)
    rig.engine.dead_letters.retry(first)
    second = kill(rig, 1)
    rig.cancel("a")
    rig.engine.dead_letters.retry(second)
    assert not take(rig, second)


def test_a_follower_forgets_old_answers(rig):
    rig.engine.answers.remember("request", 1, b"reply")
    rig.commit()
    follower = Engine("default", rig.shared, rig.now)
    replay.replay(follower, *rig.rows)
    assert len(follower.answers) == 1
    rig.at(100)
    list(follower.maintain())
    assert len(follower.answers) == 0


def test_a_cleared_engine_is_freed_whatever_it_held():
    rig = Rig()
    rig.subscribe(limit=2)
    rig.engine.unsubscribe(rig.subscribe())
    rig.schedule("out", 0)
    rig.schedule("series", 0, every_us=us(10))
    rig.schedule("parked", 0)
    rig.schedule("expiring", 100, max_lateness_us=us(1))
    rig.schedule("posted", 0, to="http://hooks.test")
    rig.engine.answers.remember("request", 1, b"reply")
    assert len(rig.fire()) == 3
    context = weakref.ref(rig.engine.context)
    list(rig.engine.clear())
    del rig
    gc.collect()
    assert context() is None


@pytest.mark.parametrize("answer", [Rig.ack, Rig.fail])
def test_many_runs_of_a_series_that_end_together_are_stored_once(rig, answer):
    rig.schedule("a", -1000, every_us=us(1), catch_up=True, max_concurrent=200)
    events = rig.fire()
    answer(rig, *events)
    assert len(events) == 200
    assert rig.engine.context.log.pending_bytes < 200 * 200


def test_a_manual_clock_in_the_far_future_can_store_timers():
    rig = Rig()
    rig.step_to(7000 * 365 * 86_400)
    rig.restart()
    rig.schedule("a", rig.time - 1)
    rig.commit()
    rig.restart()
    rig.subscribe()
    assert ids(rig.fire()) == ["a"]


def test_an_imported_position_past_the_end_of_its_series_is_refused(rig):
    options = shared(TimerOptions("jobs", recurrence=Recurrence(every_us=us(1), max_runs=3)))
    position = Series("prefix", 0, START_US, runs=3)
    with pytest.raises(ApiError, match="position"):
        take(rig, TimerCopy("a", b"", options, None, False, [], position))


def test_again_cannot_grow_a_payload_past_the_memory_limit(rig):
    rig.schedule("a", 0, payload=b"old")
    [event] = rig.fire()
    rig.shared.budget.limit = rig.shared.budget.used
    with pytest.raises(ApiError, match="memory limit"):
        rig.ack(event, again=Again(START_US, b"larger"))
    assert rig.ack(event, again=Again(START_US, b"new")) == []
    assert [event.payload for event in rig.fire()] == [b"new"]


def test_the_next_run_of_a_series_does_not_wait_for_the_commit_of_an_ack(rig):
    rig.schedule("tick", every_us=us(0.1), max_concurrent=2)
    rig.ack(*rig.at(0.1))
    rig.now.wall_us += us(0.1)
    assert not rig.engine.context.log.clean
    assert [len(events.ids) for events in rig.engine.fire()] == [1]
