"""Steady work for a cluster, through plain stubs, and a check of what came of it.

Each namespace has a producer that goes round the nodes, as behind a load balancer, and a
subscriber on every node. All that they see is recorded, and held against the promises.
"""

import itertools
import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import grpc

from tests.harness import seconds, until
from tests.helpers.cluster import within
from timerd_client.v1 import timers_pb2 as pb

CALLBACK = "load"
_PAUSE_S = 0.12
_DELAYS_S = (0, _PAUSE_S, 0.4)  # the second races its cancel
_TRANSIENT = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
)


_loads = itertools.count()


class Delivery(NamedTuple):
    """An event as a subscriber received it."""

    timer_id: str
    event_id: str
    at_us: int


@dataclass
class History:
    """What one namespace's clients were told, to check against the promises."""

    deadlines_us: dict = field(default_factory=dict)  # of the timers that were confirmed
    cancels: dict = field(default_factory=dict)
    deliveries: list = field(default_factory=list)

    def owed(self):
        """NOT_FOUND means that the timer had fired. TOO_LATE leaves that open."""
        excused = (pb.CANCEL_OUTCOME_CANCELLED, pb.CANCEL_OUTCOME_TOO_LATE)
        fired = {delivery.timer_id for delivery in self.deliveries[:]}
        return [
            t for t in self.deadlines_us if t not in fired and self.cancels.get(t) not in excused
        ]

    def repeats(self):
        return len(self.deliveries) - len({delivery.timer_id for delivery in self.deliveries})

    def broken_promises(self):
        broken = [f"{timer_id} was lost" for timer_id in self.owed()]
        ids_of_timer, timers_of_id = defaultdict(set), defaultdict(set)
        for timer_id, event_id, at_us in self.deliveries:
            ids_of_timer[timer_id].add(event_id)
            timers_of_id[event_id].add(timer_id)
            if at_us < self.deadlines_us[timer_id]:
                broken.append(f"{timer_id} was early")
            if self.cancels.get(timer_id) == pb.CANCEL_OUTCOME_CANCELLED:
                broken.append(f"{timer_id} fired though cancelled")
        broken += [f"{t} changed its event id" for t, ids in ids_of_timer.items() if len(ids) > 1]
        return broken + [f"{e} was used twice" for e, ts in timers_of_id.items() if len(ts) > 1]


class Load:
    """Keeps producers and subscribers busy in a block, and checks the promises as it ends."""

    def __init__(self, nodes, namespaces):
        self.histories = {name: History() for name in namespaces}
        self._nodes = nodes
        self._number = next(_loads)  # several may use one cluster in turn
        self._producing, self._consuming = True, True
        self._streams = []
        self._opening = threading.Lock()
        self._threads = ThreadPoolExecutor(len(namespaces) * (len(nodes) + 1))
        self._producers = [self._threads.submit(self._produce, name) for name in namespaces]
        self._consumers = [
            self._threads.submit(self._consume, node, name) for node in nodes for name in namespaces
        ]

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        try:
            if kind is None:
                self._check()
        finally:
            with self._opening:
                self._producing = self._consuming = False
            for stream in self._streams:
                stream.cancel()
            self._threads.shutdown()

    def await_progress(self):
        """Waits until, in each namespace, a timer that is scheduled from now on has fired."""
        for history in self.histories.values():
            self._await_new_delivery(history, set(history.deadlines_us))

    def _await_new_delivery(self, history, old):
        def delivered():
            self._raise_faults()
            return any(delivery.timer_id not in old for delivery in history.deliveries[-100:])

        until(delivered, "a delivery")

    def _raise_faults(self):
        for worker in self._producers + self._consumers:
            if worker.done():
                worker.result()

    def _check(self):
        self.await_progress()
        self._producing = False
        for producer in self._producers:
            producer.result()
        for name, history in self.histories.items():
            until(lambda name=name: self._is_empty(name), f"the last timers of {name}")
            self._raise_faults()
            assert history.broken_promises() == []
            assert pb.CANCEL_OUTCOME_CANCELLED in history.cancels.values()

    def _is_empty(self, name):
        request = pb.ListRequest(callback=CALLBACK)
        return not self._call("List", request, name, itertools.cycle(self._nodes)).timers

    def _call(self, method, request, name, turns):
        while self._consuming:
            try:
                return getattr(next(turns).rpc, method)(request, **within(name) | {"timeout": 0.5})
            except grpc.RpcError as error:
                if error.code() not in _TRANSIENT:
                    raise
                time.sleep(_PAUSE_S)
        return None

    def _produce(self, name):
        history, chance, turns = (
            self.histories[name],
            random.Random(name),
            itertools.cycle(self._nodes),
        )
        doomed = []
        for number in itertools.count():
            request = pb.BatchRequest(request_id=f"{self._number}-{number}")
            ids = [f"{request.request_id}-{place}" for place in range(10 * self._producing)]
            for place, timer_id in enumerate(ids):
                # The first never ends but by its cancel, so one that comes back is left over.
                delay = seconds(chance.choice(_DELAYS_S) if place else 3600)
                request.operations.add().schedule.MergeFrom(
                    pb.ScheduleRequest(id=timer_id, callback=CALLBACK, delay=delay)
                )
            for timer_id in doomed:
                request.operations.add().cancel.id = timer_id
            if response := self._call("Batch", request, name, turns):
                for timer_id, result in zip(ids + doomed, response.results, strict=True):
                    # A resend that took effect twice would be ALREADY_EXISTS.
                    assert not result.HasField("error"), result
                    if result.HasField("cancel"):
                        history.cancels[timer_id] = result.cancel.outcome
                    else:
                        history.deadlines_us[timer_id] = result.schedule.deadline.ToMicroseconds()
            if not (doomed := ids[:4]):
                return
            time.sleep(_PAUSE_S)

    def _consume(self, node, name):
        deliveries = self.histories[name].deliveries
        request = pb.SubscribeRequest(callbacks=[CALLBACK], ack_timeout=seconds(4))
        while True:
            with self._opening:
                if not self._consuming:
                    return
                stream = node.rpc.Subscribe(request, metadata=within(name)["metadata"])
                self._streams.append(stream)
            try:
                for response in stream:
                    if events := response.events:
                        at_us = time.time_ns() // 1000
                        deliveries += [Delivery(e.timer_id, e.id, at_us) for e in events]
                        ack = pb.AckRequest(receipts=[event.receipt for event in events])
                        self._call("Ack", ack, name, itertools.cycle([node, *self._nodes]))
            except grpc.RpcError as error:
                if error.code() not in _TRANSIENT:
                    raise
            time.sleep(_PAUSE_S)
