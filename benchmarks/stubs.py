"""timerd through generated stubs, used in the plainest way."""

import time
from collections.abc import Callable
from functools import partial

import grpc

from benchmarks.floor import NO_PROXY
from benchmarks.probe import probing
from timerd.bench import load, workloads
from timerd.bench.figures import Figure
from timerd.bench.load import Size
from timerd.bench.receiver import percentile
from timerd.bench.subject import CALLBACK, Timerd
from timerd.bench.system import Handler
from timerd.common.limits import BATCH_OPERATIONS
from timerd_client.v1 import timers_pb2 as pb
from timerd_client.v1.timers_pb2_grpc import TimerServiceStub


def _consume(address: str, handle: Handler, ready: Callable[[], None]) -> None:
    with grpc.insecure_channel(address, NO_PROXY) as channel:
        stub = TimerServiceStub(channel)
        ready()
        for response in stub.Subscribe(pb.SubscribeRequest(callbacks=[CALLBACK])):
            for event in response.events:
                handle(event.timer_id, event.payload)
            stub.Ack(pb.AckRequest(receipts=[event.receipt for event in response.events]))


def lateness(timerd: Timerd, size: Size) -> list[Figure]:
    timerd.consumer = lambda: partial(_consume, timerd.options["address"])
    figures = workloads.lateness("stub_lateness", 10_000, timerd, size)
    return [it._replace(label=f"{it.label}, for a stub that acks each response") for it in figures]


def long_batches(timerd: Timerd, size: Size) -> list[Figure]:
    timers = load.timers(size.count(400_000))
    operations = [
        {"schedule": {"id": id, "callback": CALLBACK, "delay": {"seconds": int(s)}, "payload": it}}
        for id, s, it in timers
    ]
    batches = [
        pb.BatchRequest(operations=operations[n : n + BATCH_OPERATIONS], request_id=str(n))
        for n in range(0, len(operations), BATCH_OPERATIONS)
    ]
    with grpc.insecure_channel(timerd.options["address"], NO_PROXY) as channel:
        stub = TimerServiceStub(channel)
        with probing(timerd) as late:
            began = time.perf_counter()
            for batch in batches:
                stub.Batch(batch)
            rate = len(timers) / (time.perf_counter() - began)
    workloads.check_pending(timerd, len(timers))
    name = f"Batches of {BATCH_OPERATIONS:,} operations through a stub"
    return [
        Figure("stub_batches", name, rate, "/s"),
        Figure("stub_pause", f"{name}: p99.9 lateness meanwhile", percentile(late, 0.999), "ms"),
    ]
