"""Decides how calls are batched, and when a batch is sent, resent or given up.

No I/O, clock or lock: the Pipeline hands in the time, and makes one call at a time.
"""

from collections import deque

from timerd_client._batch import Batch, Waiter
from timerd_client._rows import Row
from timerd_client._wire import FULL_MESSAGE_ROWS, PROXY_BODY_BYTES
from timerd_client.v1 import timers_pb2 as pb

RESEND_SECONDS = 50.0  # well inside the 60 s for which the daemon remembers a request id
MAX_IN_FLIGHT = 4
# Messages are expensive and rows are cheap, so behind this many a batch waits and grows.
_MAX_IN_FLIGHT_UNLESS_FULL = 2
# An ack makes room for the next event as it arrives, so it does not wait for a slow disk.
_MAX_IN_FLIGHT_WITH_ACKS = 32  # the daemon reads no further
# Behind this many, acks gather until their batch is full or old, so the rest outlast a long sync.
_MAX_IN_FLIGHT_WITH_FEW_ACKS = 16
# A message is for one namespace, so calls to many make many small ones, which can share a sync.
_MAX_IN_FLIGHT_WHILE_SMALL = 64
# A batch times out as one, so its calls must be of about the same age.
_MAX_BATCH_AGE_SECONDS = 0.05
_FRAME_BYTES = 5  # gRPC's prefix to each message


class SendQueue:
    """The batches of one client that have no reply yet, queued or in flight."""

    def __init__(self) -> None:
        self.receipts: list[str] = []  # of plain acks; any thread may append at any time
        self.queued: deque[Batch] = deque()
        self.in_flight: deque[Batch] = deque()
        self._refused: list[Batch] = []
        self._open: Batch | None = None  # the one that was last added to, while it takes more
        # By namespace, earlier batches that take more. Only calls to others have come after them.
        self._set_aside: dict[str, Batch] = {}
        self._sent_bytes = 0  # on this stream
        self._capped = False  # a proxy seems to limit the bytes of a stream

    @property
    def empty(self) -> bool:
        return not (self.in_flight or self.queued or self.receipts or self._refused)

    def add_call(
        self, row: Row, waiter: Waiter, loop: object, now: float, namespace: str = ""
    ) -> bool:
        """Adds a row to the open batch, and says whether the sender must be woken."""
        if self.receipts:
            self._batch_receipts(now)  # an ack must land before the calls made after it
        batch = self._open
        if batch is None or batch.namespace != namespace:
            if batch is not None:
                self._set_aside[batch.namespace] = batch
            batch = self._open = self._set_aside.pop(namespace, None)
        if (
            batch is None
            or now - batch.queued > _MAX_BATCH_AGE_SECONDS
            or (batch.loop is not loop and batch.rows)
        ):
            batch = self._open_batch(now, namespace)
        batch.loop = loop
        batch.waiters.append(waiter)
        if not batch.add(row):
            self._open = None
            return True
        return len(batch.rows) == 1

    def add_ack(self, request: pb.AckRequest, now: float) -> None:
        batch = self._batch_for_acks(now)
        if batch.rows:
            batch = self._open_batch(now)
        batch.add_ack(request)
        if batch.full:
            self._open = None

    def add_batch(self, batch: Batch, waiter: Waiter, loop: object, now: float) -> None:
        self._batch_receipts(now)
        batch.queued, batch.waiters, batch.loop = now, [waiter], loop
        self.queued.append(batch)
        self._open = None
        self._set_aside.clear()

    def take(self, now: float, timeout: float) -> bytes | None:
        """The next message to send, if it is time for one."""
        self._batch_receipts(now)
        if self._refused or not self.queued or (self._capped and self.at_byte_limit):
            return None
        batch = self.queued[0]
        if not self._may_send(batch) or _too_late_to_send(batch, now, timeout):
            return None
        self._close(batch)
        if batch.first_sent is None:
            batch.first_sent = now
        self.in_flight.append(self.queued.popleft())
        data = batch.seal()
        self._sent_bytes += len(data) + _FRAME_BYTES
        return data

    def last_with_acks(self, now: float) -> Batch | None:
        self._batch_receipts(now)
        batches = [*self.in_flight, *self.queued]
        return next((batch for batch in reversed(batches) if batch.receipts or batch.acks), None)

    def mark_refused(self) -> None:
        """The oldest message met UNAVAILABLE. Nothing more is sent until `requeue`."""
        self._refused.append(self.in_flight.popleft())

    def rescue_acks(self, batch: Batch, now: float) -> None:
        """Queues a batch's acks again, as its rows were for a namespace that the token lacks."""
        for request in batch.acks:
            self.add_ack(request, now)
        self.receipts += batch.receipts
        batch.receipts, batch.acks = [], []

    @property
    def at_byte_limit(self) -> bool:
        """Whether the next message needs a new stream, to stay within a proxy's limit."""
        if not (self._capped and self._sent_bytes and (batch := next(iter(self.queued), None))):
            return False
        return self._sent_bytes + batch.max_size_bytes > PROXY_BODY_BYTES

    @property
    def needs_new_stream(self) -> bool:
        """Whether this stream has nothing more to carry, and must give way to a new one."""
        return not self.in_flight and (bool(self._refused) or self.at_byte_limit)

    def requeue(self, now: float) -> None:
        """The stream is gone: what it did not answer goes out again, in order."""
        unanswered = sum(len(batch.data or b"") + _FRAME_BYTES for batch in self.in_flight)
        # A proxy gives no reason. If it cut the stream here, the same resends would be cut again.
        self._capped |= self._sent_bytes - unanswered <= PROXY_BODY_BYTES < self._sent_bytes
        self._sent_bytes = 0
        self.queued.extendleft(reversed([*self._refused, *self.in_flight]))
        self._refused.clear()
        self.in_flight.clear()
        self._batch_receipts(now)
        self._open = None
        self._set_aside.clear()
        # A stopping daemon refuses new timers while it waits for acks, so plain acks go first,
        # in messages of their own. It does no harm that they come again in the old ones.
        ack_batches = []
        for batch in self.queued:
            if batch.receipts and (batch.rows or batch.acks) and not batch.receipts_copied:
                batch.receipts_copied = True
                ack_batches.append(Batch(batch.queued))
                ack_batches[-1].receipts = batch.receipts
        batches = [*ack_batches, *self.queued]
        self.queued = deque(sorted(batches, key=lambda batch: bool(batch.rows)))

    def expire(self, now: float, timeout: float) -> list[Batch]:
        """Removes the batches that are too old to send."""
        self._batch_receipts(now)
        expired = [batch for batch in self.queued if _too_late_to_send(batch, now, timeout)]
        for batch in expired:
            self.queued.remove(batch)
            self._close(batch)
        return expired

    def overdue(self, now: float, timeout: float) -> bool:
        """Whether a reply has taken so long that the stream must be given up."""
        return any(now - batch.queued >= timeout for batch in self.in_flight)

    def _may_send(self, batch: Batch) -> bool:
        if not batch.rows:
            few = batch is self._open
            limit = _MAX_IN_FLIGHT_WITH_FEW_ACKS if few else _MAX_IN_FLIGHT_WITH_ACKS
            return len(self.in_flight) < limit
        if self.in_flight and self.in_flight[-1].namespace != batch.namespace:
            small = sum(b.count for b in self.in_flight) < FULL_MESSAGE_ROWS
            if small and len(self.in_flight) < _MAX_IN_FLIGHT_WHILE_SMALL:
                return True
        limit = _MAX_IN_FLIGHT_UNLESS_FULL if batch is self._open else MAX_IN_FLIGHT
        return len(self.in_flight) < limit or sum(bool(b.rows) for b in self.in_flight) < limit

    def _open_batch(self, now: float, namespace: str = "") -> Batch:
        self._open = Batch(now, namespace=namespace)
        self.queued.append(self._open)
        return self._open

    def _close(self, batch: Batch) -> None:
        if batch is self._open:
            self._open = None
        elif self._set_aside.get(batch.namespace) is batch:
            del self._set_aside[batch.namespace]

    def _batch_for_acks(self, now: float) -> Batch:
        """The last in the queue. Never a view's, as a refusal of its namespace would lose them."""
        self._set_aside.clear()  # or a later call could overtake the acks
        batch = self._open
        if (
            batch is None
            or batch.namespace
            or batch is not self.queued[-1]
            or now - batch.queued > _MAX_BATCH_AGE_SECONDS
        ):
            return self._open_batch(now)
        return batch

    def _batch_receipts(self, now: float) -> None:
        while self.receipts:
            batch = self._batch_for_acks(now)
            receipts = self.receipts[: FULL_MESSAGE_ROWS - batch.count]
            del self.receipts[: len(receipts)]
            batch.receipts += receipts
            batch.count += len(receipts)
            if batch.full:
                self._open = None


def _too_late_to_send(batch: Batch, now: float, timeout: float) -> bool:
    resend = batch.first_sent is not None and now - batch.first_sent >= RESEND_SECONDS
    return resend or now - batch.queued >= timeout
