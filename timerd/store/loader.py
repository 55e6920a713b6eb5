"""Reads a journal back into an engine."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from timerd.common.event_loop import yield_to_loop
from timerd.core.engine import Engine
from timerd.core.journal import replay
from timerd.store.base import Damaged, JournalEntry, Store
from timerd.store.committer import Journal

_SLICE_BYTES = 64 * 1024


class Gap(Damaged):
    """For a follower this need be no damage: a compaction may have outrun it."""


async def load(store: Store, journal: Journal, engine: Engine, through: int | None = None) -> None:
    """Replays the rows after `journal.position`, in slices: all, or at least up to `through`.

    An empty engine may start at any first row, as rows are trimmed only behind a snapshot.
    """
    unbroken = 0
    async with aclosing(_rows(store, journal.namespace, journal.position, through)) as rows:
        async for row in rows:
            if journal.position and row.position != journal.position + 1:
                raise Gap(f"row {journal.position + 1} is missing")
            try:
                replay.replay(engine, row.data)
            except msgspec.DecodeError:
                raise Damaged(f"row {row.position} cannot be decoded") from None
            journal.position = row.position
            journal.size += len(row.data)
            unbroken += len(row.data)
            if unbroken > _SLICE_BYTES:
                unbroken = 0
                await yield_to_loop()
    if journal.position < (through or 0):
        raise Gap(f"row {journal.position + 1} is missing")


async def _rows(
    store: Store, namespace: str, after: int, through: int | None
) -> AsyncGenerator[JournalEntry, None]:
    """The store reads the next few while these are replayed."""

    def read_on(after: int) -> asyncio.Task[list[JournalEntry]] | None:
        wanted = through is None or after < through
        return asyncio.create_task(store.read(namespace, after)) if wanted else None

    reading = read_on(after)
    try:
        while reading and (rows := await reading):
            reading = read_on(rows[-1].position)
            for row in rows:
                yield row
    finally:
        if reading:
            # Not cancelled, which would cost PostgreSQL its connection.
            reading.add_done_callback(lambda task: task.cancelled() or task.exception())
