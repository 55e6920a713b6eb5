"""The interface that every store implements, and what the implementations share."""

from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any, NamedTuple, Protocol

from timerd.common.errors import StartupError
from timerd.common.units import MIB, NO_LIMIT
from timerd.model.records import FORMAT
from timerd.store.changes import Rows

# Reads and trims go in batches of this size, so that commits can run in between.
BATCH_BYTES = 2 * MIB
BATCH_ENTRIES = 2_000


class JournalEntry(NamedTuple):
    """What one commit stores for one namespace. A namespace's positions are consecutive."""

    namespace: str
    position: int
    data: bytes


class StoreError(Exception):
    """A store operation failed, and may be retried. The text is safe to log."""


class Damaged(Exception):
    """The store is corrupt: something in it is missing, or is not what was written."""


class Blobs(NamedTuple):
    """The `data` of the rows that a query found, end to end, and the sum of their checksums."""

    rows: int
    data: bytes
    checksum: int


class Statement(NamedTuple):
    """SQL that both databases take, with a `?` for each value."""

    sql: str
    values: Sequence[Any] = ()


class Tables(Protocol):
    """Runs statements on the tables of one database. Text goes in and comes out as `str`."""

    async def select(
        self, statements: Sequence[Statement], *, slow: bool = False
    ) -> list[list[tuple[Any, ...]]]:
        """The rows that each finds. `slow` ones are kept out of the way of the others."""

    async def select_blobs(
        self, statements: Sequence[Statement], *, slow: bool = False
    ) -> list[Blobs]:
        """For statements that find many rows, with the columns `data` and `checksum`."""

    async def execute(self, statements: Sequence[Statement]) -> None:
        """Makes changes that are safe to repeat, in order."""

    async def checkpoint(self, pieces: AsyncIterator[Rows]) -> None:
        """Commits all these changes or none, and keeps timerd_counts true."""

    async def checkpoint_bytes(self) -> int:
        """The most journal that one checkpoint should take in."""


class Store(Protocol):
    """Keeps an append-only journal for each namespace, and tables to checkpoint them into."""

    damaged: bool  # whether any damage has been found since the start

    @property
    def tables(self) -> Tables | None: ...

    @property
    def tail_limit(self) -> int:
        """Its own limit on the bytes that the journals hold and the tables do not."""

    def remedy(self) -> str:
        """What an operator can do about damage."""

    async def namespaces(self) -> list[str]:
        """Those whose journals have entries that are not in the tables."""

    async def last_position(self, namespace: str) -> int: ...

    async def read(self, namespace: str, after: int) -> list[JournalEntry]:
        """The next batch of entries after this position, in order. Empty at the journal's end."""

    async def append(self, entries: Sequence[JournalEntry]) -> Collection[str]:
        """Commits the entries, and returns the namespaces that another daemon has taken over.

        After a `StoreError` they may be stored or not. Appending them again is harmless.
        """

    async def trim(self, namespace: str, through: int) -> bool:
        """Deletes a batch of the entries that the tables hold. Returns whether any remain."""

    async def wipe(self) -> None:
        """Has what is deleted by now overwritten soon, if the store can. That survives a crash."""

    async def free_bytes(self) -> int | None:
        """The disk space left for the store, or None if unknown."""

    async def size_bytes(self) -> int:
        """The disk space that it takes, as last measured."""

    async def close(self) -> None: ...


class MemoryStore:
    """The store of --memory, which accepts everything and keeps nothing."""

    damaged = False
    tables = None
    tail_limit = NO_LIMIT

    def remedy(self) -> str:
        return ""

    async def namespaces(self) -> list[str]:
        return []

    async def last_position(self, namespace: str) -> int:
        return 0

    async def read(self, namespace: str, after: int) -> list[JournalEntry]:
        return []

    async def append(self, entries: Sequence[JournalEntry]) -> Collection[str]:
        return ()

    async def trim(self, namespace: str, through: int) -> bool:
        return False

    async def wipe(self) -> None:
        pass

    async def free_bytes(self) -> int | None:
        return None

    async def size_bytes(self) -> int:
        return 0

    async def close(self) -> None:
        pass


def note_error(store: Store, error: Exception) -> dict[str, str]:
    """Marks a store that is damaged. Returns what to log, which for damage has the remedy."""
    if isinstance(error, Damaged):
        store.damaged = True
        return {"error": str(error), "remedy": store.remedy()}
    return {"error": str(error)}


def check_format(store_name: str, found: int) -> None:
    """Refuses to start on a store that a newer timerd wrote."""
    if found > FORMAT:
        raise StartupError(
            f"{store_name} has format {found}, from a newer timerd; this one reads up to format "
            f"{FORMAT}. Nothing was changed: upgrade timerd"
        )
