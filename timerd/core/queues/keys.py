"""Lets the events of one key go out one at a time, or a few, in deadline order.

A timer *holds* its key from its first attempt until it ends. One that falls due while the key is
full is *blocked*: it leaves its queue, so it delays no other, and waits with its key. Both facts
are stored with the timer, so they survive restarts, and blocked timers can be evicted.
"""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from functools import partial

from msgspec import Struct

from timerd.common.slicing import Sliced
from timerd.common.table import Table
from timerd.common.units import NEVER
from timerd.core.context import Context
from timerd.core.queues.queue import WindowedQueue
from timerd.core.queues.registry import Queues
from timerd.model.attempt import Attempt
from timerd.model.options import TimerOptions
from timerd.model.tables import KeyCount
from timerd.model.timer import Timer
from timerd.timing.deadline_queue import LAST_SORT_KEY, SLICE
from timerd.timing.deferred import Handle

_KEY_BYTES, _BLOCKED_BYTES = 560, 900
_ALL_DUE_US = NEVER - 1

_Keyed = TimerOptions | KeyCount


class KeyState(Struct, gc=False):
    """Who holds a key and who waits for it. One with just an attempt in flight has no state."""

    name: str
    queue: str
    key: str
    in_flight: dict[str, Attempt]  # by receipt. Their timers may have been replaced
    holders: set[str]  # the ids of the timers that are stored as holding it
    ending: int = 0  # places that are free once their change is committed
    blocked: WindowedQueue | None = None
    free_us: int = -NEVER  # for `key_rate`, in monotonic time
    wake_up: Handle | None = None


class Keys:
    """The keys in use in one namespace. `Lifecycle` tells it of each change, and acts for it."""

    def __init__(self, context: Context, queues: Queues) -> None:
        self.count = 0  # of the states
        # Taking from the front of a plain dict costs a step for each item that was taken before.
        self.to_load: OrderedDict[str, KeyState] = OrderedDict()  # their next timers are on disk
        self._dirty: OrderedDict[str, None] = OrderedDict()  # for `take_unblocked` to look at
        self._context = context
        self._queues = queues
        self._states: Table[KeyState] = Table()
        # Most keys only ever have one attempt, and need no state. None once that has ended.
        self._alone: dict[str, Attempt | None] = {}
        self._ending: deque[tuple[int, list[KeyState], list[str]]] = deque()  # by `seq` awaited

    @property
    def in_use(self) -> bool:
        return bool(self.count or self._alone)

    @property
    def awaiting_commit(self) -> bool:
        return bool(self._ending)

    @property
    def has_work(self) -> bool:
        """Whether `take_unblocked` should be called."""
        ending = self._ending
        return bool(self._dirty or (ending and ending[0][0] <= self._context.journal.committed_seq))

    def admit(self, timer: Timer) -> bool:
        """Whether a due timer may start. If it then does, call `started`."""
        options = timer.options
        name, rate = _name(options), self._queues.by_name[options.queue].callback.key_rate
        if not (rate or name in self._alone or (self.count and self._states.get(name))):
            return True
        state = self._state(options)
        if timer.id not in state.holders and (state.blocked or self._room(state) <= 0):
            return False
        self._charge_rate(state)
        return True

    def started(self, attempt: Attempt) -> None:
        name = _name(attempt.options)
        if self.count and (state := self._states.get(name)):
            state.in_flight[attempt.receipt] = attempt
        else:
            self._alone[name] = attempt

    def attempts_ended(self, attempts: list[Attempt]) -> None:
        alone, states, names = self._alone, [], []
        for attempt in attempts:
            name = _name(attempt.options)
            if alone.get(name) is attempt:
                alone[name] = None
                names.append(name)
            elif (state := self._states.get(name)) and state.in_flight.pop(attempt.receipt, None):
                states.append(state)
        self._free(states, names)

    def cancel(self, timer: Timer) -> None:
        """Frees its key at once, though an attempt in flight can still finish."""
        state = self._find(timer.options)
        alone = self._alone.get(_name(timer.options))
        attempts = state.in_flight.values() if state else [alone] if alone else []
        self.attempts_ended([attempt for attempt in attempts if attempt.timer.id == timer.id])

    def update_holder(self, timer: Timer) -> None:
        """Notes whether a timer that has a key and progress holds that key."""
        if timer.holds_key:
            self._state(timer.options).holders.add(timer.id)
        else:
            self.remove_holder(timer)

    def remove_holder(self, timer: Timer) -> None:
        if (state := self._find(timer.options)) and timer.id in state.holders:
            state.holders.remove(timer.id)
            self._free([state], [])

    def add_blocked(self, timer: Timer) -> None:
        self._blocked(timer.options, 1).timers.add(timer, _ALL_DUE_US)

    def remove_blocked(self, timer: Timer) -> None:
        self._blocked(timer.options, -1).timers.remove(timer)

    def unstored_holders(self, timers: list[Timer]) -> list[Attempt]:
        """The attempts in flight of the keys at which these timers are the first to wait."""
        states = filter(None, map(self._find, dict.fromkeys([timer.options for timer in timers])))
        firsts = {state.name: state for state in states if not state.blocked}
        return [attempt for state in firsts.values() for attempt in state.in_flight.values()]

    def blocked_by(self, options: TimerOptions) -> str:
        """The id of a timer that has this key, if the key is full."""
        state = self._find(options)
        ids = state.holders.union([a.timer.id for a in state.in_flight.values()]) if state else ()
        limit = self._queues.callback(options.queue).key_concurrency or 1
        return min(ids) if len(ids) >= limit else ""

    def take_unblocked(self) -> list[Timer]:
        """A slice of the blocked timers whose turn has come. They must be made holders at once."""
        ending, dirty = self._ending, self._dirty
        while ending and ending[0][0] <= self._context.journal.committed_seq:
            _, states, names = ending.popleft()
            for name in names:
                self._alone.pop(name, None)
            for state in states:
                state.ending -= 1
                if state.blocked or state.free_us > -NEVER:
                    self._mark_dirty(state)
                elif not (state.ending or state.in_flight or state.holders):
                    self._drop(state)
        unblocked: list[Timer] = []
        for _ in range(SLICE):
            if not dirty or len(unblocked) >= SLICE:
                break
            if current := self._states.get(dirty.popitem(last=False)[0]):
                unblocked += self._take(current)
        return unblocked

    def review_all(self) -> Sliced[None]:
        """Has each key looked at again, for when the limits of a callback have changed."""
        for states in self._states.slices(4 * SLICE):
            for state in states:
                self._end_wait(state)
                self._mark_dirty(state)
            yield None

    def count_stored(self, counts: list[KeyCount]) -> None:
        """Call at start-up, for all that the tables hold."""
        for count in counts:
            if count.holder:
                self._state(count).holders.add(count.holder)
            else:
                self._blocked(count, count.rows).note_evicted(count.rows, 0, (count.first_us, 0))

    def note_evicted(self, timers: Iterable[Timer]) -> None:
        for timer in timers:
            self._blocked(timer.options, 1).note_evicted(1, 0, (timer.due_us, timer.seq))

    def note_admitted(self, timers: Iterable[Timer]) -> None:
        for timer in timers:
            self._blocked(timer.options, -1).note_admitted(1)

    def end_load(self, state: KeyState, retry_us: int = 0) -> None:
        self.to_load.pop(state.name, None)
        if retry_us:
            state.free_us = self._context.now.monotonic_us + retry_us
        self._mark_dirty(state)

    def clear(self) -> Iterator[None]:
        self._alone.clear()
        self._ending.clear()
        self._dirty.clear()
        self.to_load.clear()
        for states in self._states.slices(SLICE):
            for state in states:
                state.wake_up = None
                yield from state.blocked.timers.clear() if state.blocked else ()
        yield from self._states.clear()

    def _take(self, state: KeyState) -> list[Timer]:
        """The blocked timers that a key has room for. Drops its state if that is of no more use."""
        context, blocked = self._context, state.blocked
        if (wait_us := state.free_us - context.now.monotonic_us) <= 0:
            self._end_wait(state)
        elif not state.wake_up:
            state.wake_up = context.call_later(wait_us, partial(self._wake, state))
        if blocked and not (blocked.timers or blocked.on_disk):
            blocked = state.blocked = None
            context.charge(-_BLOCKED_BYTES)
        if not blocked:
            if not (state.ending or state.in_flight or state.holders or wait_us > 0):
                self._drop(state)
            return []
        if not blocked.timers.maintain_us:
            blocked.timers.maintain(_ALL_DUE_US)
            self._mark_dirty(state)
            return []
        if (room := self._room(state)) <= 0:
            return []
        if timers := blocked.timers.pop_due(_ALL_DUE_US, room, blocked.boundary):
            self._charge_rate(state)
        elif blocked.boundary < LAST_SORT_KEY:
            self.to_load[state.name] = state
        return timers

    def _room(self, state: KeyState) -> int:
        if state.free_us > self._context.now.monotonic_us:
            return 0
        callback, busy = self._queues.callback(state.queue), state.ending + len(state.in_flight)
        if holders := state.holders:
            busy += len(holders.difference([a.timer.id for a in state.in_flight.values()]))
        room = (callback.key_concurrency or 1) - busy
        return min(room, 1) if callback.key_rate else room

    def _charge_rate(self, state: KeyState) -> None:
        if (callback := self._queues.callback(state.queue)).key_rate:
            state.free_us = self._context.now.monotonic_us + callback.key_gap_us
            self._mark_dirty(state)

    def _end_wait(self, state: KeyState) -> None:
        self._context.monotonic_calls.cancel(state.wake_up)
        state.free_us, state.wake_up = -NEVER, None

    def _wake(self, state: KeyState) -> None:
        state.wake_up = None
        self._mark_dirty(state)

    def _free(self, states: list[KeyState], names: list[str]) -> None:
        """Frees their places at the commit, or a crash could repeat an event after the next."""
        if states or names:
            for state in states:
                state.ending += 1
            self._ending.append((self._context.journal.next_seq(), states, names))

    def _blocked(self, keyed: _Keyed, added: int) -> WindowedQueue:
        """The blocked timers of a key, of which the caller adds or removes this many."""
        state = self._state(keyed)
        self._queues.get(state.queue).blocked += added
        self._mark_dirty(state)
        if not state.blocked:
            state.blocked = WindowedQueue()
            self._context.charge(_BLOCKED_BYTES)
        return state.blocked

    def _find(self, options: TimerOptions) -> KeyState | None:
        return self._states.get(_name(options))

    def _state(self, keyed: _Keyed) -> KeyState:
        if (state := self._states.get(name := _name(keyed))) is None:
            state = KeyState(name, keyed.queue, keyed.key, {}, set())
            self._states.put(name, state)
            self.count += 1
            self._context.charge(_KEY_BYTES)
            if name in self._alone:
                if attempt := self._alone.pop(name):
                    state.in_flight[attempt.receipt] = attempt
                else:
                    self._free([state], [])
        return state

    def _mark_dirty(self, state: KeyState) -> None:
        self._dirty[state.name] = None

    def _drop(self, state: KeyState) -> None:
        self._states.pop(state.name)
        self._dirty.pop(state.name, None)
        self.count -= 1
        self._context.charge(-_KEY_BYTES)


def _name(keyed: _Keyed) -> str:
    """Each queue has keys of its own. The name of a queue has no space."""
    return f"{keyed.queue} {keyed.key}"
