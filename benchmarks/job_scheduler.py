"""JobScheduler against APScheduler in memory: python -m benchmarks.job_scheduler."""

import json
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from statistics import median, quantiles

import click
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.date import DateTrigger
from rich.console import Console
from rich.table import Table

from timerd import JobScheduler

WORKERS = 4
STEADY_RATE = 5000

# Takes a task and its deadline on time.time(), and returns a function that cancels it.
Add = Callable[[Callable[[], object], float], Callable[[], object]]


@contextmanager
def ours() -> Iterator[Add]:
    with JobScheduler(WORKERS) as scheduler:
        yield lambda task, at: partial(
            scheduler.cancel, scheduler.schedule(task, (at - time.time()) * 1000)
        )


@contextmanager
def apscheduler() -> Iterator[Add]:
    scheduler = BackgroundScheduler(
        executors={"default": ThreadPoolExecutor(WORKERS)},
        job_defaults={"misfire_grace_time": None},  # by default it drops a run that is 1 s late
        timezone=UTC,
    )
    scheduler.start()
    try:
        yield (
            lambda task, at: (
                scheduler.add_job(task, DateTrigger(datetime.fromtimestamp(at, UTC), UTC)).remove
            )
        )
    finally:
        scheduler.shutdown()


def lateness(add: Add, offsets: list[float], lead_s: float) -> list[float]:
    """Runs a task at each offset from a start that is `lead_s` away."""
    late: list[float] = []
    done = threading.Event()

    def run(at: float) -> None:
        late.append(time.time() - at)
        if len(late) == len(offsets):
            done.set()

    start = time.time() + lead_s
    for offset in offsets:
        add(partial(run, start + offset), start + offset)
    if time.time() > start:
        raise click.ClickException("the first job fell due before all were scheduled: run again")
    done.wait()
    return late


def measure(scheduler: Callable, jobs: int) -> dict[str, float]:
    rng = random.Random(0)
    deadlines = [time.time() + rng.uniform(600, 3600) for _ in range(jobs)]
    with scheduler() as add:
        began = time.perf_counter()
        cancels = [add(lambda: None, at) for at in deadlines]
        schedule_s = time.perf_counter() - began
        began = time.perf_counter()
        for cancel in cancels:
            cancel()
        cancel_s = time.perf_counter() - began
        lead_s = 0.3 + 3 * schedule_s
        burst = lateness(add, [0.0] * jobs, lead_s)
        steady = lateness(add, [n / STEADY_RATE for n in range(jobs)], lead_s)
    percentiles = quantiles(steady, n=100)
    return {
        "scheduled_per_s": jobs / schedule_s,
        "cancelled_per_s": jobs / cancel_s,
        "burst_per_s": jobs / max(burst),
        "p50_lateness_ms": percentiles[49] * 1000,
        "p99_lateness_ms": percentiles[98] * 1000,
    }


@click.command(help=f"{__doc__} Lateness is taken at {STEADY_RATE:,} jobs a second.")
@click.option("--jobs", type=click.IntRange(100), default=10_000, show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def main(jobs: int, repeats: int, as_json: bool) -> None:
    rounds = [(measure(ours, jobs), measure(apscheduler, jobs)) for _ in range(repeats)]
    mine, theirs = (
        {name: median(figures[name] for figures in side) for name in side[0]}
        for side in zip(*rounds, strict=True)
    )
    ratios = {name: mine[name] / theirs[name] for name in mine}
    if as_json:
        results = {"timerd": mine, "apscheduler": theirs, "ratio": ratios}
        click.echo(json.dumps({"jobs": jobs, "repeats": repeats, **results}))
        return
    table = Table("", "JobScheduler", "APScheduler", "ratio", title=f"Medians, {jobs:,} jobs")
    for name, ratio in ratios.items():
        style = ",.3f" if name.endswith("_ms") else ",.0f"
        table.add_row(name, f"{mine[name]:{style}}", f"{theirs[name]:{style}}", f"{ratio:.3g}")
    Console().print(table)


if __name__ == "__main__":
    main()
