"""A real daemon whose wall clock steps forward and back."""

from tests.harness import seconds, until
from tests.helpers.grpc_calls import Calls
from tests.helpers.instrumented import instrumented
from tests.helpers.measurements import metric

HOUR = 3600
YEAR = 365 * 24 * HOUR


def test_deadlines_follow_a_step_of_the_clock_and_no_run_repeats(start_daemon, wall):
    daemon = start_daemon(command=instrumented({}, wall.file))
    calls = Calls(daemon)
    calls.schedule("once", HOUR)
    first = calls.Schedule(id="series", callback="jobs", every=seconds(1.5 * HOUR)).deadline
    events = calls.subscribe(auto_ack=True)

    wall.shift(2 * HOUR)
    once, run = events.take(2)
    assert (once.timer_id, run.deadline) == ("once", first)
    # Other work may have sent them before the daemon next looked for a step.
    until(lambda: metric(daemon, "timerd_clock_steps_total") == 1)

    wall.shift(0)
    until(lambda: metric(daemon, "timerd_clock_steps_total") == 2)
    calls.schedule("after the step back", 0.01)
    assert events.take(1)[0].timer_id == "after the step back"

    wall.shift(3 * HOUR)
    (run,) = events.take(1)
    assert (run.deadline.seconds - first.seconds, run.missed) == (1.5 * HOUR, 0)


def test_a_clock_that_is_years_ahead_for_a_moment_fires_nothing(start_daemon, wall):
    daemon = start_daemon(
        command=instrumented({"timerd.runtime.alarm:_STEP_CHECK_S": 0.02}, wall.file)
    )
    calls = Calls(daemon)
    calls.schedule("far", HOUR)
    calls.Schedule(id="series", callback="jobs", every=seconds(HOUR))
    events = calls.subscribe()

    wall.shift(3 * YEAR)
    calls.schedule("meanwhile")
    assert abs(daemon.wait_for_log("clock_held")["seconds"] - 3 * YEAR) <= 1
    assert (metric(daemon, "timerd_clock_held"), calls.Stats().sent) == (1, 0)
    assert calls.Stats().clock_held

    wall.shift(0)
    assert events.take(1)[0].timer_id == "meanwhile"
    assert daemon.wait_for_log("clock_hold_ended")["step"] == "undone"
    assert (metric(daemon, "timerd_clock_held"), calls.Stats().sent) == (0, 1)


def test_a_step_of_years_that_stands_is_followed_and_so_is_the_step_back(start_daemon, wall):
    constants = {
        "timerd.runtime.alarm:_STEP_CHECK_S": 0.02,
        "timerd.runtime.clock:HOLD_US": 100_000,
    }
    calls = Calls(start_daemon(command=instrumented(constants, wall.file)))
    first = calls.Schedule(id="series", callback="jobs", every=seconds(HOUR)).deadline
    events = calls.subscribe(auto_ack=True)
    wall.shift(3 * YEAR)
    assert events.take(1)[0].missed == 3 * YEAR // HOUR - 1
    wall.shift(0)
    until(lambda: calls.Get(id="series").timer.deadline == first)
