"""More timers than memory holds: python -m benchmarks.capacity. Needs Linux."""

import json
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import click

from benchmarks.arguments import Names
from benchmarks.capacity import labels, parts
from benchmarks.capacity.parts import Figures
from benchmarks.capacity.population import Population
from benchmarks.capacity.subjects import OnPostgres, OnSqlite
from timerd.bench.figures import machine, number
from timerd.bench.processes import prepare_process

STORES = {"sqlite": OnSqlite, "postgres": OnPostgres}
LIMITED = ("--max-memory", "1GiB")
Part = Callable[[OnSqlite, Population], Figures]

HELP = f"""{__doc__}

Each load has a daemon of its own, in TMPDIR. Naming a load runs the load alone, and naming one of
its parts runs the load and that part. Ids and deadlines are random, and payloads have 64 bytes.

\b
load      N timers that are days away, with default settings
          Parts: pages, console, restart, changes, lateness, failover (on PostgreSQL), crash
limited   N timers within 1 GiB: half are overdue, and a tenth fell due in one second
          Parts: burst, backlog, history (with dead letters)
labels    N timers with a label, of which each value has 100: finding, cancelling and purging them
redis     The timers of `load`, and a restart; redis-server must be on PATH
payloads  N / 100 timers of 100 kB within 1 GiB, and a restart
ordered   10 N timers with ids in order within 1 GiB, and a restart
rising    The same with deadlines in order too
churn     The store's size while {parts.CHURN_RATE:,} timers a second come and go

Without --only, `load` and `limited` run with all their parts, and `redis`.
"""


class Load(NamedTuple):
    """A daemon's flags, the timers that it is given, and what is measured with them."""

    flags: tuple[str, ...]
    timers: Callable[[int], Population]
    always: tuple[Part, ...]
    parts: dict[str, Part]


def _large(timers: Callable[[int], Population]) -> Load:
    return Load(LIMITED, timers, (parts.load, parts.restart), {})


def _console(timerd: OnSqlite, timers: Population) -> Figures:
    # Imported on use, so that the other parts need no selenium.
    return resolve_name("benchmarks.capacity.console:views")(timerd, timers)


LOADS = {
    "load": Load(
        (),
        partial(Population, "load"),
        (parts.load,),
        {
            "pages": parts.pages,
            "console": _console,
            "restart": parts.restart,
            "changes": parts.changes,
            "lateness": parts.lateness,
            "failover": parts.failover,
            "crash": parts.crash,
        },
    ),
    "limited": Load(
        LIMITED,
        partial(Population, "limited", queues=parts.MIXED),
        (parts.load,),
        {
            "burst": partial(parts.drain, parts.BURST),
            "backlog": partial(parts.drain, parts.BACKLOG),
            "history": parts.history,
        },
    ),
    "labels": Load(
        (),
        partial(Population, "labels", labelled=True),
        (parts.load, labels.on_disk, labels.fresh),
        {},
    ),
    "payloads": _large(lambda n: Population("payloads", n // 100, payload_bytes=100_000)),
    "ordered": _large(lambda n: Population("ordered", 10 * n, ids_in_order=True)),
    "rising": _large(
        lambda n: Population("rising", 10 * n, ids_in_order=True, deadlines_in_order=True)
    ),
}
PARTS = [name for load in LOADS.values() for name in load.parts]


class Report:
    """Shows each figure as soon as it is known, and outlives a part that fails."""

    def __init__(self, save: Path | None, about: dict[str, object]) -> None:
        self.failed: list[str] = []
        self._save, self._about = save, about
        self._figures: list[dict[str, object]] = []

    def run(self, load: str, name: str, measure: Callable[[], Figures]) -> bool:
        try:
            for figure in measure():
                click.echo(f"{load:9}{figure.label:70}{number(figure.value, figure.unit):>14}")
                self._figures.append(figure._replace(key=f"{load}.{figure.key}")._asdict())
                if self._save:
                    found = {**self._about, "figures": self._figures}
                    self._save.write_text(json.dumps(found, indent=1) + "\n")
        except Exception:
            click.echo(f"FAILED {name}\n{traceback.format_exc(limit=-3)}", err=True)
            self.failed.append(name)
            return False
        return True


def _run(report: Report, name: str, timerd: OnSqlite, count: int, only: list[str]) -> None:
    load = LOADS[name]
    timers = load.timers(count)
    with ExitStack() as stack:

        def begin() -> Figures:
            stack.enter_context(timerd)
            for part in load.always:
                yield from part(timerd, timers)

        def measure(part: Part) -> Figures:
            if not timerd.server.is_running:
                timerd.crash()
            yield from part(timerd, timers)

        if report.run(name, name, begin):
            for part in filter(only.__contains__, load.parts):
                report.run(name, part, partial(measure, load.parts[part]))


def _churn(timerd: OnSqlite, minutes: float) -> Figures:
    with timerd:
        yield from parts.churn(minutes, timerd)


def _redis(count: int) -> Figures:
    # Imported on use, so that the other loads need no Redis library.
    return resolve_name("benchmarks.capacity.on_redis:measure")(LOADS["load"].timers(count))


@click.command(help=HELP)
@click.option("--store", type=click.Choice(list(STORES)), default="sqlite", show_default=True)
@click.option(
    "--timers", type=click.IntRange(1000), default=10_000_000, show_default=True, metavar="N"
)
@click.option(
    "--only", type=Names(*LOADS, *PARTS, "redis", "churn"), help="Loads and parts, with commas."
)
@click.option(
    "--minutes", type=click.FloatRange(0.01), default=20, show_default=True, help="Of churn."
)
@click.option(
    "--save", type=click.Path(dir_okay=False, path_type=Path), help="Keep the figures as JSON."
)
def main(
    store: str, timers: int, only: list[str] | None, minutes: float, save: Path | None
) -> None:
    prepare_process()
    if store == "sqlite" and "failover" in (only or ()):
        raise click.UsageError("failover needs --store postgres")
    only = only or [it for it in (*PARTS, "redis") if it != "failover" or store == "postgres"]
    report = Report(save, {"machine": machine(None), "store": store, "timers": timers})
    for name, load in LOADS.items():
        if {name, *load.parts} & set(only):
            _run(report, name, STORES[store](*load.flags), timers, only)
    if "redis" in only:
        report.run("redis", "redis", partial(_redis, timers))
    if "churn" in only:
        report.run("churn", "churn", partial(_churn, STORES[store](), minutes))
    if report.failed:
        raise click.ClickException(f"these failed: {', '.join(report.failed)}")


if __name__ == "__main__":
    main()
