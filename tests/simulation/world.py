"""The real service, core, committer and compactor on a simulated machine, beside the model."""

import asyncio
from dataclasses import dataclass, field
from random import Random

from tests.core.rig import SteppingClock
from tests.simulation.machine import Disk, SteppedLoop
from tests.simulation.model import Model, detached_key, require
from timerd.api.access import Authenticator
from timerd.api.call import ServerState
from timerd.api.rpcs import RPCS
from timerd.api.service import Caller, Service
from timerd.common.errors import ApiError, Code
from timerd.core import replay
from timerd.core.dispatch import dispatcher
from timerd.core.engine import SharedResources
from timerd.delivery.webhooks.addresses import AddressPolicy
from timerd.delivery.webhooks.signatures import new_secret
from timerd.model.history import Outcome
from timerd.runtime.registry import NamespaceRegistry
from timerd.store import compactor
from timerd.timing import deadline_queue
from timerd_client.v1 import timers_pb2 as pb

CALLER = Caller("default", None)
START = 1_800_000_000_000_000
POLICY = AddressPolicy([])
SECOND = 1_000_000
YEARS = 10**14
HUNG = SECOND // 4  # events wait no longer than this for a disk


def shrink_thresholds():
    """So that a few dozen timers reach the wheel, the sweep and compaction in many slices."""
    deadline_queue._SMALL_QUEUE, deadline_queue._LARGE_QUEUE = 2, 12
    dispatcher._FEW = 1
    deadline_queue._BUCKET_SIZE, deadline_queue.SLICE = 3, 4
    replay._SLICE_TIMERS = 5
    compactor._SMALL_BYTES, compactor._ENTRY_BYTES = 1_000, 1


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
        self.disk = Disk(self.model.picture)
        self.clock = SteppingClock(START)
        self.latest = START
        self._glitch_ends = None
        self._disk_idle_at = 0
        # What leaves while the disk hangs is on record only once that ends. If a crash comes first,
        # the promises hold only while the clock stays past it.
        self._unrecorded = self._earliest_clock = 0
        self.loop = None
        self.events = self.crashes = self.compactions = 0
        self.boot()

    @property
    def now(self):
        return self.clock.now.wall_us

    @property
    def monotonic(self):
        return self.clock.now.monotonic_us

    def boot(self):
        self.loop = SteppedLoop()
        asyncio._set_running_loop(self.loop)
        self.subscribers = []
        shared = SharedResources(new_secret, random=Random(self.random.random()))
        self.namespaces = NamespaceRegistry(shared, self.clock, self.disk, send_webhooks=None)
        self.alarm, self.committer = self.namespaces.alarm, self.namespaces.committer
        self.service = Service(
            ServerState(self.namespaces, POLICY, "0", False, None), Authenticator(None, None)
        )
        self.loop.create_task(self.committer.run())
        self.wait(self.namespaces.load_all())
        self.open_namespace()
        self.service.loaded = True
        self.namespaces.set_sending(True)
        self._maintenance = None

    def crash(self):
        self.crashes += 1
        self.compactions += self.namespaces.compactions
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
        self.compare()

    def shut_down(self):
        self.committer.store = Disk(lambda: None)
        self.loop.abandon()
        for namespace in self.namespaces.served.values():
            list(namespace.engine.clear())
        asyncio._set_running_loop(None)

    def wait(self, coroutine):
        task = self.loop.create_task(coroutine)
        self.loop.run_until_quiet()
        return task.result()

    def open_namespace(self):
        """One that stays empty is dropped, and a call then waits until its entries are deleted."""
        if CALLER.namespace not in self.namespaces.served:
            task = self.loop.create_task(self.namespaces.get(CALLER.namespace))
            while not task.done():
                self.loop.pass_time(0.001)
                self.loop.run_until_quiet()

    def begin(self, name, request):
        """Applies a call, but gives nothing else a turn. Returns its response and its commit."""
        self.open_namespace()
        try:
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
        """How many runs the history has said were replaced or cancelled, since the last call."""
        history = self.namespaces.shared.history
        causes = Outcome.REPLACED, Outcome.CANCELLED
        count = sum(1 + entry.missed for entry in history if entry.report.outcome in causes)
        history.clear()
        return count

    def compact(self):
        if self._maintenance is None or self._maintenance.done():
            self._maintenance = self.loop.create_task(self.namespaces.maintain())

    def settle(self):
        """Lets the daemon do all that it can, and checks what it did and did not send."""
        self.latest = max(self.latest, self.now)
        self.loop.run_until_quiet()
        while self._ring():
            self.loop.run_until_quiet()
        turns = {subscriber: self._receive(subscriber) for subscriber in self.subscribers}
        if not self.disk.busy:
            self._unrecorded = 0
        if not self.committer.failing and self._glitch_ends is None:
            self._check_waiting(turns)

    def compare(self):
        listed = self._read("List", pb.ListRequest(page_size=1000)).timers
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
        letters = self._read("ListDeadLetters", pb.ListDeadLettersRequest(page_size=1000))
        found = {letter.event_id for letter in letters.dead_letters}
        dead = self.model.stored.dead.keys()
        require(found == dead, "dead letters differ", found - dead, dead - found)

    def _ring(self):
        due = self.alarm._set_for_us <= self.monotonic
        if due:
            self.alarm._woken()
        return due

    def _read(self, name, request):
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
            if mine:
                limit = 1 if subscriber.silent else subscriber.limit
                require(len(self.held_by(subscriber)) >= limit, "due and not sent", mine, now)
                first = min(timer.turn(now)[1] for timer in mine)
                require(last is None or last <= first, "overtaken", mine, last)
