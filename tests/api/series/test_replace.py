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
def test_a_changed_absolute_start_takes_effect(scene, rule):
    scene.declare(**rule, deadline=HOUR)
    assert scene.time(scene.declare(**rule, deadline=30 * DAY).deadline) == 30 * DAY
    assert scene.at(30 * DAY - 1) == []
    assert scene.runs_at(30 * DAY) == [(30 * DAY, 0)]
    assert scene.time(scene.declare(**rule, deadline=31 * DAY).deadline) == 31 * DAY
    scene.declare(**rule, deadline=30 * DAY + 2 * HOUR)
    assert scene.runs_at(30 * DAY + 2 * HOUR) == [(30 * DAY + 2 * HOUR, 0)]


@HOURLY
@pytest.mark.parametrize("again", [{"deadline": HOUR}, {"delay": 5}, {}], ids=str)
def test_the_same_start_or_a_delay_keeps_the_phase_even_if_it_was_moved(scene, rule, again):
    scene.declare(**rule, deadline=HOUR)
    scene.call("Reschedule", id="job", deadline=scene.instant(5 * HOUR))
    scene.export_and_import()
    assert scene.time(scene.declare(**rule, **again).deadline) == 5 * HOUR


@HOURLY
@pytest.mark.parametrize("catch_up", [False, True])
def test_a_start_that_gives_the_same_runs_changes_nothing(scene, rule, catch_up):
    """As when a program declares "today at nine" each time it starts."""
    rule = rule | {"catch_up": catch_up, "max_runs": 3}
    runs = []
    for hour in range(1, 4):
        scene.declare(**rule, deadline=hour * HOUR)
        runs += scene.runs_at(hour * HOUR)
        if hour < 3:
            scene.declare(**rule, deadline=-hour * HOUR)
            runs += scene.runs_at(hour * HOUR)
    assert runs == [(HOUR, 0), (2 * HOUR, 0), (3 * HOUR, 0)]
    assert scene.is_empty()


def test_the_python_client_tells_at_from_after(scene, namespace):
    with Client(scene.daemon.address, namespace=namespace) as timers:

        def declare(**start):
            reply = timers.schedule("work", id="job", every=DAY, if_exists="replace", **start)
            return (reply.deadline_us - scene.start_us) / 1e6

        assert declare(after=HOUR) == declare(after=2 * HOUR) == HOUR
        assert declare(at=scene.local(9 * DAY)) == declare(after=1) == 9 * DAY


def test_a_changed_start_keeps_the_pause_and_a_run_that_is_being_retried(scene):
    scene.declare(every=HOUR, deadline=0)
    [event] = scene.at(0)
    scene.fail(event, retry_after=seconds(10))
    scene.call("Pause", id="job")
    scene.declare(every=HOUR, deadline=DAY)
    assert scene.at(20) == []
    scene.call("Resume", id="job")
    assert [again.id for again in scene.at(20)] == [event.id]


@HOURLY
@pytest.mark.parametrize("start", [{"deadline": -30 * DAY}, {"delay": -DAY - 61}], ids=str)
def test_runs_from_before_a_series_was_stored_are_not_owed(scene, rule, start):
    scene.at(MINUTE + 1)
    assert scene.time(scene.schedule(**rule, **start, max_runs=3).deadline) == HOUR
    runs = [run for hour in range(1, 6) for run in scene.runs_at(hour * HOUR)]
    assert runs == [(HOUR, 0), (2 * HOUR, 0), (3 * HOUR, 0)]


@HOURLY
def test_a_start_within_the_last_minute_runs_at_once(scene, rule):
    scene.at(MINUTE)
    scene.schedule(**rule, deadline=0)
    assert scene.runs_at(MINUTE) == [(0, 0)]


def test_catch_up_asks_for_the_past(scene):
    scene.schedule(every=HOUR, deadline=-2 * HOUR, catch_up=True)
    assert scene.runs_at(0) == [(-2 * HOUR, 0), (-HOUR, 0), (0, 0)]


def test_a_series_that_lies_wholly_in_the_past_is_refused(scene):
    code, message = refusal(scene.schedule, every=HOUR, deadline=-2 * DAY, until=-DAY)
    assert (code, "until" in message, "passed" in message) == ("INVALID_ARGUMENT", True, True)


def test_rescheduling_into_the_past_uses_up_no_runs(scene):
    scene.schedule(every=HOUR, max_runs=2)
    moved = scene.call("Reschedule", id="job", deadline=scene.instant(600 - DAY))
    assert scene.time(moved.deadline) == 600
    assert scene.runs_at(600) + scene.runs_at(HOUR + 600) == [(600, 0), (HOUR + 600, 0)]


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
def test_owed_runs_are_delivered_before_those_of_a_new_schedule(unwatched, change, then):
    unwatched.declare(cron="0 * * * *", catch_up=True)
    unwatched.at(3.25 * HOUR)
    assert unwatched.time(unwatched.declare(**change, catch_up=True).deadline) == HOUR
    unwatched.export_and_import()
    unwatched.subscribe()
    assert unwatched.runs_at(then) == [(HOUR, 0), (2 * HOUR, 0), (3 * HOUR, 0), (then, 0)]


def test_owed_runs_outlast_two_changes_and_a_crash_under_their_event_ids(scene_from):
    scene = scene_from()
    scene.declare(every=10, catch_up=True, max_concurrent=2)
    sent = scene.at(35)
    scene.crash(back_at=35, subscribe=False)
    scene.declare(every=4, catch_up=True, max_concurrent=2)
    scene.at(44)
    scene.declare(every=100, catch_up=True, max_concurrent=2)
    scene.crash(back_at=44)
    again = scene.at(44)
    assert [event.id for event in again] == [event.id for event in sent]
    scene.ack(*again)
    assert scene.runs_at(144) == [(30, 0), (39, 0), (43, 0), (144, 0)]


def test_an_owed_run_that_is_in_flight_is_retried_under_a_new_schedule(scene):
    scene.declare(every=10, catch_up=True)
    [event] = scene.at(10)
    scene.declare(every=7, catch_up=True)
    assert not scene.fail(event, retry_after=seconds(20))
    assert scene.at(29) == []
    assert scene.runs_at(30) == [(10, 0), (17, 0), (24, 0)]


def test_a_new_rule_does_not_catch_up_on_a_past_that_the_old_one_covered(scene):
    scene.declare(cron="0 * * * *", deadline=-HOUR, catch_up=True)
    assert scene.runs_at(0.9 * HOUR) == [(-HOUR, 0), (0, 0)]
    for minute in (10, 30):
        scene.declare(cron=f"{minute} * * * *", deadline=-HOUR, catch_up=True)
    assert scene.runs_at(1.5 * HOUR) == [(1.5 * HOUR, 0)]


@pytest.mark.parametrize("how", ["reschedule", "again"])
def test_moving_a_series_keeps_the_runs_that_it_owes(scene, how):
    scene.schedule(every=10, catch_up=True)
    [event] = scene.at(35)
    if how == "again":
        scene.ack(event, again={"delay": seconds(100)})
    else:
        scene.call("Reschedule", id="job", delay=seconds(100))
        scene.ack(event)
    assert scene.runs_at(135) == [(20, 0), (30, 0), (135, 0)]


def test_a_series_owes_runs_of_a_limited_number_of_schedules(unwatched):
    for count in range(101):
        unwatched.declare(every=1 + count % 2, catch_up=True)
        unwatched.at(unwatched.now + 1 + count % 2)
    assert refusal(unwatched.declare, every=9)[0] == "RESOURCE_EXHAUSTED"
    unwatched.subscribe()
    assert len(unwatched.runs_at(unwatched.now)) == 101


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
def test_due_runs_that_a_change_ends_are_in_the_history(unwatched, old, new, ended):
    unwatched.declare(every=10, **old)
    unwatched.at(35)
    unwatched.declare(**new)
    assert unwatched.history("OUTCOME_REPLACED") == [ended]


@pytest.mark.parametrize("how", ["replace", "reschedule"])
def test_a_one_shot_timer_is_in_the_history_as_replaced_only_if_it_was_due(unwatched, how):
    unwatched.schedule(delay=10)
    for time in (5, 20):
        unwatched.at(time)
        if how == "replace":
            unwatched.declare(delay=10)
        else:
            unwatched.call("Reschedule", id="job", delay=seconds(10))
    assert unwatched.history("OUTCOME_REPLACED") == [(15, 0)]


def test_cancelling_a_series_records_each_run_that_it_owed(scene):
    scene.schedule(every=10, catch_up=True, max_concurrent=2)
    scene.at(55)
    scene.call("Cancel", id="job")
    assert scene.history("OUTCOME_CANCELLED") == [(10, 0), (20, 0), (50, 2)]


@pytest.mark.parametrize("cron", ["0 30 7 ? * 2-6", "0 0 9 1-7 * FRI"])
def test_ambiguous_cron_is_refused_unless_the_series_is_stored_with_it(scene, cron):
    assert "ambiguous" in refusal(scene.declare, cron=cron)[1]
    assert "ambiguous" in refusal(scene.call, "Preview", cron=cron)[1]
    definition = {"id": "job", "callback": "work", "cron": cron.replace("?", "*")}
    position = {"deadline": scene.instant(10), "event_prefix": "exported"}
    scene.call("Import", items=[{"timer": {"definition": definition, "position": position}}])
    assert scene.time(scene.declare(cron=cron).deadline) == 10
    assert scene.runs_at(10) == [(10, 0)]
    assert "ambiguous" in refusal(scene.declare, cron=cron, timezone="Asia/Tokyo")[1]


def test_owed_runs_keep_their_retries_under_a_rule_without_catch_up(scene):
    scene.declare(every=10, catch_up=True)
    [event] = scene.at(35)
    scene.declare(every=1)
    for deadline in (20, 30, 36):
        scene.fail(event, retry_after=seconds(0.1))
        assert scene.at(scene.now) == []
        [again] = scene.at(scene.now + 0.4)
        assert again.id == event.id
        scene.ack(again)
        [event] = scene.at(scene.now)
        assert scene.runs([event]) == [(deadline, 0)]
