"""Scheduling, moving and cancelling one timer."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from timerd_client import AlreadyExists, CancelOutcome, NotFound, RetryPolicy, TimerState

HOUR = timedelta(hours=1)


def test_a_timer_is_scheduled_moved_and_cancelled(manual):
    now = manual.advance_clock(0)
    timer = manual.schedule("carts", after=1.1, id="cart", payload={"cart": "é"})
    assert (timer.id, timer.outcome.name) == ("cart", "CREATED")
    assert timer.deadline == now + timedelta(seconds=1.1)
    stored = manual.get("cart")
    assert (stored.deadline, stored.state) == (timer.deadline, TimerState.WAITING)
    assert (stored.payload, stored.header_names) == ('{"cart":"é"}'.encode(), ["content-type"])
    assert stored.every is None

    assert manual.reschedule("cart", after=HOUR).deadline == now + HOUR
    assert manual.reschedule("cart", at=now + 2 * HOUR).deadline == manual.get("cart").deadline
    with pytest.raises(AlreadyExists):
        manual.schedule("carts", after=1, id="cart")
    kept = manual.schedule("carts", after=1, id="cart", if_exists="KEEP")
    assert (kept.outcome, kept.deadline) == ("kept", now + 2 * HOUR)

    assert manual.cancel("cart") is CancelOutcome.CANCELLED
    assert manual.cancel("cart").name == "NOT_FOUND"
    with pytest.raises(NotFound):
        manual.reschedule("cart", after=1)
    with pytest.raises(NotFound):
        manual.get("cart")


def test_a_delay_is_rounded_up(manual):
    now = manual.advance_clock(0)
    assert manual.schedule("c", after=1e-7).deadline == now + timedelta(microseconds=1)


def test_a_series_keeps_its_options(manual):
    now = manual.advance_clock(0)
    retry = RetryPolicy(3, timedelta(seconds=2), timedelta(seconds=9))
    options = {"jitter": timedelta(seconds=1), "until": now + 9 * HOUR, "max_runs": 5}
    options |= {"every": HOUR, "max_concurrent": 2, "catch_up": True, "retry": retry}
    timer = manual.schedule("tick", **options)
    assert timer.deadline == now + HOUR
    assert options.items() <= manual.get(timer.id)._asdict().items()


def test_the_two_instants_of_a_repeated_hour_stay_apart(timers):
    first = datetime(2090, 10, 29, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    ids = [timers.schedule("c", every=HOUR, until=first.replace(fold=n)).id for n in (0, 1)]
    assert timers.get(ids[1]).until - timers.get(ids[0]).until == HOUR


def test_a_zone_can_be_given_as_an_object(timers):
    timer = timers.schedule("jobs", cron="0 9 * * *", timezone=ZoneInfo("Asia/Tokyo"))
    assert timer.deadline.hour == 0
