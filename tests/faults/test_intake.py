"""Requests on their way in, and replies on their way out, take a bounded amount of memory."""

import asyncio
from contextlib import closing, suppress

import grpc
import pytest

from tests.faults.intake_loads import BATCH, BATCH_JSON, at_once, crowd_at, peak_bytes
from tests.faults.report import logged_faults
from tests.harness import PATIENCE
from tests.helpers.cluster import Cluster
from tests.helpers.instrumented import instrumented
from timerd.common.units import MIB
from timerd_client.v1 import timers_pb2 as pb

SMALL = ("--memory", "--max-memory", "256MiB")
IMPATIENT = {
    "timerd.api.transport.intake:PAUSE_S": 0.1,
    "timerd.api.transport.intake:LEAST_BYTES_PER_S": 100 * MIB,
}
OVERSIZED = pb.ScheduleRequest(payload=b"x" * 4 * MIB).SerializeToString()
GZIP = grpc.Compression.Gzip
LOADS = {
    "unary": (80, lambda crowd: crowd.unary(), "OK"),
    "compressed": (30, lambda crowd: crowd.unary(compression=GZIP), "OK"),
    "refused": (80, lambda crowd: crowd.unary("Schedule", OVERSIZED), "INVALID_ARGUMENT"),
    "pipeline": (80, lambda crowd: crowd.pipeline(), "OK"),
    "http": (25, lambda crowd: crowd.post(), 200),
    "tiny operations": (1, lambda crowd: crowd.unary(data=b"\n\2\n\0" * MIB), "INVALID_ARGUMENT"),
    "nested lists": (1, lambda crowd: crowd.post(body=_nested_lists()), 429),
}


def _nested_lists():
    return b"[" + b",".join([b"[" * 100 + b"]" * 100] * 20_000) + b"]"


async def _details(call):
    with suppress(grpc.RpcError):
        await call.read()
    return await call.details()


@pytest.mark.parametrize("load", LOADS)
async def test_large_requests_at_once_take_little_memory(start_daemon, load):
    count, call, outcome = LOADS[load]
    # On a busy machine the test sends its bodies so slowly that they would get 408.
    constants = {"timerd.api.transport.intake:PAUSE_S": PATIENCE} if load == "http" else {}
    daemon = start_daemon(*SMALL, command=instrumented(constants))
    before = peak_bytes(daemon)
    async with crowd_at(daemon) as crowd:
        assert await at_once(count, lambda: call(crowd)) == {outcome}
    assert peak_bytes(daemon) - before < 100 * MIB
    assert not logged_faults(daemon)


async def test_the_request_of_a_caller_without_a_token_is_not_read(start_daemon):
    daemon = start_daemon(*SMALL, "--token", "secret")
    before = peak_bytes(daemon)
    async with crowd_at(daemon) as crowd:
        assert await at_once(50, crowd.unary) == {"UNAUTHENTICATED"}
    assert peak_bytes(daemon) - before < 12 * MIB


async def test_nodes_that_forward_large_requests_to_each_other_take_little_memory(postgres):
    with closing(Cluster(postgres)) as cluster:
        one, other = cluster.start(2, "--max-memory", "256MiB", lease_s=60)
        owned = {owner: name for name, (owner, *_) in cluster.settle("a", "b").items()}
        before = peak_bytes(one)
        padded = pb.BatchRequest(request_id="x" * 4_000_000).SerializeToString()

        async def send(node, namespace):
            metadata = [("timerd-namespace", namespace)]
            async with crowd_at(node) as crowd:
                return await at_once(50, lambda: crowd.unary(data=padded, metadata=metadata))

        outcomes = await asyncio.gather(send(one, owned[other]), send(other, owned[one]))
        assert outcomes == [{"INVALID_ARGUMENT"}] * 2
        assert peak_bytes(one) - before < 150 * MIB


async def test_acks_and_small_calls_pass_while_large_requests_wait(start_daemon):
    daemon = start_daemon(*SMALL, command=instrumented({"timerd.api.transport.intake:PAUSE_S": 60}))
    async with crowd_at(daemon) as crowd:
        stalled = await crowd.start_post("Batch", BATCH_JSON[:MIB], len(BATCH_JSON))
        assert await crowd.post("Stats", b"{}") == 200
        waiting = asyncio.create_task(crowd.unary())
        acks = pb.AckRequest(receipts=["r" * 40] * 2_000)
        batch = pb.PipelineRequest(operations=[{"ack": acks}])
        assert await crowd.unary("Ack", acks.SerializeToString()) == "OK"
        assert await crowd.pipeline(batch.SerializeToString()) == "OK"
        assert await crowd.post("Batch", b"{}") == 200
        assert not waiting.done()
        stalled.close()
        assert await waiting == "OK"


async def test_clients_that_stall_give_way_and_are_told_why(start_daemon):
    daemon = start_daemon(*SMALL, command=instrumented(IMPATIENT))
    async with crowd_at(daemon) as crowd:
        stalled = await crowd.start_post("Batch", BATCH_JSON[:MIB], len(BATCH_JSON))
        assert await crowd.post("Stats", b"{}") == 200
        silent = [crowd.open("Batch") for _ in range(3)]
        answer = await asyncio.get_running_loop().sock_recv(stalled, 4096)
        assert b" 408 " in answer
        assert b"while others waited for memory" in answer
        details = [asyncio.create_task(_details(call)) for call in silent]
        assert "while others waited for memory" in await next(asyncio.as_completed(details))
        assert await crowd.unary(data=b"") == "OK"
    assert not logged_faults(daemon)


async def test_idle_pipelines_keep_none_waiting(start_daemon):
    daemon = start_daemon(*SMALL)
    async with crowd_at(daemon) as crowd:
        assert await at_once(200, lambda: crowd.pipeline(b"\n\0")) == {"OK"}
        for _ in range(3):
            crowd.open()
        assert await crowd.pipeline() == "OK"
        assert await crowd.pipeline(BATCH, crowd.streams[0]) == "OK"


async def test_replies_that_are_not_read_take_little_memory(start_daemon):
    daemon = start_daemon(*SMALL, command=instrumented(IMPATIENT))
    receipts = [f"{number:0400}" for number in range(9_000)]
    acks = pb.PipelineRequest(operations=[{"ack": {"receipts": receipts}}])
    before = peak_bytes(daemon)
    async with crowd_at(daemon) as crowd:
        deaf = crowd.open()
        with pytest.raises(TimeoutError):  # every receipt comes back, as stale
            for _ in range(30):
                await asyncio.wait_for(asyncio.shield(deaf.write(acks.SerializeToString())), 0.5)
        assert await crowd.pipeline() == "OK"
    assert peak_bytes(daemon) - before < 100 * MIB
