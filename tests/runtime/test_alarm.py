import asyncio

import pytest

from timerd.runtime.alarm import Alarm
from timerd.runtime.clock import Clock


@pytest.mark.parametrize("platform", ["linux", "darwin"])
async def test_calls_come_in_order_and_never_early_with_either_timer(platform, monkeypatch):
    monkeypatch.setattr("timerd.runtime.alarm.sys.platform", platform)
    clock, made = Clock(), asyncio.Queue()
    alarm = Alarm(clock, on_step=list)
    start_us = clock.read().monotonic_us

    def set_call(wait_us, old=None):
        return alarm.set(old, wait_us, lambda: made.put_nowait((wait_us, clock.now.monotonic_us)))

    set_call(9_000)
    set_call(3_000, old=set_call(10**9))
    alarm.cancel(set_call(5_000))
    calls = [await made.get(), await made.get()]
    alarm.close()
    assert [wait_us for wait_us, _ in calls] == [3_000, 9_000]
    assert all(at_us >= start_us + wait_us for wait_us, at_us in calls)
