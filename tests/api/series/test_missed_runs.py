"""What becomes of runs that are late, overlap or fail."""

import pytest

from tests.api.series.driver import DAY, HOUR
from tests.harness import seconds
from timerd_client.v1 import timers_pb2 as pb


def test_a_day_without_a_subscriber_leaves_one_event_and_writes_nothing(unsubscribed):
    def journal_bytes():
        lines = unsubscribed.daemon.http_get("/metrics").splitlines()
        [line] = [line for line in lines if line.startswith("timerd_journal_bytes ")]
        return float(line.split()[1])

    unsubscribed.schedule(every=2)
    before = journal_bytes()
    for time in range(HOUR, DAY + 1, HOUR):
        unsubscribed.at(time)
    assert journal_bytes() <= before
    unsubscribed.subscribe()
    [event] = unsubscribed.at(DAY)
    assert (unsubscribed.runs([event]), event.attempt) == ([(DAY, DAY // 2 - 1)], 1)


def test_runs_that_a_slow_run_overlaps_fold_into_one(driver):
    driver.schedule(every=10)
    [slow] = driver.at(10)
    assert driver.at(20) + driver.at(45) == []
    driver.ack(slow)
    assert driver.runs_at(45) == [(40, 2)]
    assert driver.runs_at(50) == [(50, 0)]


def test_max_concurrent_runs_are_in_flight_at_once(driver):
    driver.schedule(every=10, max_concurrent=3)
    out = driver.at(10) + driver.at(20) + driver.at(30) + driver.at(40) + driver.at(50)
    assert driver.runs(out) == [(10, 0), (20, 0), (30, 0)]
    driver.ack(out[1])
    assert driver.runs(driver.at(50)) == [(50, 1)]
    assert driver.at(60) == []


def test_a_failing_run_is_retried_until_the_next_is_due_and_then_folds_into_it(driver):
    driver.schedule(every=60)
    [first] = driver.at(60)
    driver.fail(first, retry_after=seconds(10))
    [again] = driver.at(70)
    assert (again.id, again.attempt) == (first.id, 2)
    driver.fail(again, retry_after=seconds(HOUR))
    assert driver.at(119) == []
    [second] = driver.at(120)
    assert (driver.runs([second]), second.attempt) == ([(120, 1)], 1)
    assert second.id != first.id
    driver.ack(second)
    assert driver.call("Stats").outcomes["folded"] == 1
    assert driver.runs_at(2 * HOUR) == [(2 * HOUR, 117)]


def test_a_folded_run_hands_on_the_runs_that_it_stood_for(driver):
    driver.schedule(every=10)
    [first] = driver.at(30)
    driver.at(45)
    driver.fail(first)
    assert driver.runs_at(45) == [(40, 3)]


def test_a_run_that_times_out_folds_and_its_late_ack_touches_no_newer_run(unsubscribed):
    driver = unsubscribed
    driver.subscribe(ack_timeout=15)
    driver.schedule(every=10)
    [first] = driver.at(10)
    [second] = driver.at(25)
    assert driver.runs([second]) == [(20, 1)]
    assert driver.ack(first) == [first.receipt]
    assert driver.get().state == pb.TIMER_STATE_IN_FLIGHT
    assert not driver.ack(second)


def test_a_run_that_is_handed_back_is_the_same_event(driver):
    driver.schedule(every=10)
    [event] = driver.at(10)
    driver.ack(event, hand_back=True)
    [again] = driver.at(10)
    assert (again.id, again.attempt) == (event.id, 1)


@pytest.mark.parametrize("rule", [{"every": 60}, {"cron": "* * * * *"}], ids=str)
def test_catch_up_delivers_every_run_in_order(driver, rule):
    driver.schedule(**rule, catch_up=True)
    assert driver.runs_at(630) == [(time, 0) for time in range(60, 601, 60)]


def test_catch_up_gives_each_run_its_own_retries_and_later_runs_wait(driver):
    driver.schedule(every=10, catch_up=True)
    [first] = driver.at(10)
    driver.fail(first, retry_after=seconds(25))
    assert driver.at(34) == []
    [again] = driver.at(35)
    assert (again.id, again.attempt) == (first.id, 2)
    driver.ack(again)
    [second] = driver.at(35)
    assert (driver.runs([second]), second.attempt) == ([(20, 0)], 1)


def test_catch_up_holds_no_list_of_a_backlog(driver):
    driver.schedule(every=0.01, catch_up=True, max_concurrent=3)
    out = driver.at(365 * DAY)
    assert driver.runs(out) == [(0.01, 0), (0.02, 0), (0.03, 0)]
    driver.ack(out[0])
    assert driver.runs(driver.at(365 * DAY)) == [(0.04, 0)]
    assert driver.call("Stats").timers == 1


def test_a_dead_letter_does_not_end_its_series_which_keeps_the_latest(driver):
    driver.schedule(every=10, retry=pb.RetryPolicy(max_attempts=1))
    for time in 10, 20, 30:
        [event] = driver.at(time)
        driver.fail(event)
    [letter] = driver.dead_letters()
    assert (letter.event_id, driver.time(letter.deadline)) == (event.id, 30)
    assert driver.runs_at(40) == [(40, 0)]


def test_a_retried_dead_letter_runs_beside_its_series(driver):
    driver.schedule(every=10, catch_up=True)
    [event] = driver.at(10)
    driver.fail(event, permanent=True)
    driver.call("RetryDeadLetters", filter=pb.DeadLetterFilter(all=True))
    [again] = driver.at(11)
    assert (again.id, again.timer_id, again.deadline) == (event.id, "job", event.deadline)
    driver.ack(again)
    assert driver.runs_at(20) == [(20, 0)]


def test_catch_up_keeps_every_dead_letter_and_pauses_at_a_thousand(driver):
    driver.schedule(every=1, catch_up=True, max_concurrent=100)
    for time in range(100, 1001, 100):
        driver.fail(*driver.at(time), permanent=True)
    assert driver.at(1005) == []
    assert driver.get().state == pb.TIMER_STATE_PAUSED
    assert sorted(driver.time(d.deadline) for d in driver.dead_letters()) == list(range(1, 1001))
    driver.call("DeleteDeadLetters", filter=pb.DeadLetterFilter(all=True))
    driver.call("Resume", id="job")
    assert driver.runs_at(1005) == [(time, 0) for time in range(1001, 1006)]


def test_a_run_later_than_max_lateness_is_dropped_and_counted(driver):
    driver.schedule(every=60, max_lateness=5)
    assert driver.runs_at(65) == [(60, 0)]
    assert driver.runs_at(126) == []
    assert driver.call("Stats").outcomes["dropped"] == 1
    assert [deadline for deadline, _ in driver.runs_at(180)] == [180]


def test_max_lateness_applies_to_the_latest_of_the_folded_runs(driver):
    driver.schedule(every=60, max_lateness=5)
    assert [deadline for deadline, _ in driver.runs_at(603)] == [600]


def test_jitter_is_not_lateness(driver):
    driver.schedule(every=10, jitter=9, max_lateness=1, max_runs=5)
    runs = [run for time in range(10, 60) for run in driver.runs_at(time)]
    assert runs == [(time, 0) for time in range(10, 51, 10)]


def test_catch_up_drops_a_long_backlog_that_is_too_late_in_one_step(driver):
    year = 365 * DAY
    driver.schedule(every=1, catch_up=True, max_lateness=2.5)
    assert driver.runs_at(year) == [(year - 2, 0), (year - 1, 0), (year, 0)]
    assert driver.call("Stats").outcomes["dropped"] == year - 3


def test_a_gap_series_goes_on_after_a_dropped_run(driver):
    driver.schedule(gap=10, max_lateness=1)
    assert driver.runs_at(15) == []
    assert driver.runs_at(25) == [(25, 0)]


def test_the_dead_runs_of_a_catch_up_series_are_retried_in_order(driver):
    driver.schedule(every=1, catch_up=True, max_concurrent=50)
    driver.fail(*driver.at(50), permanent=True)
    driver.call("RetryDeadLetters", filter={"timer_id": "job"})
    assert driver.runs_at(50) == [(time, 0) for time in range(1, 51)]
