"""Lateness at 1,000 events a second, for as long as some other work takes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

from timerd.bench.processes import BenchError, child
from timerd.bench.subject import Timerd, instant
from timerd.bench.system import now_us
from timerd_client import Client, NewTimer

CALLBACK = "probe"
SERIES = 100
EVERY_US = 100_000


@contextmanager
def probing(timerd: Timerd) -> Iterator[list[float]]:
    """After the block, the list holds the lateness of each event in ms, in order of size."""
    late: list[float] = []
    with child(_note, timerd.options) as handler:
        handler.receive("the probe's subscription")
        start_us = now_us() + EVERY_US
        timerd.client.schedule_many(
            NewTimer(
                CALLBACK,
                id=f"probe-{n}",
                at=instant(start_us + n * EVERY_US // SERIES),
                every=EVERY_US / 1e6,
                catch_up=True,  # a pause must show in every run that it held up
                max_concurrent=100,
            )
            for n in range(SERIES)
        )
        time.sleep(EVERY_US / 1e6)
        yield late
        timerd.client.schedule(CALLBACK, id="end", after=0)
        runs = handler.receive("the probe's notes")
    for n in range(SERIES):
        timerd.client.cancel(f"probe-{n}")
    deadlines = sorted(deadline_us for deadline_us, _ in runs)
    step_us = EVERY_US // SERIES
    if not runs or deadlines != list(range(start_us, start_us + len(runs) * step_us, step_us)):
        raise BenchError("a run of the probe was skipped or doubled")
    late += sorted((came_us - deadline_us) / 1000 for deadline_us, came_us in runs)
    if late[0] < 0:
        raise BenchError(f"an event came {-late[0]:.3f} ms early")


def _note(pipe: Connection, options: dict[str, Any]) -> None:
    runs = []
    with Client(**options) as client:
        events = client.subscribe(CALLBACK)
        pipe.send(None)
        for event in events:
            came_us = now_us()
            event.ack()
            if event.timer_id == "end":
                break
            runs.append((event.deadline_us, came_us))
    pipe.send(runs)
