"""The work that each queue is timed on."""

import random
from collections import Counter
from collections.abc import Callable
from time import perf_counter_ns

from benchmarks.designs.queues import TICK_US, Queue
from timerd.common.units import MINUTE

OPERATIONS = ("schedule", "reset", "cancel", "expire")
HORIZON_US = MINUTE
_LEAST_TIMERS = 3000  # small sizes are repeated until this many have been timed
_LINEAR_STEPS = 5_000_000  # a list is timed on a sample of operations that walks about this far


def measure(design: type[Queue], size: int) -> dict[str, float]:
    """Microseconds a timer for each operation, and the longest single call in milliseconds.

    Schedules `size` timers over the next minute, resets each, cancels half, and expires the
    rest, waking in each millisecond in which one is due.
    """
    rng = random.Random(size)
    spent_ns, done = Counter(), Counter()
    longest_ns = 0

    def timed(operation: str, call: Callable, *columns: list) -> list:
        nonlocal longest_ns
        results, total_ns = [], 0
        for arguments in zip(*columns, strict=True):
            began_ns = perf_counter_ns()
            result = call(*arguments)
            took_ns = perf_counter_ns() - began_ns
            results.append(result)
            total_ns += took_ns
            if took_ns > longest_ns:
                longest_ns = took_ns
        spent_ns[operation] += total_ns
        done[operation] += sum(map(len, results)) if operation == "expire" else len(results)
        return results

    def deadlines(count: int) -> list[int]:
        return rng.choices(range(HORIZON_US), k=count)

    sample = min(size, max(10, _LINEAR_STEPS // size)) if design.linear else size
    for _ in range(max(1, _LEAST_TIMERS // size)):
        queue = design()
        # Latest first, each goes to the front of a list in one step.
        timers = [queue.schedule(us) for us in sorted(deadlines(size - sample), reverse=True)]
        timers += timed("schedule", queue.schedule, deadlines(sample))
        rng.shuffle(timers)
        timers[:sample] = timed("reset", queue.reset, timers[:sample], deadlines(sample))
        rng.shuffle(timers)
        timed("cancel", queue.cancel, timers[size // 2 :])
        ticks = sorted({timer.due_us // TICK_US + 1 for timer in timers[: size // 2]})
        timed("expire", queue.expire, [tick * TICK_US for tick in ticks])
    figures = {f"{name}_us": spent_ns[name] / done[name] / 1000 for name in OPERATIONS}
    return figures | {"longest_call_ms": longest_ns / 1e6}
