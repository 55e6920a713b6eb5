"""Calls that name their own request id."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.harness import PATIENCE
from timerd_client import (
    AlreadyExists,
    AsyncClient,
    InvalidArgument,
    NewTimer,
    NotFound,
    ScheduleManyError,
    TimerdError,
)

LATER = datetime(2060, 1, 1, tzinfo=UTC)


def test_a_repeated_schedule_gets_its_first_answer_after_the_timer_has_fired(timers):
    call = {"after": 0, "payload": [7], "key": "k", "labels": {"a": "b"}, "headers": {"c": "d"}}
    once = {"request_id": "r", "dedupe_for": timedelta(days=7)}
    first = timers.schedule("c", **call, **once)
    with next(timers.subscribe("c", idle_timeout=PATIENCE)) as event:
        assert (event.timer_id, event.deadline) == (first.id, first.deadline)
        assert (event.json(), event.key, event.labels) == ([7], "k", {"a": "b"})
        assert event.headers == {"c": "d", "content-type": "application/json"}
    assert repr(timers.schedule("c", **call, **once)) == repr(first)
    assert timers.stats().timers == 0
    with pytest.raises(TimerdError, match="request_id"):
        timers.schedule("other", **call, **once)


def test_a_repeated_reschedule_or_cancel_changes_nothing(timers):
    timers.schedule("c", after=60, id="t")
    plain = timers.reschedule("t", at=LATER)
    assert repr(timers.reschedule("t", at=LATER, request_id="at")) == repr(plain)
    moved = timers.reschedule("t", after=600, request_id="after")
    assert timers.reschedule("t", at=LATER, request_id="at").deadline == LATER
    assert timers.get("t").deadline == moved.deadline

    assert timers.cancel("t", request_id="end", dedupe_for=3600) == "cancelled"
    with pytest.raises(NotFound):
        timers.reschedule("t", after=1, request_id="gone")
    timers.schedule("c", after=60, id="t")
    assert timers.cancel("t", request_id="end", dedupe_for=3600) == "cancelled"
    assert timers.get("t")


def test_calls_with_and_without_one_keep_their_order(daemon, namespace):
    async def main():
        async with AsyncClient(daemon.address, namespace=namespace) as timers:
            return await asyncio.gather(
                timers.schedule("c", after=60, id="t"),
                timers.cancel("t", request_id="1"),
                timers.cancel("t"),
                timers.schedule("c", after=60, id="t", request_id="2"),
                timers.schedule("c", after=60, id="t", request_id="3"),
                timers.reschedule("t", at=LATER),
                return_exceptions=True,
            )

    _, cancelled, missing, created, taken, moved = asyncio.run(main())
    assert (cancelled, missing, created.outcome) == ("cancelled", "not_found", "created")
    assert isinstance(taken, AlreadyExists)
    assert moved.deadline == LATER


def test_schedule_many_stores_again_only_the_timers_without_one(timers):
    many = [NewTimer("c", after=60, request_id=f"r{n}" if n % 3 else None) for n in range(900)]
    first = timers.schedule_many(many)
    with pytest.raises(ScheduleManyError) as caught:
        timers.schedule_many([*many, NewTimer("not a name", after=1, request_id="bad")])
    assert [failure.position for failure in caught.value.failures] == [900]
    same = [a.id == b.id for a, b in zip(first, caught.value.scheduled, strict=True)]
    assert same == [False, True, True] * 300


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dedupe_for": 60}, "dedupe_for needs a request_id"),
        ({"request_id": ""}, "request_id is empty"),
        ({"request_id": 7}, "request_id must be text"),
        ({"request_id": "r" * 129}, "the limit is 128"),
        ({"request_id": "r", "dedupe_for": "7d"}, "dedupe_for must be seconds"),
    ],
)
def test_bad_options_are_named(direct, options, cause):
    with pytest.raises(InvalidArgument, match=cause):
        direct.schedule("c", after=1, **options)
    with pytest.raises(InvalidArgument, match=cause):
        direct.reschedule("t", after=1, **options)
    with pytest.raises(InvalidArgument, match=cause):
        direct.cancel("t", **options)


def test_apply_takes_none(direct):
    with pytest.raises(InvalidArgument, match=r"timers\[0\].*not for apply"):
        direct.apply("app", [NewTimer("c", every=60, id="s", request_id="r")])
