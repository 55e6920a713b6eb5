"""The two passes of an import. Between them, the items wait in a private temporary file."""

import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Self

import click
import msgspec

from timerd.cli.connection import Connection, one_thread
from timerd.cli.importing.export_format import Entry
from timerd.cli.importing.problems import BadFile, Problems
from timerd.cli.schedule_request import PAYLOAD_LIMIT
from timerd.common.units import MIB
from timerd_client import TimerdError
from timerd_client.v1 import timers_pb2 as pb

# Larger batches are no faster, and hold up a daemon that is firing timers.
_BATCH_ITEMS = 500
_BATCH_BYTES = MIB // 4  # with the item that fills it, within the 1 MiB that nginx takes by default
_ITEM_BYTES = MIB
_OPEN_BYTES = 64 * MIB


@dataclass
class _Batch:
    namespace: str
    lines: list[int] = field(default_factory=list)
    request: pb.ImportRequest = field(default_factory=pb.ImportRequest)
    size: int = 0


class Staging:
    def __init__(self, daemon: Connection) -> None:
        self.count = 0
        self._daemon = daemon
        self._places: list[tuple[str, int]] = []  # each batch's namespace and size in the file

    def __enter__(self) -> Self:
        self._file = tempfile.SpooledTemporaryFile(8 * MIB)
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def namespaces(self) -> list[str]:
        return sorted({namespace for namespace, _ in self._places})

    def check(
        self, read: Callable[[], Iterable[tuple[int, Entry]]], report: Callable[[int], None]
    ) -> Problems:
        problems = Problems()
        for _ in self._send(map(self._keep, _batches(read, problems)), problems):
            report(self.count)
        return problems

    def store(self, tally: Counter[str], report: Callable[[int], None]) -> Problems:
        problems = Problems()
        try:
            for reply in self._send(self._kept(), problems):
                tally.update(imported=reply.imported, kept=reply.kept)
                report(tally.total())
        except TimerdError as error:
            state = f"{tally.total():,} of {self.count:,} items are in; import again to finish"
            raise click.ClickException(f"{error} ({state})") from None
        return problems

    def _keep(self, batch: _Batch) -> _Batch:
        packed = msgspec.msgpack.encode((batch.lines, batch.request.SerializeToString()))
        try:
            self._file.write(packed)
        except OSError as error:
            fix = "set TMPDIR to a folder with room"
            raise click.ClickException(
                f"cannot keep the items aside: {error.strerror}; {fix}"
            ) from None
        self._places.append((batch.namespace, len(packed)))
        self.count += len(batch.lines)
        batch.request.validate_only = True
        return batch

    def _kept(self) -> Iterator[_Batch]:
        self._file.seek(0)
        for namespace, size in self._places:
            lines, request = msgspec.msgpack.decode(self._file.read(size))
            yield _Batch(namespace, lines, pb.ImportRequest.FromString(request))

    def _send(self, batches: Iterator[_Batch], problems: Problems) -> Iterator[pb.ImportResponse]:
        """In order, with one call under way while the next batch is read."""
        sent: deque[tuple[_Batch, Future[pb.ImportResponse]]] = deque()
        with one_thread() as sender:
            while (batch := next(batches, None)) or sent:
                if batch:
                    call = sender.submit(
                        self._daemon.call, "Import", batch.request, batch.namespace
                    )
                    sent.append((batch, call))
                if len(sent) > 1 or not batch:
                    answered, call = sent.popleft()
                    reply = call.result()
                    for place, error in reply.errors.items():
                        problems.add(answered.lines[place], error.message)
                    yield reply


def _batches(
    read: Callable[[], Iterable[tuple[int, Entry]]], problems: Problems
) -> Iterator[_Batch]:
    filling: dict[str, _Batch] = {}
    held = 0
    try:
        for line, entry in read():
            if isinstance(entry, ValueError):
                problems.add(line, entry)
                continue
            namespace, item = entry
            size = item.ByteSize()
            if size > _ITEM_BYTES:
                problems.add(line, f"it is too large: {PAYLOAD_LIMIT}")
                continue
            batch = filling.get(namespace) or filling.setdefault(namespace, _Batch(namespace))
            batch.lines.append(line)
            batch.request.items.append(item)
            batch.size += size
            held += size
            if len(batch.lines) == _BATCH_ITEMS or batch.size > _BATCH_BYTES or held > _OPEN_BYTES:
                held -= batch.size
                yield filling.pop(namespace)
    except BadFile as error:
        problems.add(error.line, error)
    yield from filling.values()
