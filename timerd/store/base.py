"""What every store of journals does, and the one that keeps nothing."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Protocol


class JournalEntry(NamedTuple):
    """The records of one commit. The positions of a namespace's rows are consecutive."""

    namespace: str
    position: int
    data: bytes


class StoreError(Exception):
    """The store could not do it this time. The text is safe to log."""


class Damaged(Exception):
    """A row is missing or is not what was written."""


class Store(Protocol):
    def remedy(self) -> str:
        """What an operator can do about damage."""

    async def namespaces(self) -> list[str]: ...

    async def read(self, namespace: str, after: int) -> list[JournalEntry]:
        """Some of the rows that follow this position, in order. None if there are no more."""

    async def append(self, rows: Sequence[JournalEntry]) -> Collection[str]:
        """Returns once the rows are synced, with the namespaces that are no longer this daemon's.

        After a `StoreError` the rows may be stored or not. Appending them again is harmless.
        """

    async def trim(self, namespace: str, through: int) -> bool:
        """Deletes some of the oldest rows up to this position. Returns whether any remain."""

    async def free_bytes(self) -> int | None:
        """The room left for it to grow, if that can be known."""

    async def close(self) -> None: ...


class MemoryStore:
    """For --memory: accepts everything and keeps nothing."""

    def remedy(self) -> str:
        return ""

    async def namespaces(self) -> list[str]:
        return []

    async def read(self, namespace: str, after: int) -> list[JournalEntry]:
        return []

    async def append(self, rows: Sequence[JournalEntry]) -> Collection[str]:
        return ()

    async def trim(self, namespace: str, through: int) -> bool:
        return False

    async def free_bytes(self) -> int | None:
        return None

    async def close(self) -> None:
        pass
