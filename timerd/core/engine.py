"""The only way into the core: the timers of one namespace, as commands and queries.

Commands and the time go in; journal entries and deliveries come out. The caller does all the I/O.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from timerd.common.slicing import Sliced
from timerd.common.units import MIB, NEVER, NO_LIMIT
from timerd.core.backup import Backup
from timerd.core.callbacks import Callbacks
from timerd.core.checkpoints import Checkpoints
from timerd.core.clock_steps import ClockSteps
from timerd.core.commands import Commands
from timerd.core.context import Context, Job, SharedResources
from timerd.core.dead_letters import DeadLetters
from timerd.core.declarations import SLICE_ROWS, Applied, Declarations, Declared, in_row
from timerd.core.dispatch.dispatcher import Dispatcher
from timerd.core.dispatch.in_flight import InFlight
from timerd.core.dispatch.subscriptions import Subscriptions
from timerd.core.dispatch.webhook_results import WebhookResults
from timerd.core.erasure import Eraser
from timerd.core.history import SharedHistory
from timerd.core.idempotency import IdempotencyCache, reply_to
from timerd.core.lasting_replies import LastingReplies
from timerd.core.lifecycle import Lifecycle
from timerd.core.outcomes import Outcomes
from timerd.core.owners import Owners
from timerd.core.queries import Queries
from timerd.core.queues.keys import Keys
from timerd.core.queues.registry import Queues
from timerd.core.replay import Replay
from timerd.core.runs import Runs
from timerd.core.scans import Scan
from timerd.core.timer_store import TimerStore
from timerd.core.webhook_capacity import WebhookCapacity
from timerd.core.window import Window
from timerd.model.attempt import Delivery, split_receipt
from timerd.model.counters import Gauges
from timerd.model.tables import Kind
from timerd.timing.now import Now

__all__ = [
    "SLICE_ROWS",
    "Applied",
    "Declared",
    "Engine",
    "Job",
    "Scan",
    "SharedHistory",
    "SharedResources",
    "WebhookCapacity",
    "in_row",
    "reply_to",
]

# Numbers start from the clock, so that none comes round again even on a store put back from a
# copy. No daemon uses this many in a microsecond.
_SEQS_PER_US = 256
_WORTH_FREEING_BYTES = 4 * MIB


class Engine:
    """Puts the parts of the core together, and names what may be asked of them.

    To run one: `replay` its journal and `start` it. After each command, call `fire` and send what
    it returns, commit what is pending, and call `fire` again after `wait_us`. The caller keeps
    `now` current, and runs the jobs that `take_jobs` gives and `load_queues` if `needs_loads`.
    `wake` asks it for a `fire`, when another engine has left room for webhooks.
    """

    def __init__(
        self, namespace: str, shared: SharedResources, now: Now, wake: Callable[[], None]
    ) -> None:
        self._context = context = Context(namespace, shared, now)
        self._owners = owners = Owners(context)
        self._store = store = TimerStore(context, owners.finish)
        self._queues = queues = Queues(context, wake)
        self._keys = keys = Keys(context, queues)
        runs = Runs(context, store)
        self._lifecycle = lifecycle = Lifecycle(context, store, queues, keys, runs)
        self._callbacks = callbacks = Callbacks(context, queues, keys)
        self._replies = replies = IdempotencyCache(context)
        self.lasting_replies = lasting = LastingReplies(context)
        self._window = window = Window(context, store, queues, lifecycle)
        self._clock_steps = steps = ClockSteps(context, store, runs, lifecycle, window)
        self._letters = letters = DeadLetters(context, store, queues, lifecycle, window)
        commands = Commands(context, store, queues, runs, lifecycle, callbacks, steps, window)
        outcomes = Outcomes(context, queues, runs, lifecycle, commands, letters)
        self._in_flight = in_flight = InFlight(context, queues, lifecycle, outcomes)
        self._dispatcher = Dispatcher(context, queues, lifecycle, in_flight)
        self._subscriptions = subscriptions = Subscriptions(context, queues, in_flight)
        queries = Queries(context, queues, store.residency)
        parts = context, store, queues
        backup = Backup(
            *parts, runs, lifecycle, commands, callbacks, letters, window, owners, lasting
        )
        self._replay = Replay(
            *parts, lifecycle, callbacks, letters, replies, steps, window, owners, lasting
        )
        eraser = Eraser(
            context,
            store,
            lifecycle,
            window,
            letters,
            callbacks,
            owners,
            lasting,
            in_flight.attempts,
        )
        declarations = Declarations(
            *parts, runs, lifecycle, commands, callbacks, steps, window, owners
        )
        checkpoints = Checkpoints(context, store, letters, window, lasting)

        self._peak_bytes = 0
        self.now = now
        self.counters = context.counters

        # Timers
        self.schedule = commands.schedule
        self.assign_ids = commands.assign_ids
        self.reschedule = commands.reschedule
        self.cancel = commands.cancel
        self.cancel_matching = commands.cancel_matching
        self.apply = declarations.apply
        self.set_paused = commands.set_paused
        self.run_now = commands.run_now
        self.get = commands.get
        self.blocked_by = keys.blocked_by
        self.scan_timers = window.scan
        self.history = context.history.find
        self.history_start_us = context.history.start_us

        # Subscriptions, and the attempts in flight
        self.subscribe = subscriptions.subscribe
        self.unsubscribe = subscriptions.unsubscribe
        self.drain = subscriptions.drain
        self.resize = subscriptions.resize
        self.set_busy = subscriptions.set_busy
        self.in_flight_of = subscriptions.in_flight_of
        self.ack = in_flight.ack
        self.fail = in_flight.fail
        self.hand_back = in_flight.hand_back
        self.extend = in_flight.extend
        self.abandon_attempts = in_flight.abandon
        self.webhooks_ended = WebhookResults(context, queues, in_flight, self.ack_soon).apply

        # Callbacks and their secrets
        self.callback = callbacks.get
        self.register_callback = callbacks.register
        self.remove_callback = callbacks.remove
        self.set_callback_paused = callbacks.set_paused
        self.secret = callbacks.show_secret
        self.rotate_secret = callbacks.rotate
        self.signing_secrets = callbacks.signing_secrets
        self.queue_names = queries.queue_names
        self.queue_stats = queries.queue_stats
        self.is_stalled = queries.is_stalled
        self.count_due = queries.count_due
        self.count_due_quickly = queries.count_due_quickly

        # Dead letters, backups and resent requests
        self.scan_dead_letters = letters.scan
        self.retry_dead_letters = letters.retry_matching
        self.delete_dead_letters = letters.delete_matching
        self.export = backup.export
        self.import_items = backup.import_items
        self.cached_reply = replies.get
        self.cache_replies = replies.put

        # Erasure
        self.purge = eraser.purge
        self.purge_all = eraser.purge_all
        self.erasures = context.history.erasures
        self.end_erasures = context.history.end_erasures

        # The journal and the tables
        self.journal = context.journal
        self.all_committed = context.journal.all_committed
        self.begin_replay = self._replay.begin
        self.count_keys = keys.count_stored
        self.replay = self._replay.apply
        self.begin_checkpoint = checkpoints.begin
        self.end_checkpoint = checkpoints.end
        self.load_all = window.load_all
        self.load_queues = window.load_queues
        self.charge = partial(context.charge, evictable=True)

    def start(self) -> None:
        """Call once the journal has been replayed, and before any command."""
        journal = self._context.journal
        self._clock_steps.start()
        self._context.watermark.start()
        self._context.history.start()
        # The cap keeps them within 64 bits, on a manual clock that is centuries ahead.
        from_clock = min(self.now.wall_us * _SEQS_PER_US, NEVER)
        journal.seq = journal.committed_seq = max(journal.seq + 1, from_clock)
        self._replay.end()

    def fire(self, *, sending: bool = True, held_before_us: int = -NEVER) -> list[Delivery]:
        """One short pass over what is due. Without `sending`, only timeouts and cooldowns run.

        Receivers whose next event was due before `held_before_us` get nothing for a moment.
        """
        context, queues, now = self._context, self._queues, self.now
        context.monotonic_calls.run(now.monotonic_us)
        if not sending or self._clock_steps.check():
            queues.refresh()
            return []
        if context.journal.all_committed():
            context.journal.committed_seq = context.journal.seq
        if self._keys.has_work:
            self._lifecycle.unblock()
        queues.refresh()
        context.wall_calls.run(now.wall_us)
        may_send = context.watermark.allows_sending() or queues.next_due_us() > now.wall_us
        deliveries = self._dispatcher.dispatch(held_before_us) if may_send else []
        context.watermark.renew(queues.next_due_us())
        return deliveries

    def wait_us(self, *, sending: bool = True) -> int:
        """How long after the last `fire` the next has work."""
        context, now = self._context, self.now
        due_us = self._queues.next_due_us()
        wait_us = context.monotonic_calls.wake_us - now.monotonic_us
        if sending and not self._clock_steps.check():
            wall_us = now.wall_us if self._keys.has_work else context.wall_calls.wake_us
            if context.watermark.allows_sending() or due_us > now.wall_us:
                wall_us = min(wall_us, due_us, self._queues.ready.maintain_us)
            wait_us = min(wait_us, wall_us - now.wall_us, context.watermark.wait_us(due_us))
        return max(0, wait_us)

    def load(
        self, ids: Sequence[str], receipts: Sequence[str] = (), room_bytes: int = NO_LIMIT
    ) -> Sliced[None]:
        """Brings into memory what commands with these ids, and acks with these receipts, need.

        Give those commands within the same slice. It refuses to go on past `room_bytes`.
        """
        late = [split_receipt(each) for each in receipts if not self._in_flight.delivery_of(each)]
        timer_ids = [*ids, *(key for pair in late for key in pair)] if late else ids
        event_ids = [event_id for event_id, _ in late]
        return self._letters.load_with_timers(timer_ids, event_ids, (), room_bytes)

    def ack_soon(self, receipts: Sequence[str]) -> None:
        """Like `ack`, for a caller that cannot wait for `load`, and needs no answer."""
        if self.on_disk and not all(map(self._in_flight.delivery_of, receipts)):
            self._context.jobs.append(partial(self._ack_late, receipts))
        else:
            self.ack(receipts)

    def take_jobs(self) -> list[Job]:
        jobs, self._context.jobs = self._context.jobs, []
        return jobs

    def gauges(self) -> Gauges:
        store, on_disk = self._store, self._store.count_on_disk
        return Gauges(
            store.count + store.residency.on_disk,
            store.series + on_disk(Kind.SERIES),
            store.paused + on_disk(Kind.PAUSED),
            len(self._in_flight),
            self._letters.count,
            len(self._subscriptions),
        )

    @property
    def on_disk(self) -> bool:
        """Whether `load` can ever have anything to do, as things stand."""
        return bool(self._store.residency.on_disk or self._letters.residency.on_disk)

    @property
    def lookup_rows(self) -> int:
        """How many ids to give `load` at once, so that memory can hold what it finds."""
        return self._window.lookup_rows

    @property
    def needs_loads(self) -> bool:
        return bool(self._queues.stalled or self._queues.to_load or self._keys.to_load)

    @property
    def faulty_series(self) -> int:
        """How many series in memory this machine cannot work out."""
        return self._store.faulty_series

    @property
    def size_bytes(self) -> int:
        return self._context.size_bytes

    @property
    def evictable_bytes(self) -> int:
        return self._context.evictable_bytes

    @property
    def awaiting_commit(self) -> bool:
        """Whether `fire` should be called as soon as the next commit ends."""
        watermark = self._context.watermark
        return (
            self._queues.awaiting_commit or self._keys.awaiting_commit or watermark.awaiting_commit
        )

    @property
    def idle(self) -> bool:
        """Whether it has no timer, dead letter, callback or subscriber, and nothing to erase."""
        return not (self._queues.by_name or self._store.count or self.on_disk or self.erasures)

    @property
    def purged(self) -> bool:
        """Whether it is as `purge_all` and a checkpoint leave it. It may have subscribers."""
        held = self._store.count or self.on_disk or self._letters.count or self.erasures
        settings = self._callbacks.secret or self._owners.versions or any(self._callbacks.walk())
        return not (held or settings or self.lasting_replies.in_memory)

    @property
    def disposable(self) -> bool:
        """Whether nothing would be lost with it, but its history."""
        return self.all_committed() and not (self._context.size_bytes or self._callbacks.secret)

    def shrink(self) -> Iterator[None]:
        """Frees what its tables in memory no longer need, a slice at a time."""
        for part in (
            self._store.residency,
            self._letters.residency,
            self._replies,
            self.lasting_replies,
        ):
            yield from part.shrink()
        self._peak_bytes = max(self._peak_bytes, self.size_bytes)
        if self._peak_bytes > 2 * self.size_bytes + _WORTH_FREEING_BYTES:
            self._peak_bytes = self.size_bytes
            for count, queue in enumerate(list(self._queues.by_name.values())):
                queue.timers.shrink()
                if count % 64 == 0:
                    yield
            yield from self._replies.reallocate()

    def clear(self) -> Iterator[None]:
        """Frees the memory, a slice at a time. The engine is of no use afterwards.

        Each part that holds a `Handle` must let go of it: the collector cannot see through one.
        """
        context = self._context
        context.charge(-context.evictable_bytes, evictable=True)
        context.charge(-context.size_bytes)
        for part in (
            context.wall_calls,
            context.monotonic_calls,
            self._in_flight,
            self._keys,
            self._queues,
            self._lifecycle,
            self._store,
            self._letters.residency,
            self._replies,
            self.lasting_replies,
        ):
            yield from part.clear()

    def _ack_late(self, receipts: Sequence[str]) -> Sliced[None]:
        yield from self.load((), receipts)
        self.ack(receipts)
