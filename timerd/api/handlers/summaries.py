"""Sums up the namespaces that this daemon serves, for `Stats`."""

from heapq import nsmallest
from itertools import count
from typing import NamedTuple

from timerd.api import paging
from timerd.api.call import Call
from timerd.api.wire import times
from timerd.common.event_loop import yield_to_loop
from timerd.common.units import NEVER
from timerd_client.v1 import timers_pb2 as pb

_SLICE = 256  # namespaces and queues


class _Summary(NamedTuple):
    """The counts of one namespace."""

    name: str
    oldest_due_us: int
    timers: int
    in_flight: int
    dead_letters: int


async def add_summaries(call: Call, request: pb.StatsRequest, response: pb.StatsResponse) -> None:
    size, text = paging.page_size(request.summaries), request.name_contains.lower()
    worst: list[_Summary] = []
    total, first_us, steps = response.total, NEVER, count(1)

    async def take_turns() -> None:
        if next(steps) % _SLICE == 0:
            await yield_to_loop()

    for name, namespace in list(call.server.namespaces.served.items()):
        await take_turns()
        if not (text in name.lower() and call.grant.covers(name)):
            continue
        engine, oldest_us = namespace.engine, NEVER
        for queue_name in engine.queue_names():
            await take_turns()
            queue = None if namespace.closed else engine.queue_stats(queue_name)
            if queue and queue.oldest_due_us is not None and not queue.callback.paused:
                oldest_us = min(oldest_us, queue.oldest_due_us)
        if namespace.closed or engine.idle:
            continue
        gauges, first_us = engine.gauges(), min(first_us, oldest_us)
        total.timers += gauges.timers
        total.in_flight += gauges.in_flight
        total.dead_letters += gauges.dead_letters
        worst.append(
            _Summary(name, oldest_us, gauges.timers, gauges.in_flight, gauges.dead_letters)
        )
        if len(worst) > 2 * size:
            worst = nsmallest(size, worst, key=_rank)
    if first_us < NEVER:
        times.set_us(total.oldest_due, first_us)
    for it in nsmallest(size, worst, key=_rank):
        shown = response.summaries.add(
            name=it.name, timers=it.timers, in_flight=it.in_flight, dead_letters=it.dead_letters
        )
        if it.oldest_due_us < NEVER:
            times.set_us(shown.oldest_due, it.oldest_due_us)


def _rank(it: _Summary) -> tuple[int, int, int, str]:
    return it.oldest_due_us, -it.dead_letters, -it.timers, it.name
