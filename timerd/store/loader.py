"""Reads a journal back into an engine."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from timerd.common.event_loop import yield_to_loop
from timerd.store.base import Damaged, JournalEntry, Store
from timerd.store.committer import Journal

_SLICE_BYTES = 64 * 1024


class Gap(Damaged):
    """An entry is missing. For a follower that may only mean that a compaction has outrun it."""


async def load(store: Store, journal: Journal, through: int | None = None) -> None:
    """Replays the entries after `journal.position`, in slices: all, or at least up to `through`.

    An empty engine may start at any first entry, as entries are trimmed only behind a snapshot.
    """
    in_slice = 0
    async with aclosing(_entries(store, journal.namespace, journal.position, through)) as entries:
        async for entry in entries:
            if journal.position and entry.position != journal.position + 1:
                raise Gap(f"row {journal.position + 1} is missing")
            try:
                journal.engine.replay(entry.data)
            except msgspec.DecodeError:
                raise Damaged(f"row {entry.position} cannot be decoded") from None
            journal.position = entry.position
            journal.size += len(entry.data)
            in_slice += len(entry.data)
            if in_slice > _SLICE_BYTES:
                in_slice = 0
                await yield_to_loop()
    if journal.position < (through or 0):
        raise Gap(f"row {journal.position + 1} is missing")


async def _entries(
    store: Store, namespace: str, after: int, through: int | None
) -> AsyncGenerator[JournalEntry, None]:
    """The store reads the next few while these are replayed."""

    def read_on(after: int) -> asyncio.Task[list[JournalEntry]] | None:
        wanted = through is None or after < through
        return asyncio.create_task(store.read(namespace, after)) if wanted else None

    reading = read_on(after)
    try:
        while reading and (entries := await reading):
            reading = read_on(entries[-1].position)
            for entry in entries:
                yield entry
    finally:
        if reading:
            # Not cancelled, which would cost PostgreSQL its connection.
            reading.add_done_callback(lambda task: task.cancelled() or task.exception())
