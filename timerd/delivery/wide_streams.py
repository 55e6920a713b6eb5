"""The daemon's end of a wide subscription: one that is over many namespaces, with one quota."""

import asyncio
from collections.abc import Awaitable, Callable, Sized
from dataclasses import dataclass
from itertools import islice

from timerd.common import patterns
from timerd.common.errors import ApiError
from timerd.common.event_loop import yield_to_loop
from timerd.common.quota import Quota
from timerd.common.units import SECOND
from timerd.delivery.streams import HEARTBEAT_S
from timerd.model.attempt import Attempt
from timerd.runtime.namespace import Namespace
from timerd.runtime.registry import NamespaceRegistry
from timerd.timing.flow_control import FlowControl

_SLICE = 128  # namespaces
_MOST_TRACKED = 64  # unanswered messages, beyond which a subscriber plainly reads ahead

Parts = list[tuple[str, list[Attempt]]]  # the events of one message, by namespace


@dataclass(frozen=True)
class Options:
    """What a subscriber has asked for, beside its namespaces."""

    callbacks: frozenset[str]
    max_in_flight: int
    ack_timeout_us: int
    max_hold_us: int  # 0 without `auto_extend`
    auto_ack: bool
    flow_control: FlowControl | None


@dataclass(frozen=True)
class Writer:
    """The ways to write to a subscriber."""

    events: Callable[[Parts], Awaitable[None]]
    heartbeat: Callable[[], Awaitable[None]]
    relayed: Callable[[bytes], Awaitable[None]]
    # For a borrowed quota: all that it has returned so far, and how many namespaces wait.
    loan: Callable[[int, int], Awaitable[None]]


class WideStream:
    """Subscribes in each namespace that is served here and in `scope`, and writes for them all."""

    def __init__(
        self, namespaces: NamespaceRegistry, own_id: str, options: Options, *, borrowed: bool
    ) -> None:
        self.id = own_id
        self.scope: patterns.Patterns = frozenset()
        self.members: dict[Namespace, _Member] = {}
        self.closed = asyncio.Event()
        self.stopped_extending = asyncio.Event()
        self._work = asyncio.Event()
        self.quota = Quota(
            options.max_in_flight, namespaces.shared.budget, self._work.set, borrowed=borrowed
        )
        self._namespaces = namespaces
        self._options = options
        self._loop = asyncio.get_running_loop()
        self._unsent: list[tuple[Namespace, list[Attempt]]] = []
        self._relayed: list[tuple[bytes, patterns.Patterns, asyncio.Future[None]]] = []
        self._unanswered: list[tuple[int, list[Sized]]] = []  # messages, with when each left
        self._held: asyncio.TimerHandle | None = None  # by flow control
        self._lent = self._lent_reported = 0
        self._reported = 0, 0
        self._rescoped = self._heartbeat_due = self._draining = self._ended = False
        self._error: ApiError | None = None

    def set_scope(self, scope: patterns.Patterns) -> None:
        """From now on nothing is written of a namespace that is outside it."""
        self.scope, self._rescoped = scope, True
        self._work.set()

    def cover(self, namespace: Namespace) -> None:
        """Joins or leaves a namespace, as `scope` says."""
        if namespace.closed or not patterns.covers(self.scope, namespace.name):
            self.leave(namespace, by_daemon=True)
        elif namespace not in self.members:
            options = self._options
            namespace.streams[self.id] = self.members[namespace] = _Member(self, namespace)
            namespace.engine.subscribe(
                options.callbacks,
                options.max_in_flight,
                options.ack_timeout_us,
                max_hold_us=options.max_hold_us,
                wide=(self.id, self.quota),
            )

    def leave(self, namespace: Namespace, *, by_daemon: bool) -> None:
        if self.members.pop(namespace, None):
            del namespace.streams[self.id]
            if not namespace.closed and namespace.engine.in_flight_of(self.id):
                namespace.enter()
            namespace.engine.unsubscribe(self.id, by_daemon=by_daemon, closed=namespace.closed)

    def put(self, namespace: Namespace, attempts: list[Attempt]) -> None:
        self._unsent.append((namespace, attempts))
        self.quota.unsent += len(attempts)
        self._work.set()

    async def relay(self, message: bytes, scope: patterns.Patterns) -> None:
        """Writes another node's message, unless the scope that it was asked for is out of date."""
        written = self._loop.create_future()
        self._relayed.append((message, scope, written))
        self._work.set()
        await written

    def resize(self, max_in_flight: int) -> None:
        if not (self._draining or self.quota.borrowed):
            self.quota.limit = max_in_flight
            self._work.set()

    def lend(self, total: int) -> None:
        """Takes the total of all loans so far, so that one which is sent twice counts once."""
        if self.quota.borrowed and total > self._lent:
            self.quota.limit += 0 if self._draining else total - self._lent
            self._lent = total
            self._work.set()

    def drain(self, error: ApiError | None) -> None:
        """Sends no more, and ends once it holds no event."""
        if not self._draining:
            self._draining, self._error = True, error
            self.quota.limit = 0
            self._work.set()

    def stop_extending(self) -> None:
        """Ends `auto_extend`. That is not left to `run`, which a frozen subscriber can hold up."""
        if self._options.max_hold_us and not self.stopped_extending.is_set():
            self.stopped_extending.set()
            self._drain_in(list(self.members))

    def end(self, error: ApiError | None) -> None:
        """With an error the daemon ends it, which is no fault of the events that it holds."""
        if not self._ended:
            self.drain(error)
            self._ended, self._error = True, error
            self._work.set()

    async def run(self, write: Writer) -> None:
        """The only writer of the stream. The first heartbeat opens it."""
        self._namespaces.wide_streams[self.id] = self
        self._ask_for_heartbeat()
        try:
            while await self._work.wait() and not self._ended:
                self._work.clear()
                if self._rescoped:
                    await self._cover_all()
                    continue
                if self._heartbeat_due:
                    self._heartbeat_due = False
                    await write.heartbeat()
                self._note_answers()
                self.quota.hand_out()
                if self._unsent and not self._held:
                    await self._send(write)
                while self._relayed and not self._ended:
                    message, scope, written = self._relayed.pop(0)
                    if not written.done() and scope is self.scope:
                        written.set_result(None)
                        await write.relayed(message)
                if self.quota.borrowed:
                    await self._report(write)
                if self._draining and not (self.quota.used or self._unsent or self._relayed):
                    self.end(self._error)
        finally:
            self._close()
        if self._error:
            raise self._error

    async def _cover_all(self) -> None:
        self._rescoped = False
        for count, namespace in enumerate(list(self._namespaces.served.values()), 1):
            self.cover(namespace)
            if count % _SLICE == 0:
                await yield_to_loop()
        self._work.set()

    def _drain_in(self, namespaces: list[Namespace]) -> None:
        for namespace in namespaces[:_SLICE]:
            if namespace in self.members and not namespace.closed:
                holds_events = namespace.engine.in_flight_of(self.id)
                (namespace.enter() if holds_events else namespace.engine).drain(self.id)
        if rest := namespaces[_SLICE:]:
            self._loop.call_soon(self._drain_in, rest)

    async def _send(self, write: Writer) -> None:
        if self._rescoped or self._ended:  # during the write before
            return
        quota, unsent, self._unsent = self.quota, self._unsent, []
        count, deliveries, quota.deliveries = quota.unsent, quota.deliveries, []
        unsent = [part for part in unsent if part[0] in self.members and not part[0].closed]
        if self._options.auto_ack:
            for namespace, attempts in unsent:
                namespace.enter().ack_soon([attempt.receipt for attempt in attempts])
            unsent = [part for part in unsent if await _is_committed(part[0])]
        if unsent:
            self._note_sent(deliveries)
            await write.events([(namespace.name, attempts) for namespace, attempts in unsent])
        quota.unsent -= count
        self._work.set()

    async def _report(self, write: Writer) -> None:
        quota = self.quota
        returned = self._lent - max(quota.limit, quota.used)
        report = returned, 0 if self._draining else len(quota.waiting)
        if (report, self._lent) != (self._reported, self._lent_reported):
            self._reported, self._lent_reported = report, self._lent
            await write.loan(*report)

    def _note_sent(self, deliveries: list[Sized]) -> None:
        if flow_control := self._options.flow_control:
            now_us = self._now_us()
            self._unanswered.append((now_us, deliveries))
            if wait_us := flow_control.sent(now_us, len(self._unanswered)):
                self._held = self._loop.call_later(wait_us / SECOND, self._stop_holding)

    def _note_answers(self) -> None:
        if not (self._unanswered and (flow_control := self._options.flow_control)):
            return
        before, now_us = self._unanswered, self._now_us()
        self._unanswered = left = [each for each in before[-_MOST_TRACKED:] if any(each[1])]
        oldest_age_us = now_us - left[0][0] if left else 0
        answered = [sent_us for sent_us, deliveries in before if not any(deliveries)]
        for sent_us in answered:
            alone = len(answered) == 1
            if flow_control.acked(now_us - sent_us, oldest_age_us, len(left), alone=alone):
                self._stop_holding()

    def _stop_holding(self) -> None:
        if self._held:
            self._held.cancel()
            self._held = None
            self._work.set()

    def _now_us(self) -> int:
        return self._namespaces.alarm.clock.read().monotonic_us

    def _ask_for_heartbeat(self) -> None:
        self._heartbeat_due = True
        self._work.set()
        self._next_heartbeat = self._loop.call_later(HEARTBEAT_S, self._ask_for_heartbeat)

    def _close(self) -> None:
        self.end(None)
        self.closed.set()
        self._stop_holding()
        self._next_heartbeat.cancel()
        del self._namespaces.wide_streams[self.id]
        self._leave_all()

    def _leave_all(self) -> None:
        unsent, self._unsent = self._unsent, []
        for namespace, attempts in unsent:
            if not namespace.closed:
                namespace.enter().hand_back([attempt.receipt for attempt in attempts])
        for namespace in list(islice(reversed(self.members), _SLICE)):
            self.leave(namespace, by_daemon=self._error is not None)
        if self.members:
            self._loop.call_soon(self._leave_all)


@dataclass(slots=True)
class _Member:
    """The `EventStream` of a wide subscription in one namespace."""

    stream: WideStream
    namespace: Namespace

    def put(self, attempts: list[Attempt]) -> None:
        self.stream.put(self.namespace, attempts)

    def end(self, error: ApiError | None) -> None:
        if self.namespace.closed:
            self.stream.leave(self.namespace, by_daemon=True)


async def _is_committed(namespace: Namespace) -> bool:
    """False if it has moved meanwhile, which must not end the stream for the others."""
    try:
        await namespace.confirm_eventually()
    except ApiError:
        return False
    return True
