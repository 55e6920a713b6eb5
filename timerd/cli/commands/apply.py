"""The command that makes an owner's series exactly those of a file."""

import re
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import click

from timerd.cli.command import client_command
from timerd.cli.connection import Connection
from timerd.cli.importing.file_options import (
    fail_on_problems,
    note_local_zone,
    open_source,
    reading_options,
)
from timerd.cli.importing.problems import BadFile, EmptyFile, Problems
from timerd.cli.output import plural, print_json, print_note, print_text
from timerd.cli.parsing.click_types import NAME
from timerd.cli.proto_json import to_record
from timerd.cli.schedule_request import SERIES_RULES
from timerd_client import TimerdError
from timerd_client.v1 import timers_pb2 as pb

if TYPE_CHECKING:
    from timerd.cli.importing.source import Source

_UNTOUCHED = "nothing was changed"


class _Row(NamedTuple):
    """A series that the file declares."""

    line: int
    namespace: str
    timer: pb.StoredTimer


@client_command(
    "apply",
    """
    timerd apply jobs.toml --owner shop --version 42 --dry-run
    timerd apply jobs.toml --owner shop --version 42
    """,
)
@click.argument("file", type=click.File("rb"))
@click.option("--owner", type=NAME, required=True, help="Whose series these are: a program's name.")
@click.option(
    "--version",
    type=click.IntRange(0, 2**64 - 1),
    metavar="N",
    required=True,
    help="Such as a build number. One lower than the owner's last is refused.",
)
@click.option("--allow-empty", is_flag=True, help="Let a file without series remove them all.")
@click.option("--dry-run", is_flag=True, help="Only say what would change.")
@reading_options
def apply(
    daemon: Connection,
    file: IO[bytes],
    owner: str,
    version: int,
    allow_empty: bool,
    dry_run: bool,
    **how: Any,
) -> None:
    """Make an owner's series exactly those of a file, in one step.

    FILE is TOML, or any other file that "timerd import" reads; - is standard input. A series that
    is unchanged keeps its place and its pause, and one that the file no longer has is removed.
    If one row is bad, nothing changes.
    """
    source = open_source(daemon, file, allow_incomplete=False, **how)
    problems = Problems()
    rows = _read(source, owner, problems)
    namespace = source.into or daemon.namespace or (rows[0].namespace if rows else None)
    for row in rows:
        if row.namespace != namespace:
            problems.add(row.line, f"it is in {row.namespace!r}, and this applies to {namespace!r}")
    fail_on_problems(source.name, problems, _UNTOUCHED)
    if not rows and not allow_empty:
        raise click.ClickException(
            f"{source.name} has no series: --allow-empty removes all those of {owner}"
        )
    note_local_zone(source)

    request = pb.ApplyRequest(
        owner=owner,
        timers=[row.timer.definition for row in rows],
        version=version,
        allow_empty=allow_empty,
        dry_run=dry_run,
    )
    try:
        reply = daemon.call("Apply", request, namespace)
    except TimerdError as error:
        if refused := re.match(r"timers\[(\d+)\](?: \((id .+?['\"])\))?: ", str(error)):
            cause = ": ".join(filter(None, [refused[2], str(error)[refused.end() :]]))
            problems.add(rows[int(refused[1])].line, cause)
            fail_on_problems(source.name, problems, _UNTOUCHED)
        raise
    _show(daemon, reply, dry_run)


def _read(source: "Source", owner: str, problems: Problems) -> list[_Row]:
    rows, others = [], 0
    try:
        for line, parsed in source.items():
            if isinstance(parsed, ValueError):
                problems.add(line, parsed)
            elif source.is_export and not _is_series(parsed[1].timer.definition):
                others += 1
            elif parsed[1].timer.paused and not source.is_export:
                problems.add(line, "paused: apply leaves pauses as they are; see timerd pause")
            else:
                rows.append(_Row(line, parsed[0], parsed[1].timer))
    except EmptyFile:
        pass
    except BadFile as error:
        problems.add(error.line, error)
    if not source.is_export:
        return rows
    whose = owner if any(row.timer.owner == owner for row in rows) else ""
    taken = [row for row in rows if row.timer.owner == whose]
    left = plural(others + len(rows) - len(taken), "other item")
    print_note(f"Read the export's series of {whose or 'no owner'}, and left out {left}.")
    return taken


def _is_series(definition: pb.ScheduleRequest) -> bool:
    return any(field.name in SERIES_RULES for field, _ in definition.ListFields())


def _show(daemon: Connection, reply: pb.ApplyResponse, dry_run: bool) -> None:
    record = to_record(reply)
    if daemon.as_json:
        print_json([record])
        return
    for outcome, verb in ("created", "create"), ("changed", "change"), ("removed", "remove"):
        for id in record[outcome]:
            print_text(f"Would {verb} {id}" if dry_run else f"{outcome.capitalize()} {id}")
    counts = ", ".join(f"{len(ids):,} {outcome}" for outcome, ids in record.items())
    print_text(f"Dry run: {counts}; {_UNTOUCHED}" if dry_run else counts)
