"""export."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO

import click

from timerd.cli import archive
from timerd.cli.command import client_command
from timerd.cli.connection import Connection
from timerd.cli.output import counted, on_terminal, remark
from timerd.cli.progress import progress_bar
from timerd_client.v1 import timers_pb2 as pb

_ITEMS_AT_ONCE = 250


@client_command(
    "export",
    """
    timerd export backup.jsonl
    timerd export --namespace billing | gzip > billing.jsonl.gz
    """,
)
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True), required=False)
def export(daemon: Connection, file: str | None) -> None:
    """Save timers, series positions, callbacks, secrets and dead letters as JSON lines.

    This takes every namespace that the token may use, or just the one that --namespace names.
    FILE is private to you, and appears only once it is complete. Without FILE, the lines go to
    standard output.
    """
    if file is None and on_terminal():
        raise click.UsageError("An export holds secrets. Give a FILE, or - to see it here.")
    namespaces = list(daemon.call("ListNamespaces", pb.ListNamespacesRequest()).namespaces)
    if daemon.namespace:
        if daemon.namespace not in [*namespaces, "default"]:
            message = f"there is no namespace {daemon.namespace!r} that this token may use"
            raise click.ClickException(message)
        namespaces = [daemon.namespace]

    path = None if file in (None, "-") else Path(str(file))
    try:
        with _private_file(path) if path else _standard_output() as out:
            count = _write(daemon, namespaces, out)
    except BrokenPipeError:
        raise
    except OSError as error:
        where = path or "standard output"
        raise click.ClickException(f"cannot write {where}: {error.strerror}") from None

    scope = daemon.namespace or counted(len(namespaces), "namespace")
    summary = f"Exported {counted(count, 'item')} from {scope}"
    if path:
        daemon.show(
            {"file": file, "items": count, "namespaces": namespaces}, f"{summary} to {file}"
        )
    elif sys.stderr.isatty():
        remark(summary)


def _write(daemon: Connection, namespaces: list[str], out: IO[bytes]) -> int:
    count, estimates = 0, list[int]()
    out.write(archive.first_line(namespaces))
    with progress_bar("Exporting", wanted=not out.isatty()) as report:
        for namespace in namespaces:
            items = daemon.client(namespace).export(on_estimate=estimates.append)
            while some := list(islice(items, _ITEMS_AT_ONCE)):
                out.write(archive.item_lines(namespace, some))
                count += len(some)
                report(count, max(count, sum(estimates)), count)
    out.write(archive.last_line(count))
    out.flush()
    return count


@contextmanager
def _private_file(path: Path) -> Iterator[IO[bytes]]:
    """Takes the place of `path` once it is whole and on disk, so an older export is never lost."""
    if path.exists() and not path.is_file():  # a pipe or a device, which must stay what it is
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    descriptor, partial = tempfile.mkstemp(".partial", f".{path.name}.", path.parent)
    try:
        with open(descriptor, "wb") as file:
            yield file
            os.fsync(descriptor)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
    if sys.platform == "win32":  # it cannot open a folder
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def _standard_output() -> Iterator[IO[bytes]]:
    # A shell's ">" makes a file that others can read.
    with suppress(OSError):
        if sys.platform != "win32" and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), 0o600)
    yield sys.stdout.buffer
