"""Bad arguments are refused, and ambiguous ones are read as meant or refused."""

import asyncio
import time
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from tests.harness import PATIENCE
from timerd_client import AsyncClient, InvalidArgument, NewTimer, RetryPolicy, ScheduleManyError
from timerd_client._rows import schedule_row
from timerd_client.v1 import timers_pb2 as pb

HOUR = timedelta(hours=1)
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


BAD = [
    ({}, "after, at"),
    ({"after": 1, "at": datetime.now(UTC)}, "not both"),
    ({"at": datetime.now(UTC).replace(tzinfo=None)}, "naive"),
    ({"at": 17}, "at must be a datetime"),
    ({"after": "5s"}, "after must be seconds"),
    ({"after": float("nan")}, "after must be finite"),
    ({"after": 1e30}, "100 years"),
    ({"after": timedelta.max}, "100 years"),
    ({"at": datetime(9999, 12, 31, tzinfo=UTC)}, "100 years"),
    ({"after": 1, "id": 42}, "id must be text"),
    ({"after": 1, "id": "\ud800"}, "Unicode"),
    ({"after": 1, "id": "é" * 200}, "255"),
    ({"after": 1, "payload": object()}, "payload"),
    ({"after": 1, "payload": bytes(300_000)}, "payload"),
    ({"after": 1, "payload": bytes(5_000_000)}, "256 KiB"),
    ({"after": 1, "headers": {"a": "x" * 5_000_000}}, "8 KiB"),
    ({"after": 1, "headers": {"a": 1}}, "headers"),
    ({"after": 1, "headers": {"a": ["b"]}}, "headers"),
    ({"after": 1, "if_exists": "update"}, "fail, replace, keep"),
    ({"after": 1, "retry": 3}, "retry"),
    ({"after": 1, "delay": 3}, "delay is not an option"),
    ({"every": 1, "max_runs": -1}, "max_runs"),
    ({"cron": "soon"}, "cron"),
]


def test_bad_input_names_its_cause_and_stores_nothing(timers):
    for options, cause in BAD:
        with pytest.raises(InvalidArgument, match=cause):
            timers.schedule("c", **options)
    with pytest.raises(InvalidArgument, match="Webhook"):
        timers.schedule("http://127.0.0.1/due", after=1)
    assert timers.stats().timers == 0


async def test_a_bad_call_fails_alone_in_its_batch(daemon, namespace):
    async with AsyncClient(daemon.address, namespace=namespace) as timers:
        calls = []
        for options, _ in BAD:
            calls += [timers.schedule("c", **options), timers.schedule("c", after=HOUR)]
        answers = await asyncio.gather(*calls, return_exceptions=True)
        assert all(isinstance(answer, InvalidArgument) for answer in answers[::2])
        assert {timer.id async for timer in timers.list()} == {a.id for a in answers[1::2]}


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


def test_any_other_call_that_could_be_misread_is_refused(timers):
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


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_runs": 0}, "max_runs must not be 0"),
        ({"retry": RetryPolicy(max_attempts=0)}, "max_attempts must not be 0"),
        ({"headers": {"a": 1}}, "headers must be a mapping of text to text"),
    ],
)
def test_an_option_that_would_be_misread_is_refused(timers, options, words):
    with pytest.raises(InvalidArgument, match=words):
        timers.schedule("jobs", every=60, **options)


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
