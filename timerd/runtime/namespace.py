"""Wires one engine to its journal, the alarm and its deliveries."""

import asyncio
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import asynccontextmanager
from typing import Protocol, TypeVar

from timerd.common.errors import ApiError, Code
from timerd.common.event_loop import yield_to_loop
from timerd.common.units import DAY, MILLISECOND
from timerd.core.context import SharedResources
from timerd.core.dispatch.receivers import Receiver
from timerd.core.engine import Engine
from timerd.core.sending import Events
from timerd.runtime.alarm import Alarm
from timerd.store.committer import Committer, Journal, Waiter
from timerd.store.compactor import Compactor
from timerd.timing.deferred import Wake

_AFTER_A_FAULT_US = 100 * MILLISECOND

T = TypeVar("T")


class Outlet(Protocol):
    """The stream of a subscriber."""

    def put(self, events: Events) -> None: ...

    def end(self, refusal: ApiError | None) -> None: ...


class Namespace:
    """To change its timers: `engine = namespace.enter()`, give commands, await `stored()`."""

    def __init__(
        self,
        name: str,
        shared: SharedResources,
        alarm: Alarm,
        committer: Committer,
        post: Callable[["Namespace", Events], None],
    ) -> None:
        self.name = name
        self.engine = Engine(name, shared, alarm.clock.read())
        self.engine.context.wake = self.wake
        self.journal = Journal(name, self.engine.context.log)
        self.journal.on_commit = self._committed
        self.compactor = Compactor(self.engine, self.journal, committer)
        self.outlets: dict[Receiver, Outlet] = {}
        self.may_send: Callable[[], bool] = lambda: True
        self.closed = False
        self._alarm = alarm
        self._committer = committer
        self._post = post
        self._loop = asyncio.get_running_loop()
        self._bell: Wake | None = None
        self._step_planned = False
        self._watchers: list[tuple[Callable[[], bool], Callable[[], None]]] = []

    def enter(self) -> Engine:
        """The engine, told the time. What a command makes due leaves when the caller waits."""
        self.check_open()
        self._alarm.clock.read()
        self.wake()
        return self.engine

    @property
    def in_use(self) -> bool:
        """Whether more has happened to it than being looked at."""
        return bool(self.journal.records.written) or not self.engine.empty

    def check_open(self) -> None:
        if self.closed:
            raise ApiError(Code.UNAVAILABLE, "the namespace is no longer served here; try again")

    def stored(self) -> Waiter:
        return self._committer.stored(self.journal)

    async def confirm(self) -> None:
        if refusal := await self.stored():
            raise refusal

    async def until_stored(self) -> None:
        """Like `confirm`, but waits out a store that is failing."""
        while await self.stored():
            self.check_open()
            await self.until(lambda: not self._committer.failing)

    async def finish(self, work: Generator[None, None, T]) -> T:
        """Runs long work on the engine, and lets all else have a turn wherever it yields."""
        while True:
            await yield_to_loop()
            self.enter()
            try:
                next(work)
            except StopIteration as end:
                result: T = end.value
                return result

    @asynccontextmanager
    async def in_one_commit(self) -> AsyncIterator[None]:
        """Nothing is stored from the start of the block until its caller next waits after it."""
        async with self._committer.holding:
            await self.confirm()  # or blocks that follow each other could put it off for ever
            self.journal.held = True
            try:
                yield
            finally:
                self.journal.held = False
                self._committer.request(self.journal)

    def when(self, condition: Callable[[], bool], action: Callable[[], None]) -> None:
        """Calls `action` once, after the first step that leaves `condition` true."""
        self._watchers.append((condition, action))
        self.wake()

    async def until(self, condition: Callable[[], bool]) -> None:
        met = asyncio.Event()
        self.when(condition, met.set)
        await met.wait()

    def has_no_attempts(self) -> bool:
        return not self.engine.attempts

    def end_when_idle(self, subscriber: Receiver, refusal: ApiError | None) -> None:
        """Ends its stream once it holds no event."""
        outlet = self.outlets[subscriber]
        self.when(lambda: not subscriber.in_flight, lambda: outlet.end(refusal))

    async def settle(self) -> None:
        """Waits until nothing more can be done without time passing or a receiver answering."""
        while True:
            await self.until(lambda: self.engine.wait_us(sending=self._sending()) > 0)
            if self.closed or self.journal.records.clean or await self.stored():
                return

    def wake(self) -> None:
        if not self._step_planned:
            self._step_planned = True
            self._loop.call_soon(self._planned_step)

    async def close(self) -> None:
        """Forgets all that is not stored, and frees the memory."""
        self.closed = True
        self._alarm.cancel(self._bell)
        self._committer.forget(self.journal)
        for outlet in self.outlets.values():
            outlet.end(ApiError(Code.UNAVAILABLE, "the namespace has moved; subscribe again"))
        self._tell_watchers()
        for _ in self.engine.clear():
            await asyncio.sleep(0)

    def _sending(self) -> bool:
        return not (self._committer.failing or self._alarm.clock.held) and self.may_send()

    def _committed(self) -> None:
        if self.engine.awaiting_commit:
            self.wake()

    def _planned_step(self) -> None:
        self._step_planned = False
        self._step()

    def _step(self) -> None:
        if not self.closed:
            self._alarm.clock.read()
            sending = self._sending()
            try:
                due = self.engine.fire(sending=sending)
            except Exception:
                # A fault with one timer must not leave the others with no alarm.
                self._bell = self._alarm.set(self._bell, _AFTER_A_FAULT_US, self._step)
                raise
            for events in due:
                if outlet := self.outlets.get(events.receiver):
                    outlet.put(events)
                else:
                    self._post(self, events)
            self._committer.request(self.journal)
            if wait_us := self.engine.wait_us(sending=sending):
                self._bell = self._alarm.set(self._bell, min(wait_us, DAY), self._step)
            else:
                self.wake()
        if self._watchers:
            self._tell_watchers()

    def _tell_watchers(self) -> None:
        watchers, self._watchers = self._watchers, []
        for condition, action in watchers:
            if self.closed or condition():
                action()
            else:
                self._watchers.append((condition, action))
