"""The memory that the namespaces of a daemon share, by an estimate of what each thing takes."""

from timerd.common.errors import ApiError, Code
from timerd.common.units import MIB, NO_LIMIT

_PROCESS_BYTES = 160 * MIB  # Python and its libraries, caches, and requests on their way in


class Budget:
    """Counts memory, and refuses what is new past the limit. What is stored can always move on.

    With a store, only what cannot go to disk is ever refused. Checkpoints keep the rest within
    `working`, which leaves room under the limit for the process and for their own work.
    """

    def __init__(self, limit: int = NO_LIMIT, *, with_store: bool = False) -> None:
        self.limit = limit
        self.with_store = with_store
        self.working = max(limit // 4, (limit - _PROCESS_BYTES) // 2) if with_store else NO_LIMIT
        # What one subscriber may hold in flight, and what one read of the tables may find.
        self.subscriber_bytes = max(self.working // 4, 16 * MIB)
        self.read_bytes = min(max(self.working // 48, MIB), 8 * MIB)
        self._most_fixed = max(self.working, min(limit // 2, 64 * MIB))
        self.used = 0
        self.evictable = 0  # of `used`, what a checkpoint could free
        self.in_flight = 0  # of `evictable`, what it cannot free just now
        self.disk_low = False
        self._no_disk = _exhausted("the disk is nearly full; free some space")
        holders = " by callbacks, keys and recent request ids" if with_store else ""
        self._no_memory = _exhausted(
            f"the memory limit of {limit / MIB:,.0f} MiB (--max-memory) is reached{holders}"
        )

    @property
    def is_short(self) -> bool:
        """Whether to load no more than what a receiver is waiting for."""
        return self.evictable > self.working

    @property
    def fullness(self) -> float:
        """How much is taken of the room for what cannot go to disk."""
        if self.with_store:
            return (self.used - self.evictable) / self._most_fixed
        return self.used / self.limit

    def room(self) -> int:
        if self.disk_low or self.fullness >= 1:
            return 0
        return NO_LIMIT if self.with_store else self.limit - self.used

    def require(self, size_bytes: int) -> None:
        if size_bytes > self.room():
            # Made once, because under overload a refusal must cost less than a timer.
            raise (self._no_disk if self.disk_low else self._no_memory).with_traceback(None)


def _exhausted(cause: str) -> ApiError:
    return ApiError(Code.RESOURCE_EXHAUSTED, f"{cause}. Stored timers keep firing")
