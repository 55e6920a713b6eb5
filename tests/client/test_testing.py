"""`timerd.testing`, and the examples of its page."""

import asyncio
from datetime import timedelta

import pytest

from tests.client.support import run_examples
from tests.helpers.docs import blocks
from timerd.testing import TimerdServer
from timerd_client import Client, GiveUp, Webhook

DAY = timedelta(days=1)


def test_the_page_on_testing(timerd_server):
    names = run_examples(*blocks("docs/testing-your-code.md", "python"))
    names["test_a_trial_ends_after_three_days"](timerd_server)
    timerd_server.advance(timedelta(days=1))
    assert timerd_server.client().history().entries[0].outcome == "delivered"


def test_the_page_on_running_handlers(timerd_server):
    names = run_examples(*blocks("docs/testing-your-code.md", "python")[:2])
    names["test_a_daily_report_is_retried"](timerd_server)


def test_each_run_is_handled_at_its_deadline_and_the_clock_ends_on_time(timerd_server):
    start, seen = timerd_server.now(), []
    with Client() as timers:  # by TIMERD_ADDRESS
        timers.schedule("daily", every=DAY)
        timers.schedule("unhandled", after=1)

        def handle(event):
            seen.append((timerd_server.now() - start, event.missed))
            timers.in_namespace("other").schedule("later", after=DAY / 2)

        events = timerd_server.run({"daily": handle, "later": lambda _: None}, for_=7 * DAY)
        assert seen == [(days * DAY, 0) for days in range(1, 8)]
        assert [event.callback for event in events] == ["daily", "later"] * 6 + ["daily"]
        assert timerd_server.now() == start + 7 * DAY
        assert timers.stats().outcomes["delivered"] == 7
        assert timerd_server.run({"later": print}, DAY, namespaces="default") == []


def test_a_handler_can_cancel_a_timer_of_the_same_instant(timerd_server):
    timers = timerd_server.client()
    for name in "abc":
        timers.schedule("jobs", id=name, after=5)
    events = timerd_server.run({"jobs": lambda event: timers.cancel("b")}, 5)
    assert [event.timer_id for event in events] == ["a", "c"]


@pytest.mark.parametrize("error", [ValueError("boom"), pytest.fail.Exception("boom")])
@pytest.mark.parametrize("is_async", [False, True])
def test_an_exception_fails_the_test_but_for_give_up(timerd_server, error, is_async):
    timers = timerd_server.client()
    timers.schedule("jobs", id="dead", after=1)
    deadline = timers.schedule("jobs", id="broken", after=2).deadline

    def handle(event):
        raise GiveUp("no") if event.timer_id == "dead" else error

    async def handle_async(event):
        handle(event)

    with pytest.raises(type(error), match="boom"):
        timerd_server.run({"jobs": handle_async if is_async else handle}, DAY)
    assert timerd_server.now() == deadline
    assert [letter.timer_id for letter in timers.list_dead_letters()] == ["dead"]


async def test_handlers_run_within_an_async_test(timerd_server):
    timers, loops = timerd_server.async_client(), []

    async def handle(event):
        loops.append(asyncio.get_running_loop())
        await timers.schedule("jobs", after=10)

    await timers.schedule("jobs", after=10)
    assert len(await timerd_server.run_async({"jobs": handle}, 20)) == 2
    assert loops == [asyncio.get_running_loop()] * 2
    assert len(timerd_server.run({"jobs": handle}, 30)) == 3


def test_run_waits_for_each_webhook(timerd_server, receiver):
    timers = timerd_server.client()
    timers.schedule(Webhook(receiver.url), every=DAY)
    assert timerd_server.run({}, 7 * DAY) == []
    assert [(it.outcome, it.missed) for it in timers.history().entries] == [("delivered", 0)] * 7


def test_a_test_server_that_cannot_start_says_why():
    with pytest.raises(RuntimeError, match="--no-such-flag"), TimerdServer("--no-such-flag"):
        pass
