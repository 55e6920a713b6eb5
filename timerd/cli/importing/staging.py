"""The two passes of an import. Between them, the items wait in a private temporary file."""

import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Self

import click
import msgspec

from timerd.cli.connection import Connection, background_thread
from timerd.cli.importing.export_format import ItemOrError
from timerd.cli.importing.problems import BadFile, Problems
from timerd.cli.schedule_request import payload_limit
from timerd.common.units import MIB
from timerd_client import TimerdError
from timerd_client.v1 import timers_pb2 as pb

# Larger batches are no faster, and hold up a daemon that is firing timers.
_BATCH_ITEMS = 500
_BATCH_BYTES = MIB // 4  # with the item that fills it, within the 1 MiB that nginx takes by default
_ITEM_BYTES = MIB
_BUFFER_BYTES = 64 * MIB


@dataclass
class _Batch:
    """One Import call, with the line number of each of its items."""

    namespace: str
    lines: list[int] = field(default_factory=list)
    request: pb.ImportRequest = field(default_factory=pb.ImportRequest)
    size_bytes: int = 0


class Staging:
    """Has the daemon check every item, and then store them, so that a bad file changes nothing."""

    def __init__(self, daemon: Connection) -> None:
        self.count = 0
        self._daemon = daemon
        self._index: list[tuple[str, int]] = []  # each batch's namespace and size in the file

    def __enter__(self) -> Self:
        self._file = tempfile.SpooledTemporaryFile(8 * MIB)
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def namespaces(self) -> list[str]:
        return sorted({namespace for namespace, _ in self._index})

    def check(
        self, read: Callable[[], Iterable[tuple[int, ItemOrError]]], report: Callable[[int], None]
    ) -> Problems:
        problems = Problems()
        for _ in self._send(map(self._spool, _batches(read, problems)), problems):
            report(self.count)
        return problems

    def store(self, counts: Counter[str], report: Callable[[int], None]) -> Problems:
        problems = Problems()
        try:
            for reply in self._send(self._unspool(), problems):
                counts.update(imported=reply.imported, kept=reply.kept)
                report(counts.total())
        except TimerdError as error:
            state = f"{counts.total():,} of {self.count:,} items are in; import again to finish"
            raise click.ClickException(f"{error} ({state})") from None
        return problems

    def _spool(self, batch: _Batch) -> _Batch:
        packed = msgspec.msgpack.encode((batch.lines, batch.request.SerializeToString()))
        try:
            self._file.write(packed)
        except OSError as error:
            fix = "set TMPDIR to a folder with room"
            raise click.ClickException(
                f"cannot keep the items aside: {error.strerror}; {fix}"
            ) from None
        self._index.append((batch.namespace, len(packed)))
        self.count += len(batch.lines)
        batch.request.validate_only = True
        return batch

    def _unspool(self) -> Iterator[_Batch]:
        self._file.seek(0)
        for namespace, size in self._index:
            lines, request = msgspec.msgpack.decode(self._file.read(size))
            yield _Batch(namespace, lines, pb.ImportRequest.FromString(request))

    def _send(self, batches: Iterator[_Batch], problems: Problems) -> Iterator[pb.ImportResponse]:
        """Sends batches in order, with one call in flight while the next batch is read."""
        sent: deque[tuple[_Batch, Future[pb.ImportResponse]]] = deque()
        with background_thread() as sender:
            while (batch := next(batches, None)) or sent:
                if batch:
                    call = sender.submit(
                        self._daemon.call, "Import", batch.request, batch.namespace
                    )
                    sent.append((batch, call))
                if len(sent) > 1 or not batch:
                    done, call = sent.popleft()
                    reply = call.result()
                    for place, error in reply.errors.items():
                        problems.add(done.lines[place], error.message)
                    yield reply


def _batches(
    read: Callable[[], Iterable[tuple[int, ItemOrError]]], problems: Problems
) -> Iterator[_Batch]:
    filling: dict[str, _Batch] = {}
    buffered = 0
    try:
        for line, parsed in read():
            if isinstance(parsed, ValueError):
                problems.add(line, parsed)
                continue
            namespace, item = parsed
            size = item.ByteSize()
            if size > _ITEM_BYTES:
                problems.add(line, f"it is too large: {payload_limit()[1]}")
                continue
            batch = filling.get(namespace) or filling.setdefault(namespace, _Batch(namespace))
            batch.lines.append(line)
            batch.request.items.append(item)
            batch.size_bytes += size
            buffered += size
            if (
                len(batch.lines) == _BATCH_ITEMS
                or batch.size_bytes > _BATCH_BYTES
                or buffered > _BUFFER_BYTES
            ):
                buffered -= batch.size_bytes
                yield filling.pop(namespace)
    except BadFile as error:
        problems.add(error.line, error)
    yield from filling.values()
