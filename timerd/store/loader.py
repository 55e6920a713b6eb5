"""Reads a journal back into an engine."""

import asyncio

import msgspec

from timerd.core import recovery
from timerd.core.engine import Engine
from timerd.store.base import Damaged, Store
from timerd.store.committer import Journal

_SLICE_BYTES = 64 * 1024


async def load(store: Store, journal: Journal, engine: Engine) -> None:
    """Replays the rows after `journal.position`, in slices. Raises `Damaged` at a gap."""
    unbroken = 0
    while rows := await store.read(journal.namespace, journal.position):
        for row in rows:
            if journal.position and row.position != journal.position + 1:
                raise Damaged(f"row {journal.position + 1} is missing")
            try:
                recovery.replay(engine, row.data)
            except msgspec.DecodeError:
                raise Damaged(f"row {row.position} cannot be decoded") from None
            journal.position = row.position
            journal.size += len(row.data)
            unbroken += len(row.data)
            if unbroken > _SLICE_BYTES:
                unbroken = 0
                await asyncio.sleep(0)
