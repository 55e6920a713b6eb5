"""Lateness on a disk whose syncs take 5 ms."""

import subprocess
from pathlib import Path

from benchmarks.peers.programs import program
from timerd.bench import load, workloads
from timerd.bench.figures import Figure
from timerd.bench.load import Size
from timerd.bench.processes import BenchError
from timerd.bench.system import System

DELAY_US = 5000


def environment(folder: Path) -> dict[str, str]:
    """The variables that slow a server's syncs, by a library that is built in `folder`."""
    library, source = folder / "slow_sync.so", Path(__file__).with_suffix(".c")
    flags = ["-shared", "-fPIC", f"-DDELAY_US={DELAY_US}"]
    subprocess.run([program("cc"), *flags, "-o", library, source], check=True)
    return {"LD_PRELOAD": str(library)}


def lateness(system: System, size: Size) -> list[Figure]:
    if workloads.threads_rate(system, iter(load.timers(20)), 1, 1) > 1e6 / DELAY_US:
        raise BenchError("calls were answered sooner than a slowed sync allows")
    *_, p99 = workloads.lateness("slow_sync", 1_000, system, size)
    return [p99._replace(label=f"{p99.label}, when a sync takes 5 ms")]
