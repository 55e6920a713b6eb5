"""Reads a journal back into an engine."""

import msgspec

from timerd.core import recovery
from timerd.core.engine import Engine
from timerd.store.base import Damaged, Store
from timerd.store.committer import Journal
from timerd.turns import take_turn

_SLICE_BYTES = 64 * 1024


class Gap(Damaged):
    """For a follower this need be no damage: a compaction may have outrun it."""


async def load(store: Store, journal: Journal, engine: Engine, through: int | None = None) -> None:
    """Replays the rows after `journal.position`, in slices: all, or at least up to `through`.

    An empty engine may start at any first row, as rows are trimmed only behind a snapshot.
    """
    unbroken = 0
    while through is None or journal.position < through:
        rows = await store.read(journal.namespace, journal.position)
        if not rows and through is None:
            return
        if not rows:
            raise Gap(f"row {journal.position + 1} is missing")
        for row in rows:
            if journal.position and row.position != journal.position + 1:
                raise Gap(f"row {journal.position + 1} is missing")
            try:
                recovery.replay(engine, row.data)
            except msgspec.DecodeError:
                raise Damaged(f"row {row.position} cannot be decoded") from None
            journal.position = row.position
            journal.size += len(row.data)
            unbroken += len(row.data)
            if unbroken > _SLICE_BYTES:
                unbroken = 0
                await take_turn()
