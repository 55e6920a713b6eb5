"""When a checkpoint is due, what it evicts, and how long it has the disk."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from tests.faults.store_files import opened
from timerd.common.budget import Budget
from timerd.common.units import DAY, HOUR, MINUTE
from timerd.core.engine import SharedResources
from timerd.model.options import IfExists, ScheduleOptions, TimerOptions
from timerd.runtime import checkpointer
from timerd.runtime.clock import ManualClock
from timerd.runtime.registry import NamespaceRegistry

NOW_US = 10**15


@pytest.fixture
async def namespaces(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpointer, "RESIDENT_BYTES", 0)
    async with AsyncExitStack() as stack:
        store, _ = await stack.enter_async_context(opened(tmp_path))
        shared = SharedResources(str, budget=Budget(with_store=True))
        namespaces = NamespaceRegistry(shared, ManualClock(NOW_US), store, None)
        stack.callback(namespaces.alarm.close)
        stack.callback(asyncio.create_task(namespaces.committer.run()).cancel)
        yield namespaces


async def test_what_is_set_during_a_checkpoint_is_evicted_even_if_it_is_as_much_as_was_freed(
    namespaces, monkeypatch
):
    namespace = await namespaces.get("default")
    engine, begin = namespace.engine, namespace.engine.begin_checkpoint
    options = ScheduleOptions(TimerOptions("jobs").interned(), IfExists.FAIL)
    left_bytes = []
    for timer_id in "abc":

        def begin_and_schedule(timer_id=timer_id):
            begin()
            assert not engine.schedule([options], [timer_id], [NOW_US + DAY], [b""]).errors

        await namespace.run_sliced(engine.load([timer_id]))
        with monkeypatch.context() as patch:
            patch.setattr(engine, "begin_checkpoint", begin_and_schedule)
            await namespaces.checkpointer.checkpoint([namespace])
        left_bytes.append(engine.evictable_bytes)
    assert left_bytes[-1] == left_bytes[-2] > 0
    assert not namespace.journal.tail

    await namespaces.checkpointer.checkpoint(namespaces.checkpointer._due())
    assert (engine.evictable_bytes, engine.gauges().timers) == (0, 3)
    assert namespaces.checkpointer._due() == []


async def test_a_few_timers_stay_in_memory_unless_many_have_just_left_it(namespaces, monkeypatch):
    monkeypatch.setattr(checkpointer, "RESIDENT_BYTES", 10_000)
    namespace = await namespaces.get("default")
    options = ScheduleOptions(TimerOptions("jobs").interned(), IfExists.FAIL)

    async def stays(id, size_bytes):
        await namespace.run_sliced(namespace.engine.load([id]))
        result = namespace.engine.schedule([options], [id], [NOW_US + DAY], [bytes(size_bytes)])
        assert not result.errors
        await namespaces.checkpointer.checkpoint([namespace])
        return namespace.engine.evictable_bytes > 0

    assert not await stays("some", 20_000)
    assert await stays("few", 100)
    assert not await stays("many", 50_000)
    assert not await stays("few after many", 100)
    namespaces.alarm.clock.advance(2 * MINUTE)
    namespaces.alarm.clock.read()
    assert await stays("few again", 100)


async def test_the_disk_is_busy_until_a_minute_after_a_large_checkpoint_however_long_it_takes(
    namespaces, monkeypatch
):
    monkeypatch.setattr(checkpointer, "_LARGE_BYTES", 0)
    namespace, clock = await namespaces.get("default"), namespaces.alarm.clock
    options = ScheduleOptions(TimerOptions("jobs").interned(), IfExists.FAIL)
    await namespace.run_sliced(namespace.engine.load(["a"]))
    assert not namespace.engine.schedule([options], ["a"], [NOW_US + DAY], [b""]).errors
    tables, busy = namespaces.committer.store.tables, []
    write = tables.checkpoint

    def note_after(us):
        clock.advance(us)
        now = clock.read()
        busy.append(now.monotonic_us < now.disk_busy_until_us)

    async def write_slowly(pieces):
        note_after(HOUR)
        await write(pieces)

    monkeypatch.setattr(tables, "checkpoint", write_slowly)
    await namespaces.checkpointer.checkpoint([namespace])
    note_after(MINUTE - 1)
    note_after(1)
    assert busy == [True, True, False]
