"""Calls are batched in order, and take effect once on a bad network."""

import asyncio
from datetime import timedelta

import pytest

from tests.harness import PATIENCE, until
from timerd_client import AsyncClient, CancelOutcome, Client, NewTimer, Unavailable

HOUR = timedelta(hours=1)


async def test_concurrent_calls_are_applied_in_order(daemon, namespace):
    async with AsyncClient(daemon.address, namespace=namespace) as timers:
        calls = []
        for n in range(700):
            calls += [timers.schedule(f"c{n % 3}", after=HOUR, id="k"), timers.cancel("k")]
        answers = await asyncio.gather(*calls)
        assert set(answers[1::2]) == {CancelOutcome.CANCELLED}


def test_each_thread_gets_its_own_answers(timers, background):
    def work(thread):
        for n in range(15):
            id = f"{thread}-{n}"
            assert timers.schedule(f"c{thread % 2}", after=HOUR, id=id).id == id
            if n % 3 == 0:
                assert timers.cancel(id) == "cancelled"

    list(background.map(work, range(16)))
    assert timers.stats().timers == 160


def test_a_lost_reply_is_resent_and_takes_effect_once(connect, proxy, direct, background):
    timers = connect(proxy.address)

    def with_lost_reply(call, took_effect):
        timers.cancel("opens the stream")
        proxy.lose_replies()
        answer = background.submit(call)
        until(took_effect)
        proxy.cut()
        return answer.result(PATIENCE)

    timer = with_lost_reply(lambda: timers.schedule("c", after=60), lambda: direct.stats().timers)
    assert [stored.id for stored in direct.list()] == [timer.id]
    outcome = with_lost_reply(lambda: timers.cancel(timer.id), lambda: not direct.stats().timers)
    assert outcome == "cancelled"

    many = (NewTimer("c", after=60) for _ in range(2500))
    stored = with_lost_reply(lambda: timers.schedule_many(many), lambda: direct.stats().timers)
    assert len(stored) == direct.stats().timers == 2500
    counts = with_lost_reply(
        lambda: timers.cancel_many(callback="c"), lambda: not direct.stats().timers
    )
    assert counts.cancelled == 2500


def test_a_call_with_no_reply_times_out_and_says_it_may_have_taken_effect(connect, proxy):
    timers = connect(proxy.address)
    timers.cancel("opens the stream")
    timers._connection.timeout = 0.2
    proxy.lose_replies()
    with pytest.raises(Unavailable, match="may have taken effect"):
        timers.schedule("c", after=60)


def test_a_call_that_timed_out_unsent_is_never_sent(connect, proxy, direct):
    proxy.refusing = True
    timers = connect(proxy.address)
    timers._connection.timeout = 0.1
    with pytest.raises(Unavailable, match="is `timerd serve` running"):
        timers.schedule("c", after=60, id="given-up")
    timers._connection.timeout = PATIENCE
    proxy.refusing = False
    timers.schedule("c", after=60, id="wanted")
    assert [timer.id for timer in direct.list()] == ["wanted"]


async def test_a_call_that_was_cancelled_unsent_is_never_sent(proxy, direct, namespace):
    proxy.refusing = True
    async with AsyncClient(proxy.address, namespace=namespace, timeout=PATIENCE) as timers:
        calls = [asyncio.create_task(timers.schedule("c", after=60, id=id)) for id in "abc"]
        await asyncio.sleep(0)
        calls.pop(1).cancel()
        proxy.refusing = False
        assert [timer.id for timer in await asyncio.gather(*calls)] == ["a", "c"]
    assert direct.stats().timers == 2


async def test_a_batch_whose_calls_were_all_cancelled_takes_no_other_s_reply(proxy, namespace):
    proxy.refusing = True
    async with AsyncClient(proxy.address, namespace=namespace, timeout=PATIENCE) as timers:
        given_up = asyncio.create_task(timers.schedule("c", after=60, id="given up"))
        await asyncio.sleep(0)
        given_up.cancel()
        proxy.refusing = False
        await asyncio.to_thread(until, lambda: not timers._pipeline._queue.queued)
        assert await timers.cancel("given up") == "not_found"


def test_a_refused_message_is_resent_unchanged(nodes, connect):
    nodes[0].refusals = 2
    assert connect(nodes[0].address).cancel("k") == "cancelled"
    first, *others = nodes[0].messages
    assert first.request_id
    assert others == [first, first]


def test_a_stopping_daemon_gets_its_acks_and_the_next_one_the_timers(start_daemon, background):
    daemon = start_daemon("--grace", "100s")
    with Client(daemon.address, timeout=PATIENCE) as timers:
        events = timers.subscribe("c", idle_timeout=PATIENCE)
        timers.schedule("c", after=0, id="before")
        held = next(events)
        stopping = background.submit(daemon.stop)
        daemon.wait_for_log("stopping")
        refused = background.submit(timers.schedule, "c", after=0, id="after")
        until(lambda: timers._connection._cooldown_until)
        held.ack()
        assert stopping.result(PATIENCE) == 0
        daemon.start()
        assert refused.result(PATIENCE).outcome == "created"
        assert next(events).timer_id == "after"
