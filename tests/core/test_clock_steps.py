"""Steps of the system clock of over a day."""

import pytest

from tests.core.rig import START_US, Rig, SteppingClock, ids, us
from timerd.common.errors import ApiError
from timerd.model.attempt import Again

HOUR, DAY = 3600, 86_400
YEARS = 1096 * DAY
RULES = pytest.mark.parametrize(
    "rule", [{"every_us": us(HOUR)}, {"gap_us": us(HOUR)}, {"cron": "0 * * * *"}], ids=str
)


class ClockRig(Rig):
    """Goes by the daemon's own clock, and sends nothing while that is held."""

    def __init__(self):
        self.clock = SteppingClock(START_US)
        super().__init__(now=self.clock.now)
        self.subscribe()

    def step(self, seconds):
        self.clock.step(us(seconds))
        return self.wait(0)

    def wait(self, seconds):
        self.clock.advance(us(seconds))
        return [] if self.clock.held else self.fire()

    def runs_after(self, seconds):
        runs, events = [], self.wait(seconds)
        while events:
            runs += [(event.deadline, event.missed) for event in events]
            self.ack(*events)
            events = self.fire()
        return runs

    def restart_stepped(self, seconds):
        self.commit()
        self.clock = SteppingClock(self.now.wall_us + us(seconds))
        self.now = self.clock.now
        self.restart()
        self.subscribe()

    def jump(self, seconds, how):
        """A step that stands."""
        self.step(seconds) if how == "live" else self.restart_stepped(seconds)


@pytest.fixture
def rig():
    return ClockRig()


def test_a_step_of_a_day_is_followed_at_once(rig):
    rig.schedule("k", DAY)
    assert ids(rig.step(DAY)) == ["k"]


def test_a_larger_step_that_is_undone_within_a_minute_is_forgotten(rig):
    rig.schedule("soon", 30)
    rig.schedule("far", 100 * DAY)
    rig.schedule("series", every_us=us(HOUR))
    assert rig.step(YEARS) + rig.wait(2) == []
    rig.schedule("meanwhile", rig.time + 600, by_delay=True)
    assert rig.wait(57) == []
    assert ids(rig.step(-YEARS)) == ["soon"]
    assert ids(rig.wait(542)) + ids(rig.wait(1)) == ["meanwhile"]
    assert rig.runs_after(HOUR - 602) == [(HOUR, 0)]


def test_a_larger_step_that_stands_is_followed_after_a_minute(rig):
    rig.schedule("far", 100 * DAY)
    assert rig.step(YEARS) + rig.wait(59) == []
    assert ids(rig.wait(1)) == ["far"]


@pytest.mark.parametrize("first_step", [YEARS, -YEARS])
def test_a_delay_that_is_given_while_the_clock_is_in_doubt_keeps_its_length(rig, first_step):
    rig.schedule("again", 0)
    rig.schedule("moved", 10 * YEARS)
    [event] = rig.fire()
    rig.step(first_step)
    in_an_hour_us = rig.now.wall_us + us(HOUR)
    rig.schedule("new", rig.time + HOUR, by_delay=True, max_wait_us=us(2 * HOUR))
    rig.engine.reschedule(["moved"], [in_an_hour_us], by_delay=True)
    rig.ack(event, again=Again(in_an_hour_us, by_delay=True))
    rig.schedule("every", every_us=us(HOUR), catch_up=True)
    rig.schedule("cron", cron="0 * * * *", catch_up=True)
    rig.schedule("absolute", rig.time + HOUR)
    sent = rig.wait(30) + (rig.step(YEARS) if first_step < 0 else []) + rig.wait(30)
    assert ids(sent) == ["absolute"]
    assert rig.wait(HOUR - 61) == []
    assert sorted(ids(rig.wait(1))) == ["again", "cron", "every", "moved", "new"]


@RULES
@pytest.mark.parametrize("how", ["live", "restart"])
@pytest.mark.parametrize("step", [YEARS, DAY + HOUR])
def test_after_a_step_back_a_series_goes_on_from_the_present(rig, rule, how, step):
    rig.schedule("job", **rule)
    rig.step(step)
    assert len(rig.runs_after(60)) == 1
    rig.jump(-step, how)
    assert rig.runs_after(0) == []
    rig.schedule("job", **rule, if_exists="REPLACE")
    [(deadline, missed)] = rig.runs_after(HOUR)
    assert (deadline, missed) == (HOUR + 60 * ("gap_us" in rule), 0)


@RULES
def test_so_does_one_that_was_declared_while_the_clock_was_ahead(rig, rule):
    rig.restart_stepped(YEARS)
    rig.schedule("job", **rule)
    rig.restart_stepped(-YEARS)
    assert rig.runs_after(0) + rig.runs_after(HOUR) == [(HOUR, 0)]


def test_but_not_before_its_start(rig):
    rig.schedule("job", 100 * DAY, every_us=us(HOUR))
    rig.restart_stepped(YEARS)
    rig.runs_after(0)
    rig.step(-YEARS)
    assert rig.runs_after(100 * DAY - 1) + rig.runs_after(1) == [(100 * DAY, 0)]


@pytest.mark.parametrize("how", ["live", "restart"])
def test_a_clock_that_was_behind_for_a_while_repeats_no_run(rig, how):
    rig.schedule("bill", every_us=us(DAY), catch_up=True)
    assert rig.runs_after(DAY + HOUR) == [(DAY, 0)]
    rig.jump(-YEARS, how)
    assert rig.runs_after(0) + rig.runs_after(HOUR) == []
    rig.jump(YEARS, how)
    assert rig.runs_after(60) + rig.runs_after(DAY) == [(2 * DAY, 0)]


@pytest.mark.parametrize("how", ["live", "restart"])
def test_a_backoff_that_was_counted_from_the_wrong_time_ends(rig, how):
    rig.schedule("once", 0)
    rig.schedule("series", 0, every_us=us(10 * YEARS), catch_up=True)
    events = rig.fire()
    rig.step(YEARS)
    rig.wait(60)
    rig.fail(*events, delay_us=us(0.1))
    rig.fire()
    rig.jump(-YEARS, how)
    rig.subscribe()
    rig.fire()
    assert [timer.oldest_run.attempts + timer.in_flight for timer in rig.timers()] == [2, 2]


def test_a_run_from_the_future_neither_blocks_its_series_nor_is_lost(rig):
    rig.restart_stepped(YEARS)
    rig.schedule("job", every_us=us(HOUR), catch_up=True)
    [future] = rig.wait(HOUR)
    rig.step(-YEARS)
    rig.fail(future)
    assert rig.runs_after(HOUR) == [(2 * HOUR, 0)]
    rig.engine.set_paused("job", True)
    assert [event.id for event in rig.wait(YEARS)] == [future.id]


@pytest.mark.parametrize("how", ["live", "restart"])
@pytest.mark.parametrize("moved", [False, True])
def test_a_clock_that_returns_a_little_short_repeats_no_run_either(rig, how, moved):
    rig.schedule("bill", every_us=us(DAY), catch_up=True)
    rig.jump(-YEARS, how)
    rig.wait(61)
    if moved:
        rig.engine.reschedule(["bill"], [rig.now.wall_us + us(DAY)], by_delay=True)
    rig.jump(YEARS - 300, how)
    assert rig.runs_after(60) == []
    assert len(rig.runs_after(DAY + 300)) == 1


def test_a_gap_that_was_counted_from_the_wrong_time_ends(rig):
    rig.schedule("job", 0, gap_us=us(HOUR))
    events = rig.wait(10)
    rig.step(YEARS)
    rig.wait(60)
    rig.ack(*events)
    rig.step(-YEARS)
    assert rig.runs_after(HOUR) == [(HOUR + 70, 0)]


@RULES
def test_a_series_that_was_declared_during_the_hold_also_goes_on(rig, rule):
    rig.step(YEARS)
    rig.schedule("job", **rule)
    rig.wait(60)
    rig.step(-YEARS)
    assert len(rig.runs_after(HOUR)) == 1


def test_a_start_that_was_a_month_off_stays_a_month_off(rig):
    rig.schedule("job", 30 * DAY, by_delay=True, every_us=us(HOUR), catch_up=True)
    rig.step(-2 * DAY)
    assert rig.wait(60) + rig.wait(30 * DAY - 61) == []
    assert len(rig.runs_after(1)) == 1


@pytest.mark.parametrize(
    "rule", [{"gap_us": us(HOUR)}, {"every_us": us(HOUR), "until_us": START_US}], ids=str
)
def test_a_moment_behind_doubles_no_run_that_is_in_flight(rig, rule):
    rig.schedule("job", 0, **rule)
    events = rig.fire()
    assert rig.step(-YEARS) + rig.wait(2) + rig.step(YEARS) == []
    rig.ack(*events)
    assert rig.wait(120) == []


def test_a_catch_up_series_takes_no_other_schedule_while_the_clock_is_held(rig):
    rig.schedule("bill", every_us=us(DAY), catch_up=True)
    rig.step(3 * DAY)
    rig.schedule("bill", every_us=us(DAY), catch_up=True, if_exists="REPLACE")
    with pytest.raises(ApiError, match="clock has just jumped"):
        rig.schedule("bill", every_us=us(HOUR), catch_up=True, if_exists="REPLACE")
    assert rig.engine.reschedule(["bill"], [START_US + us(9 * DAY)]).errors
    assert rig.runs_after(60) == [(DAY, 0), (2 * DAY, 0), (3 * DAY, 0)]
