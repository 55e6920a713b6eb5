"""A dict in shards, because one dict of millions pauses for up to a second when it resizes."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Generic, TypeVar

SHARDS = 1024
SHARD_MASK = SHARDS - 1

V = TypeVar("V")


class Table(Generic[V]):
    __slots__ = ("shards",)

    def __init__(self) -> None:
        # The hottest loops index this themselves, by `hash(key) & SHARD_MASK`.
        self.shards: defaultdict[int, dict[str, V]] = defaultdict(dict)

    def get(self, key: str) -> V | None:
        return self.shards[hash(key) & SHARD_MASK].get(key)

    def put(self, key: str, value: V) -> None:
        self.shards[hash(key) & SHARD_MASK][key] = value

    def pop(self, key: str) -> V | None:
        return self.shards[hash(key) & SHARD_MASK].pop(key, None)

    def walk(self) -> Iterator[V]:
        """Each value as it is when its turn comes. The table may change between any two."""
        for shard in list(self.shards.values()):
            _shrink(shard)
            for key in list(shard):
                if (value := shard.get(key)) is not None:
                    yield value

    def clear(self) -> Iterator[None]:
        """Empties the table, a shard at a time."""
        while self.shards:
            self.shards.popitem()
            yield


def _shrink(shard: dict[str, V]) -> None:
    """A dict keeps the size of its fullest day until it is built again."""
    if sys.getsizeof(shard) > 200 * len(shard) + 400:
        items = list(shard.items())
        shard.clear()
        shard.update(items)
