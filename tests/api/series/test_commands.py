"""Cancelling, redeclaring, pausing and nudging a series."""

import pytest

from tests.api.series.driver import HOUR
from tests.harness import seconds
from timerd_client.v1 import timers_pb2 as pb


def test_cancel_between_runs_is_in_time(driver):
    driver.schedule(every=10)
    driver.runs_at(10)
    assert driver.call("Cancel", id="job").outcome == pb.CANCEL_OUTCOME_CANCELLED
    assert driver.at(HOUR) == []
    assert driver.is_empty()


@pytest.mark.parametrize("answer", ["ack", "fail"])
@pytest.mark.parametrize("rule", [{"every": 10}, {"gap": 10}, {"every": 10, "catch_up": True}])
def test_cancel_during_a_run_lets_it_finish_and_none_follows(driver, rule, answer):
    driver.schedule(**rule)
    [event] = driver.at(35)
    assert driver.call("Cancel", id="job").outcome == pb.CANCEL_OUTCOME_TOO_LATE
    getattr(driver, answer)(event)
    assert driver.at(HOUR) == []
    assert driver.is_empty()


def test_a_new_series_under_an_old_id_has_new_event_ids(driver):
    ids = set()
    for _ in range(2):
        driver.schedule(every=10, deadline=0)
        [event] = driver.at(0)
        ids.add(event.id)
        driver.call("Cancel", id="job")
    assert len(ids) == 2


@pytest.mark.parametrize("rule", [{"every": 60}, {"gap": 60}, {"every": 60, "delay": 60}], ids=str)
def test_declaring_it_again_unchanged_keeps_its_phase(driver, rule):
    runs = []
    for time in range(0, 121, 10):
        runs += driver.runs_at(time)
        reply = driver.declare(**rule)
        assert driver.time(reply.deadline) == time // 60 * 60 + 60
    assert runs == [(60, 0), (120, 0)]


def test_declaring_it_again_in_another_spelling_keeps_its_backlog(unsubscribed):
    unsubscribed.declare(cron="0 * * * *", catch_up=True)
    unsubscribed.at(2 * HOUR)
    unsubscribed.declare(cron="TZ=utc  @HOURLY", catch_up=True)
    unsubscribed.subscribe()
    assert unsubscribed.runs_at(2 * HOUR) == [(HOUR, 0), (2 * HOUR, 0)]


def test_declaring_it_again_keeps_the_run_count_and_takes_the_new_payload(driver):
    driver.declare(every=10, max_runs=2, payload=b"old")
    driver.runs_at(10)
    driver.declare(every=10, max_runs=2, payload=b"new")
    [event] = driver.at(20)
    assert event.payload == b"new"
    driver.ack(event)
    assert driver.is_empty()


@pytest.mark.parametrize("end", [{"max_runs": 1}, {"until": 15}], ids=str)
def test_declaring_an_earlier_end_ends_it(driver, end):
    driver.declare(every=10)
    driver.runs_at(10)
    driver.declare(every=10, **end)
    assert driver.at(HOUR) == []
    assert driver.is_empty()


def test_declaring_it_again_keeps_a_backlog_whose_until_has_passed(unsubscribed):
    rule = {"every": 10, "until": 20, "catch_up": True}
    unsubscribed.declare(**rule)
    unsubscribed.at(50)
    unsubscribed.declare(**rule)
    unsubscribed.subscribe()
    assert unsubscribed.runs_at(50) == [(10, 0), (20, 0)]


def test_declaring_a_later_end_during_the_last_run_lets_it_go_on(driver):
    driver.declare(every=10, max_runs=1)
    [event] = driver.at(10)
    driver.declare(every=10, max_runs=2)
    driver.ack(event)
    assert driver.runs_at(20) == [(20, 0)]


def test_declaring_it_again_near_its_end_repeats_no_finished_run(driver):
    rule = {"every": 10, "until": 30, "catch_up": True, "max_concurrent": 3}
    driver.declare(**rule)
    first, *later = driver.at(30)
    driver.ack(*later)
    driver.declare(**rule)
    driver.ack(first)
    assert driver.at(HOUR) == []
    assert driver.is_empty()


def test_declaring_a_later_end_during_an_extra_run_keeps_the_phase(driver):
    driver.declare(every=10, max_runs=1)
    [last] = driver.at(13)
    driver.call("RunNow", id="job")
    driver.declare(every=10, max_runs=2)
    driver.ack(last)
    assert driver.runs_at(13) + driver.runs_at(20) == [(13, 0), (20, 0)]


def test_declaring_it_again_keeps_a_run_in_flight_and_its_retries(driver):
    driver.declare(every=10, catch_up=True)
    [event] = driver.at(10)
    driver.declare(every=10, catch_up=True)
    assert driver.at(20) == []
    assert not driver.fail(event, retry_after=seconds(5))
    driver.declare(every=10, catch_up=True)
    [again] = driver.at(25)
    assert (again.id, again.attempt) == (event.id, 2)


def test_declaring_it_again_keeps_it_paused(driver):
    driver.declare(every=10)
    driver.call("Pause", id="job")
    driver.declare(every=10)
    assert driver.at(HOUR) == []


def test_declaring_another_callback_moves_the_series_and_keeps_its_phase(driver):
    driver.declare(every=10, callback="elsewhere")
    assert driver.at(25) == []
    driver.declare(every=10)
    assert driver.runs_at(25) == [(20, 1)]


def test_a_new_rule_during_a_run_lets_it_finish_and_governs_the_next(driver):
    driver.declare(every=1)
    [event] = driver.at(1)
    driver.declare(every=HOUR)
    driver.ack(event)
    assert driver.call("Stats").outcomes["delivered"] == 1
    assert driver.at(HOUR) == []
    assert driver.runs_at(HOUR + 1) == [(HOUR + 1, 0)]


def test_a_series_and_a_one_shot_timer_can_replace_each_other(driver):
    driver.declare(delay=5)
    driver.declare(every=10)
    assert driver.runs_at(10) == [(10, 0)]
    driver.declare(delay=25)
    assert driver.runs_at(HOUR) == [(35, 0)]
    assert driver.is_empty()


def test_keep_leaves_a_series_as_it_is_even_during_a_run(driver):
    driver.schedule(every=10)
    [event] = driver.at(10)
    assert driver.schedule(every=3, if_exists=pb.IF_EXISTS_KEEP).outcome == pb.SCHEDULE_OUTCOME_KEPT
    driver.ack(event)
    assert driver.runs_at(20) == [(20, 0)]


@pytest.mark.parametrize("what", [{"id": "job"}, {"callback": "work"}], ids=str)
@pytest.mark.parametrize(
    ("catch_up", "runs"), [(False, [(40, 2)]), (True, [(20, 0), (30, 0), (40, 0)])]
)
def test_resume_fires_what_fell_due_as_after_downtime(driver, what, catch_up, runs):
    driver.schedule(every=10, catch_up=catch_up)
    [event] = driver.at(10)
    driver.call("Pause", **what)
    assert not driver.ack(event)
    assert driver.at(45) == []
    driver.call("Resume", **what)
    assert driver.runs_at(45) == runs
    assert driver.runs_at(50) == [(50, 0)]


def test_pause_holds_back_a_retry_too(driver):
    driver.schedule(every=10, catch_up=True)
    [event] = driver.at(10)
    driver.call("Pause", id="job")
    driver.fail(event)
    assert driver.at(19) == []
    driver.call("Resume", id="job")
    assert [again.id for again in driver.at(19)] == [event.id]


@pytest.mark.parametrize("rule", [{"every": 60}, {"cron": "* * * * *"}, {"gap": 60}], ids=str)
def test_run_now_adds_a_run_and_leaves_the_schedule(driver, rule):
    driver.schedule(**rule, max_runs=1)
    driver.at(7)
    driver.call("RunNow", id="job")
    assert driver.runs_at(7) == [(7, 0)]
    assert driver.runs_at(60) == [(60, 0)]


def test_run_now_at_a_deadline_makes_an_event_with_an_id_of_its_own(driver):
    driver.schedule(every=10)
    events = driver.at(10)
    for _ in range(2):
        driver.ack(events[-1])
        driver.call("RunNow", id="job")
        events += driver.at(10)
    assert len({event.id for event in events}) == 3


def test_run_now_waits_for_a_run_in_flight(driver):
    driver.schedule(every=10)
    [event] = driver.at(10)
    driver.call("RunNow", id="job")
    assert driver.at(11) == []
    driver.ack(event)
    assert len(driver.runs_at(11)) == 1


def test_run_now_works_on_a_paused_series_which_stays_paused(driver):
    driver.schedule(every=10)
    driver.call("Pause", id="job")
    driver.call("RunNow", id="job")
    assert driver.runs_at(0) == [(0, 0)]
    assert driver.at(HOUR) == []


@pytest.mark.parametrize(
    ("rule", "then"), [({"every": 60}, 75), ({"gap": 60}, 75), ({"cron": "* * * * *"}, 60)]
)
def test_reschedule_moves_the_coming_run_and_the_series_goes_on_from_there(driver, rule, then):
    driver.schedule(**rule)
    driver.call("Reschedule", id="job", delay=seconds(15))
    assert driver.runs_at(15) + driver.runs_at(then) == [(15, 0), (then, 0)]
