"""The replies to requests with `dedupe_for`, which are too many to keep in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import heappop, heappush

from timerd.common import limits
from timerd.common.slicing import LOCK, Sliced
from timerd.common.table import Table
from timerd.common.units import MINUTE
from timerd.core.context import Context
from timerd.model.lasting_reply import LastingReply
from timerd.model.tables import read
from timerd.timing.deadline_queue import SLICE

_REPLY_BYTES = 330  # of memory, beside its id and data
_PAGE_ROWS = 1024

Emit = Callable[[Iterable[LastingReply]], None]


class LastingReplies:
    """Holds each reply until a checkpoint has stored it, or with no store until it expires."""

    def __init__(self, context: Context) -> None:
        self.erased_seq = 0  # those below it went with the namespace, whatever the tables say
        self._context = context
        self._with_store = context.shared.budget.with_store
        self._table: Table[LastingReply] = Table()
        self._unstored: deque[LastingReply] = deque()  # with a store
        self._by_expiry: list[LastingReply] = []  # a heap, with none
        self._expiring = False
        self.shrink = self._table.shrink

    @property
    def in_memory(self) -> int:
        return len(self._unstored) + len(self._by_expiry)

    def find(self, request_ids: Sequence[str]) -> Sliced[dict[str, LastingReply | None]]:
        """What the tables have for each. Give that to `get` within the same slice."""
        found: dict[str, LastingReply | None] = dict.fromkeys(request_ids)
        # One that is too long is refused by its command.
        valid = [key for key in found if len(key) <= limits.REQUEST_ID_BYTES]
        if valid and self._with_store:
            yield LOCK
            stored = yield from read(lambda tables: tables.find_replies(valid))
            found.update({reply.request_id: reply for reply in stored})
        return found

    def get(self, request_id: str, stored: LastingReply | None) -> LastingReply | None:
        reply = self._table.get(request_id) or stored
        return reply if reply and self._is_live(reply) else None

    def require_room(self) -> None:
        """Call before the change that a new one is for. With a store, checkpoints make room."""
        if not self._with_store:
            self._context.shared.budget.require(_REPLY_BYTES)

    def put(self, reply: LastingReply) -> None:
        """Call right after the change, for one commit."""
        reply.seq = self._context.journal.next_seq()
        self._context.journal.write(reply)
        self.restore(reply)

    def restore(self, reply: LastingReply) -> None:
        self._table.put(reply.request_id, reply)
        self._context.charge(_size_bytes(reply), evictable=self._with_store)
        if self._with_store:
            self._unstored.append(reply)
        else:
            heappush(self._by_expiry, reply)
            self._expire_after(MINUTE)

    def forget(self, through_seq: int) -> Sliced[None]:
        """Drops those that a checkpoint has stored."""
        unstored = self._unstored
        while unstored and unstored[0].seq <= through_seq:
            yield LOCK  # a read that began before the checkpoint ended has not found them
            for _ in range(min(SLICE, len(unstored))):
                if unstored[0].seq <= through_seq:
                    self._drop(unstored.popleft())
            yield None

    def export(self, emit: Emit) -> Sliced[None]:
        """Gives `emit` each that exists from its start to its end, once."""
        recent = list(self._unstored or self._by_expiry)
        below_seq = recent[0].seq if recent else self._context.journal.seq + 1
        while recent:
            emit(filter(self._is_live, recent[-SLICE:]))
            del recent[-SLICE:]
            yield None
        after = ""
        while self._with_store and (page := (yield from _read_page(after))):
            emit(reply for reply in page if reply.seq < below_seq and self._is_live(reply))
            after = max(reply.request_id for reply in page)
            yield None

    def erase(self) -> Iterator[None]:
        """Forgets all. An `Erasure` must see to those in the tables."""
        self.erased_seq = self._context.journal.next_seq()
        old, self._by_expiry = self._by_expiry, []
        while old:
            self._drop(old.pop())
            if len(old) % SLICE == 0:
                yield

    def clear(self) -> Iterator[None]:
        yield from self._table.clear()
        for part in (self._unstored, self._by_expiry):
            while part:
                part.pop()
                if len(part) % SLICE == 0:
                    yield

    def _is_live(self, reply: LastingReply) -> bool:
        return reply.expires_us >= self._context.now.wall_us and reply.seq >= self.erased_seq

    def _drop(self, reply: LastingReply) -> None:
        if self._table.get(reply.request_id) is reply:
            self._table.pop(reply.request_id)
        self._context.charge(-_size_bytes(reply), evictable=self._with_store)

    def _expire_after(self, delay_us: int) -> None:
        if not self._expiring:
            self._expiring = True
            self._context.call_later(delay_us, self._expire)

    def _expire(self) -> int:
        heap, count, self._expiring = self._by_expiry, 0, False
        while heap and not self._is_live(heap[0]) and count < SLICE:
            self._drop(heappop(heap))
            count += 1
        if heap:
            self._expire_after(0 if count == SLICE else MINUTE)
        return count


def _read_page(after: str) -> Sliced[list[LastingReply]]:
    return read(lambda tables: tables.scan_replies(after, _PAGE_ROWS))


def _size_bytes(reply: LastingReply) -> int:
    return _REPLY_BYTES + len(reply.request_id) + len(reply.reply)
