"""Arguments that could be taken for something else are read as meant, or refused."""

import time
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from tests.harness import PATIENCE
from timerd_client import InvalidArgument, NewTimer, RetryPolicy, ScheduleManyError
from timerd_client._rows import schedule_row
from timerd_client.v1 import timers_pb2 as pb

DAY = timedelta(days=1)
NAIVE = datetime.fromisoformat("2090-06-04T08:00")
DAILY = {"cron": "0 9 * * *"}


class Pytz(tzinfo):
    """What pytz.timezone("Europe/Berlin") is before `localize`."""

    zone = "Europe/Berlin"
    localize = None

    def utcoffset(self, _):
        return timedelta(minutes=53)

    def tzname(self, _):
        return "LMT"


MISREADABLE = [
    ({"at": date(2090, 6, 4)}, "at must be a datetime, not date"),
    ({"at": NAIVE.replace(tzinfo=Pytz())}, "localize"),
    ({"every": 60, "until": date(2090, 6, 4)}, "until must be a datetime, not date"),
    ({"every": 60, "until": NAIVE}, "until is a naive"),
    ({"after": time.time() + 60}, "Unix time"),
    ({"after": 60 - time.time()}, "Unix time"),
    ({"after": True}, "not bool"),
    ({"after": Decimal("NaN")}, "finite"),
    ({"every": True}, "every must be seconds"),
    ({"every": 1, "jitter": float("nan")}, "jitter must be finite"),
    ({"every": 1, "max_runs": True}, "max_runs has the wrong type"),
    ({"every": 1, "max_runs": 2.5}, "max_runs has the wrong type"),
    ({"every": 1, "catch_up": "no"}, "catch_up has the wrong type"),
    ({"after": 1, "retry": RetryPolicy(True)}, "max_attempts has the wrong type"),
    ({"after": 1, "retry": {"attempts": 3}}, "attempts is not a field of RetryPolicy"),
    ({**DAILY, "timezone": timezone(timedelta(hours=2))}, "IANA name"),
    ({**DAILY, "timezone": timezone(timedelta(0), "GMT")}, "IANA name"),  # London, in winter
    ({**DAILY, "timezone": 2}, "IANA name"),
]


def test_a_timer_that_could_be_misread_is_refused(timers):
    # What is equal to a bad value, and cached, must not let it through.
    for options in {"every": 1}, {"every": 1, "max_runs": 1}, {**DAILY, "timezone": UTC}:
        timers.cancel(timers.schedule("c", **options).id)
    for options, cause in MISREADABLE:
        with pytest.raises(InvalidArgument, match=cause):
            timers.schedule("c", **options)
    with pytest.raises(ScheduleManyError) as caught:
        timers.schedule_many(NewTimer("c", **options) for options, _ in MISREADABLE)
    assert len(caught.value.failures) == len(MISREADABLE)
    assert timers.stats().timers == 0


def test_so_is_any_other_call(timers):
    timers.schedule("c", after=0, id="k")
    event = next(timers.subscribe("c", idle_timeout=PATIENCE))
    for call, options, cause in [
        (timers.reschedule, {"id": "k", "after": int(time.time())}, "Unix time"),
        (event.again, {"after": int(time.time())}, "Unix time"),
        (event.again, {"after": 1, "payload": bytes(300_000)}, "256 KiB"),
        (event.fail, {"retry_after": int(time.time())}, "Unix time"),
        (timers.preview, {"every": 1, "count": 0}, "count must not be 0"),
        (timers.preview, {"every": 1, "start": NAIVE}, "naive"),
        (timers.history, {"limit": 0}, "limit must not be 0"),
        (timers.register_callback, {"name": "c", "concurrency": 0}, "concurrency must not be 0"),
        (timers.register_callback, {"name": "c", "rate": True}, "rate has the wrong type"),
        (timers.register_callback, {"name": "c", "rate": float("nan")}, "rate must be"),
        (timers.cancel_many, {"callback": "", "id_prefix": "k"}, "callback is empty"),
        (timers.cancel_many, {"callback": "c", "dry_run": "yes"}, "dry_run"),
        (timers.delete_dead_letters, {"callback": "c", "timer_id": ""}, "timer_id is empty"),
    ]:
        with pytest.raises(InvalidArgument, match=cause):
            call(**options)
    assert timers.get("k").state == "in_flight"


def test_a_retry_for_a_time_that_has_passed_comes_at_once(manual):
    manual.schedule("c", after=0)
    events = manual.subscribe("c", idle_timeout=PATIENCE)
    next(events).fail(retry_after=-3)
    assert manual.history().entries[0].outcome == "failed"
    assert next(events).attempt == 2


def test_a_long_delay_can_be_a_timedelta(manual):
    now = manual.advance_clock(0)
    assert manual.schedule("c", after=22_000 * DAY).deadline == now + 22_000 * DAY


def test_zones_as_objects(timers):
    for zone, name in (UTC, "UTC"), (Pytz(), "Europe/Berlin"), (ZoneInfo("Japan"), "Japan"):
        assert timers.preview(**DAILY, timezone=zone).timezone == name
        assert timers.get(timers.schedule("c", **DAILY, timezone=zone).id).timezone == name


def test_a_zone_goes_with_every(direct, monkeypatch):
    options = {"every": 3 * DAY, "timezone": ZoneInfo("America/Chicago")}
    sent = [schedule_row("c", None, None, None, None, options)[0].shared]
    monkeypatch.setattr(direct, "call", lambda _, sends: sent.append(sends) or pb.PreviewResponse())
    direct.preview(**options)
    assert [(r.every.ToTimedelta(), r.timezone) for r in sent] == [(3 * DAY, "America/Chicago")] * 2


def test_a_dry_run_counts_and_changes_nothing(timers):
    timers.schedule("c", after=0, id="dead")
    next(timers.subscribe("c", idle_timeout=PATIENCE)).fail(permanent=True)
    timers.schedule("c", after=DAY, id="waiting")
    assert timers.cancel_many(callback="c", dry_run=True) == (1, 0)
    assert timers.retry_dead_letters(all=True, dry_run=True) == 1
    assert timers.delete_dead_letters(callback="c", dry_run=True) == 1
    assert [timer.id for timer in timers.list()] == ["waiting"]
    assert [letter.timer_id for letter in timers.list_dead_letters()] == ["dead"]
