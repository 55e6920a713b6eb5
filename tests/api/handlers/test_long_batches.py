"""A batch of thousands takes turns with other work, and is still stored whole or not at all."""

import asyncio

import pytest

from tests.helpers.grpc_calls import Calls
from tests.helpers.service import CALLER, start
from timerd.api.rpcs import RPCS
from timerd.common.event_loop import yield_to_loop
from timerd.model import records
from timerd_client.v1 import timers_pb2 as pb

COUNT = 4_500


def by_row(ids):
    return [{"schedule": {"id": id, "callback": "far", "delay": {"seconds": 60}}} for id in ids]


def by_column(ids):
    columns = {"ids": ids, "delays_us": [60 * 10**6] * len(ids), "shared": [{"callback": "far"}]}
    return [{"schedule_columns": columns}]


@pytest.mark.parametrize("form", [by_row, by_column])
async def test_events_leave_and_calls_are_taken_but_no_part_is_stored_alone(service, form):
    namespaces, messages = service.server.namespaces, asyncio.Queue()
    await start(service, "Schedule", id="soon", callback="near", delay={"seconds": 1})
    request = pb.SubscribeRequest(callbacks=["near"])
    stream = asyncio.create_task(service.stream(RPCS["Subscribe"], CALLER, request, messages.put))
    await messages.get()
    namespace = namespaces.served["default"]
    namespaces.alarm.clock.advance(900_000)
    await namespace.settle()

    batch = {"operations": form([f"t{n}" for n in range(COUNT)]), "request_id": "long"}
    first = start(service, "Batch", **batch)
    await namespace.until(lambda: namespace.engine.gauges().timers > 1)
    resent = start(service, "Batch", **batch)
    other = start(service, "Schedule", id="other", callback="far", delay={"seconds": 60})
    namespaces.alarm.clock.advance(100_000)
    namespace.wake()
    assert pb.SubscribeResponse.FromString(await messages.get()).events[0].timer_id == "soon"
    assert namespace.engine.gauges().timers < COUNT
    service.server.stopping = True

    assert await first == await resent
    assert not any(r.HasField("error") for r in pb.BatchResponse.FromString(await first).results)
    await other
    entry = namespaces.committer.store.entries[-1]
    assert sum(len(r.payloads) for r in entry if isinstance(r, records.PutTimers)) == COUNT + 1
    assert [r.request_id for r in entry if isinstance(r, records.CachedReply)] == ["long"]
    stream.cancel()


async def test_a_large_batch_is_stored_in_one_entry_with_its_reply(service, monkeypatch):
    monkeypatch.setattr("timerd.core.journal.buffer._ENTRY_BYTES", 1_000)
    await start(service, "Batch", operations=by_column([""] * COUNT), request_id="long")
    [entry] = service.server.namespaces.committer.store.entries
    assert isinstance(entry[-1], records.CachedReply)


def test_each_row_keeps_its_place_in_the_reply_across_slices_and_a_restart(start_daemon):
    daemon = start_daemon()
    calls = Calls(daemon)
    kept = calls.schedule("kept", 5).deadline.ToMicroseconds()
    ids = [""] * COUNT
    ids[2_500], ids[3_500] = "kept", "x" * 300
    batch = {"operations": by_column(ids), "request_id": "long"}
    batch["operations"][0]["schedule_columns"]["shared"][0]["if_exists"] = pb.IF_EXISTS_KEEP
    result = calls.Batch(**batch).results[0].columns

    assert len(result.outcomes) == COUNT
    assert dict(result.deadlines_us) == {2_500: kept}
    assert list(result.errors) == [3_500]
    last = calls.Get(id=f"{result.id_prefix}{COUNT - 1}").timer
    assert last.deadline.ToMicroseconds() == result.now_us + 60 * 10**6
    calls = Calls(daemon.restart())
    assert calls.Batch(**batch).results[0].columns == result
    assert calls.Stats().timers == COUNT - 1


@pytest.mark.parametrize("then", ["goes on", "stalls"])
async def test_a_large_request_waits_while_the_disk_is_behind(service, monkeypatch, then):
    committer, synced = service.server.namespaces.committer, asyncio.Event()
    monkeypatch.setattr("timerd.store.committer._STALLED_S", 1e9)

    async def slow_append(entries):
        await synced.wait()
        return ()

    committer.store.append = slow_append
    timer = {"callback": "far", "delay": {"seconds": 60}, "payload": bytes(250_000)}
    for _ in range(20):
        await service.begin(RPCS["Schedule"], CALLER, pb.ScheduleRequest(**timer))
        await yield_to_loop()
    entering = asyncio.create_task(service.wait_for_room())
    for _ in range(3):
        await yield_to_loop()
    assert not entering.done()
    if then == "stalls":
        monkeypatch.setattr("timerd.store.committer._STALLED_S", -1)
    else:
        synced.set()
    await entering
