"""Consumes events in a separate process, and checks that each arrived exactly once."""

import threading
import time
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import NamedTuple

from timerd.bench.processes import BenchError, Child, child
from timerd.bench.system import Consumer, now_us


class Arrivals(NamedTuple):
    """The events that the consumer got, and when."""

    ids: list[str]
    times_ns: Sequence[int]
    payload_bytes: int

    def lateness_ms(self, due_us: dict[str, int], payload_bytes: int) -> list[float]:
        """Each event's lateness, sorted. Raises unless all came once, whole and not early."""
        distinct = set(self.ids)
        if duplicates := len(self.ids) - len(distinct):
            raise BenchError(f"{duplicates:,} events came twice")
        if distinct != due_us.keys():
            missing, unknown = len(due_us.keys() - distinct), len(distinct - due_us.keys())
            raise BenchError(f"{missing:,} events never came, and {unknown:,} were not scheduled")
        if self.payload_bytes != payload_bytes:
            raise BenchError(f"payloads had {self.payload_bytes:,} bytes, not {payload_bytes:,}")
        pairs = zip(self.ids, self.times_ns, strict=True)
        late = sorted([(time_ns // 1000 - due_us[id]) / 1000 for id, time_ns in pairs])
        if late[0] < 0:
            raise BenchError(f"an event came {-late[0]:.3f} ms early by this machine's clock")
        return late


def percentile(ordered: Sequence[float], share: float) -> float:
    return ordered[min(len(ordered) - 1, int(len(ordered) * share))]


class Receiver:
    """Controls the consumer's process."""

    def __init__(self, process: Child) -> None:
        self._process = process

    def start(self, count: int) -> int:
        """Starts consuming, and returns the time of the first request for events."""
        self._process.send(count)
        started_us: int = self._process.receive("the handler to start")
        return started_us

    def wait(self) -> None:
        """Returns once `count` events have come."""
        self._process.receive("the last event")

    def arrivals(self) -> Arrivals:
        self._process.send(None)
        arrivals: Arrivals = self._process.receive("the handler's notes")
        return arrivals


@contextmanager
def receiver(consumer: Consumer) -> Iterator[Receiver]:
    with child(_receive, consumer) as process:
        yield Receiver(process)


def _receive(pipe: Connection, consumer: Consumer) -> None:
    count = pipe.recv()
    ids: list[str] = []
    times_ns = array("q")
    payload_bytes = 0
    clock = time.time_ns

    def handle(id: str, payload: bytes) -> None:
        nonlocal payload_bytes
        times_ns.append(clock())
        ids.append(id)
        payload_bytes += len(payload)
        if len(ids) == count:
            pipe.send(None)

    def consume() -> None:
        try:
            consumer(handle, lambda: pipe.send(now_us()))
        except Exception as error:
            pipe.send(BenchError(f"the consumer failed: {error!r}"))

    # It goes on past `count`, so that an event that comes again is seen.
    threading.Thread(target=consume, daemon=True).start()
    pipe.recv()
    pipe.send(Arrivals(ids, times_ns, payload_bytes))
