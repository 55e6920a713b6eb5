"""timerd and its peers, side by side: python -m benchmarks."""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click

from benchmarks import endurance, floor, keys, results, series, slow_sync, steady, stubs
from benchmarks.arguments import Names
from benchmarks.native import cases as native
from benchmarks.peers.programs import program
from benchmarks.results import OURS, RELEASED, Rows
from timerd.bench import figures, load, workloads
from timerd.bench.figures import Figure, number
from timerd.bench.load import Size
from timerd.bench.processes import BenchError, prepare_process
from timerd.bench.subject import Timerd
from timerd.bench.system import System
from timerd.bench.workloads import MILLION, WORKLOADS
from timerd_client import TimerdError

FIXED_WINDOW = 256


class Peer(NamedTuple):
    """A system to compare timerd with, and what it needs to run."""

    path: str  # imported on use, so that a run needs only the libraries of its own peers
    needs: str | None = None
    once: bool = False  # it is there for context, and too slow to repeat


PEERS = {
    "redis": Peer("redis_recipe:RedisRecipe", "redis-server"),
    RELEASED: Peer("released:Released"),
    "beanstalkd": Peer("beanstalk:Beanstalk", "beanstalkd"),
    "celery": Peer("celery_eta:CeleryEta", "redis-server", once=True),
    "apscheduler": Peer("apscheduler_sqlite:ApschedulerSqlite", once=True),
}


class Case(NamedTuple):
    """A workload, and the peers that run it too."""

    run: Callable[[Any, Size], list[Figure]]
    peers: tuple[str, ...] = ()
    once: bool = False  # it takes minutes
    counted: bool = False  # a slow peer gets fewer timers in it
    prepare: Callable[[Any, Path], None] | None = None  # the system, with a folder for scratch


def fixed_window(timerd: Timerd, size: Size) -> list[Figure]:
    timerd.max_in_flight = FIXED_WINDOW
    (figure,) = workloads.burst("burst_fixed", 100_000, timerd, size)
    return [figure._replace(label=f"{figure.label}, with max_in_flight={FIXED_WINDOW}")]


def overlapped(system: Any, size: Size) -> list[Figure]:
    system.bulk = getattr(system, "bulk_overlapped", system.bulk)  # timerd's always is
    (figure,) = workloads.bulk(system, size)
    label = f"{figure.label}, with Redis's batches overlapped by hand"
    return [figure._replace(key="bulk_overlapped", label=label)]


def with_slow_sync(delay_ms: int, name: str) -> Case:
    measure = partial(slow_sync.measure, delay_ms, WORKLOADS[name])
    return Case(measure, REDIS, prepare=partial(slow_sync.slow_down, delay_ms))


ALL, REDIS = tuple(name for name in PEERS if name != RELEASED), ("redis",)
NATIVE = (*REDIS, RELEASED)
CASES = {
    "sequence": Case(WORKLOADS["sequence"], ALL),
    "concurrent": Case(WORKLOADS["concurrent"], ALL),
    "bulk": Case(WORKLOADS["bulk"], ALL, counted=True),
    "lateness-1k": Case(WORKLOADS["lateness-1k"], ("redis", "beanstalkd", "apscheduler")),
    "lateness-10k": Case(WORKLOADS["lateness-10k"], REDIS),
    "burst": Case(WORKLOADS["burst"], ALL, counted=True),
    "burst-1m": Case(partial(workloads.burst, "burst_1m", MILLION), REDIS),
    "million": Case(WORKLOADS["million"], REDIS),
    "native-sequence": Case(native.sequence, NATIVE),
    "native-concurrent": Case(native.concurrent, NATIVE),
    "native-ids": Case(native.with_ids, NATIVE, prepare=native.require_token),
    "native-batches": Case(native.batches, NATIVE),
    "native-columns": Case(native.columns, NATIVE),
    "native-json": Case(native.as_json, (RELEASED,)),
    "steady-1k": Case(partial(steady.lateness, "steady_1k", 1_000), REDIS),
    "steady-10k": Case(partial(steady.lateness, "steady_10k", 10_000), REDIS),
    "sync-1ms-sequence": with_slow_sync(1, "sequence"),
    "sync-1ms-concurrent": with_slow_sync(1, "concurrent"),
    "sync-1ms-lateness": with_slow_sync(1, "lateness-10k"),
    "slow-sync": with_slow_sync(5, "lateness-1k"),
    "bulk-overlapped": Case(overlapped, REDIS),
    "burst-fixed": Case(fixed_window),
    "keys-burst": Case(keys.burst),
    "keys-blocked": Case(keys.blocked, once=True, prepare=keys.limit_memory),
    "stub-lateness": Case(stubs.lateness),
    "stub-batches": Case(stubs.long_batches),
    "busy": Case(endurance.busy, once=True),
    "idle": Case(endurance.idle, once=True),
    "series": Case(series.every, once=True),
    "cron": Case(series.cron),
    "rrule": Case(series.rrule, once=True),
    "keepalive": Case(endurance.keepalive, once=True),
}
GROUPS = {
    "versus": [*WORKLOADS, "burst-1m"],
    "native": [name for name in CASES if name.startswith("native")],
    "alone": [name for name, case in CASES.items() if not case.peers],
}


class Run:
    """Runs cases on each system in turn, and collects their figures and failures."""

    def __init__(self, size: Size, parent: Path | None, peers: list[str]) -> None:
        self.size, self.parent = size, parent
        self.rows: Rows = {}
        self.failures: list[str] = []
        self._systems: dict[str, Callable[[Path | None], System]] = {OURS: Timerd}
        for name in peers:
            if needs := PEERS[name].needs:
                program(needs)
            try:
                self._systems[name] = resolve_name(f"benchmarks.peers.{PEERS[name].path}")
            except ImportError as error:
                raise BenchError(f"{name} needs {error.name}: pip install '.[bench]'") from None

    def round(self, name: str, repeat: int) -> None:
        case = CASES[name]
        peers = [it for it in case.peers if it in self._systems and not (repeat and PEERS[it].once)]
        # The order turns round, so that a drift of the machine favours nobody.
        for system in [OURS, *peers][:: -1 if repeat % 2 else 1]:
            began = time.monotonic()
            try:
                measured = self._measure(name, system)
            except (BenchError, TimerdError) as error:
                self.failures.append(f"{name} on {system}: {error}")
                click.echo(f"FAILED {self.failures[-1]}", err=True)
                continue
            shown = "  ".join(f"{it.key}={number(it.value, it.unit)}" for it in measured)
            click.echo(f"{time.monotonic() - began:5.1f} s  {system:<12}{shown}", err=True)

    def _measure(self, name: str, system_name: str) -> list[Figure]:
        case, system = CASES[name], self._systems[system_name](self.parent)
        with TemporaryDirectory() as scratch:
            if case.prepare:
                case.prepare(system, Path(scratch))
            os.sync()  # or this one would wait for what the last left unwritten
            with system:
                measured = case.run(system, self.size)
        if (name, system_name) == ("sequence", OURS):
            measured += floor.measure(self.parent, self.size)
            share = 100 * measured[0].value / measured[-1].value
            measured.append(
                Figure("of_floor", "Single calls in sequence, of the floor", share, "%")
            )
        for figure in measured:
            row = results.add(self.rows, system_name, figure)
            if case.counted and system.most < System.most:
                row.setdefault("smaller", {})[system_name] = system.most
        return measured


@click.command(
    help=f"{__doc__}\n\nCases: {', '.join(CASES)}. Groups: versus (against peers), native, alone."
)
@click.option("--only", type=Names(*CASES, *GROUPS), help="Cases and groups, with commas between.")
@click.option(
    "--peers",
    type=Names(*PEERS, "none"),
    default=",".join(PEERS),
    show_default=True,
    help="With commas between, or none.",
)
@click.option(
    "--repeats",
    type=click.IntRange(1),
    default=3,
    show_default=True,
    help="Celery and APScheduler run once, and so do the long cases unless --only names them.",
)
@click.option("--quick", is_flag=True, help="A hundredth of the timers, for a tenth of the time.")
@click.option(
    "--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the counts."
)
@click.option(
    "--dir",
    "parent",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Make the data folders here.",
)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"Put the rows into this file. At full size: {results.FOLDER / 'peers.json'}.",
)
def main(
    only: list[str] | None,
    peers: list[str],
    repeats: int,
    quick: bool,
    scale: float,
    parent: Path | None,
    save: Path | None,
) -> None:
    prepare_process()
    names = dict.fromkeys(name for it in only or CASES for name in GROUPS.get(it, [it]))
    size = load.QUICK if quick else load.FULL
    size = size._replace(counts=size.counts * scale)
    if size == load.FULL:
        save = save or results.FOLDER / "peers.json"
    try:
        run = Run(size, parent, [it for it in peers if any(it in CASES[n].peers for n in names)])
    except BenchError as error:
        raise click.ClickException(f"{error} (or leave it out of --peers)") from None
    for repeat in range(repeats):
        for name in names:
            if not (repeat and CASES[name].once and name not in (only or ())):
                run.round(name, repeat)
                if save:
                    results.save(save, figures.machine(parent), run.rows)
    results.show(*results.tables(run.rows))
    if run.failures:
        raise click.ClickException("; ".join(run.failures))


if __name__ == "__main__":
    main()
