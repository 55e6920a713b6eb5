"""Writes saved figures into docs/performance.md, with plots: python -m benchmarks.report."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from benchmarks import results
from benchmarks.arguments import Names
from benchmarks.results import OURS, Rows, Table
from timerd.bench.figures import number

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
OTHERS = ("wide", "job_scheduler", "designs", "webhooks", "cluster")
PLOTTED = (
    "sequence",
    "concurrent",
    "bulk",
    "lateness_1k",
    "lateness_10k",
    "burst",
    "burst_1m",
    "memory",
    "restart",
)
AHEAD, BEHIND = "#2a7ab9", "#d1752b"


def markdown(table: Table) -> str:
    rule = ["---", *["---:"] * (len(table.header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (table.header, rule, *table.rows))


def advantages(rows: Rows) -> Iterator[tuple[str, str, float]]:
    """Each shared row's key, its peer, and how many times better timerd is."""
    for key, row in rows.items():
        if found := results.peer_ratio(key, row):
            ratio, peer = found
            yield key, peer, ratio if row["unit"] == "/s" else 1 / ratio


def peers_ahead(rows: Rows) -> str:
    lines = []
    for row in rows.values():
        medians = results.medians(row)
        best = (max if row["unit"] == "/s" else min)(medians, key=medians.__getitem__)
        if OURS in medians and best != OURS:
            theirs, ours = (number(medians[it], row["unit"]) for it in (best, OURS))
            lines.append(f"- {row['label']}: {best} has {theirs}, and timerd {ours}.")
    return "\n".join(lines) or "No peer is ahead in a row above."


def new_figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def picture(figure: Any, path: Path, text: str) -> str:
    from matplotlib import rc_context

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "timerd"}):
        figure.savefig(path, metadata=dict.fromkeys(("Date", "Creator", "Type", "Format")))
    return f"![{text}]({path.name})"


def peers(saved: dict[str, Any], folder: Path) -> dict[str, list[str]]:
    rows, machine = saved["rows"], saved["machine"]
    parts = [markdown(table) for table in results.tables(rows)]
    if bars := [it for it in advantages(rows) if it[0] in PLOTTED]:
        figure = new_figure(8, 0.8 + 0.33 * len(bars))
        axes, times = figure.subplots(), [it[2] for it in bars]
        labels = [f"{rows[key]['label']} ({peer})" for key, peer, _ in bars]
        drawn = axes.barh(labels, times, color=[AHEAD if it >= 1 else BEHIND for it in times])
        axes.bar_label(drawn, [number(it, "x") for it in times], padding=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.margins(x=0.15)
        axes.invert_yaxis()
        axes.set_xlabel("Times better than the peer; 1 is level")
        parts.insert(0, picture(figure, folder / "performance-peers.svg", "timerd against peers"))
    smaller = {name: most for row in rows.values() for name, most in row.get("smaller", {}).items()}
    if smaller:
        counts = ", ".join(f"{most:,} for {name}" for name, most in smaller.items())
        parts.append(f"† With fewer timers: {counts}.")
    described = (
        "{system}, {cores} cores ({processor}), {memory_gib} GiB, {file_system}; "
        "Python {python}, grpcio {grpcio}."
    ).format_map(machine)
    return {"machine": [described], "peers": parts, "ahead": [peers_ahead(rows)]}


def designs(saved: dict[str, Any], folder: Path) -> list[str]:
    queues = saved["queues"]
    sizes, (most, largest) = list(map(int, queues)), list(queues.items())[-1]
    figure = new_figure(9, 3.6)
    columns = [it for it in next(iter(largest.values())) if it.endswith("_us")]
    panels = figure.subplots(1, len(columns), sharey=True)
    for axes, column in zip(panels, columns, strict=True):
        for name in largest:
            axes.loglog(sizes, [it[name][column] for it in queues.values()], ".-", label=name)
        axes.set(title=column.removesuffix("_us"), xlabel="timers")
    panels[0].set_ylabel("µs a timer")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return [
        picture(figure, folder / "performance-designs.svg", "The cost of each design, by size"),
        markdown(results.grid(f"With {int(most):,} timers", largest)),
        markdown(results.grid("Way to wake", saved["waking"])),
    ]


def nested(title: str, saved: dict[str, Any]) -> Iterator[str]:
    """Tables for figures in dictionaries of any depth."""
    inner = {name: it for name, it in saved.items() if isinstance(it, dict)}
    flat = {n: it for n, it in inner.items() if not any(isinstance(v, dict) for v in it.values())}
    if plain := {name: {"value": it} for name, it in saved.items() if name not in inner}:
        yield markdown(results.grid(title, plain))
    by_columns: dict[tuple[str, ...], dict[str, Any]] = {}
    for name, row in flat.items():
        by_columns.setdefault(tuple(row), {})[name] = row
    yield from (markdown(results.grid(title, rows)) for rows in by_columns.values())
    for name, deeper in inner.items():
        if name not in flat:
            yield from nested(name, deeper)


def sections(name: str, saved: dict[str, Any], folder: Path) -> dict[str, list[str]]:
    if name == "peers":
        return peers(saved, folder)
    if name == "designs":
        return {name: designs(saved, folder)}
    if name == "wide":
        return {name: [markdown(results.grid("Timers a second", saved))]}
    if name == "cluster":
        rows = [[it["label"], number(it["value"], it["unit"])] for it in saved["figures"]]
        return {name: [markdown(Table(["Work", OURS], rows))]}
    return {name: list(nested("", saved))}


@click.command(help=f"{__doc__} A section whose figures are not saved stays as it is.")
@click.option(
    "--measure",
    type=Names(*OTHERS),
    help=f"First run these, with commas between, and save their figures: {', '.join(OTHERS)}.",
)
@click.option(
    "--results",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=results.FOLDER,
    show_default=True,
    help="Has peers.json, and NAME.json for the others.",
)
@click.option("--page", type=click.Path(exists=True, dir_okay=False, path_type=Path), default=PAGE)
def main(measure: list[str] | None, folder: Path, page: Path) -> None:
    for name in measure or ():
        command = [sys.executable, "-m", f"benchmarks.{name}", "--json"]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            raise click.ClickException(f"benchmarks.{name} failed")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.json").write_text(done.stdout)
    files = [it for name in ("peers", *OTHERS) if (it := folder / f"{name}.json").exists()]
    if not files:
        raise click.ClickException(f"{folder} has no figures: run python -m benchmarks first")
    text = page.read_text()
    for file in files:
        for name, parts in sections(file.stem, json.loads(file.read_text()), page.parent).items():
            if not (old := re.search(f"<!-- {name} -->(.*?)<!-- /{name} -->", text, re.DOTALL)):
                raise click.ClickException(f"{page} has no section marked {name}")
            text = "\n\n".join([text[: old.start(1)], *parts, text[old.end(1) :]])
    page.write_text(text)
    click.echo(f"Wrote {', '.join(file.stem for file in files)} into {page}")


if __name__ == "__main__":
    main()
