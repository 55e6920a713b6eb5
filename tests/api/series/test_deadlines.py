"""When the runs of a series are due, and when it ends."""

import grpc
import psutil
import pytest

from tests.api.series.driver import DAY, HOUR, MINUTE
from tests.harness import seconds

EACH_MINUTE = pytest.mark.parametrize("rule", [{"every": 60}, {"cron": "* * * * *"}], ids=str)


@EACH_MINUTE
def test_each_run_is_one_event_and_none_is_early(driver, rule):
    assert driver.time(driver.schedule(**rule, payload=b"x", headers={"a": "b"}).deadline) == 60
    ids = set()
    for time in 60, 120, 180:
        assert driver.at(time - 1e-6) == []
        [event] = driver.at(time)
        assert driver.runs([event]) == [(time, 0)]
        assert (event.timer_id, event.attempt) == ("job", 1)
        assert (event.payload, event.headers) == (b"x", {"a": "b"})
        ids.add(event.id)
        driver.ack(event)
    assert len(ids) == driver.get().runs == 3
    assert driver.time(driver.get().deadline) == 240


def test_late_wake_ups_do_not_add_up(unsubscribed):
    unsubscribed.subscribe(auto_ack=True)
    unsubscribed.schedule(every=10)
    unsubscribed.at(0.3)
    for _ in range(1000):
        unsubscribed.call("AdvanceClock", by=seconds(10))
    runs = unsubscribed.runs(unsubscribed.at(unsubscribed.now))
    assert runs == [(n * 10, 0) for n in range(1, 1001)]


@pytest.mark.parametrize(
    ("fields", "first", "second"),
    [
        ({"every": 60, "delay": 5}, 5, 65),
        ({"every": 60, "delay": 0}, 0, 60),
        ({"every": 60, "deadline": 500}, 500, 560),
        ({"gap": 60}, 60, 120),
        ({"gap": 60, "delay": 5}, 5, 65),
        ({"cron": "* * * * *", "delay": 61}, 120, 180),
        ({"cron": "* * * * *", "deadline": 120}, 120, 180),
    ],
)
def test_delay_or_deadline_sets_the_first_run(driver, fields, first, second):
    assert driver.time(driver.schedule(**fields).deadline) == first
    assert driver.runs_at(first) + driver.runs_at(second) == [(first, 0), (second, 0)]


def test_a_gap_counts_from_the_end_of_the_run(driver):
    driver.schedule(gap=10)
    [event] = driver.at(10)
    assert driver.at(47) == []
    driver.ack(event)
    assert driver.at(56.999) == []
    assert driver.runs_at(57) == [(57, 0)]
    assert driver.runs_at(HOUR) == [(67, 0)]


def test_a_gap_also_follows_a_run_that_died(driver):
    driver.schedule(gap=10)
    [event] = driver.at(10)
    driver.at(13)
    driver.fail(event, permanent=True)
    assert driver.runs_at(23) == [(23, 0)]


@EACH_MINUTE
def test_jitter_puts_runs_off_without_adding_up(driver, rule):
    driver.schedule(**rule, jitter=50)
    early = 0
    for time in range(60, 31 * 60, 60):
        assert driver.at(time - 1e-6) == []
        first_half = driver.runs_at(time + 25)
        assert first_half + driver.runs_at(time + 50) == [(time, 0)]
        early += len(first_half)
    assert 0 < early < 30


def test_jitter_longer_than_the_interval_loses_no_run(driver):
    driver.schedule(every=10, jitter=35, max_runs=20)
    runs = [run for time in range(0, 300, 5) for run in driver.runs_at(time)]
    assert sum(1 + missed for _, missed in runs) == 20
    assert runs == sorted(runs)
    assert driver.is_empty()


@EACH_MINUTE
@pytest.mark.parametrize("end", [{"until": 180}, {"until": 239}, {"max_runs": 3}], ids=str)
def test_a_series_ends_and_leaves_nothing(driver, rule, end):
    driver.schedule(**rule, **end)
    assert [driver.runs_at(t) for t in (60, 120, 180)] == [[(60, 0)], [(120, 0)], [(180, 0)]]
    assert driver.is_empty()
    assert driver.at(HOUR) == []


@pytest.mark.parametrize("end", [{"until": 25}, {"max_runs": 2}], ids=str)
def test_a_gap_series_ends_too(driver, end):
    driver.schedule(gap=10, **end)
    assert [driver.runs_at(time) for time in (10, 20, 30)] == [[(10, 0)], [(20, 0)], []]
    assert driver.is_empty()


@EACH_MINUTE
@pytest.mark.parametrize("end", [{"until": 180}, {"max_runs": 3}], ids=str)
def test_missed_runs_do_not_reach_past_the_end(driver, rule, end):
    driver.schedule(**rule, **end)
    assert driver.runs_at(HOUR) == [(180, 2)]
    assert driver.is_empty()


def test_the_last_run_keeps_its_retries(driver):
    driver.schedule(every=10, max_runs=1)
    [event] = driver.at(10)
    driver.fail(event, retry_after=seconds(MINUTE))
    [again] = driver.at(70)
    assert (again.id, again.attempt) == (event.id, 2)
    driver.ack(again)
    assert driver.is_empty()


@pytest.mark.parametrize(
    "rule", [{"every": 1}, {"cron": "* * * * * *", "timezone": "Europe/Berlin"}], ids=str
)
def test_a_jump_of_fifty_years_makes_one_event_and_takes_no_memory(driver, rule):
    driver.schedule(**rule)
    daemon = psutil.Process(driver.daemon.process.pid)
    before = daemon.memory_info().rss
    years = 50 * 365 * DAY
    assert driver.runs_at(years) == [(years, years - 1)]
    assert driver.runs_at(years + 1) == [(years + 1, 0)]
    assert daemon.memory_info().rss - before < 20 * 2**20


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cron": "0 6 31 11 *"}, "never comes"),
        ({"cron": "* 2 * 3 0L", "timezone": "Europe/Berlin"}, "never comes"),
        ({"cron": "61 * * * *"}, "minute"),
        ({"cron": "@daily", "timezone": "Mars/Olympus"}, "timezone"),
        ({"every": 0.009}, "10 ms"),
        ({"every": 0}, "10 ms"),
        ({"every": 0, "delay": 5}, "10 ms"),
        ({"gap": -1}, "10 ms"),
        ({"every": 1, "gap": 1}, "one of"),
        ({"every": 0, "cron": "@daily"}, "every"),
        ({"every": 60, "until": 59}, "until"),
        ({"every": 60, "max_concurrent": 1001}, "max_concurrent"),
        ({"every": 60, "jitter": -1}, "jitter"),
        ({"every": 60, "deadline": 101 * 366 * DAY}, "100 years"),
        ({"delay": 60, "catch_up": True}, "catch_up"),
        ({"delay": 60, "jitter": 5}, "jitter"),
        ({"delay": 60, "timezone": "UTC"}, "timezone"),
    ],
    ids=str,
)
def test_a_bad_rule_is_refused_and_nothing_is_stored(driver, fields, cause):
    with pytest.raises(grpc.RpcError) as refusal:
        driver.schedule(**fields)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert cause in refusal.value.details()
    assert driver.is_empty()


def test_get_shows_the_rule_in_its_standard_spelling(driver):
    driver.schedule(cron="cron_tz=asia/tokyo  0 9 ? * mon", jitter=5, max_runs=7, catch_up=True)
    timer = driver.get()
    assert (timer.cron, timer.timezone) == ("0 9 * * MON", "Asia/Tokyo")
    assert (timer.jitter, timer.max_runs, timer.catch_up) == (seconds(5), 7, True)


def test_preview_lists_runs_and_says_them_in_words_and_stores_nothing(driver):
    start = driver.instant(driver.time_of("2027-03-26 12:00"))
    preview = driver.call(
        "Preview", cron="30 2 * * *", timezone="europe/berlin", start=start, count=3
    )
    assert [deadline.ToJsonString() for deadline in preview.deadlines] == [
        "2027-03-27T01:30:00Z",
        "2027-03-28T01:00:00Z",
        "2027-03-29T00:30:00Z",
    ]
    assert preview.description == "At 02:30 every day (Europe/Berlin)"
    assert preview.timezone == "Europe/Berlin"
    assert driver.is_empty()


@pytest.mark.parametrize("kind", ["every", "gap"])
def test_preview_gives_ten_runs_from_now_or_stops_at_until(driver, kind):
    def preview(**fields):
        reply = driver.call("Preview", **{kind: seconds(5)}, **fields)
        return [driver.time(deadline) for deadline in reply.deadlines]

    assert preview() == list(range(5, 55, 5))
    assert preview(until=driver.instant(15)) == [5, 10, 15]
    assert preview(until=driver.instant(4)) == []


@pytest.mark.parametrize(
    ("start", "every", "runs"),
    [
        ("2027-11-03 14:00", 3, ["2027-11-06 14:00", "2027-11-09 15:00"]),
        # 02:30 is skipped on the 14th, and 01:30 comes twice on the 7th.
        ("2027-03-13 08:30", 1, ["2027-03-14 08:00", "2027-03-15 07:30"]),
        ("2027-11-06 06:30", 1, ["2027-11-07 06:30", "2027-11-08 07:30"]),
    ],
)
def test_whole_days_in_a_zone_keep_the_local_time(start_driver, start, every, runs):
    driver = start_driver()
    start, second, third = map(driver.time_of, [start, *runs])
    rule = {"every": every * DAY, "timezone": "america/chicago"}
    preview = driver.call(
        "Preview", **rule | {"every": seconds(every * DAY)}, start=driver.instant(start), count=2
    )
    assert list(map(driver.time, preview.deadlines)) == [second, third]
    driver.schedule(**rule, deadline=start)
    assert driver.runs_at(start) == [(start, 0)]
    driver.crash(back_at=second - 1)
    assert driver.runs_at(second - 1) + driver.runs_at(second) == [(second, 0)]
    driver.export_and_import()
    assert driver.runs_at(third - 1) + driver.runs_at(third) == [(third, 0)]
    assert driver.runs_at(third + 10 * every * DAY) == [(third + 10 * every * DAY, 9)]
