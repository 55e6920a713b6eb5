"""Listing, previewing, and cancelling by filter."""

from datetime import UTC, datetime, timedelta

from tests.harness import PATIENCE
from timerd_client import NewTimer, TimerState
from timerd_client.v1 import timers_pb2 as pb

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)


def test_listing_pages_and_filters(timers):
    timers.schedule_many(NewTimer(f"c{n % 2}", after=3600 + n, id=f"t{n}") for n in range(10))
    timers.pause("t4")
    odd = timers.list(callback="c1", page_size=2, soonest_first=True)
    assert [timer.id for timer in odd] == ["t1", "t3", "t5", "t7", "t9"]
    assert [timer.id for timer in timers.list(state=TimerState.PAUSED)] == ["t4"]
    timers.resume("t4")
    assert list(timers.list(state="paused")) == []
    assert timers.call("Stats", pb.StatsRequest()).timers == 10


def test_preview_is_a_list_of_deadlines(timers):
    start = datetime(2027, 6, 1, tzinfo=UTC)
    runs = timers.preview(cron="0 9 * * MON", timezone="Europe/Berlin", start=start, count=2)
    assert runs == [datetime(2027, 6, day, 7, tzinfo=UTC) for day in (7, 14)]
    assert "Monday" in runs.description


def test_timers_are_cancelled_by_callback_or_prefix(timers):
    ids = "a-1", "a-2", "a-3", "b-1", "b-2", "c-1"
    timers.schedule_many(NewTimer(f"c{id[-1]}", after=HOUR, id=id) for id in ids)
    assert timers.cancel_many(callback="c2", id_prefix="b-") == (1, 0)
    timers.run_now("a-3")
    next(events := timers.subscribe("c3", idle_timeout=PATIENCE))
    assert timers.cancel_many(id_prefix="a-") == (2, 1)
    assert timers.cancel_many(callback="c1") == (2, 0)
    events.close()


def test_a_dry_run_counts_and_changes_nothing(timers):
    timers.schedule("c", after=0, id="dead")
    next(timers.subscribe("c", idle_timeout=PATIENCE)).fail(permanent=True)
    timers.schedule("c", after=DAY, id="waiting")
    assert timers.cancel_many(callback="c", dry_run=True) == (1, 0)
    assert timers.retry_dead_letters(all=True, dry_run=True) == 1
    assert timers.delete_dead_letters(callback="c", dry_run=True) == 1
    assert [timer.id for timer in timers.list()] == ["waiting"]
    assert [letter.timer_id for letter in timers.list_dead_letters()] == ["dead"]
