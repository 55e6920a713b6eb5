"""`schedule_many`."""

import pickle
from datetime import timedelta
from itertools import count

import pytest

from tests.harness import PATIENCE
from timerd_client import (
    AlreadyExists,
    AsyncClient,
    Client,
    InvalidArgument,
    NewTimer,
    ScheduleManyError,
)

HOUR = timedelta(hours=1)


def test_schedule_many_names_each_failure_and_stores_the_rest(timers):
    def timer(n):
        if n == 7:
            return NewTimer("c", after="soon", id="bad-delay")
        if n == 1500:
            return NewTimer("no spaces", after=HOUR, id="bad-name")
        return NewTimer(f"c{n // 9 % 2}", after=HOUR, id=None if n % 5 else str(n % 2100))

    with pytest.raises(ScheduleManyError, match=r"3 of 2,102.*bad-delay.*bad-name") as caught:
        timers.schedule_many(map(timer, range(2102)))
    error = pickle.loads(pickle.dumps(caught.value))
    assert [(f.position, f.id, type(f.error)) for f in error.failures] == [
        (7, "bad-delay", InvalidArgument),
        (1500, "bad-name", InvalidArgument),
        (2100, "0", AlreadyExists),
    ]
    stored = {timer.id: timer.deadline for timer in timers.list()}
    assert {timer.id: timer.deadline for timer in error.scheduled} == stored
    assert len(stored) == 2099


def test_large_payloads_are_cut_into_messages_that_fit(timers):
    payload = bytes(256 * 1024)
    stored = timers.schedule_many(NewTimer("c", after=HOUR, payload=payload) for _ in range(20))
    assert timers.get(stored[-1].id).payload == payload
    assert timers.cancel_many(callback="c") == (20, 0)
    assert len(timers.schedule_many([])) == 0


async def test_schedule_many_takes_an_async_iterable(daemon, namespace):
    async def source():
        for n in range(3):
            yield NewTimer("c", after=HOUR, id=str(n))

    async with AsyncClient(daemon.address, namespace=namespace) as timers:
        assert [timer.id for timer in await timers.schedule_many(source())] == ["0", "1", "2"]


def test_schedule_many_stops_reading_when_the_daemon_goes_away(proxy, direct, namespace):
    def endless():
        for n in count():
            if n == 6000:
                timers._connection.timeout = 0.2
                proxy.close()
            yield NewTimer("c", after=60)

    with (
        Client(proxy.address, namespace=namespace, timeout=PATIENCE) as timers,
        pytest.raises(ScheduleManyError, match="read no further") as caught,
    ):
        timers.schedule_many(endless())
    assert 0 < len(caught.value.scheduled) <= direct.stats().timers
    assert len(caught.value.failures) <= 10_000
