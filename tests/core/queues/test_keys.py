"""Events with one key go out one at a time, in deadline order."""

import pytest

from tests.core.rig import ids, us
from timerd.model.callback import Callback
from timerd.model.timer import State


def order(rig, names="abc", **options):
    for at, name in enumerate(names):
        rig.schedule(name, at / 100, key="k", **options)


def come_back(rig, how):
    if "disk" in how:
        rig.checkpoint()
    if "restart" in how:
        rig.commit()
        rig.restart()
        rig.subscribe()


def drain(rig, events):
    names = []
    while events:
        assert len(events) == 1
        names += ids(events)
        rig.ack(*events)
        events = rig.fire()
    return names


WAYS = pytest.mark.parametrize("how", ["memory", "disk", "restart", "disk, restart"])


@WAYS
def test_the_next_waits_through_a_retry(rig, how):
    rig.subscribe()
    order(rig)
    rig.fail(*rig.at(1), delay_us=us(100))
    come_back(rig, how)
    rig.schedule("d", 2, key="k")
    rig.schedule("other", 2, key="j")
    others = rig.at(50)
    assert ids(others) == ["other"]
    rig.ack(*others)
    events = rig.at(101)
    assert [event.attempt for event in events] == [2]
    assert drain(rig, events) == list("abcd")
    assert not rig.engine._keys.in_use


@pytest.mark.parametrize("how", ["restart", "disk, restart"])
def test_one_in_flight_at_a_crash_goes_first_again(rig, how):
    rig.subscribe()
    order(rig)
    assert ids(rig.at(1)) == ["a"]
    come_back(rig, how)
    assert drain(rig, rig.fire()) == list("abc")


def test_the_next_leaves_only_once_the_ack_is_stored(rig):
    rig.subscribe()
    order(rig)
    rig.ack(*rig.at(1))
    assert not rig.engine.fire()
    assert ids(rig.fire()) == ["b"]


@pytest.mark.parametrize("end", ["dead", "cancel", "cancel while it awaits a retry"])
def test_other_ends_free_the_key(rig, end):
    rig.subscribe()
    order(rig)
    [first] = rig.at(1)
    if end != "cancel":
        rig.fail(first, permanent=end == "dead")
    if end != "dead":
        assert rig.cancel("a") == "TOO_LATE"
    assert [(event.timer_id, event.attempt) for event in rig.fire()] == [("b", 1)]


@pytest.mark.parametrize("how", ["memory", "disk"])
def test_a_blocked_timer_can_be_cancelled_paused_and_seen(rig, how):
    rig.subscribe()
    order(rig, "abcd")
    events = rig.at(1)
    come_back(rig, how)
    timer = rig.load("b").get("b")
    assert (timer.state, rig.engine.blocked_by(timer.options)) == (State.BLOCKED, "a")
    assert rig.engine.queue_stats("jobs").blocked == 3
    assert rig.cancel("b") == "CANCELLED"
    rig.load("c").set_paused("c", True)
    assert drain(rig, events) == ["a", "d"]
    rig.load("c").set_paused("c", False)
    assert ids(rig.fire()) == ["c"]


@pytest.mark.parametrize("if_exists", ["REPLACE", "KEEP"])
def test_a_timer_waits_for_the_attempt_of_the_one_that_it_replaced(rig, if_exists):
    rig.subscribe()
    rig.schedule("a", 0, key="k")
    [old] = rig.fire()
    rig.schedule("a", 0, key="k", if_exists=if_exists)
    assert not rig.fire()
    rig.ack(old)
    assert ids(rig.fire()) == ["a"]


def test_a_key_is_scoped_by_its_callback(rig):
    rig.subscribe("x", "y")
    for to in "xy":
        rig.schedule(to, 0, to=to, key="k")
    assert ids(rig.fire()) == ["x", "y"]


def test_key_concurrency_takes_effect_on_those_that_wait(rig):
    rig.subscribe()
    order(rig, "abcdef")
    [first] = rig.at(1)
    rig.engine.register_callback(Callback("jobs", key_concurrency=3))
    assert ids(rig.fire()) == ["b", "c"]
    rig.ack(first)
    assert ids(rig.fire()) == ["d"]


def test_key_rate_spaces_the_attempts_of_each_key_retries_too(rig):
    rig.engine.register_callback(Callback("jobs", key_concurrency=10, key_rate=2))
    rig.subscribe()
    order(rig)
    rig.schedule("other", 0.5, key="j")
    assert ids(rig.at(1)) == ["a", "other"]
    assert rig.engine.blocked_by(rig.engine.get("b").options) == ""
    assert (ids(rig.next_events()), rig.time) == (["b"], 1.5)
    events = rig.next_events()
    assert (ids(events), rig.time) == (["c"], 2)
    rig.fail(*events, delay_us=0)
    assert (ids(rig.next_events()), rig.time) == (["c"], 2.5)


def test_a_backlog_goes_by_a_higher_key_rate_at_once(rig):
    rig.engine.register_callback(Callback("jobs", key_concurrency=10, key_rate=0.001))
    rig.subscribe()
    order(rig)
    assert ids(rig.at(1)) == ["a"]
    rig.engine.register_callback(Callback("jobs", key_concurrency=10, key_rate=2))
    assert ids(rig.fire()) == ["b"]
    assert (ids(rig.next_events()), rig.time) == (["c"], 1.5)


def test_an_earlier_key_rate_leaves_no_later_timer_of_the_key_blocked(rig):
    rig.engine.register_callback(Callback("jobs", key_rate=0.1))
    rig.subscribe()
    order(rig, "a")
    rig.ack(*rig.at(0))
    rig.engine.register_callback(Callback("jobs", key_rate=1))
    rig.fire()
    order(rig, "bc")
    rig.ack(*rig.at(8.5))
    assert rig.fire() == []
    assert ids(rig.at(10)) == ["c"]


@WAYS
def test_runs_of_a_series_take_their_turns_among_other_timers(rig, how):
    rig.subscribe()
    rig.schedule("first", 0, key="k")
    rig.schedule("tick", 1, key="k", every_us=us(2), catch_up=True, max_concurrent=5)
    rig.schedule("between", 2, key="k")
    rig.fail(*rig.at(4), delay_us=us(0.5))
    come_back(rig, how)
    assert drain(rig, rig.at(4.5)) == ["first", "tick", "between", "tick"]


def test_a_backlog_behind_one_key_leaves_memory_and_comes_back_in_order(rig):
    rig.subscribe()
    names = [f"t{n}" for n in range(300)]
    order(rig, names)
    events = rig.at(10)
    rig.checkpoint()
    assert rig.engine._store.count == 1
    assert drain(rig, events) == names
