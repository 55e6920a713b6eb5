"""Unmapping memory blocks the event loop, so an eviction must do it a little at a time."""

from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context

import psutil

from tests.core.rig import START_US, Rig
from timerd.common.units import DAY, MIB
from timerd.model.options import IfExists, ScheduleOptions, TimerOptions


def freed_by_each_step():
    rig, process = Rig(), psutil.Process()
    options = [ScheduleOptions(TimerOptions("jobs").interned(), IfExists.FAIL)]
    for batch in range(120):
        ids = [f"{batch}-{n:032}" for n in range(1_000)]
        rig.engine.schedule(options, ids, [START_US + DAY] * len(ids), [it.encode() for it in ids])
        rig.commit()
    rig.engine.begin_checkpoint()
    sizes = [process.memory_info().rss for _ in rig.engine.end_checkpoint(0)]
    sizes.append(process.memory_info().rss)
    return [before - after for before, after in pairwise(sizes)]


def test_no_step_of_an_eviction_frees_most_of_the_window():
    # In a new process, where no earlier test has left holes in the memory.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        freed = pool.submit(freed_by_each_step).result()
    assert sum(freed) > 12 * MIB
    assert max(freed) < sum(freed) / 2
