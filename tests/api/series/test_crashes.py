"""A series comes back from `kill -9` exactly where it was."""

from tests.api.series.driver import DAY, HOUR
from tests.harness import seconds
from timerd_client.v1 import timers_pb2 as pb


def test_downtime_makes_one_event_and_the_phase_stays(scene_from):
    scene = scene_from()
    scene.schedule(every=20)
    assert scene.runs_at(20) + scene.runs_at(25) == [(20, 0)]
    scene.crash(back_at=207)
    assert scene.runs_at(207) == [(200, 8)]
    assert scene.at(219.999) == []
    assert scene.runs_at(220) == [(220, 0)]


def test_nine_hours_down_make_one_event_and_a_sent_run_keeps_its_id(scene_from):
    scene = scene_from()
    scene.schedule(cron="* * * * *")
    scene.crash(back_at=9 * HOUR)
    [event] = scene.at(9 * HOUR)
    assert scene.runs([event]) == [(9 * HOUR, 539)]
    scene.crash(back_at=9 * HOUR + 5)
    [again] = scene.at(9 * HOUR + 5)
    assert (again.id, again.deadline, again.missed) == (event.id, event.deadline, event.missed)
    scene.ack(again)
    assert scene.runs_at(9 * HOUR + 60) == [(9 * HOUR + 60, 0)]


def test_a_restart_in_a_repeated_hour_repeats_no_run(scene_from):
    scene = scene_from("2027-11-06T12:00:00Z")
    rule = {"cron": "30 1 * * *", "timezone": "America/New_York"}
    first, second = scene.time_of("2027-11-07 05:30"), scene.time_of("2027-11-08 06:30")
    scene.declare(**rule)
    assert scene.runs_at(first) == [(first, 0)]
    scene.crash(back_at=scene.time_of("2027-11-07 06:10"))
    scene.declare(**rule)
    assert scene.at(second - 1) == []
    assert scene.runs_at(second) == [(second, 0)]


def test_jitter_is_the_same_after_a_restart(scene_from):
    def arrivals():
        return [{event.timer_id for event in scene.at(time)} for time in range(60, 120, 10)]

    scene = scene_from()
    for n in range(20):
        scene.schedule(id=f"job-{n}", every=60, jitter=50)
    before = arrivals()
    assert sum(map(len, before)) == 20 > max(map(len, before))
    scene.crash(back_at=0)
    assert arrivals() == before


def test_pause_run_count_gap_and_unfinished_runs_survive(scene_from):
    scene = scene_from()
    scene.schedule(id="paused", every=10)
    scene.call("Pause", id="paused")
    scene.schedule(id="counted", every=10, max_runs=2)
    scene.schedule(id="gap", gap=10)
    scene.schedule(id="cancelled", every=10)
    scene.schedule(id="overlapping", every=4, max_runs=3, max_concurrent=3, catch_up=True)
    out = scene.at(13)
    unanswered, answered, failed = [e for e in out if e.timer_id == "overlapping"]
    scene.call("Cancel", id="cancelled")
    scene.ack(answered, *(e for e in out if e.timer_id in ("counted", "gap")))
    scene.fail(failed, retry_after=seconds(4))

    scene.crash(back_at=14)
    assert [event.id for event in scene.at(14)] == [unanswered.id]
    assert [(event.id, event.attempt) for event in scene.at(17)] == [(failed.id, 2)]
    out = scene.at(25)
    assert [event.timer_id for event in out] == ["counted", "gap"]
    assert scene.runs(out) == [(20, 0), (23, 0)]
    scene.ack(*out)
    assert [event.timer_id for event in scene.at(HOUR)] == ["gap"]


def test_monthly_billing_never_skips_or_merges_a_month(scene_from):
    scene = scene_from("2027-01-15T00:00:00Z")
    billed, ids = [], {}

    def deploy():
        scene.declare(cron="@monthly", timezone="Europe/Berlin", catch_up=True)

    def receive(day):
        events = scene.at(scene.time_of(day))
        for event in events:
            assert ids.setdefault(event.deadline.seconds, event.id) == event.id
            assert event.missed == 0
        return events

    def bill(day):
        while events := receive(day):
            billed.extend(event.deadline.ToJsonString()[5:13] for event in events)
            scene.ack(*events)

    deploy()
    bill("2027-02-01")
    # Down over two month ends, and declared again before the backlog is done.
    scene.crash(back_at=scene.time_of("2027-04-10"))
    deploy()
    [march] = receive("2027-04-10")
    # March fails until May is due, and then is out during another crash.
    scene.fail(march, retry_after=seconds(25 * DAY))
    deploy()
    assert receive("2027-05-02") == []
    assert len(receive("2027-05-05")) == 1
    scene.crash(back_at=scene.time_of("2027-05-06"))
    deploy()
    bill("2027-05-06")
    # Paused over a month end and a deployment.
    scene.call("Pause", id="job")
    assert receive("2027-06-20") == []
    deploy()
    scene.call("Resume", id="job")
    bill("2027-07-01")
    assert billed == ["01-31T23", "02-28T23", "03-31T22", "04-30T22", "05-31T22", "06-30T22"]
    assert len(set(ids.values())) == 6


def test_cancel_is_too_late_after_a_crash_and_a_step_back_of_the_clock(scene_from):
    scene = scene_from()
    scene.schedule(id="once", delay=100)
    scene.schedule(every=100)
    scene.schedule(id="unsent", delay=101)
    assert len(scene.at(100)) == 2
    scene.crash(back_at=70)
    outcomes = [scene.call("Cancel", id=name).outcome for name in ("once", "job", "unsent")]
    assert outcomes == [pb.CANCEL_OUTCOME_TOO_LATE] * 2 + [pb.CANCEL_OUTCOME_CANCELLED]
