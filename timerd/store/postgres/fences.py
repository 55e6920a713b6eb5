"""What a node knows of the leases that it holds, for its statements to check in the database."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from timerd.store.base import StoreError
from timerd.store.postgres.database import NUMBERS, numbers

# The first two parameters of a fenced statement, which `parameters` gives.
FENCES = f"$1::text[], $2::{NUMBERS}"


class Fence(NamedTuple):
    """A statement runs only under this epoch, and if the database has not gone back from here."""

    epoch: int = 0
    position: int = 0  # of the last commit
    checkpoint: int = 0  # the position that the tables have reached


class Fences(dict[str, Fence]):
    """By namespace, from when it starts to load until the node lets go of it."""

    def __init__(self) -> None:
        self.on_lost: Callable[[str], object] = lambda name: None  # the database has refused it

    def of(self, name: str) -> Fence:
        """One that no lease matches, if the namespace is not held."""
        return self.get(name, Fence())

    def advance(self, name: str, epoch: int, **positions: int) -> None:
        """Notes what the database has confirmed under an epoch."""
        if name in self and self[name].epoch == epoch:
            self[name] = self[name]._replace(**positions)

    def check(self, used: Mapping[str, Fence], refused: Collection[str]) -> None:
        """Raises if the database has refused any of the fences of a statement."""
        for name in refused:
            if name in self and self[name].epoch == used[name].epoch:
                self.on_lost(name)
        if refused:
            raise StoreError(f"this node does not hold the namespace {min(refused)!r}")


def parameters(fences: Mapping[str, Fence]) -> tuple[list[str], list[str]]:
    return list(fences), numbers(number for fence in fences.values() for number in fence)
