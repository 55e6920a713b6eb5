"""The daemon's plain counters as Prometheus text."""

import asyncio
from collections.abc import Iterable, Iterator
from heapq import nsmallest
from itertools import accumulate
from operator import add

from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from timerd.api.access import Grant
from timerd.api.service import Service
from timerd.common.event_loop import yield_to_loop
from timerd.common.units import NEVER, SECOND
from timerd.model.callback import QueueStats
from timerd.model.counters import BOUNDS_US, Counters, Histogram
from timerd.runtime.namespace import Namespace
from timerd.runtime.registry import NamespaceRegistry

# The number of series must not depend on the names that clients choose.
SHOWN_CALLBACKS = 100
_SLICE = 512


async def render(service: Service, grant: Grant) -> bytes:
    """Timers and events are counted, and callbacks named, only where the token may look."""
    namespaces = list(service.server.namespaces.served.values())
    visible = [namespace for namespace in namespaces if grant.covers(namespace.name)]
    service.server.namespaces.alarm.clock.read()
    total = service.server.namespaces.shared.counters
    families = [
        *_of_callbacks(await _most_troubled(visible)),
        *_of_timers(visible, total if grant.everywhere else await _sum_counters(visible)),
        *_of_daemon(service, visible),
        *_of_store(service.server.namespaces),
        *_of_cluster(service),
    ]
    return await asyncio.to_thread(generate_latest, _Snapshot(families))


class _Snapshot(Collector):
    """Gives `generate_latest` the families that were gathered on the event loop."""

    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return [*self._families, *PROCESS_COLLECTOR.collect()]


async def _sum_counters(namespaces: list[Namespace]) -> Counters:
    total = Counters()
    for done, namespace in enumerate(namespaces, 1):
        counters = namespace.engine.counters
        total.scheduled += counters.scheduled
        for outcome, count in counters.outcomes.items():
            total.outcomes[outcome] += count
        for kind, histogram in total.lateness.items():
            total.attempts[kind] += counters.attempts[kind]
            histogram.sum_us += counters.lateness[kind].sum_us
            histogram.counts = list(map(add, histogram.counts, counters.lateness[kind].counts))
        if done % _SLICE == 0:
            await yield_to_loop()
    return total


def _of_timers(namespaces: list[Namespace], counters: Counters) -> Iterator[Metric]:
    gauges = [namespace.engine.gauges() for namespace in namespaces]
    in_flight = sum(each.in_flight for each in gauges)
    paused = sum(each.paused for each in gauges)
    states = {
        "waiting": max(0, sum(each.timers for each in gauges) - in_flight - paused),
        "in_flight": in_flight,
        "paused": paused,
        "dead": sum(each.dead_letters for each in gauges),
    }
    yield _gauge("timers", "Timers by state, and dead letters.", states, "state")
    lateness = "From when an event was due, or stored if later, to its first attempt leaving."
    yield _histogram("lateness", lateness, counters.lateness, "kind")
    yield _counter("scheduled", "Timers stored.", counters.scheduled)
    yield _counter("attempts", "Attempts sent.", counters.attempts, "kind")
    outcomes = {outcome.name.lower(): count for outcome, count in counters.outcomes.items()}
    yield _counter("outcomes", "How attempts and events ended.", outcomes, "outcome")
    subscribers = len(set().union(*[namespace.streams for namespace in namespaces]))
    yield _gauge("subscribers", "Open subscriptions.", subscribers)


def _of_daemon(service: Service, namespaces: list[Namespace]) -> Iterator[Metric]:
    server = service.server
    alarm, budget = server.namespaces.alarm, server.namespaces.shared.budget
    refusals = {code.name: count for code, count in server.refusals.items()}
    yield _counter("refusals", "Calls and operations refused.", refusals, "code")
    yield _histogram("wakeup_lag", "How late the daemon's own alarm woke it.", alarm.lag)
    yield _counter("clock_steps", "Steps of the system clock of a second or more.", alarm.steps)
    yield _gauge("clock_held", "1 while a step of over a day holds firing.", alarm.clock.held)
    yield _gauge("memory_used_bytes", "What counts towards --max-memory.", budget.used)
    yield _gauge("memory_full_ratio", "At 1, new timers are refused.", budget.fullness)
    yield _gauge("memory_limit_bytes", "--max-memory.", budget.limit)
    yield _gauge("namespaces", "Namespaces served.", len(namespaces))
    yield _gauge("ready", "1 while /readyz answers 200.", service.ready)
    yield _gauge("paused", "1 if started with --paused.", server.paused)
    yield _gauge("build_info", "The version.", {server.version: 1}, "version")


def _of_store(registry: NamespaceRegistry) -> Iterator[Metric]:
    committer, checkpointer = registry.committer, registry.checkpointer
    yield _histogram("commit", "Time to write and sync one commit.", committer.durations)
    yield _gauge("journal_bytes", "Size of the records not yet checkpointed.", committer.tail_bytes)
    yield _gauge("store_failing", "1 while commits or checkpoints fail.", registry.failing)
    yield _gauge("store_damaged", "1 once damage has been found.", committer.store.damaged)
    yield _counter("store_errors", "Commits that failed.", committer.errors)
    yield _gauge("store_bytes", "Size of the whole store on disk.", registry.store_bytes)
    if (room := registry.disk_room_bytes) is not None:
        yield _gauge("disk_room_bytes", "At 0, new timers are refused.", room)
    finished, slowed_s = 0, 0.0
    if checkpointer:
        finished, slowed_s = checkpointer.finished, checkpointer.throttled_s
        limit, lag_s = checkpointer.tail_limit, checkpointer.lag_s
        yield _gauge("journal_limit_bytes", "Producers are slowed from half of this.", limit)
        yield _gauge("checkpoint_lag_seconds", "Age of the oldest record not checkpointed.", lag_s)
        yield _histogram("checkpoint", "Time that one checkpoint took.", checkpointer.durations)
    yield _counter("compactions", "Checkpoints finished.", finished)
    yield _counter("throttled_seconds", "Time that producers waited for checkpoints.", slowed_s)


def _of_cluster(service: Service) -> Iterator[Metric]:
    for name, text, value in service.server.cluster.figures() if service.server.cluster else ():
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        yield kind(f"timerd_cluster_{name}", text, value)


async def _most_troubled(namespaces: list[Namespace]) -> list[tuple[Namespace, QueueStats]]:
    """Overdue queues first, and among them paused ones last, as they are overdue on purpose."""

    def trouble(pair: tuple[Namespace, QueueStats]) -> tuple[int, int, str, str]:
        namespace, queue = pair
        oldest_us, name = queue.oldest_due_us, queue.callback.name
        if oldest_us is not None and not queue.callback.paused:
            return oldest_us, 0, namespace.name, name
        return NEVER, -queue.dead_letters - (oldest_us is not None), namespace.name, name

    found: list[tuple[Namespace, QueueStats]] = []
    for namespace in namespaces:
        for queue in filter(
            None, map(namespace.engine.queue_stats, namespace.engine.queue_names())
        ):
            found.append((namespace, queue))
            if len(found) >= _SLICE:
                found = nsmallest(SHOWN_CALLBACKS, found, key=trouble)
                await yield_to_loop()
    return nsmallest(SHOWN_CALLBACKS, found, key=trouble)


def _of_callbacks(queues: list[tuple[Namespace, QueueStats]]) -> list[Metric]:
    oldest, subscribers, dead_letters, paused, stalled = families = [
        GaugeMetricFamily(f"timerd_callback_{name}", text, labels=["namespace", "callback"])
        for name, text in {
            "oldest_due_timestamp_seconds": "When the oldest event that waits fell due.",
            "subscribers": "Open subscriptions of the callback.",
            "dead_letters": "Dead letters of the callback.",
            "paused": "1 if the callback is paused.",
            "stalled": "1 while its due timers wait to be read from the store.",
        }.items()
    ]
    for namespace, queue in queues:
        labels = [namespace.name, queue.callback.name]
        if queue.oldest_due_us is not None:
            oldest.add_metric(labels, queue.oldest_due_us / SECOND)
        subscribers.add_metric(labels, queue.subscribers)
        dead_letters.add_metric(labels, queue.dead_letters)
        paused.add_metric(labels, queue.callback.paused)
        stalled.add_metric(labels, namespace.engine.is_stalled(queue.callback.name))
    return list(families)


def _gauge(name: str, text: str, values: float | dict[str, int], label: str = "") -> Metric:
    return _filled(GaugeMetricFamily(f"timerd_{name}", text, labels=label.split()), values)


def _counter(name: str, text: str, values: float | dict[str, int], label: str = "") -> Metric:
    return _filled(CounterMetricFamily(f"timerd_{name}", text, labels=label.split()), values)


def _filled(
    family: GaugeMetricFamily | CounterMetricFamily, values: float | dict[str, int]
) -> Metric:
    for label, value in values.items() if isinstance(values, dict) else [("", values)]:
        family.add_metric([label], value)
    return family


def _histogram(
    name: str, text: str, histograms: Histogram | dict[str, Histogram], label: str = ""
) -> Metric:
    family = HistogramMetricFamily(f"timerd_{name}_seconds", text, labels=label.split())
    bounds = [*(str(bound_us / SECOND) for bound_us in BOUNDS_US), "+Inf"]
    for value, one in histograms.items() if isinstance(histograms, dict) else [("", histograms)]:
        buckets = list(zip(bounds, accumulate(one.counts), strict=True))
        family.add_metric([value], buckets, one.sum_us / SECOND)
    return family
