"""Generates the timers of a workload, the same for every system under test."""

import base64
import functools
import gc
import random
from typing import NamedTuple

Timer = tuple[str, float, bytes]  # id, delay in seconds, payload

HOUR_S = 3600
_PAYLOADS = 4096


class Size(NamedTuple):
    """Scales the counts and the durations of the workloads."""

    counts: float = 1.0
    durations: float = 1.0

    def count(self, full: int) -> int:
        return max(10, round(full * self.counts))

    def seconds(self, full: float) -> float:
        return full * self.durations


FULL = Size()
QUICK = Size(0.01, 0.1)


@functools.lru_cache(maxsize=8)
def timers(count: int, earliest_s: float = HOUR_S, latest_s: float = 24 * HOUR_S) -> list[Timer]:
    """Random UUIDs and delays, with payloads of median 64 bytes: 1 in 100 has over 400."""
    rng = random.Random(f"{count} {earliest_s} {latest_s}")
    sizes = (min(4096, round(rng.lognormvariate(4.16, 0.8))) for _ in range(_PAYLOADS))
    payloads = [base64.b64encode(rng.randbytes(size))[:size] for size in sizes]
    made = []
    for payload in rng.choices(payloads, k=count):
        x = rng.randbytes(16).hex()  # uuid.UUID takes five times as long
        uuid = f"{x[:8]}-{x[8:12]}-4{x[13:16]}-a{x[17:20]}-{x[20:]}"
        made.append((uuid, earliest_s + (latest_s - earliest_s) * rng.random(), payload))
    gc.freeze()  # or the collector's passes over them would count as a client's time
    return made
