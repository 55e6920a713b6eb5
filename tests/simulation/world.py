"""The real service, core, committer and checkpointer on a simulated machine, beside the model."""

import asyncio
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from random import Random

from tests.core.rig import SteppingClock
from tests.simulation.machine import Disk, SlowTables, SteppedLoop
from tests.simulation.model import Broken, Model, detached_key, require
from timerd.api.access import Authenticator
from timerd.api.call import ServerState
from timerd.api.handlers import lookups
from timerd.api.rpcs import RPCS
from timerd.api.service import Caller, Service
from timerd.common import table
from timerd.common.budget import Budget
from timerd.common.errors import ApiError, Code, StartupError
from timerd.common.units import NEVER
from timerd.core import history, scans, window
from timerd.core.dispatch import dispatcher
from timerd.core.engine import SharedResources
from timerd.core.queues import keys, registry
from timerd.delivery.webhooks.addresses import AddressPolicy
from timerd.delivery.webhooks.signatures import new_secret
from timerd.model.history import Outcome
from timerd.runtime import checkpointer, loader
from timerd.runtime.registry import NamespaceRegistry
from timerd.store.base import StoreError
from timerd.store.tables import fold, reader, rows
from timerd.timing import deadline_queue
from timerd_client.v1 import timers_pb2 as pb

CALLER = Caller("default", None)
START = 1_800_000_000_000_000
POLICY = AddressPolicy([])
SECOND = 1_000_000
YEARS = 10**14
HUNG = SECOND // 4  # events wait no longer than this for a disk


def shrink_thresholds():
    """So that a few dozen timers reach the wheel, the sweep and the tables, in many slices."""
    deadline_queue._SMALL_QUEUE, deadline_queue._LARGE_QUEUE = 2, 12
    dispatcher._FEW = 1
    keys.SLICE, reader._KEYS_IN_A_READ = 2, 2
    deadline_queue._BUCKET_SIZE, deadline_queue.SLICE = 3, 4
    table._SMALL, table._SHARDS = 6, 4
    window._FIRST_LOAD_ROWS, window._LOAD_ROWS, window._EVICT_ROWS = 1, 2, 3
    scans.BATCH_ROWS = scans._PAGE_ROWS = scans._SLICE = 3
    fold.PIECE_ROWS, rows.BLOCK_ENTRIES, rows.SEGMENT_ENTRIES = 8, 16, 64
    loader._LEAST_TAIL_BYTES = 2_000


def choose_window(random):
    """Mostly one of very few timers."""
    window._KEEP_US = random.choice([-NEVER, -NEVER, SECOND, 60 * SECOND])
    window.LOAD_AHEAD_US = registry.LOAD_AHEAD_US = random.choice([0, SECOND, 10 * SECOND])
    checkpointer.RESIDENT_BYTES = random.choice([0, 0, 0, 30_000])
    loader.TAIL_BYTES = random.choice([0, 1 << 30, 1 << 30])


@contextmanager
def unless_unavailable():
    try:
        yield
    except ApiError as error:
        require(error.code is Code.UNAVAILABLE, "the daemon failed", error)


@dataclass(eq=False)
class Subscriber:
    callbacks: list
    limit: int
    timeout: int
    task: object = None
    silent: bool = False
    inbox: list = field(default_factory=list)


class World:
    def __init__(self, seed):
        self.random = Random(seed)
        self.model = Model()
        choose_window(self.random)
        self.tables = SlowTables(self.random)
        self.namespaces = None
        self.disk = Disk(self._take_picture, self.tables)
        self.clock = SteppingClock(START)
        self.latest = START
        self._glitch_ends = None
        self._disk_idle_at = 0
        # What leaves while the disk hangs is on record only once that ends. If a crash comes first,
        # the promises hold only while the clock stays past it.
        self._unrecorded = self._earliest_clock = 0
        self.loop = None
        self.events = self.crashes = self.checkpoints = 0
        self.boot()

    @property
    def now(self):
        return self.clock.now.wall_us

    @property
    def monotonic(self):
        return self.clock.now.monotonic_us

    @property
    def reads(self):
        return self.tables.reads

    @property
    def namespace(self):
        return self.namespaces.served.get(CALLER.namespace)

    def boot(self):
        self.tables.slow = False
        self.tables.waiting.clear()
        self._exports = []
        self.loop = SteppedLoop()
        asyncio._set_running_loop(self.loop)
        self.subscribers = []
        budget, random = Budget(with_store=True), Random(self.random.random())
        shared = SharedResources(new_secret, budget, random=random)
        self.namespaces = NamespaceRegistry(shared, self.clock, self.disk, send_webhooks=None)
        self.alarm, self.committer = self.namespaces.alarm, self.namespaces.committer
        self.service = Service(
            ServerState(self.namespaces, POLICY, "0", False, None), Authenticator(None, None)
        )
        self.loop.create_task(self.committer.run())
        try:
            self.wait(self.namespaces.load_all())
        except StartupError as error:
            raise Broken(f"no start: {error}") from None
        self.open_namespace()
        self.service.loaded = True
        self.namespaces.set_sending(True)
        self._maintenance = None
        self.tables.slow = True

    def crash(self):
        self.crashes += 1
        self.checkpoints += self.namespaces.checkpointer.finished
        self.disk.cut_power(lands=self.random.random() < 0.5)
        self.shut_down()
        self.end_glitch()
        self.clock.advance(self.random.choice([0, 0, 1, 100]) * SECOND)
        step = self.random.choice([0, 0, -3, -30]) * SECOND
        self._earliest_clock = max(self._earliest_clock, self._unrecorded)
        self.clock.step(max(step, self._earliest_clock - self.now))
        self._disk_idle_at = self.monotonic
        self.latest = max(self.latest, self.now)
        self.model.restart(self.disk.picture, self.now, self.latest)
        self.boot()
        self.compare(after_a_crash=True)

    def shut_down(self):
        self.committer.store = Disk(lambda: None, self.tables)
        self.loop.abandon()
        for namespace in self.namespaces.served.values():
            list(namespace.engine.clear())
        asyncio._set_running_loop(None)

    def wait(self, coroutine):
        task = self.loop.create_task(coroutine)
        self.loop.run_until_quiet()
        while self.tables.waiting and not task.done():
            self.tables.end_one()
            self.loop.run_until_quiet()
        return task.result()

    def make_way(self, request):
        """A call that needs a read waits for those before it. Any other may overtake them."""
        self.open_namespace()
        while self.namespace._locks["lock"].locked():
            load = self.namespace.engine.load(*lookups.named([request]))
            if next(load, "done") == "done" and not lookups.lasting_ids([request]):
                return
            self.end_read()

    def end_read(self, *, fails=False):
        if self.tables.waiting:
            self.tables.end_one(fails=fails)
        self.settle()

    def finish_jobs(self):
        self.settle()
        while self.namespace and self.namespace._jobs:
            self.loop.pass_time(1)  # for one that is being tried again
            self.end_read()

    def look_up(self, timer_id):
        """A slow read, which must be right when it ends."""

        async def look_up(namespace):
            with unless_unavailable():
                await namespace.run_sliced(namespace.engine.load([timer_id]))
                found = namespace.engine._store.get(timer_id) is not None
                require(found == (timer_id in self.model.timers), "a read was stale", timer_id)

        self.open_namespace()
        self.loop.create_task(look_up(self.namespace))

    def export(self):
        """A slow one, which must have once each timer that exists throughout."""
        throughout = {key for key in self.model.timers if not key.startswith("+")}
        found = []

        async def write(data):
            items = pb.ExportResponse.FromString(data).items
            found.extend(item.timer.definition.id for item in items if item.HasField("timer"))

        async def export():
            with unless_unavailable():
                await self.service.stream(RPCS["Export"], CALLER, pb.ExportRequest(), write)
                wrong = [key for key in throughout if found.count(key) != 1]
                require(not wrong, "exported not once", wrong, found)
            self._exports.clear()

        if not self._exports:
            self.open_namespace()
            self._exports.append(throughout)
            self.loop.create_task(export())

    @contextmanager
    def _quick_tables(self):
        self.tables.slow = False
        try:
            yield
        finally:
            self.tables.slow = True

    def _take_picture(self):
        picture = self.model.picture()
        if self.namespaces and self.namespace:
            picture.history = self.namespace.engine._context.history.count
        return picture

    def open_namespace(self):
        """One that stays idle is dropped, and a call then waits until it is loaded again."""
        if CALLER.namespace not in self.namespaces.served:
            task = self.loop.create_task(self.namespaces.get(CALLER.namespace))
            while not task.done():
                if self.tables.waiting:
                    self.tables.end_one()
                self.loop.pass_time(0.001)
                self.loop.run_until_quiet()

    def begin(self, name, request):
        """Applies a call, but gives nothing else a turn. Returns its response and its commit."""
        self.open_namespace()
        self._history_before = self.namespace.engine._context.history.count
        try:
            with self._quick_tables():
                self.service.begin(RPCS[name], CALLER, request).send(None)
        except StopIteration as end:
            outcome, stored = end.value
        if isinstance(outcome, ApiError):
            require(outcome.code is not Code.INTERNAL, "the daemon failed", request)
            return outcome, stored
        return RPCS[name].response_type.FromString(outcome), stored

    def expect_durable(self, stored):
        version = self.model.stored.version

        def check(waiter):
            if not waiter.cancelled() and waiter.result() is None:
                require(self.disk.picture.version >= version, "replied before the sync")

        stored.add_done_callback(check)

    def subscribe(self, callbacks, limit, timeout):
        subscriber = Subscriber(callbacks, limit, timeout)
        request = pb.SubscribeRequest(callbacks=callbacks, max_in_flight=limit)
        request.ack_timeout.FromMicroseconds(timeout)

        async def write(data):
            subscriber.inbox += pb.SubscribeResponse.FromString(data).events

        stream = self.service.stream(RPCS["Subscribe"], CALLER, request, write)
        subscriber.task = self.loop.create_task(stream)
        self.subscribers.append(subscriber)

    def disconnect(self, subscriber):
        self.subscribers.remove(subscriber)
        subscriber.task.cancel()
        for receipt in self.held_by(subscriber):
            self.model.fail(receipt, self.now, disconnected=True)

    def held_by(self, subscriber):
        return [key for key, attempt in self.model.out.items() if attempt.subscriber is subscriber]

    def pass_time(self, duration):
        if self._glitch_ends is not None and self.monotonic + duration >= self._glitch_ends:
            self.end_glitch()
        if not self.disk.busy:
            self._disk_idle_at = self.monotonic + duration
        self.clock.advance(duration)
        for receipt, attempt in list(self.model.out.items()):
            if attempt.ends <= self.monotonic:
                attempt.subscriber.silent = True
                self.model.fail(receipt, self.now)
        # First, so that no commit is pictured with timeouts that the daemon has yet to see.
        if self._ring():
            for namespace in self.namespaces.served.values():
                while namespace.engine._context.monotonic_calls.wake_us <= self.monotonic:
                    namespace._step()
        self.loop.pass_time(duration / 1e6)

    def step_clock(self, duration):
        self.end_glitch()
        self._step(max(duration, self._earliest_clock - self.now))

    def _step(self, duration):
        self.clock.step(duration)
        self.loop.pass_time(1)  # the daemon has a second to notice

    def begin_glitch(self):
        """Sets the system clock years ahead, for less than a minute. No promise may notice."""
        now = self.now
        self.step_clock(YEARS)
        self._glitch_ends = self.monotonic + self.random.choice([2, 60]) * SECOND
        require(self.now == now, "a wrong clock was believed")

    def end_glitch(self):
        if self._glitch_ends is not None:
            self._glitch_ends = None
            self._step(-YEARS)

    def count_recorded_ends(self):
        """How many runs the history says that the last call replaced or cancelled."""
        recent = self.namespace.engine._context.history._recent
        records = [history._decode(it.data) for it in recent if it.number >= self._history_before]
        causes = Outcome.REPLACED, Outcome.CANCELLED
        return sum(1 + e.missed for it in records if it.report.outcome in causes for e in it.events)

    def checkpoint(self):
        async def maintain():
            with suppress(ApiError, StoreError):
                await self.namespaces.checkpointer.checkpoint(list(self.namespaces.served.values()))
            await self.namespaces.maintain()

        if self._maintenance is None or self._maintenance.done():
            self._maintenance = self.loop.create_task(maintain())

    def settle(self):
        """Lets the daemon do all that it can, and checks what it did and did not send."""
        self.latest = max(self.latest, self.now)
        for throughout in self._exports:
            throughout.intersection_update(self.model.timers)
        self.loop.run_until_quiet()
        while self._ring():
            self.loop.run_until_quiet()
        turns = {subscriber: self._receive(subscriber) for subscriber in self.subscribers}
        if not self.disk.busy:
            self._unrecorded = 0
        if not self.committer.failing and self._glitch_ends is None:
            self._check_waiting(turns)

    def compare(self, *, after_a_crash=False):
        listed = self._pages("List", pb.ListRequest(page_size=7), "timers")
        deadlines = [shown.deadline.ToMicroseconds() for shown in listed]
        require(deadlines == sorted(deadlines), "listed out of order")
        stats = self._read("Stats", pb.StatsRequest())
        timers = self.model.timers.values()
        counts = len(timers), sum(bool(t.rule) for t in timers), sum(t.paused for t in timers)
        require((stats.timers, stats.series, stats.paused) == counts, "miscounted", stats, counts)
        require(len(listed) == len(timers), "lost or brought back", listed, timers)
        for shown in listed:
            shown.id = detached_key(shown.payload) if shown.id.endswith("+") else shown.id
        found = {t.id: (t.callback, t.payload, t.state == pb.TIMER_STATE_PAUSED) for t in listed}
        timers = self.model.timers
        expected = {key: (t.callback, t.payload, t.paused) for key, t in timers.items()}
        require(
            found == expected, "lost or brought back", set(found.items()) ^ set(expected.items())
        )
        for shown in listed:
            timer = timers[shown.id]
            require(timer.rule or shown.deadline.ToMicroseconds() == timer.deadline, "moved", shown)
        letters = self._pages(
            "ListDeadLetters", pb.ListDeadLettersRequest(page_size=4), "dead_letters"
        )
        found, dead = {letter.event_id for letter in letters}, self.model.stored.dead
        if after_a_crash:
            # A series' older dead letter may be deleted a moment after its latest is stored.
            outdated = self.model.outdated
            dead |= {key: outdated[key] for key in found if key in outdated and key not in dead}
            entries = self._pages("History", pb.HistoryRequest(limit=1000), "entries")
            require(len(entries) == self.disk.picture.history, "history is lost", len(entries))
        require(found == dead.keys(), "dead letters differ", found ^ dead.keys())
        require(stats.dead_letters == len(letters) == len(dead), "dead letters miscounted", stats)

    def _pages(self, name, request, field):
        found = []
        while True:
            page = self._read(name, request)
            found += getattr(page, field)
            request.page_token = page.next_page_token
            if not request.page_token:
                return found

    def _ring(self):
        due = self.alarm._set_for_us <= self.monotonic
        if due:
            self.alarm._woken()
        return due

    def _read(self, name, request):
        self.open_namespace()
        outcome, _ = self.wait(self.service.begin(RPCS[name], CALLER, request))
        return RPCS[name].response_type.FromString(outcome)

    def _receive(self, subscriber):
        """Returns the place in the order of the last event that it got."""
        last = None
        events, subscriber.inbox = subscriber.inbox, []
        for event in events:
            require(self._glitch_ends is None, "sent while the clock was years ahead", event)
            ends, synced = self.monotonic + subscriber.timeout, self.disk.picture.version
            earliest, latest = self.model.send(event, subscriber, self.now, ends, synced)
            require(last is None or last <= latest, "out of order", events)
            last = max(last or earliest, earliest)
            if self.disk.busy and self.monotonic - self._disk_idle_at >= HUNG:
                self._unrecorded = max(self._unrecorded, event.deadline.ToMicroseconds())
            self.events += 1
        if events:
            require(len(self.held_by(subscriber)) <= subscriber.limit, "over max_in_flight")
        return last

    def _check_waiting(self, turns):
        if self.disk.busy:
            return  # then what is not stored yet may hold up its queue
        now = self.now
        due = [timer for timer in self.model.timers.values() if timer.coming(now) is not None]
        # A series that folds waits for the latest run that it may have sent before a crash.
        due = [timer for timer in due if not (timer.folds and now < timer.unsure_through)]
        for subscriber, last in turns.items():
            mine = [timer for timer in due if timer.callback in subscriber.callbacks]
            waits = partial(self.model.key_may_be_taken, now=now, latest=self.latest)
            if mine := [timer for timer in mine if not (timer.key and waits(timer))]:
                limit = 1 if subscriber.silent else subscriber.limit
                is_full = len(self.held_by(subscriber)) >= limit
                require(is_full or self.namespace._jobs, "due and not sent", mine, now)
                first = min((t.turn(now)[1] for t in mine if not t.key), default=last)
                require(last is None or last <= first, "overtaken", mine, last)
