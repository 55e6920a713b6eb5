"""Timers and dead letters that are only on disk behave like those in memory."""

import pytest

from tests.core.rig import Rig, ids, us
from timerd.common.budget import Budget
from timerd.common.units import KIB, MIB
from timerd.core import dead_letters
from timerd.model.attempt import Again, Failure
from timerd.model.filters import BY_ID, DeadLetterFilter, TimerFilter
from timerd.model.history import Outcome
from timerd.store.tables import rows


def in_memory(rig):
    return rig.engine._store.count


def test_a_backlog_is_read_in_order_and_only_a_little_ahead(rig):
    for n in range(1_000):
        rig.schedule(f"t{n}", -(n * 7 % 1_000))
    rig.checkpoint()
    assert (in_memory(rig), rig.engine.gauges().timers) == (0, 1_000)
    assert rig.run(rig.engine.count_due("jobs")) == 1_000
    rig.subscribe(limit=10)
    events = rig.fire()
    assert in_memory(rig) < 100
    while (last := events[-10:]) and len(events) < 1_000:
        rig.ack(*last)
        events += rig.fire()
    assert [event.deadline for event in events] == list(range(-999, 1))


def test_a_timer_is_loaded_before_it_is_due_and_a_far_one_is_not(rig):
    rig.subscribe()
    rig.schedule("near", 100)
    rig.schedule("far", 10_000)
    rig.checkpoint()
    rig.fire()
    assert (in_memory(rig), rig.next_wake(), rig.time, in_memory(rig)) == (0, [], 90, 1)
    assert (ids(rig.next_events()), rig.time) == (["near"], 100)


def test_a_queue_with_no_subscriber_still_says_how_overdue_it_is(rig):
    for at in (-30, -20, -10):
        rig.schedule(f"t{at}", at)
    rig.checkpoint()
    rig.restart()
    assert rig.cancel("t-30") == "TOO_LATE"
    rig.fire()
    stats = rig.engine.queue_stats("jobs")
    assert (stats.waiting, stats.oldest_due_us) == (2, rig.now.wall_us - us(20))


def test_a_detached_run_on_disk_is_cancelled_with_a_timer_in_memory(rig):
    rig.subscribe()
    rig.schedule("k", 0)
    [event] = rig.fire()
    rig.schedule("k", 500, if_exists="KEEP")
    rig.fail(event, delay_us=us(100))
    rig.checkpoint()
    rig.engine._window._admit([rig.timers()[1]])
    assert (in_memory(rig), rig.cancel("k"), rig.timers()) == (1, "CANCELLED", [])


def test_a_late_ack_finds_a_timer_or_a_dead_letter_on_disk(rig):
    rig.subscribe()
    rig.schedule("retried", 0)
    rig.schedule("dead", 0)
    retried, dead = rig.fire()
    rig.fail(retried, delay_us=us(100))
    rig.fail(dead, permanent=True)
    rig.checkpoint()
    assert (rig.ack(retried, dead), rig.timers(), rig.dead_letters()) == ([], [], [])


def test_a_series_keeps_only_its_latest_dead_letter_when_the_older_is_on_disk(rig):
    rig.subscribe()
    rig.schedule("s", 10, every_us=us(10))
    rig.kill(at=10)
    rig.checkpoint()
    assert [rig.kill(at=20)] == rig.dead_letters()


def test_a_series_pauses_by_the_dead_letters_that_it_still_has_on_disk(rig, monkeypatch):
    monkeypatch.setattr(dead_letters, "SERIES_PAUSES_AT", 3)
    rig.subscribe()
    rig.schedule("s", 10, every_us=us(10), catch_up=True)
    first, _ = rig.kill(at=10), rig.kill(at=20)
    rig.checkpoint()
    rig.delete(first)
    rig.kill(at=30)
    assert rig.engine.gauges().paused == 0
    rig.kill(at=40)
    assert rig.engine.gauges().paused == 1


def kill_and_run_no_job(rig, at):
    [event] = rig.at(at)
    rig.engine.fail([event.receipt], Failure("boom", permanent=True))
    rig.commit()
    return event


@pytest.mark.parametrize("then", [Rig.restart, Rig.checkpoint])
def test_the_older_dead_letter_goes_whatever_comes_before_it_is_read(rig, then):
    rig.subscribe()
    rig.schedule("s", 10, every_us=us(10))
    rig.kill(at=10)
    rig.checkpoint()
    latest = kill_and_run_no_job(rig, at=20)
    then(rig)
    rig.fire()
    assert [letter.id for letter in rig.dead_letters()] == [latest.id]


def test_a_restart_pauses_a_series_that_a_crash_kept_from_it_but_only_once(rig, monkeypatch):
    monkeypatch.setattr(dead_letters, "SERIES_PAUSES_AT", 2)
    rig.subscribe()
    rig.schedule("s", 10, every_us=us(10), catch_up=True)
    rig.kill(at=10)
    rig.checkpoint()
    kill_and_run_no_job(rig, at=20)
    for paused in (1, 0):
        rig.restart()
        rig.fire()
        assert rig.engine.gauges().paused == paused
        rig.load("s").set_paused("s", False)
        rig.commit()


def test_a_retried_dead_letter_leaves_alone_a_timer_on_disk_with_its_id(rig):
    rig.subscribe()
    rig.schedule("k", 0, payload=b"old")
    letter = rig.kill(at=0)
    rig.schedule("k", 500, payload=b"new")
    rig.checkpoint()
    rig.retry(letter)
    rig.checkpoint()
    scan = rig.engine.scan_timers(TimerFilter(id_prefix="k"), BY_ID, (), 1)
    assert sorted(timer.payload for timer in rig._all(scan)) == [b"new", b"old"]


def test_series_on_disk_go_on_from_the_present_if_the_clock_went_back_while_down(rig):
    rig.step_to(1_000_000)
    rig.schedule("s", every_us=us(10))
    rig.checkpoint()
    rig.now.wall_us -= us(1_000_000)
    rig.restart()
    rig.subscribe()
    assert (ids(rig.next_events()), rig.time) == (["s"], 10)


def test_a_timer_on_disk_that_is_too_late_is_dropped_and_not_sent(rig):
    rig.schedule("k", 100, max_lateness_us=us(5))
    rig.checkpoint()
    rig.now.wall_us += us(200)
    rig.restart()
    rig.subscribe()
    assert rig.fire() == []
    assert [entry.report.outcome for entry in rig.history()] == [Outcome.DROPPED]


@pytest.mark.parametrize("how", ["again", "dead", "retried"])
def test_one_call_about_many_large_events_makes_no_large_commit(rig, how):
    rig.subscribe()
    for n in range(160):
        rig.schedule(f"t{n}", 0, payload=bytes(256 * KIB))
        rig.commit()
    events = rig.fire()
    if how == "again":
        rig.ack(*events, again=Again(rig.now.wall_us + us(100)))
    else:
        rig.fail(*events, permanent=True)
    if how == "retried":
        rig.run(rig.engine.retry_dead_letters(DeadLetterFilter(), False))
    rig.commit()
    assert max(map(len, rig.entries)) < 17 * MIB
    rig.restart()
    assert len(rig.dead_letters() if how == "dead" else rig.timers()) == 160


def test_a_subscriber_that_never_acks_holds_only_a_part_of_the_memory():
    rig = Rig(budget=Budget(64 * MIB, with_store=True))
    for n in range(100):
        rig.schedule(f"t{n}", 0, payload=bytes(256 * KIB))
    rig.schedule("other", 0, to="others")
    rig.checkpoint()
    rig.subscribe("jobs", limit=100)
    held = rig.fire()
    assert 60 <= len(held) <= 70
    rig.subscribe("others")
    assert ids(rig.fire()) == ["other"]
    rig.ack(*held)
    assert rig.fire()


def test_a_restart_reads_only_a_few_of_the_large_things_that_its_journal_ends(monkeypatch):
    rig = Rig(budget=Budget(64 * MIB, with_store=True))
    rig.subscribe()
    for n in range(30):
        rig.schedule(f"t{n}", 0, payload=bytes(256 * KIB))
    rig.fail(*rig.fire(), permanent=True)
    rig.checkpoint()
    rig.run(rig.engine.delete_dead_letters(DeadLetterFilter(), False))
    rig.commit()
    sizes, decode = [], rows.decode_letters
    monkeypatch.setattr(rows, "decode_letters", lambda b: sizes.append(len(b.data)) or decode(b))
    rig.restart()
    assert (rig.engine.gauges().dead_letters, max(sizes) // MIB) == (0, 0)


def test_of_two_runs_that_die_together_the_later_stays_when_a_letter_is_on_disk(rig):
    rig.subscribe()
    rig.schedule("s", 1, every_us=us(1), max_concurrent=2)
    rig.kill(at=1)
    rig.checkpoint()
    earlier, later = rig.at(2) + rig.at(3)
    rig.fail(earlier, later, permanent=True)
    assert [letter.id for letter in rig.dead_letters()] == [later.id]


def test_a_step_back_stops_slowing_the_start_once_its_series_are_gone(rig):
    rig.step_to(1_000_000)
    rig.schedule("s", every_us=us(10))
    rig.step_to(0)
    rig.checkpoint()
    rig.restart()
    rig.fire()
    rig.cancel("s")
    for passes in (1, 0):
        rig.checkpoint()
        rig.restart()
        assert len(rig.engine._context.jobs) == passes
        rig.fire()


def test_memory_that_others_free_lets_no_later_timer_overtake():
    rig = Rig(budget=Budget(64 * MIB, with_store=True))
    budget = rig.shared.budget
    rig.subscribe("a", "b")
    for at, to in enumerate("aab"):
        rig.schedule(f"t{at}", at, to=to)
    assert ids(rig.fire()) == ["t0"]
    budget.in_flight += 3 * budget.subscriber_bytes  # as the subscribers of other namespaces do
    assert rig.at(1) == []
    budget.in_flight -= 3 * budget.subscriber_bytes
    assert ids(rig.at(2)) == ["t1", "t2"]


def test_cancelling_many_on_disk_reads_each_once(rig, monkeypatch):
    for n in range(2_000):
        rig.schedule(f"t{n}", 10_000 + n)
    rig.checkpoint()
    counts, decode = [], rows.decode_timers
    monkeypatch.setattr(rows, "decode_timers", lambda b: counts.append(b.rows) or decode(b))
    outcomes = rig.run(rig.engine.cancel_matching(TimerFilter("jobs"), False))
    assert (outcomes.total(), sum(counts), rig.engine.gauges().timers) == (2_000, 2_000, 0)


def test_cancelling_by_two_labels_leaves_on_disk_those_with_only_one(rig):
    both = ("a", "1"), ("b", "1")
    for n in range(100):
        rig.schedule(f"t{n}", 10_000 + n, labels=(both[n % 2],))
    rig.checkpoint()
    outcomes = rig.run(rig.engine.cancel_matching(TimerFilter(labels=both), False))
    assert (outcomes.total(), in_memory(rig)) == (0, 0)
