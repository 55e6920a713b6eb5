"""What a series owes when it is first stored, and when its schedule is changed."""

import pytest

from tests.api.series.driver import DAY, HOUR, MINUTE
from tests.harness import seconds
from tests.helpers.grpc_calls import refusal
from timerd_client import Client

HOURLY = pytest.mark.parametrize(
    "rule", [{"every": HOUR}, {"cron": "0 * * * *"}, {"gap": HOUR}], ids=str
)


@HOURLY
def test_a_changed_absolute_start_takes_effect(driver, rule):
    driver.declare(**rule, deadline=HOUR)
    assert driver.time(driver.declare(**rule, deadline=30 * DAY).deadline) == 30 * DAY
    assert driver.at(30 * DAY - 1) == []
    assert driver.runs_at(30 * DAY) == [(30 * DAY, 0)]
    assert driver.time(driver.declare(**rule, deadline=31 * DAY).deadline) == 31 * DAY
    driver.declare(**rule, deadline=30 * DAY + 2 * HOUR)
    assert driver.runs_at(30 * DAY + 2 * HOUR) == [(30 * DAY + 2 * HOUR, 0)]


@HOURLY
@pytest.mark.parametrize("again", [{"deadline": HOUR}, {"delay": 5}, {}], ids=str)
def test_the_same_start_or_a_delay_keeps_the_phase_even_if_it_was_moved(driver, rule, again):
    driver.declare(**rule, deadline=HOUR)
    driver.call("Reschedule", id="job", deadline=driver.instant(5 * HOUR))
    driver.export_and_import()
    assert driver.time(driver.declare(**rule, **again).deadline) == 5 * HOUR


@HOURLY
@pytest.mark.parametrize("catch_up", [False, True])
def test_a_start_that_gives_the_same_runs_changes_nothing(driver, rule, catch_up):
    """As when a program declares "today at nine" each time it starts."""
    rule = rule | {"catch_up": catch_up, "max_runs": 3}
    runs = []
    for hour in range(1, 4):
        driver.declare(**rule, deadline=hour * HOUR)
        runs += driver.runs_at(hour * HOUR)
        if hour < 3:
            driver.declare(**rule, deadline=-hour * HOUR)
            runs += driver.runs_at(hour * HOUR)
    assert runs == [(HOUR, 0), (2 * HOUR, 0), (3 * HOUR, 0)]
    assert driver.is_empty()


def test_the_python_client_tells_at_from_after(driver, namespace):
    with Client(driver.daemon.address, namespace=namespace) as timers:

        def declare(**start):
            reply = timers.schedule("work", id="job", every=DAY, if_exists="replace", **start)
            return (reply.deadline_us - driver.start_us) / 1e6

        assert declare(after=HOUR) == declare(after=2 * HOUR) == HOUR
        assert declare(at=driver.local(9 * DAY)) == declare(after=1) == 9 * DAY


def test_a_changed_start_keeps_the_pause_and_a_run_that_is_being_retried(driver):
    driver.declare(every=HOUR, deadline=0)
    [event] = driver.at(0)
    driver.fail(event, retry_after=seconds(10))
    driver.call("Pause", id="job")
    driver.declare(every=HOUR, deadline=DAY)
    assert driver.at(20) == []
    driver.call("Resume", id="job")
    assert [again.id for again in driver.at(20)] == [event.id]


@HOURLY
@pytest.mark.parametrize("start", [{"deadline": -30 * DAY}, {"delay": -DAY - 61}], ids=str)
def test_runs_from_before_a_series_was_stored_are_not_owed(driver, rule, start):
    driver.at(MINUTE + 1)
    assert driver.time(driver.schedule(**rule, **start, max_runs=3).deadline) == HOUR
    runs = [run for hour in range(1, 6) for run in driver.runs_at(hour * HOUR)]
    assert runs == [(HOUR, 0), (2 * HOUR, 0), (3 * HOUR, 0)]


@HOURLY
def test_a_start_within_the_last_minute_runs_at_once(driver, rule):
    driver.at(MINUTE)
    driver.schedule(**rule, deadline=0)
    assert driver.runs_at(MINUTE) == [(0, 0)]


def test_catch_up_asks_for_the_past(driver):
    driver.schedule(every=HOUR, deadline=-2 * HOUR, catch_up=True)
    assert driver.runs_at(0) == [(-2 * HOUR, 0), (-HOUR, 0), (0, 0)]


def test_a_series_that_lies_wholly_in_the_past_is_refused(driver):
    code, message = refusal(driver.schedule, every=HOUR, deadline=-2 * DAY, until=-DAY)
    assert (code, "until" in message, "passed" in message) == ("INVALID_ARGUMENT", True, True)


def test_rescheduling_into_the_past_uses_up_no_runs(driver):
    driver.schedule(every=HOUR, max_runs=2)
    moved = driver.call("Reschedule", id="job", deadline=driver.instant(600 - DAY))
    assert driver.time(moved.deadline) == 600
    assert driver.runs_at(600) + driver.runs_at(HOUR + 600) == [(600, 0), (HOUR + 600, 0)]


@pytest.mark.parametrize(
    ("change", "then"),
    [
        ({"cron": "30 * * * *"}, 3.5 * HOUR),
        ({"cron": "0 * * * *", "timezone": "Asia/Kolkata"}, 3.5 * HOUR),
        ({"cron": "0 * * * *", "deadline": 9 * HOUR}, 9 * HOUR),
        ({"every": HOUR}, 4.25 * HOUR),
        ({"gap": HOUR}, 4.25 * HOUR),
    ],
    ids=str,
)
def test_owed_runs_are_delivered_before_those_of_a_new_schedule(unsubscribed, change, then):
    unsubscribed.declare(cron="0 * * * *", catch_up=True)
    unsubscribed.at(3.25 * HOUR)
    assert unsubscribed.time(unsubscribed.declare(**change, catch_up=True).deadline) == HOUR
    unsubscribed.export_and_import()
    unsubscribed.subscribe()
    assert unsubscribed.runs_at(then) == [(HOUR, 0), (2 * HOUR, 0), (3 * HOUR, 0), (then, 0)]


def test_owed_runs_outlast_two_changes_and_a_crash_under_their_event_ids(start_driver):
    driver = start_driver()
    driver.declare(every=10, catch_up=True, max_concurrent=2)
    sent = driver.at(35)
    driver.crash(back_at=35, subscribe=False)
    driver.declare(every=4, catch_up=True, max_concurrent=2)
    driver.at(44)
    driver.declare(every=100, catch_up=True, max_concurrent=2)
    driver.crash(back_at=44)
    again = driver.at(44)
    assert [event.id for event in again] == [event.id for event in sent]
    driver.ack(*again)
    assert driver.runs_at(144) == [(30, 0), (39, 0), (43, 0), (144, 0)]


def test_an_owed_run_that_is_in_flight_is_retried_under_a_new_schedule(driver):
    driver.declare(every=10, catch_up=True)
    [event] = driver.at(10)
    driver.declare(every=7, catch_up=True)
    assert not driver.fail(event, retry_after=seconds(20))
    assert driver.at(29) == []
    assert driver.runs_at(30) == [(10, 0), (17, 0), (24, 0)]


def test_a_new_rule_does_not_catch_up_on_a_past_that_the_old_one_covered(driver):
    driver.declare(cron="0 * * * *", deadline=-HOUR, catch_up=True)
    assert driver.runs_at(0.9 * HOUR) == [(-HOUR, 0), (0, 0)]
    for minute in (10, 30):
        driver.declare(cron=f"{minute} * * * *", deadline=-HOUR, catch_up=True)
    assert driver.runs_at(1.5 * HOUR) == [(1.5 * HOUR, 0)]


@pytest.mark.parametrize("how", ["reschedule", "again"])
def test_moving_a_series_keeps_the_runs_that_it_owes(driver, how):
    driver.schedule(every=10, catch_up=True)
    [event] = driver.at(35)
    if how == "again":
        driver.ack(event, again={"delay": seconds(100)})
    else:
        driver.call("Reschedule", id="job", delay=seconds(100))
        driver.ack(event)
    assert driver.runs_at(135) == [(20, 0), (30, 0), (135, 0)]


def test_a_series_owes_runs_of_a_limited_number_of_schedules(unsubscribed):
    for count in range(101):
        unsubscribed.declare(every=1 + count % 2, catch_up=True)
        unsubscribed.at(unsubscribed.now + 1 + count % 2)
    assert refusal(unsubscribed.declare, every=9)[0] == "RESOURCE_EXHAUSTED"
    unsubscribed.subscribe()
    assert len(unsubscribed.runs_at(unsubscribed.now)) == 101


@pytest.mark.parametrize(
    ("old", "new", "ended"),
    [
        ({}, {"every": HOUR}, (30, 2)),
        ({}, {"every": 10, "deadline": DAY}, (30, 2)),
        ({"catch_up": True}, {"delay": HOUR}, (30, 2)),
        ({"catch_up": True}, {"every": 10, "catch_up": True, "max_runs": 1}, (30, 1)),
        ({"catch_up": True}, {"every": 10, "catch_up": True, "until": 5}, (30, 2)),
    ],
    ids=str,
)
def test_due_runs_that_a_change_ends_are_in_the_history(unsubscribed, old, new, ended):
    unsubscribed.declare(every=10, **old)
    unsubscribed.at(35)
    unsubscribed.declare(**new)
    assert unsubscribed.history("OUTCOME_REPLACED") == [ended]


@pytest.mark.parametrize("how", ["replace", "reschedule"])
def test_a_one_shot_timer_is_in_the_history_as_replaced_only_if_it_was_due(unsubscribed, how):
    unsubscribed.schedule(delay=10)
    for time in (5, 20):
        unsubscribed.at(time)
        if how == "replace":
            unsubscribed.declare(delay=10)
        else:
            unsubscribed.call("Reschedule", id="job", delay=seconds(10))
    assert unsubscribed.history("OUTCOME_REPLACED") == [(15, 0)]


def test_cancelling_a_series_records_each_run_that_it_owed(driver):
    driver.schedule(every=10, catch_up=True, max_concurrent=2)
    driver.at(55)
    driver.call("Cancel", id="job")
    assert driver.history("OUTCOME_CANCELLED") == [(10, 0), (20, 0), (50, 2)]


@pytest.mark.parametrize("cron", ["0 30 7 ? * 2-6", "0 0 9 1-7 * FRI"])
def test_ambiguous_cron_is_refused_unless_the_series_is_stored_with_it(driver, cron):
    assert "ambiguous" in refusal(driver.declare, cron=cron)[1]
    assert "ambiguous" in refusal(driver.call, "Preview", cron=cron)[1]
    definition = {"id": "job", "callback": "work", "cron": cron.replace("?", "*")}
    position = {"deadline": driver.instant(10), "event_prefix": "exported"}
    driver.call("Import", items=[{"timer": {"definition": definition, "position": position}}])
    assert driver.time(driver.declare(cron=cron).deadline) == 10
    assert driver.runs_at(10) == [(10, 0)]
    assert "ambiguous" in refusal(driver.declare, cron=cron, timezone="Asia/Tokyo")[1]


def test_owed_runs_keep_their_retries_under_a_rule_without_catch_up(driver):
    driver.declare(every=10, catch_up=True)
    [event] = driver.at(35)
    driver.declare(every=1)
    for deadline in (20, 30, 36):
        driver.fail(event, retry_after=seconds(0.1))
        assert driver.at(driver.now) == []
        [again] = driver.at(driver.now + 0.4)
        assert again.id == event.id
        driver.ack(again)
        [event] = driver.at(driver.now)
        assert driver.runs([event]) == [(deadline, 0)]
