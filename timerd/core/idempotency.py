"""The replies to recent requests, by request id, so that a resent one takes effect once."""

from collections import deque
from collections.abc import Iterator

from msgspec import msgpack

from timerd.common import limits
from timerd.common.errors import InvalidArgument
from timerd.common.table import Table
from timerd.common.units import SECOND
from timerd.core.context import Context
from timerd.model.lasting_reply import LastingReply
from timerd.model.records import REPLY_TTL_US, CachedReply
from timerd.timing.deadline_queue import SLICE

CACHED_REPLY_BYTES = 330
_FEW_REPLIES = 10_000


def reply_to(fingerprint: int, first: CachedReply | LastingReply) -> bytes:
    """The reply for a request that has the id of `first`."""
    if first.fingerprint != fingerprint:
        raise InvalidArgument("request_id was used for a different request; give each its own")
    return first.reply


class IdempotencyCache:
    """Keeps each reply for `REPLY_TTL_US`, in memory and in the journal."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._table: Table[CachedReply] = Table()
        # Two queues and not one of pairs, which the collector would have to visit.
        self._replies: deque[CachedReply] = deque()
        self._expiries_us: deque[int] = deque()  # in monotonic time
        self.shrink = self._table.shrink
        self.clear = self._table.clear

    def get(self, request_id: str, fingerprint: int) -> bytes | None:
        """The first reply to this request, if it has come before."""
        limits.check_size("request_id", len(request_id.encode()), limits.REQUEST_ID_BYTES)
        cached = self._table.get(request_id)
        return reply_to(fingerprint, cached) if cached else None

    def put(self, rows: list[tuple[str, int, bytes]]) -> None:
        """Request ids, fingerprints and replies. Call right after the change, for one commit."""
        now_us = self._context.now.wall_us
        replies = [CachedReply(*row, now_us) for row in rows]
        self._keep(replies)
        for cached in replies:
            self._context.journal.write(cached)

    def restore(self, cached: CachedReply) -> None:
        if cached.expires_us >= self._context.now.wall_us:
            self._keep([cached])

    def reallocate(self) -> Iterator[None]:
        """Makes its objects anew, if they are few. Call it once many timers have left memory.

        CPython frees memory by the megabyte, and each batch's reply lies among that batch's timers.
        """
        if len(self._replies) <= _FEW_REPLIES:
            old = list(zip(self._replies, self._expiries_us, strict=True))
            data = msgpack.encode((list(self._replies), list(self._expiries_us)))
            for part in (self._replies, self._expiries_us):
                part.clear()
            list(self._table.clear())
            replies, expiries_us = msgpack.decode(data, type=tuple[list[CachedReply], list[int]])
            self._replies += replies
            self._expiries_us += expiries_us
            for cached in replies:
                self._table.put(cached.request_id, cached)
            while old:  # all at once, they would unmap all their memory in one step
                del old[-8:]
                yield

    def _keep(self, replies: list[CachedReply]) -> None:
        context, table = self._context, self._table
        if replies and not self._replies:
            context.call_later(REPLY_TTL_US, self._expire)
        table.reserve(len(replies))
        shards, mask, size_bytes = table.shards, table.mask, 0
        for cached in replies:
            shards[hash(cached.request_id) & mask][cached.request_id] = cached
            size_bytes += CACHED_REPLY_BYTES + len(cached.reply)
        self._replies += replies
        self._expiries_us += [context.now.monotonic_us + REPLY_TTL_US] * len(replies)
        context.charge(size_bytes)

    def _expire(self) -> int:
        context, expiries_us = self._context, self._expiries_us
        count = 0
        while expiries_us and expiries_us[0] <= context.now.monotonic_us and count < SLICE:
            expiries_us.popleft()
            cached = self._replies.popleft()
            if self._table.get(cached.request_id) is cached:
                self._table.pop(cached.request_id)
            context.charge(-CACHED_REPLY_BYTES - len(cached.reply))
            count += 1
        if expiries_us:
            wait_us = expiries_us[0] - context.now.monotonic_us
            context.call_later(max(wait_us, SECOND) if wait_us > 0 else 0, self._expire)
        return count
