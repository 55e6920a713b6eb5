"""Reads the tables in PostgreSQL, and checkpoints into them."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Sequence
from typing import Any

import msgspec

from timerd.common.event_loop import yield_to_loop
from timerd.common.units import MIB
from timerd.store.base import Blobs, Statement
from timerd.store.changes import Change, Rows
from timerd.store.postgres.database import DURABLE, Database, timeout_for
from timerd.store.postgres.dialect import render
from timerd.store.postgres.fences import FENCES, Fence, Fences, parameters
from timerd.store.postgres.table_schema import CHANGES, is_text
from timerd.store.tables.query import NamespaceQuery

_CHECKPOINT_BYTES = 4 * MIB
_PART_BYTES = MIB
_SLICE_BYTES = MIB // 2
_MANY_VALUES = 512
_SLOWEST_ROWS_PER_S = 500
_READ_TIMEOUT_S = timeout_for(16 * MIB)
_SLOW_TIMEOUT_S = 60

# These need no REPLICATED: the tables hold only what the journal has confirmed.
_SELECT = f"SELECT timerd_fenced({FENCES}), * FROM timerd_select($3)"
_BLOBS = "SELECT count(*), string_agg(data, ''), sum(checksum)::bigint FROM ({}) AS found"
_ROWS = "SELECT count(*), convert_to(json_agg(found)::text, 'UTF8'), 0::bigint FROM ({}) AS found"
_EXECUTE = f"SELECT timerd_execute($1) WHERE {DURABLE}"
_STAGE = """
    INSERT INTO timerd_staged AS s (writer, checkpoint, number, columns) VALUES ($1, $2, $3, $4)
    ON CONFLICT (writer, number) DO UPDATE
    SET checkpoint = $2, columns = excluded.columns, at = now() WHERE s.checkpoint <= $2
"""
_CHECKPOINT = f"SELECT timerd_checkpoint({FENCES}, $3, $4, $5, $6, $7) WHERE {DURABLE}"

_encode = msgspec.json.Encoder().encode


class _Part:
    """Rows on their way to the database, encoded a piece at a time.

    A JSON list of numbers, or of bytes in base64, is an array's literal but for its brackets.
    """

    def __init__(self, changes: Sequence[Change]) -> None:
        self.size_bytes = 0
        self._columns: dict[Change, list[list[str]]] = {
            change: [[] for _ in change.columns] for change in changes
        }

    def add(self, piece: Rows) -> None:
        change, columns = piece.change, zip(*piece.rows, strict=True)
        for name, values, texts in zip(change.columns, columns, self._columns[change], strict=True):
            encoded = _encode(list(map(str.encode, values)) if is_text(name) else values)
            texts.append(encoded[1:-1].decode())
            self.size_bytes += len(encoded)

    def literals(self) -> list[str]:
        return [f"{{{','.join(texts)}}}" for some in self._columns.values() for texts in some]


class PostgresTables:
    """The `Tables` of --store. What concerns one namespace needs the lease on it."""

    def __init__(self, database: Database, fences: Fences) -> None:
        self.reader = database.client(finishes=True)
        self.writer = database.client()
        self.slow_reader = database.client(finishes=True)
        self._fences = fences
        self._writing = asyncio.Lock()
        self._name, self._checkpoints = secrets.token_hex(8), 0  # tell its staged parts apart

    async def select(
        self, statements: Sequence[Statement], *, slow: bool = False
    ) -> list[list[tuple[Any, ...]]]:
        found = await self._select(_ROWS, statements, slow)
        return [json.loads(each.data or "[]", object_pairs_hook=_row) for each in found]

    async def select_blobs(
        self, statements: Sequence[Statement], *, slow: bool = False
    ) -> list[Blobs]:
        return await self._select(_BLOBS, statements, slow)

    async def execute(self, statements: Sequence[Statement]) -> None:
        await self.writer.fetch(_EXECUTE, list(map(render, statements)), timeout_s=_SLOW_TIMEOUT_S)

    async def checkpoint(self, pieces: AsyncIterator[Rows]) -> None:
        held = self._fences.copy()  # the rows keep their epochs, even if a lease is lost and won
        async with self._writing:
            self._checkpoints += 1
            identity = self._name, self._checkpoints
            part, namespaces = _Part(CHANGES), _Part([Change.PUT_NAMESPACES])
            positions: dict[str, int] = {}
            staged = size_bytes = rows = 0
            async for piece in _in_slices(pieces):
                if piece.change is Change.PUT_NAMESPACES:
                    namespaces.add(piece)
                    positions |= {name: position for name, position, *_ in piece.rows}
                    continue
                if part.size_bytes >= _PART_BYTES:
                    values, timeout_s = (staged, part.literals()), timeout_for(part.size_bytes)
                    await self.writer.fetch(_STAGE, *identity, *values, timeout_s=timeout_s)
                    staged, size_bytes = staged + 1, size_bytes + part.size_bytes
                    part = _Part(CHANGES)
                part.add(piece)
                rows += len(piece.rows)
            used = {name: held.get(name, Fence()) for name in positions}
            ((refused,),) = await self.writer.fetch(
                _CHECKPOINT,
                *parameters(used),
                *(namespaces.literals(), part.literals(), *identity, staged),
                timeout_s=timeout_for(size_bytes + part.size_bytes) + rows / _SLOWEST_ROWS_PER_S,
            )
            self._fences.check(used, refused)
            for name, fence in used.items():
                checkpoint = max(positions[name], self._fences.of(name).checkpoint)
                self._fences.advance(name, fence.epoch, checkpoint=checkpoint)

    async def checkpoint_bytes(self) -> int:
        return _CHECKPOINT_BYTES

    async def _select(self, form: str, statements: Sequence[Statement], slow: bool) -> list[Blobs]:
        if not statements:
            return []
        names = {it.namespace for it in statements if isinstance(it, NamespaceQuery)}
        used = {name: self._fences.of(name) for name in names}
        queries = []
        for statement in statements:
            if len(statement.values) > _MANY_VALUES:
                await yield_to_loop()
            queries.append(form.format(render(statement)))
        client = self.slow_reader if slow else self.reader
        timeout_s = _SLOW_TIMEOUT_S if slow else _READ_TIMEOUT_S
        found = await client.fetch(_SELECT, *parameters(used), queries, timeout_s=timeout_s)
        self._fences.check(used, found[0][0])
        return [Blobs(rows, data or b"", checksum or 0) for _, rows, data, checksum in found]


async def _in_slices(pieces: AsyncIterator[Rows]) -> AsyncIterator[Rows]:
    """Splits those whose rows are large, since each is encoded at one go."""
    async for change, rows in pieces:
        has_blob = change.columns[-1].endswith("checksum")
        size_bytes = sum([len(row[-2]) for row in rows]) if has_blob else 0
        step = max(1, len(rows) * _SLICE_BYTES // max(size_bytes, _SLICE_BYTES))
        for start in range(0, len(rows), step):
            yield Rows(change, rows[start : start + step])


def _row(columns: list[tuple[str, Any]]) -> tuple[Any, ...]:
    return tuple(bytes.fromhex(it[2:]).decode() if isinstance(it, str) else it for _, it in columns)
