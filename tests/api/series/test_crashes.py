"""A series comes back from `kill -9` exactly where it was."""

from tests.api.series.driver import DAY, HOUR
from tests.harness import seconds
from timerd_client.v1 import timers_pb2 as pb


def test_downtime_makes_one_event_and_the_phase_stays(start_driver):
    driver = start_driver()
    driver.schedule(every=20)
    assert driver.runs_at(20) + driver.runs_at(25) == [(20, 0)]
    driver.crash(back_at=207)
    assert driver.runs_at(207) == [(200, 8)]
    assert driver.at(219.999) == []
    assert driver.runs_at(220) == [(220, 0)]


def test_nine_hours_down_make_one_event_and_a_sent_run_keeps_its_id(start_driver):
    driver = start_driver()
    driver.schedule(cron="* * * * *")
    driver.crash(back_at=9 * HOUR)
    [event] = driver.at(9 * HOUR)
    assert driver.runs([event]) == [(9 * HOUR, 539)]
    driver.crash(back_at=9 * HOUR + 5)
    [again] = driver.at(9 * HOUR + 5)
    assert (again.id, again.deadline, again.missed) == (event.id, event.deadline, event.missed)
    driver.ack(again)
    assert driver.runs_at(9 * HOUR + 60) == [(9 * HOUR + 60, 0)]


def test_a_restart_in_a_repeated_hour_repeats_no_run(start_driver):
    driver = start_driver("2027-11-06T12:00:00Z")
    rule = {"cron": "30 1 * * *", "timezone": "America/New_York"}
    first, second = driver.time_of("2027-11-07 05:30"), driver.time_of("2027-11-08 06:30")
    driver.declare(**rule)
    assert driver.runs_at(first) == [(first, 0)]
    driver.crash(back_at=driver.time_of("2027-11-07 06:10"))
    driver.declare(**rule)
    assert driver.at(second - 1) == []
    assert driver.runs_at(second) == [(second, 0)]


def test_jitter_is_the_same_after_a_restart(start_driver):
    def arrivals():
        return [{event.timer_id for event in driver.at(time)} for time in range(60, 120, 10)]

    driver = start_driver()
    for n in range(20):
        driver.schedule(id=f"job-{n}", every=60, jitter=50)
    before = arrivals()
    assert sum(map(len, before)) == 20 > max(map(len, before))
    driver.crash(back_at=0)
    assert arrivals() == before


def test_pause_run_count_gap_and_unfinished_runs_survive(start_driver):
    driver = start_driver()
    driver.schedule(id="paused", every=10)
    driver.call("Pause", id="paused")
    driver.schedule(id="counted", every=10, max_runs=2)
    driver.schedule(id="gap", gap=10)
    driver.schedule(id="cancelled", every=10)
    driver.schedule(id="overlapping", every=4, max_runs=3, max_concurrent=3, catch_up=True)
    out = driver.at(13)
    unanswered, answered, failed = [e for e in out if e.timer_id == "overlapping"]
    driver.call("Cancel", id="cancelled")
    driver.ack(answered, *(e for e in out if e.timer_id in ("counted", "gap")))
    driver.fail(failed, retry_after=seconds(4))

    driver.crash(back_at=14)
    assert [event.id for event in driver.at(14)] == [unanswered.id]
    assert [(event.id, event.attempt) for event in driver.at(17)] == [(failed.id, 2)]
    out = driver.at(25)
    assert [event.timer_id for event in out] == ["counted", "gap"]
    assert driver.runs(out) == [(20, 0), (23, 0)]
    driver.ack(*out)
    assert [event.timer_id for event in driver.at(HOUR)] == ["gap"]


def test_monthly_billing_never_skips_or_merges_a_month(start_driver):
    driver = start_driver("2027-01-15T00:00:00Z")
    billed, ids = [], {}

    def deploy():
        driver.declare(cron="@monthly", timezone="Europe/Berlin", catch_up=True)

    def receive(day):
        events = driver.at(driver.time_of(day))
        for event in events:
            assert ids.setdefault(event.deadline.seconds, event.id) == event.id
            assert event.missed == 0
        return events

    def bill(day):
        while events := receive(day):
            billed.extend(event.deadline.ToJsonString()[5:13] for event in events)
            driver.ack(*events)

    deploy()
    bill("2027-02-01")
    # Down over two month ends, and declared again before the backlog is done.
    driver.crash(back_at=driver.time_of("2027-04-10"))
    deploy()
    [march] = receive("2027-04-10")
    # March fails until May is due, and then is out during another crash.
    driver.fail(march, retry_after=seconds(25 * DAY))
    deploy()
    assert receive("2027-05-02") == []
    assert len(receive("2027-05-05")) == 1
    driver.crash(back_at=driver.time_of("2027-05-06"))
    deploy()
    bill("2027-05-06")
    # Paused over a month end and a deployment.
    driver.call("Pause", id="job")
    assert receive("2027-06-20") == []
    deploy()
    driver.call("Resume", id="job")
    bill("2027-07-01")
    assert billed == ["01-31T23", "02-28T23", "03-31T22", "04-30T22", "05-31T22", "06-30T22"]
    assert len(set(ids.values())) == 6


def test_cancel_is_too_late_after_a_crash_and_a_step_back_of_the_clock(start_driver):
    driver = start_driver()
    driver.schedule(id="once", delay=100)
    driver.schedule(every=100)
    driver.schedule(id="unsent", delay=101)
    assert len(driver.at(100)) == 2
    driver.crash(back_at=70)
    outcomes = [driver.call("Cancel", id=name).outcome for name in ("once", "job", "unsent")]
    assert outcomes == [pb.CANCEL_OUTCOME_TOO_LATE] * 2 + [pb.CANCEL_OUTCOME_CANCELLED]
