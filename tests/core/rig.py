"""An engine on a clock that the test moves, with a journal in a list. Times are in seconds."""

from random import Random

from timerd.core.engine import Engine, SharedResources
from timerd.model.attempt import Failure
from timerd.model.filters import DeadLetterFilter
from timerd.model.options import IfExists, ScheduleOptions, TimerOptions, Webhook
from timerd.model.results import CancelOutcome, ScheduleOutcome
from timerd.recurrence.rule import Recurrence
from timerd.runtime.clock import ManualClock
from timerd.timing.now import Now

START_US = 1_800_000_000_000_000  # on the hour


def us(seconds):
    return round(seconds * 1_000_000)


class SteppingClock(ManualClock):
    """A manual clock whose system time can also be stepped, as by NTP or an operator."""

    def step(self, duration_us):
        self._start_us += duration_us
        self.read()


class Event:
    """An attempt as its receiver sees it. `receiver` is a subscription id, or a queue's name."""

    def __init__(self, subscription_id, attempt):
        self.receiver = subscription_id or attempt.options.queue
        self.is_webhook = not subscription_id
        self.id, self.receipt = attempt.event_id, attempt.receipt
        self.timer_id, self.payload = attempt.timer_id, attempt.payload
        self.deadline = (attempt.deadline_us - START_US) / 1e6
        self.attempt, self.missed = attempt.number, attempt.missed


class Rig:
    """Does for an engine what a namespace does, with no event loop."""

    def __init__(self, now=None, **shared):
        self.now = now or Now(START_US, 0)
        self.entries = []
        self._shared = shared
        self._random = Random(1)
        self.restart()

    @property
    def time(self):
        return (self.now.wall_us - START_US) / 1e6

    def restart(self, loading=0):
        """As after a crash: only what was committed is left."""
        self.shared = SharedResources(lambda: "whsec_new", random=self._random, **self._shared)
        self.woken = False
        self.engine = Engine("default", self.shared, self.now, lambda: setattr(self, "woken", True))
        for entry in self.entries:
            self.engine.replay(entry)
        self.now.wall_us += us(loading)
        self.engine.start()

    def commit(self):
        if self.engine.pending_bytes:
            entry, seq = self.engine.begin_commit()
            self.entries.append(entry)
            self.engine.end_commit(seq)

    def compact(self):
        self.commit()
        self.entries.clear()
        list(self.engine.snapshot())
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
        """`to` is a callback or an origin. Options are those of TimerOptions, or of Recurrence."""
        rule = {name: options.pop(name) for name in Recurrence.__struct_fields__ if name in options}
        webhook = Webhook(f"{to}/hook", "POST", to) if "://" in to else None
        recurrence = Recurrence(**rule).checked() if rule else None
        asked = ScheduleOptions(
            TimerOptions(to, webhook, recurrence=recurrence, **options).interned(),
            IfExists[if_exists],
        )
        deadlines_us = [] if at is None else [START_US + us(at)]
        results = self.engine.schedule(
            [asked], [timer_id], deadlines_us, [payload], by_delay=by_delay
        )
        if results.errors:
            raise results.errors[0]
        return ScheduleOutcome(results.outcomes[0]).name

    def cancel(self, timer_id):
        return CancelOutcome(self.engine.cancel([timer_id]).outcomes[0]).name

    def subscribe(self, *callbacks, limit=256, timeout=1e9, **options):
        return self.engine.subscribe(callbacks or ["jobs"], limit, us(timeout), **options)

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
            for delivery in self.engine.fire():
                sent += [Event(delivery.subscription_id, each) for each in delivery.attempts]
            if self.engine.all_committed() and self.engine.wait_us():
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
        return self.engine.ack([event.receipt for event in events], again)

    def fail(self, *events, **details):
        receipts = [event.receipt for event in events]
        return self.engine.fail(receipts, Failure("boom", **details))

    def kill(self, at):
        """The dead letter of the one event that comes by then."""
        [event] = self.at(at)
        self.fail(event, permanent=True)
        return next(letter for letter in self.dead_letters() if letter.run.event_id == event.id)

    def retry(self, letter):
        list(self.engine.retry_dead_letters(DeadLetterFilter({letter.run.event_id}), False))

    def delete(self, letter):
        list(self.engine.delete_dead_letters(DeadLetterFilter({letter.run.event_id}), False))

    def timers(self):
        return list(self.engine._store.walk())

    def dead_letters(self):
        return list(self.engine._letters.walk())


def ids(events):
    return [event.timer_id for event in events]
