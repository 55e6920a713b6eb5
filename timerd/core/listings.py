"""Keeps the order of a long listing between its pages, so that each need not look at all again."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial

from timerd.common.units import MINUTE
from timerd.core.context import Context
from timerd.model.filters import Cursor
from timerd.timing.deadline_queue import SLICE

_MOST_LISTINGS = 4
_ITEM_BYTES = 80


@dataclass(eq=False)
class Listing:
    """The items that were in memory at one time, each as its sort key and its id."""

    _context: Context
    admitted: int  # see `Residency`
    parts: list[list[Cursor]] = field(default_factory=list)  # each is sorted
    complete: bool = False
    expired: bool = False

    def add(self, part: list[Cursor]) -> None:
        if not self.expired:
            self.parts.append(part)
            self._context.charge(_ITEM_BYTES * len(part))


class Listings:
    """A cache of the listings that are being paged through: a few, for a minute each."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._by_name: dict[Hashable, Listing] = {}
        self._held: set[Listing] = set()  # also those that have been dropped

    def get(self, name: Hashable) -> Listing | None:
        listing = self._by_name.get(name)
        return listing if listing and listing.complete else None

    def begin(self, name: Hashable, admitted: int) -> Listing | None:
        """A new one to fill, unless there is one already, or no room."""
        if name in self._by_name or len(self._held) >= _MOST_LISTINGS:
            return None
        listing = self._by_name[name] = Listing(self._context, admitted)
        self._held.add(listing)
        self._context.call_later(MINUTE, partial(self._free, name, listing))
        return listing

    def drop(self, name: Hashable) -> None:
        if listing := self._by_name.get(name):
            self._free(name, listing)

    def clear(self) -> Iterator[None]:
        self._by_name.clear()
        while self._held:
            parts = self._held.pop().parts
            while parts:
                parts.pop()
                yield

    def _free(self, name: Hashable, listing: Listing) -> int:
        """Gives its memory back, a part at a time."""
        listing.expired = True
        if self._by_name.get(name) is listing:
            del self._by_name[name]
        if listing.parts:
            self._context.charge(-_ITEM_BYTES * len(listing.parts.pop()))
            self._context.call_later(0, partial(self._free, name, listing))
        else:
            self._held.discard(listing)
        return SLICE
