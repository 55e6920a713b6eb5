"""Caps the memory of requests on their way in and replies on their way out, on both ports.

A transport reserves bytes before it reads a request, and waits while there are none to spare.
Flow control then holds the sender back.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from timerd.api.rpcs import RPCS, Kind, Rpc
from timerd.common.limits import BATCH_BYTES
from timerd.common.units import KIB, MIB

SMALL_BYTES = 32 * KIB  # a message up to this size costs about as much as its call, and is free
# While others wait, a client must keep up this rate, and not pause for longer than this.
LEAST_BYTES_PER_S = 2 * MIB
PAUSE_S = 1.0

_LEAST_MEMORY = 256 * MIB
_USUAL_BYTES = MIB  # the most that a page takes, or a sound request that is no batch
_CHECK_S = 0.02
_IDLE_AFTER_S = 0.1
# Each stream that proves idle shrinks what the next must reserve, so thousands can open at once.
_SHRINK, _LEAST_SCALE = 0.97, 1 / 256


class Pool:
    """The bytes that one class of calls may hold. The last to be admitted can exceed them."""

    def __init__(self, capacity: int) -> None:
        self.free = capacity
        self.scale = 1.0
        self.last_large = -PAUSE_S  # when a large message came
        self.transfers: dict[Reservation, tuple[float, Callable[[], object]]] = {}
        self.waiting: deque[tuple[Reservation, int, asyncio.Future[None]]] = deque()
        self._newest_next = False
        self._check: asyncio.TimerHandle | None = None

    async def wait(self, reservation: "Reservation", size: int) -> None:
        admitted = asyncio.get_running_loop().create_future()
        self.waiting.append((reservation, size, admitted))
        if self._check is None:
            self._end_slow_transfers(time.monotonic())
        await admitted

    def admit(self) -> None:
        """Takes the oldest and the newest in turn, so that a crowd does not delay a lone call."""
        while self.waiting and self.free > 0:
            take = self.waiting.pop if self._newest_next else self.waiting.popleft
            reservation, size, admitted = take()
            if not admitted.cancelled():
                self._newest_next = not self._newest_next
                reservation.size = int(size * self.scale)
                self.free -= reservation.size
                admitted.set_result(None)

    def _end_slow_transfers(self, planned: float) -> None:
        """Runs while any wait. It goes by `planned`, as a busy daemon is not a client's fault."""
        while self.waiting and self.waiting[0][2].cancelled():
            self.waiting.popleft()
        for reservation, (due, end) in list(self.transfers.items()):
            if due < planned and self.waiting:
                del self.transfers[reservation]
                end()
        if self.waiting:
            self._check = asyncio.get_running_loop().call_later(
                _CHECK_S, self._end_slow_transfers, time.monotonic()
            )
        else:
            self._check, self.scale = None, 1.0


class Reservation:
    """What one call or stream holds of a pool. Its owner must `release` it."""

    __slots__ = ("_pool", "size")

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.size = 0

    async def acquire(self, size: int) -> None:
        """Waits for room. It holds nothing meanwhile, so that no two wait for each other."""
        if self.size:
            self.release()
        if not self.try_acquire(size):
            await self._pool.wait(self, size)

    def try_acquire(self, size: int) -> bool:
        """For one that holds nothing. Says whether there was room."""
        if has_room := self._pool.free > 0:
            self._pool.free -= size
            self.size = size
        return has_room

    def expect(self, within_s: float, end: Callable[[], object]) -> None:
        """Starts a wait for the client. If that takes longer and others wait, `end` is called."""
        self._pool.transfers[self] = time.monotonic() + within_s, end

    def progress(self, size: int) -> None:
        """Allows time for the bytes that have come."""
        if transfer := self._pool.transfers.get(self):
            due = min(transfer[0] + size / LEAST_BYTES_PER_S, time.monotonic() + PAUSE_S)
            self._pool.transfers[self] = due, transfer[1]

    def resize(self, size: int) -> None:
        """Counts bytes that are already in memory, and ends the wait for the client."""
        pool = self._pool
        pool.transfers.pop(self, None)
        if size:
            pool.scale, pool.last_large = 1.0, time.monotonic()
        pool.free += self.size - size
        self.size = size
        if pool.waiting:
            pool.admit()

    def release(self) -> None:
        self.resize(0)

    def expect_or_idle(self, *, opening: bool) -> None:
        """Starts a wait for a stream, which cannot be seen to be sending: silence counts as idle.

        A new stream in a crowd that sends large messages is likely to send one too.
        """
        crowd = opening and time.monotonic() - self._pool.last_large < PAUSE_S
        self.expect(time_for(self.size) if crowd else _IDLE_AFTER_S, self._release_as_idle)

    def _release_as_idle(self) -> None:
        self._pool.scale = max(self._pool.scale * _SHRINK, _LEAST_SCALE)
        self.release()

    def move(self, pool: Pool) -> None:
        self.release()
        self._pool = pool


@dataclass(frozen=True, slots=True)
class Allowance:
    """The pool of an RPC, and what to reserve there before the real sizes are known."""

    pool: Pool
    request_bytes: int
    reply_bytes: int
    later_pool: Pool | None = None  # for a stream's messages after the first


class Intake:
    """The pools of a daemon. Each class of calls waits only for its own kind, so acks flow on."""

    def __init__(self, max_memory: int) -> None:
        # A request takes several times its size while it is received, parsed and applied.
        unit = max(max_memory, _LEAST_MEMORY) // 64
        # What a client may send unasked. No pool can count it, so hundreds of these must fit.
        self.lookahead_bytes = min(unit // 256, 256 * KIB)
        # With shared pools, two nodes that forward to each other could deadlock.
        self._by_hops = [_allowances(unit) for _ in range(3)]

    def allowance(self, rpc: Rpc, hops: int = 0) -> Allowance:
        return self._by_hops[hops if hops < 2 else 2][rpc.name]


def time_for(size: int) -> float:
    """How long a transfer may take while others wait, where its progress cannot be seen."""
    return PAUSE_S + size / LEAST_BYTES_PER_S


def _allowances(unit: int) -> dict[str, Allowance]:
    batches = Allowance(Pool(2 * unit), BATCH_BYTES, 0)
    # A worker's new stream brings acks, and must not wait behind the streams of producers.
    pipelines = Allowance(Pool(unit), BATCH_BYTES, 0, Pool(unit))
    pages = Allowance(Pool(unit), _USUAL_BYTES, _USUAL_BYTES)
    acks, changes, others = (Allowance(Pool(unit), _USUAL_BYTES, 0) for _ in range(3))

    def choose(rpc: Rpc) -> Allowance:
        if rpc.kind is Kind.PIPELINE:
            return pipelines
        if rpc.name in ("Batch", "Import"):
            return batches
        if "page_token" in rpc.request_type.DESCRIPTOR.fields_by_name:
            return pages
        return acks if rpc.name == "Ack" else changes if rpc.kind is Kind.CHANGE else others

    return {name: choose(rpc) for name, rpc in RPCS.items()}
