"""Reads, appends and trims a cluster's journals in PostgreSQL."""

import time
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

from timerd.common.units import MIB
from timerd.store.base import BATCH_BYTES, BATCH_ENTRIES, Damaged, JournalEntry, StoreError
from timerd.store.postgres.database import (
    DURABLE,
    NUMBERS,
    REPLICATED,
    Database,
    numbers,
    timeout_for,
)
from timerd.store.postgres.fences import FENCES, Fences, parameters
from timerd.store.postgres.tables import PostgresTables

# An entry is read this much at a time, since one of format 1 can have any size.
_CHUNK_BYTES = 2 * BATCH_BYTES
_TRIM_TIMEOUT_S = 60  # for the same reason
_MEASURE_S = 15

# How far the tables have got with the namespace of this name.
CHECKPOINTED = """coalesce((
    SELECT position FROM timerd_namespaces AS n WHERE n.namespace = convert_to({}, 'UTF8')
), 0)"""
_NAMESPACES = f"""
    SELECT namespace FROM timerd_leases AS l
    WHERE position > {CHECKPOINTED.format("l.namespace")} ORDER BY namespace
"""
_LAST_POSITION = "SELECT coalesce(max(position), 0) FROM timerd_leases WHERE namespace = $1"
# The first batch of entries in a range of positions.
_BATCH = f"""
    SELECT position, checksum, data FROM (
        SELECT *, sum(length(data)) OVER (ORDER BY position) - length(data) AS before
        FROM (
            SELECT position, checksum, data FROM timerd_journal
            WHERE namespace = {{}} AND position {{}} ORDER BY position LIMIT {BATCH_ENTRIES}
        ) AS first_rows
    ) AS sized WHERE before < {BATCH_BYTES} ORDER BY position
"""
_READ = f"""
    SELECT position, checksum, length(data), substr(data, 1, {_CHUNK_BYTES}), {REPLICATED}
    FROM ({_BATCH.format("$1", "> $2")}) AS step ORDER BY position
"""
_READ_CHUNK = f"""
    SELECT substr(data, $3 + 1, {_CHUNK_BYTES}) FROM timerd_journal
    WHERE namespace = $1 AND position = $2
"""
_TRIM = f"""
    WITH deleted AS (
        DELETE FROM timerd_journal
        WHERE {DURABLE} AND namespace = $3 AND (SELECT timerd_fenced({FENCES}) = '{{}}')
          AND position <= (SELECT max(position) FROM ({_BATCH.format("$3", "<= $4")}) AS step)
        RETURNING position
    )
    SELECT max(position) FROM deleted
"""
# A retry that finds its entries writes the lease again, and so waits for the standby again.
# An entry that finds another at its position is given the epoch 0, which is refused.
_APPEND = f"""
    SELECT timerd_commit($1, ARRAY(
        SELECT CASE WHEN checksum <> (
            SELECT checksum FROM timerd_journal WHERE namespace = new.name AND position = new.place
        ) THEN 0 ELSE epoch END
        FROM unnest($1::text[], $2::{NUMBERS}, $3::{NUMBERS}, $4::{NUMBERS})
        WITH ORDINALITY AS new (name, epoch, place, checksum) ORDER BY ordinality
    ), $3::{NUMBERS}, $4::{NUMBERS}, $5::{NUMBERS}, $6)
    WHERE {DURABLE}
"""
_SIZE = """
    SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::bigint FROM pg_class
    WHERE relkind = 'r' AND starts_with(relname, 'timerd_') AND pg_table_is_visible(oid)
"""


class PostgresStore:
    """The `Store` of --store. Writes are fenced: they need the current epoch of the lease."""

    damaged = False
    # A failover replays the tail. Checkpoints go in small steps, so a longer one saves no work.
    tail_limit = 128 * MIB

    def __init__(self, database: Database) -> None:
        self.database = database
        self.fences = Fences()
        self.tables = PostgresTables(database, self.fences)
        self._committer = database.client()  # separate, so that no commit waits for other work
        self._unconfirmed: tuple[Sequence[JournalEntry], list[int]] | None = None
        self._size_bytes, self._measured_s = 0, -float("inf")

    def remedy(self) -> str:
        return (
            "Nothing was deleted. Restore the database, or blank that row as the manual's page "
            "on clusters shows, to keep all the others"
        )

    async def namespaces(self) -> list[str]:
        return [name for (name,) in await self.tables.reader.fetch(_NAMESPACES)]

    async def last_position(self, namespace: str) -> int:
        ((position,),) = await self.tables.reader.fetch(_LAST_POSITION, namespace)
        return int(position)

    async def read(self, namespace: str, after: int) -> list[JournalEntry]:
        fetch = partial(self.tables.reader.fetch, timeout_s=timeout_for(BATCH_BYTES + _CHUNK_BYTES))
        entries = []
        for position, expected, size_bytes, data, _ in await fetch(_READ, namespace, after):
            chunks, checksum = [data], zlib.crc32(data)
            for start in range(_CHUNK_BYTES, size_bytes, _CHUNK_BYTES):
                for (chunk,) in await fetch(_READ_CHUNK, namespace, position, start):
                    chunks.append(chunk)
                    checksum = zlib.crc32(chunk, checksum)
            if checksum != expected:
                raise Damaged(f"row {position} does not match its checksum")
            entries.append(JournalEntry(namespace, position, b"".join(chunks)))
        return entries

    async def append(self, entries: Sequence[JournalEntry]) -> Collection[str]:
        names, positions, datas = zip(*entries, strict=True)
        # Retried entries keep their epochs, even if a lease was lost and won meanwhile.
        if self._unconfirmed is None or self._unconfirmed[0] != entries:
            self._unconfirmed = entries, [self.fences.of(name).epoch for name in names]
        epochs = self._unconfirmed[1]
        columns = epochs, positions, map(zlib.crc32, datas), map(len, datas)
        data = b"".join(datas)
        fenced = await self._committer.fetch(
            _APPEND, names, *map(numbers, columns), data, timeout_s=timeout_for(len(data))
        )
        self._unconfirmed = None
        lost = {name for (name,) in fenced}
        for name, epoch, position in zip(names, epochs, positions, strict=True):
            if name not in lost:
                self.fences.advance(name, epoch, position=position)
        return lost

    async def trim(self, namespace: str, through: int) -> bool:
        fence = parameters({namespace: self.fences.of(namespace)})
        ((last,),) = await self.tables.writer.fetch(
            _TRIM, *fence, namespace, through, timeout_s=_TRIM_TIMEOUT_S
        )
        return last is not None and last < through

    async def wipe(self) -> None:
        """Does nothing: the files are the database's own."""

    async def free_bytes(self) -> int | None:
        return None

    async def size_bytes(self) -> int:
        if time.monotonic() - self._measured_s >= _MEASURE_S:
            self._measured_s = time.monotonic()
            with suppress(StoreError):  # which is logged
                ((self._size_bytes,),) = await self.tables.slow_reader.fetch(_SIZE)
        return self._size_bytes

    async def close(self) -> None:
        await self.database.close()
