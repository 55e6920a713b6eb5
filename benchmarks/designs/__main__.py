"""Times the classic timer designs and ways to wake: python -m benchmarks.designs."""

import gc
import json

import click
from rich.console import Console
from rich.table import Table

from benchmarks.designs import waking, workload
from benchmarks.designs.queues import QUEUES

SIZES = (100, 1_000, 10_000, 100_000, 1_000_000)
QUICK_SIZES = (100, 10_000, 100_000)


def show(title: str, rows: dict[str, dict[str, float]]) -> None:
    table = Table("", title=title)
    for name in next(iter(rows.values())):
        table.add_column(name.replace("_", " "), justify="right")
    for name, figures in rows.items():
        table.add_row(name, *(f"{value:,.2f}" for value in figures.values()))
    Console().print(table)


@click.command(help=__doc__)
@click.option("--quick", is_flag=True, help="Up to 100,000 timers, and fewer wake-ups.")
@click.option(
    "--size", "sizes", type=click.IntRange(2), multiple=True, help="Only this many timers."
)
@click.option("--wakes", type=click.IntRange(2), help="Wake-ups to time for each way.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def main(quick: bool, sizes: tuple[int, ...], wakes: int | None, as_json: bool) -> None:
    gc.disable()  # its passes over the benchmark's own lists would count as a design's pauses
    queues = {}
    for size in sizes or (QUICK_SIZES if quick else SIZES):
        queues[size] = {name: workload.measure(design, size) for name, design in QUEUES.items()}
        if not as_json:
            show(f"{size:,} timers", queues[size])
    wakes = wakes or (300 if quick else 2000)
    ways = {name: waking.measure(name, wakes) for name in waking.WAYS}
    if as_json:
        click.echo(json.dumps({"queues": queues, "waking": ways}))
    else:
        show("Ways to wake", ways)


if __name__ == "__main__":
    main()
