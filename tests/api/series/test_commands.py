"""Cancelling, redeclaring, pausing and nudging a series."""

import pytest

from tests.api.series.driver import HOUR
from tests.harness import seconds
from timerd_client.v1 import timers_pb2 as pb


def test_cancel_between_runs_is_in_time(scene):
    scene.schedule(every=10)
    scene.runs_at(10)
    assert scene.call("Cancel", id="job").outcome == pb.CANCEL_OUTCOME_CANCELLED
    assert scene.at(HOUR) == []
    assert scene.is_empty()


@pytest.mark.parametrize("answer", ["ack", "fail"])
@pytest.mark.parametrize("rule", [{"every": 10}, {"gap": 10}, {"every": 10, "catch_up": True}])
def test_cancel_during_a_run_lets_it_finish_and_none_follows(scene, rule, answer):
    scene.schedule(**rule)
    [event] = scene.at(35)
    assert scene.call("Cancel", id="job").outcome == pb.CANCEL_OUTCOME_TOO_LATE
    getattr(scene, answer)(event)
    assert scene.at(HOUR) == []
    assert scene.is_empty()


def test_a_new_series_under_an_old_id_has_new_event_ids(scene):
    ids = set()
    for _ in range(2):
        scene.schedule(every=10, deadline=0)
        [event] = scene.at(0)
        ids.add(event.id)
        scene.call("Cancel", id="job")
    assert len(ids) == 2


@pytest.mark.parametrize("rule", [{"every": 60}, {"gap": 60}, {"every": 60, "delay": 60}], ids=str)
def test_declaring_it_again_unchanged_keeps_its_phase(scene, rule):
    runs = []
    for time in range(0, 121, 10):
        runs += scene.runs_at(time)
        reply = scene.declare(**rule)
        assert scene.time(reply.deadline) == time // 60 * 60 + 60
    assert runs == [(60, 0), (120, 0)]


def test_declaring_it_again_in_another_spelling_keeps_its_backlog(unwatched):
    unwatched.declare(cron="0 * * * *", catch_up=True)
    unwatched.at(2 * HOUR)
    unwatched.declare(cron="TZ=utc  @HOURLY", catch_up=True)
    unwatched.subscribe()
    assert unwatched.runs_at(2 * HOUR) == [(HOUR, 0), (2 * HOUR, 0)]


def test_declaring_it_again_keeps_the_run_count_and_takes_the_new_payload(scene):
    scene.declare(every=10, max_runs=2, payload=b"old")
    scene.runs_at(10)
    scene.declare(every=10, max_runs=2, payload=b"new")
    [event] = scene.at(20)
    assert event.payload == b"new"
    scene.ack(event)
    assert scene.is_empty()


@pytest.mark.parametrize("end", [{"max_runs": 1}, {"until": 15}], ids=str)
def test_declaring_an_earlier_end_ends_it(scene, end):
    scene.declare(every=10)
    scene.runs_at(10)
    scene.declare(every=10, **end)
    assert scene.at(HOUR) == []
    assert scene.is_empty()


def test_declaring_it_again_keeps_a_backlog_whose_until_has_passed(unwatched):
    rule = {"every": 10, "until": 20, "catch_up": True}
    unwatched.declare(**rule)
    unwatched.at(50)
    unwatched.declare(**rule)
    unwatched.subscribe()
    assert unwatched.runs_at(50) == [(10, 0), (20, 0)]


def test_declaring_a_later_end_during_the_last_run_lets_it_go_on(scene):
    scene.declare(every=10, max_runs=1)
    [event] = scene.at(10)
    scene.declare(every=10, max_runs=2)
    scene.ack(event)
    assert scene.runs_at(20) == [(20, 0)]


def test_declaring_it_again_near_its_end_repeats_no_finished_run(scene):
    rule = {"every": 10, "until": 30, "catch_up": True, "max_concurrent": 3}
    scene.declare(**rule)
    first, *later = scene.at(30)
    scene.ack(*later)
    scene.declare(**rule)
    scene.ack(first)
    assert scene.at(HOUR) == []
    assert scene.is_empty()


def test_declaring_a_later_end_during_an_extra_run_keeps_the_phase(scene):
    scene.declare(every=10, max_runs=1)
    [last] = scene.at(13)
    scene.call("RunNow", id="job")
    scene.declare(every=10, max_runs=2)
    scene.ack(last)
    assert scene.runs_at(13) + scene.runs_at(20) == [(13, 0), (20, 0)]


def test_declaring_it_again_keeps_a_run_that_is_out_and_its_retries(scene):
    scene.declare(every=10, catch_up=True)
    [event] = scene.at(10)
    scene.declare(every=10, catch_up=True)
    assert scene.at(20) == []
    assert not scene.fail(event, retry_after=seconds(5))
    scene.declare(every=10, catch_up=True)
    [again] = scene.at(25)
    assert (again.id, again.attempt) == (event.id, 2)


def test_declaring_it_again_keeps_it_paused(scene):
    scene.declare(every=10)
    scene.call("Pause", id="job")
    scene.declare(every=10)
    assert scene.at(HOUR) == []


def test_declaring_another_callback_moves_the_series_and_keeps_its_phase(scene):
    scene.declare(every=10, callback="elsewhere")
    assert scene.at(25) == []
    scene.declare(every=10)
    assert scene.runs_at(25) == [(20, 1)]


def test_a_new_rule_during_a_run_lets_it_finish_and_governs_the_next(scene):
    scene.declare(every=1)
    [event] = scene.at(1)
    scene.declare(every=HOUR)
    scene.ack(event)
    assert scene.call("Stats").outcomes["delivered"] == 1
    assert scene.at(HOUR) == []
    assert scene.runs_at(HOUR + 1) == [(HOUR + 1, 0)]


def test_a_series_and_a_one_shot_timer_can_replace_each_other(scene):
    scene.declare(delay=5)
    scene.declare(every=10)
    assert scene.runs_at(10) == [(10, 0)]
    scene.declare(delay=25)
    assert scene.runs_at(HOUR) == [(35, 0)]
    assert scene.is_empty()


def test_keep_leaves_a_series_as_it_is_even_during_a_run(scene):
    scene.schedule(every=10)
    [event] = scene.at(10)
    assert scene.schedule(every=3, if_exists=pb.IF_EXISTS_KEEP).outcome == pb.SCHEDULE_OUTCOME_KEPT
    scene.ack(event)
    assert scene.runs_at(20) == [(20, 0)]


@pytest.mark.parametrize("what", [{"id": "job"}, {"callback": "work"}], ids=str)
@pytest.mark.parametrize(
    ("catch_up", "runs"), [(False, [(40, 2)]), (True, [(20, 0), (30, 0), (40, 0)])]
)
def test_resume_fires_what_fell_due_as_after_downtime(scene, what, catch_up, runs):
    scene.schedule(every=10, catch_up=catch_up)
    [event] = scene.at(10)
    scene.call("Pause", **what)
    assert not scene.ack(event)
    assert scene.at(45) == []
    scene.call("Resume", **what)
    assert scene.runs_at(45) == runs
    assert scene.runs_at(50) == [(50, 0)]


def test_pause_holds_back_a_retry_too(scene):
    scene.schedule(every=10, catch_up=True)
    [event] = scene.at(10)
    scene.call("Pause", id="job")
    scene.fail(event)
    assert scene.at(19) == []
    scene.call("Resume", id="job")
    assert [again.id for again in scene.at(19)] == [event.id]


@pytest.mark.parametrize("rule", [{"every": 60}, {"cron": "* * * * *"}, {"gap": 60}], ids=str)
def test_run_now_adds_a_run_and_leaves_the_schedule(scene, rule):
    scene.schedule(**rule, max_runs=1)
    scene.at(7)
    scene.call("RunNow", id="job")
    assert scene.runs_at(7) == [(7, 0)]
    assert scene.runs_at(60) == [(60, 0)]


def test_run_now_at_a_deadline_makes_an_event_with_an_id_of_its_own(scene):
    scene.schedule(every=10)
    events = scene.at(10)
    for _ in range(2):
        scene.ack(events[-1])
        scene.call("RunNow", id="job")
        events += scene.at(10)
    assert len({event.id for event in events}) == 3


def test_run_now_waits_for_a_run_that_is_out(scene):
    scene.schedule(every=10)
    [event] = scene.at(10)
    scene.call("RunNow", id="job")
    assert scene.at(11) == []
    scene.ack(event)
    assert len(scene.runs_at(11)) == 1


def test_run_now_works_on_a_paused_series_which_stays_paused(scene):
    scene.schedule(every=10)
    scene.call("Pause", id="job")
    scene.call("RunNow", id="job")
    assert scene.runs_at(0) == [(0, 0)]
    assert scene.at(HOUR) == []


@pytest.mark.parametrize(
    ("rule", "then"), [({"every": 60}, 75), ({"gap": 60}, 75), ({"cron": "* * * * *"}, 60)]
)
def test_reschedule_moves_the_coming_run_and_the_series_goes_on_from_there(scene, rule, then):
    scene.schedule(**rule)
    scene.call("Reschedule", id="job", delay=seconds(15))
    assert scene.runs_at(15) + scene.runs_at(then) == [(15, 0), (then, 0)]
