"""import: checks the whole file, keeping its items aside, and only then stores them."""

import io
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from itertools import chain
from typing import IO

import click

from timerd.cli import archive
from timerd.cli.archive import Entry
from timerd.cli.command import client_command
from timerd.cli.connection import Connection
from timerd.cli.dates import DATE_ORDERS
from timerd.cli.options import NAME, ZONE
from timerd.cli.output import counted, remark, show_local_zone
from timerd.cli.progress import progress_bar
from timerd.cli.rows import RowReader
from timerd.cli.sheets import BadFile, read_rows
from timerd.cli.staging import Problems, Staging
from timerd.cli.times import TimeReader
from timerd.cli.values import Parsed

_PROBLEMS_SHOWN = 20


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding such as cp1252 or utf-16") from None
    return name


@dataclass
class _Source:
    """A file, and the flags that say how to read it."""

    file: IO[bytes]
    encoding: str
    namespace: str | None
    into: str | None
    ignored: tuple[str, ...]
    allow_incomplete: bool
    times: TimeReader
    characters_read: int = 0

    def entries(self) -> Iterator[tuple[int, Entry]]:
        lines = self._lines()
        first = next(lines, "")
        if archive.starts_export(first):
            return self._exported(archive.read_first_line(first), lines)
        return self._written(chain([first], lines))

    def size(self) -> int | None:
        try:
            return os.fstat(self.file.fileno()).st_size or None
        except OSError:
            return None

    def _lines(self) -> Iterator[str]:
        count = 0
        try:
            for line in io.TextIOWrapper(self.file, self.encoding, newline=""):
                count += 1
                self.characters_read += len(line)
                yield line
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                count += error.object[: error.start].count(b"\n")
            name = self.encoding.upper().removesuffix("-SIG")
            fix = "save it as UTF-8, or give --encoding, such as cp1252 or utf-16"
            raise BadFile(count + 1, f"the file is not {name} text: {fix}") from None

    def _exported(self, namespaces: list[str], lines: Iterator[str]) -> Iterator[tuple[int, Entry]]:
        if self.namespace and self.namespace not in namespaces:
            raise click.ClickException(
                f"the export has no namespace {self.namespace!r}: --namespace picks one of its "
                "own, and --into names another to store it in"
            )
        if self.into and not self.namespace and len(namespaces) > 1:
            raise click.UsageError("--into needs --namespace, as the export has several.")
        for line, entry in archive.read_items(lines, allow_incomplete=self.allow_incomplete):
            if isinstance(entry, ValueError):
                yield line, entry
            elif self.namespace in (None, entry[0]):
                yield line, (self.into or entry[0], entry[1])

    def _written(self, lines: Iterator[str]) -> Iterator[tuple[int, Entry]]:
        reader = RowReader(self.times, self.into or self.namespace or "default")
        for line, row in read_rows(lines, self.ignored):
            try:
                yield line, row if isinstance(row, ValueError) else reader.read(line, row)
            except ValueError as error:
                yield line, error


@client_command(
    "import",
    """
    timerd import backup.jsonl
    timerd import reminders.csv --timezone Europe/Berlin --dry-run
    echo '{"callback": "reminders", "in": "2h", "payload": "call back"}' | timerd import -
    """,
)
@click.argument("file", type=click.File("rb"), required=False, default="-")
@click.option("--dry-run", is_flag=True, help="Only check the file.")
@click.option("--timezone", type=ZONE, help="For rows that name none. Default local; UTC for cron.")
@click.option(
    "--date-order",
    type=click.Choice(DATE_ORDERS, case_sensitive=False),
    help="How to read dates such as 01/02/2030.",
)
@click.option(
    "--encoding", type=Parsed("name", _encoding), default="utf-8-sig", help="Default UTF-8."
)
@click.option("--ignore-column", metavar="NAME", multiple=True, help="Leave out this column.")
@click.option("--into", type=NAME, metavar="NAMESPACE", help="Restore under another name.")
@click.option("--allow-incomplete", is_flag=True, help="Take an export that is cut off.")
def import_file(
    daemon: Connection,
    file: IO[bytes],
    dry_run: bool,
    timezone: tzinfo | None,
    date_order: str | None,
    encoding: str,
    ignore_column: tuple[str, ...],
    into: str | None,
    allow_incomplete: bool,
) -> None:
    """Load an export, or timers written as CSV or JSON lines.

    Every row is checked before anything is changed. What exists already stays as it is, so
    importing twice doubles nothing. Columns are named like the options of "timerd schedule":
    id, callback or url, in or at, payload, every, cron, timezone and so on.

    With --namespace, only that part of an export is taken. Rows that name none go there.
    """
    if file.isatty():
        raise click.UsageError("Give a FILE, or pipe one to standard input.")
    times = TimeReader(timezone, date_order=date_order, order_flag="--date-order")
    source = _Source(file, encoding, daemon.namespace, into, ignore_column, allow_incomplete, times)
    name = getattr(file, "name", "<stdin>").replace("<stdin>", "standard input")
    with Staging(daemon) as staging:
        with progress_bar("Checking") as report:
            size = source.size()
            problems = staging.check(
                source.entries, lambda count: report(source.characters_read, size, count)
            )
        _refuse(name, problems, "nothing was changed")
        if times.assumed_zone and timezone is None:
            remark(f"Read times without a zone in the local zone ({show_local_zone()}).")
        total = staging.count
        if dry_run:
            checked = f"Checked {counted(total, 'item')}: all are good, and nothing was changed"
            daemon.show({"checked": total}, checked)
            return
        tally: Counter[str] = Counter(imported=0, kept=0)
        with progress_bar("Storing") as report:
            problems = staging.store(tally, lambda count: report(count, total, count))

    _refuse(name, problems, f"{tally['imported']:,} other items were imported")
    names = staging.namespaces
    scope = f" into {names[0] if len(names) == 1 else counted(len(names), 'namespace')}"
    kept = f"; kept {tally['kept']:,} already there" if tally["kept"] else ""
    summary = f"Imported {counted(tally['imported'], 'item')}{scope if names else ''}{kept}"
    daemon.show({**tally, "namespaces": names}, summary)


def _refuse(name: str, problems: Problems, state: str) -> None:
    lines = [f"{name}, line {line}: {cause}" for line, cause in problems.first(_PROBLEMS_SHOWN)]
    if len(lines) == 1:
        raise click.ClickException(f"{lines[0]} ({state})")
    if lines:
        for line in lines:
            remark(line)
        shown = (
            f", of which these are the first {len(lines)}" if problems.count > len(lines) else ""
        )
        raise click.ClickException(f"{problems.count:,} bad lines{shown} ({state})")
