import asyncio

import pytest

from timerd.runtime.alarm import Alarm
from timerd.runtime.clock import Clock


@pytest.mark.parametrize("platform", ["linux", "darwin"])
async def test_bells_ring_in_order_and_never_early_with_either_timer(platform, monkeypatch):
    monkeypatch.setattr("timerd.runtime.alarm.sys.platform", platform)
    clock, rung = Clock(), asyncio.Queue()
    alarm = Alarm(clock)
    start_us = clock.read().monotonic_us

    def set_bell(wait_us, old=None):
        return alarm.set(old, wait_us, lambda: rung.put_nowait((wait_us, clock.now.monotonic_us)))

    set_bell(9_000)
    set_bell(3_000, old=set_bell(10**9))
    alarm.cancel(set_bell(5_000))
    bells = [await rung.get(), await rung.get()]
    alarm.close()
    assert [wait_us for wait_us, _ in bells] == [3_000, 9_000]
    assert all(at_us >= start_us + wait_us for wait_us, at_us in bells)
