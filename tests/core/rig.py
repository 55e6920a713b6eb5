"""An engine on a clock that the test moves, with a journal in a list. Times are in seconds."""

from random import Random

from timerd.core.commands import Cancelled, IfExists, Scheduled, ScheduleOptions
from timerd.core.context import SharedResources
from timerd.core.engine import Engine
from timerd.core.journal import replay
from timerd.core.outcomes import Failure
from timerd.model.timer import TimerOptions, Webhook, shared
from timerd.recurrence.rule import Recurrence
from timerd.runtime.clock import ManualClock
from timerd.timing.deferred import Now

START_US = 1_800_000_000_000_000  # on the hour


def us(seconds):
    return round(seconds * 1_000_000)


class SteppingClock(ManualClock):
    """A manual clock whose system time can also be stepped, as by NTP or an operator."""

    def step(self, duration_us):
        self._start_us += duration_us
        self.read()


class Event:
    def __init__(self, receiver, timer, event_id, receipt):
        self.receiver, self.id, self.receipt = receiver, event_id, receipt
        self.timer_id, self.payload = timer.public_id, timer.payload
        self.deadline = (timer.deadline_us - START_US) / 1e6
        self.attempt = timer.run.attempts + 1 if timer.run else 1
        self.missed = timer.run.missed if timer.run else 0


class Rig:
    def __init__(self, now=None, **shared):
        self.now = now or Now(START_US, 0)
        self.rows = []
        self._shared = shared
        self._random = Random(1)
        self.restart()

    @property
    def time(self):
        return (self.now.wall_us - START_US) / 1e6

    def restart(self, loading=0):
        """As after a crash: only what was committed is left."""
        self.shared = SharedResources(lambda: "whsec_new", random=self._random, **self._shared)
        self.engine = Engine("default", self.shared, self.now)
        for row in self.rows:
            replay.replay(self.engine, row)
        self.now.wall_us += us(loading)
        self.engine.start()

    def commit(self):
        log = self.engine.context.log
        if log.pending_bytes:
            row, seq = log.take_row()
            self.rows.append(row)
            log.stored(seq)

    def compact(self):
        self.commit()
        self.rows.clear()
        list(replay.snapshot(self.engine))
        self.commit()

    def schedule(
        self,
        timer_id,
        at=None,
        *,
        to="jobs",
        payload=b"",
        if_exists="FAIL",
        by_delay=False,
        **options,
    ):
        """`to` is a callback or an origin. Options are those of Spec, or of Recurrence."""
        rule = {name: options.pop(name) for name in Recurrence.__struct_fields__ if name in options}
        webhook = Webhook(f"{to}/hook", "POST", to) if "://" in to else None
        recurrence = Recurrence(**rule).checked() if rule else None
        order = ScheduleOptions(
            shared(TimerOptions(to, webhook, recurrence=recurrence, **options)), IfExists[if_exists]
        )
        deadlines_us = [] if at is None else [START_US + us(at)]
        results = self.engine.scheduling.schedule(
            [order], [timer_id], deadlines_us, [payload], by_delay=by_delay
        )
        if results.errors:
            raise results.errors[0]
        return Scheduled(results.outcomes[0]).name

    def cancel(self, timer_id):
        return Cancelled(self.engine.scheduling.cancel([timer_id]).outcomes[0]).name

    def subscribe(self, *callbacks, limit=256, timeout=1e9):
        return self.engine.subscribe(callbacks or ["jobs"], limit, us(timeout))

    def at(self, time):
        """Lets time pass until then, and returns what is sent."""
        self.now.monotonic_us += START_US + us(time) - self.now.wall_us
        return self.step_to(time)

    def step_to(self, time):
        self.now.wall_us = START_US + us(time)
        return self.fire()

    def fire(self):
        sent = []
        while True:
            self.commit()
            for events in self.engine.fire():
                rows = zip(events.timers, events.ids, events.receipts, strict=True)
                sent += [Event(events.receiver, *row) for row in rows]
            if self.engine.context.log.clean and self.engine.wait_us():
                return sent

    def next_wake(self):
        """Sleeps as the alarm would, and returns what is sent."""
        return self.at(self.time + self.engine.wait_us() / 1e6)

    def next_events(self):
        sent = self.fire()
        while not sent:
            sent = self.next_wake()
        return sent

    def ack(self, *events, again=None):
        return self.engine.attempts.finish([event.receipt for event in events], again)

    def fail(self, *events, **details):
        receipts = [event.receipt for event in events]
        return self.engine.attempts.fail(receipts, Failure("boom", **details))

    def dead_letters(self):
        return list(self.engine.dead_letters.table.walk())


def ids(events):
    return [event.timer_id for event in events]
