"""A dict in shards, because one dict of millions pauses for up to a second when it resizes."""

import sys
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

_SHARDS = 1024
# Up to this many keys stay in one dict, as the shards themselves take 300 KB.
_SMALL = 2048
# In looks at a shard. A slice costs several turns of the loop, so it must not be much shorter.
_REBUILD_WORK, _SLICE_WORK = 64, 1024

V = TypeVar("V")


class Table(Generic[V]):
    """Values by a text key."""

    __slots__ = ("mask", "shards")

    def __init__(self) -> None:
        # The hottest loops call `reserve`, and then index this themselves by `hash(key) & mask`.
        self.shards: list[dict[str, V]] = [{}]
        self.mask = 0

    def get(self, key: str) -> V | None:
        return self.shards[hash(key) & self.mask].get(key)

    def put(self, key: str, value: V) -> None:
        self.reserve(1)
        self.shards[hash(key) & self.mask][key] = value

    def pop(self, key: str) -> V | None:
        return self.shards[hash(key) & self.mask].pop(key, None)

    def reserve(self, count: int) -> None:
        """Makes ready for this many more keys."""
        if not self.mask and len(self.shards[0]) + count > _SMALL:
            self._spread(_SHARDS)

    def slices(self, size: int) -> Iterator[list[V]]:
        """The values, about `size` at a time. The table may change between any two slices."""
        shards = self.shards
        values: list[V] = []
        for shard in shards:
            if self.shards is shards:
                values += shard.values()
            else:  # it has been spread anew, and this shard only says which keys there were
                values += [value for value in map(self.get, shard) if value is not None]
            if len(values) >= size:
                yield values
                values = []
        if values:
            yield values

    def shrink(self) -> Iterator[None]:
        """Frees what it no longer needs: a dict keeps its largest size until it is built again."""
        if self.mask and sum(map(len, self.shards)) < _SMALL // 2:
            self._spread(1)
        work = 0
        for shard in self.shards:
            work += 1
            if sys.getsizeof(shard) > 200 * len(shard) + 400:
                items = list(shard.items())
                shard.clear()
                _keeping_hashes(shard).update(items)
                work += _REBUILD_WORK
            if work >= _SLICE_WORK:
                work = 0
                yield

    def clear(self) -> Iterator[None]:
        """Empties the table in slices."""
        shards, self.shards, self.mask = self.shards, [{}], 0
        while shards:
            del shards[-4:]
            yield

    def _spread(self, count: int) -> None:
        old, self.mask = self.shards, count - 1
        self.shards = [_keeping_hashes({}) for _ in range(count)]
        for shard in old:
            for key, value in shard.items():
                self.shards[hash(key) & self.mask][key] = value


def _keeping_hashes(empty: dict[Any, Any]) -> dict[str, Any]:
    """CPython stores no hashes in a dict that has only had text keys, and reads each from its
    key on a collision or a resize. Among millions that is a cache miss each time."""
    empty[0] = None
    del empty[0]
    return empty
