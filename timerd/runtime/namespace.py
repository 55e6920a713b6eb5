"""Runs one engine on the event loop: wakes it, commits its journal and sends what it fires."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Protocol, TypeVar

import structlog

from timerd.common.errors import ApiError, Code, StoreDamaged
from timerd.common.event_loop import yield_to_loop
from timerd.common.slicing import LOCK, SCAN_LOCK, Sliced
from timerd.common.units import DAY, MIB, MILLISECOND
from timerd.core.engine import Engine, Job, SharedResources
from timerd.model.attempt import Attempt
from timerd.runtime.alarm import Alarm
from timerd.store.base import Damaged, Store, StoreError, note_error
from timerd.store.committer import Committer, Journal, Waiter
from timerd.store.tables.reader import TableReader
from timerd.timing.deferred import Handle

_AFTER_A_FAULT_US = 100 * MILLISECOND
_AFTER_A_FAILED_READ_S = 0.25
_PENDING_BYTES = 2 * MIB  # long work waits for a commit once it has written this much

log = structlog.get_logger()

T = TypeVar("T")
Between = Callable[[], Awaitable[None]]
SendWebhooks = Callable[["Namespace", list[Attempt]], None]


class EventStream(Protocol):
    """Where the events of one subscription go."""

    def put(self, attempts: list[Attempt]) -> None: ...

    def end(self, error: ApiError | None) -> None: ...


class Backpressure(Protocol):
    """Slows a namespace while checkpoints are behind; see `Checkpointer`."""

    async def throttle(self, bulk: bool) -> None: ...

    def held_before_us(self) -> int: ...


class Owner(Protocol):
    """What a namespace is served by: a standalone daemon's registry, or a node of a cluster."""

    def may_send(self, namespace: "Namespace") -> bool: ...

    def lose(self, namespace: "Namespace") -> None:
        """The store says that another daemon has taken it over."""

    def pass_on_ack(self, namespace: "Namespace", receipt: str) -> None:
        """A webhook has succeeded since it was closed here."""

    async def erase(self, namespace: "Namespace") -> None:
        """Stops serving it, as it is idle, and all that it has is in the tables."""


class Namespace:
    """An engine with all its I/O. To change timers: `enter()`, give commands, `confirm()`."""

    def __init__(
        self,
        name: str,
        owner: Owner,
        shared: SharedResources,
        alarm: Alarm,
        committer: Committer,
        send_webhooks: SendWebhooks,
        backpressure: Backpressure,
    ) -> None:
        self.name = name
        self.owner = owner
        self.engine = Engine(name, shared, alarm.clock.read(), self.wake)
        self.journal = Journal(name, self.engine, self._on_commit, partial(owner.lose, self))
        tables = committer.store.tables
        self.reader = TableReader(tables, name) if tables else None
        self.streams: dict[str, EventStream] = {}  # by subscription id
        self.closed = False
        self.quiet = False  # the registry has found nothing to do for it since its last step
        self.applying = asyncio.Lock()  # held throughout an `Apply`
        self._alarm = alarm
        self._committer = committer
        self._send_webhooks = send_webhooks
        self._backpressure = backpressure
        self._locks = {LOCK: asyncio.Lock(), SCAN_LOCK: asyncio.Lock()}
        self._jobs: set[asyncio.Task[None]] = set()
        self._loading = False
        self._loop = asyncio.get_running_loop()
        self._wake_up: Handle | None = None
        self._step_planned = False
        self._watchers: list[tuple[Callable[[], bool], Callable[[], None]]] = []

    def enter(self) -> Engine:
        """The engine, told the time. A step follows as soon as the caller awaits anything."""
        self.check_open()
        self._alarm.clock.read()
        self.engine.journal.between_commands()
        self.wake()
        return self.engine

    @property
    def in_use(self) -> bool:
        """Whether more has happened to it than being looked at."""
        return bool(self.engine.journal.records_written) or not self.engine.disposable

    def check_open(self) -> None:
        if self.closed:
            raise ApiError(Code.UNAVAILABLE, "the namespace is no longer served here; try again")

    def committed(self) -> Waiter:
        return self._committer.committed(self.journal)

    async def confirm(self) -> None:
        """Waits until all changes so far are committed. Raises if the store is failing."""
        if error := await self.committed():
            raise error

    async def confirm_eventually(self) -> None:
        """Like `confirm`, but waits out a store that is failing."""
        while await self.committed():
            self.check_open()
            await self.until(lambda: not self._committer.failing)

    async def run_sliced(self, work: Sliced[T], between: Between | None = None) -> T:
        """Runs long work on the engine, makes its reads, and lets all else have a turn in between.

        Its last slice lasts until the caller next awaits. `between` is awaited after each other.
        """
        held: list[asyncio.Lock] = []
        result = None
        try:
            while True:
                self.enter()
                step = work.throw(result) if isinstance(result, ApiError) else work.send(result)
                result = None
                if step is None:
                    _release(held)
                    await yield_to_loop()
                    if between:
                        await between()
                elif isinstance(step, str):
                    if (lock := self._locks[step]) not in held:
                        await lock.acquire()
                        held.append(lock)
                else:
                    result = await self._read(step)
        except StopIteration as end:
            value: T = end.value
            return value
        finally:
            _release(held)
            work.close()

    async def run_change(self, work: Sliced[T]) -> T:
        """Like `run_sliced`, for work that writes much. It goes no faster than the store."""
        return await self.run_sliced(work, self.make_room)

    async def make_room(self) -> None:
        if self.engine.journal.pending_bytes > _PENDING_BYTES:
            await self.confirm()
        await self._backpressure.throttle(True)

    @asynccontextmanager
    async def in_one_commit(self) -> AsyncIterator[None]:
        """Nothing is committed from the start of the block until the first await after it."""
        async with self._committer.holding:
            await self.confirm()  # or blocks that follow each other could put it off for ever
            self.engine.journal.held = True
            try:
                yield
            finally:
                self.engine.journal.held = False
                self._committer.request(self.journal)

    def when(self, condition: Callable[[], bool], action: Callable[[], None]) -> None:
        """Calls `action` once, after the first step that leaves `condition` true."""
        self._watchers.append((condition, action))
        self.wake()

    async def until(self, condition: Callable[[], bool]) -> None:
        met = asyncio.Event()
        self.when(condition, met.set)
        await met.wait()

    async def until_none_in_flight(self) -> None:
        await self.until(lambda: not self.engine.gauges().in_flight)

    def end_when_idle(self, subscription_id: str, error: ApiError | None) -> None:
        """Ends its stream once it holds no event."""
        stream = self.streams[subscription_id]
        self.when(lambda: not self.engine.in_flight_of(subscription_id), lambda: stream.end(error))

    def end_streams(self, error: ApiError) -> None:
        for stream in list(self.streams.values()):
            stream.end(error)

    async def settle(self) -> None:
        """Waits until nothing more can be done without time passing or a receiver answering."""
        while True:
            await self.until(lambda: self.wait_us() > 0)
            if self._jobs:
                await asyncio.wait(self._jobs)
            elif self.closed or self.engine.all_committed() or await self.committed():
                return

    async def settle_webhooks(self) -> None:
        """Like `settle`, but also waits for the answers to webhooks."""

        def answered() -> bool:
            engine = self.engine
            return engine.gauges().in_flight <= sum(map(engine.in_flight_of, self.streams))

        await self.settle()
        while not (self.closed or answered()):
            await self.until(answered)
            await self.settle()

    def wait_us(self) -> int:
        """How long it is until its next step has work."""
        return self.engine.wait_us(sending=self._sending())

    def wake(self) -> None:
        """Has a step made on the loop's next turn."""
        if not self._step_planned:
            self._step_planned = True
            self._loop.call_soon(self._planned_step)

    async def close(self) -> None:
        """Forgets all that is not committed, and frees the memory."""
        self.closed = True
        self._alarm.cancel(self._wake_up)
        self._committer.forget(self.journal)
        self.end_streams(ApiError(Code.UNAVAILABLE, "the namespace has moved; subscribe again"))
        self._tell_watchers()
        for _ in self.engine.clear():
            await asyncio.sleep(0)

    def _sending(self) -> bool:
        return not (self._committer.failing or self._alarm.clock.held) and self.owner.may_send(self)

    def _on_commit(self) -> None:
        if self.engine.awaiting_commit:
            self.wake()

    def _planned_step(self) -> None:
        self._step_planned = False
        self._step()

    def _step(self) -> None:
        """Sends what is due, asks for a commit, and sets the alarm for the next step."""
        if not self.closed:
            self.quiet = False
            self._alarm.clock.read()
            held_us = self._backpressure.held_before_us()
            try:
                deliveries = self.engine.fire(sending=self._sending(), held_before_us=held_us)
            except Exception:
                # A fault with one timer must not leave the others with no alarm.
                self._wake_up = self._alarm.set(self._wake_up, _AFTER_A_FAULT_US, self._step)
                raise
            for delivery in deliveries:
                if delivery.subscription_id:
                    self.streams[delivery.subscription_id].put(delivery.attempts)
                else:
                    self._send_webhooks(self, delivery.attempts)
            if deliveries:
                self._loop.call_soon(self._end_step)  # behind the writes, so that they leave first
                return
        self._end_step()

    def _end_step(self) -> None:
        if not self.closed:
            self._committer.request(self.journal)
            if wait_us := self.wait_us():
                self._wake_up = self._alarm.set(self._wake_up, min(wait_us, DAY), self._step)
            else:
                self.wake()
            for job in self.engine.take_jobs():
                self._start(job, self.make_room)
            if self.engine.needs_loads and not self._loading:
                self._loading = True
                self._start(self._load_queues)
        if self._watchers:
            self._tell_watchers()

    def _load_queues(self) -> Sliced[None]:
        yield from self.engine.load_queues()
        self._loading = False

    def _start(self, job: Job, between: Between | None = None) -> None:
        async def run() -> None:
            while not self.closed:
                try:
                    await self.run_sliced(job(), between)
                    break
                except Exception as error:
                    if not isinstance(error, ApiError):
                        log.error("job_failed", namespace=self.name, exc_info=error)
                    await asyncio.sleep(_AFTER_A_FAILED_READ_S)

        task = self._loop.create_task(run())
        self._jobs.add(task)
        task.add_done_callback(self._jobs.discard)

    async def _read(self, ask: Callable[[Any], Awaitable[Any]]) -> Any:
        """Returns the result, or the error for the caller of the work."""
        try:
            return await ask(self.reader)
        except (StoreError, Damaged) as error:
            return unreadable(self._committer.store, self.name, error)

    def _tell_watchers(self) -> None:
        watchers, self._watchers = self._watchers, []
        for condition, action in watchers:
            if self.closed or condition():
                action()
            else:
                self._watchers.append((condition, action))


def unreadable(store: Store, name: str, error: StoreError | Damaged) -> ApiError:
    """Logs a read of a namespace that has failed, and returns what to tell its caller."""
    log.error("store_unreadable", namespace=name, **note_error(store, error))
    passing = ApiError(Code.UNAVAILABLE, "the store cannot be read just now")
    refusal = StoreDamaged() if isinstance(error, Damaged) else passing
    refusal.__cause__ = error
    return refusal


def _release(held: list[asyncio.Lock]) -> None:
    while held:
        held.pop().release()
