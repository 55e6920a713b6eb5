"""What the promises say must happen, written plainly and with no code of timerd's."""

import copy
import itertools
from dataclasses import dataclass, field, replace

BACKOFF = 3_000_000  # every simulated timer has this one backoff, and unlimited attempts
NEVER = float("inf")


class Broken(AssertionError):
    pass


def require(condition, promise, *details):
    if not condition:
        raise Broken(f"{promise}: {details}")


@dataclass(frozen=True)
class Timer:
    life: int  # differs for each timer that has had this id
    callback: str
    payload: bytes
    deadline: int  # of the oldest run that is not finished
    stored: int  # the version of the model that must be on disk before it is sent
    first_call: int = 0
    max_wait: int = 0
    every: int = 0
    catch_up: bool = False
    paused: bool = False
    sent: int | None = None  # the deadline of the run that has been sent
    out: bool = False
    sent_since_startup: bool = False
    not_before: int = 0
    disconnects: int = 0
    due_at_startup: int = -1  # deadlines up to this were
    untouched: bool = True  # so its place among equal deadlines is still that of `life`

    @property
    def may_have_been_sent(self):
        return self.sent is not None or self.deadline <= self.due_at_startup

    def coming(self, now):
        """The deadline of the event that is due now, or None."""
        if self.paused or self.out:
            return None
        if self.every and not self.catch_up and self.deadline <= now:
            latest = now - (now - self.deadline) % self.every
            if self.sent is None or latest > self.sent:
                return latest
        deadline = self.deadline if self.sent is None else self.sent
        return deadline if max(deadline, self.not_before) <= now else None

    def turn(self, now):
        """The earliest and the latest place in line that it can rightly have."""
        if self.every and not self.catch_up:
            return (self.deadline, 0), (max(self.coming(now), min(self.not_before, now)), NEVER)
        due = max(self.deadline, self.not_before)
        return ((due, self.life),) * 2 if self.untouched else ((due, 0), (due, NEVER))


@dataclass
class Stored:
    """All that must survive a crash."""

    version: int = 0
    timers: dict = field(default_factory=dict)
    dead: dict = field(default_factory=dict)  # event id: the series that keeps only this one
    answers: dict = field(default_factory=dict)


@dataclass
class Attempt:
    timer_id: str
    life: int
    deadline: int
    event_id: str
    subscriber: object = None
    ends: int = 0
    startup: int = 0


class Model:
    def __init__(self):
        self.stored = Stored()
        self.out = {}  # by receipt
        self.past = {}  # attempts that have ended, by receipt
        self._lives = itertools.count(1)
        self._startups = 0
        self._event_ids = {}
        self._runs = {}

    @property
    def timers(self):
        return self.stored.timers

    def picture(self):
        stored = self.stored
        return Stored(stored.version, *map(copy.copy, (stored.timers, stored.dead, stored.answers)))

    def restart(self, picture, now):
        self._startups += 1
        self.past |= self.out
        self.out = {}
        self.stored = picture
        self.stored = self.picture()
        for timer_id, timer in self.timers.items():
            self.timers[timer_id] = replace(
                timer, out=False, sent_since_startup=False, due_at_startup=now
            )

    def schedule(self, timer_id, if_exists, now, **asked):
        """Returns the outcome, and the deadline if it can be told."""
        old = self.timers.get(timer_id)
        if old and if_exists == "FAIL":
            return "ALREADY_EXISTS", None
        if old and if_exists == "KEEP" and (old.every or not old.may_have_been_sent):
            return "KEPT", None if old.every else old.deadline
        if old and old.every and old.every == asked["every"]:
            self._put(timer_id, replace(old, payload=asked["payload"], callback=asked["callback"]))
            return "REPLACED", None
        timer = self._new(timer_id, now, **asked)
        return "REPLACED" if old else "CREATED", timer.deadline

    def reschedule(self, timer_id, deadline, now):
        old = self.timers[timer_id]
        kept = {name: getattr(old, name) for name in ("callback", "payload", "max_wait", "paused")}
        return self._new(timer_id, now, deadline=deadline, **kept).deadline

    def cancel(self, timer_id):
        if timer_id not in self.timers:
            return "NOT_FOUND"
        timer = self.timers[timer_id]
        self._put(timer_id, None)
        return "TOO_LATE" if timer.may_have_been_sent else "CANCELLED"

    def set_paused(self, timer_id, paused):
        timer = self.timers[timer_id]
        if timer.paused != paused:
            self._put(timer_id, replace(timer, paused=paused, untouched=False))

    def send(self, event, subscriber, now, ends, synced):
        """Checks an event that has left, and returns the earliest place that it had in line."""
        deadline, timer = event.deadline.ToMicroseconds(), self.timers.get(event.timer_id)
        require(deadline <= now, "never early", event)
        require(timer, "a timer that is gone was sent", event)
        require(not timer.out, "sent twice without a fault", event)
        require(timer.coming(now) == deadline, "not the run that is due", event, timer, now)
        require(timer.stored <= synced, "sent before it was stored", event)
        require(
            (event.callback, event.payload) == (timer.callback, timer.payload), "mixed up", event
        )
        missed = (deadline - timer.deadline) // timer.every if timer.every else 0
        require(event.missed == missed, "missed runs miscounted", event, timer)
        run = timer.life, deadline
        require(self._event_ids.setdefault(run, event.id) == event.id, "event id changed", event)
        require(self._runs.setdefault(event.id, run) == run, "event id used again", event)
        require(event.receipt not in self.out and event.receipt not in self.past, "receipt reused")
        anew = {} if timer.sent == deadline else {"disconnects": 0, "not_before": 0}
        self.timers[event.timer_id] = replace(
            timer, sent=deadline, out=True, sent_since_startup=True, **anew
        )
        self.out[event.receipt] = Attempt(
            event.timer_id, *run, event.id, subscriber, ends, self._startups
        )
        return timer.turn(now)[0]

    def finish(self, receipt, now, again, *, found_stale):
        """Returns whether the receipt counts."""
        counts = receipt in self.out
        attempt = self._end(receipt) if counts else self.past[receipt]
        timer = self.timers.get(attempt.timer_id)
        if (
            timer
            and timer.every
            and attempt.startup < self._startups
            and timer.life == attempt.life
        ):
            # A series may or may not have stored that this run had started.
            open_still = attempt.deadline >= timer.deadline and not timer.sent_since_startup
            if open_still:
                if not found_stale:
                    self._finish(attempt.timer_id, timer, attempt.deadline)
                return not found_stale
        if timer := self._timer_of(attempt):
            if again is None or timer.every:
                self._finish(attempt.timer_id, timer, attempt.deadline)
            else:
                self.reschedule(attempt.timer_id, again, now)
            return True
        if not counts and attempt.event_id in self.stored.dead:
            del self.stored.dead[attempt.event_id]
            self.stored.version += 1
            return True
        return counts

    def fail(self, receipt, now, *, delay=BACKOFF, permanent=False, disconnected=False):
        """With `delay` None, the event is handed back."""
        if receipt not in self.out:
            return False
        attempt = self._end(receipt)
        timer = self._timer_of(attempt)
        if timer and permanent:
            series = timer.life if timer.every and not timer.catch_up else None
            dead = self.stored.dead
            for event_id in [key for key, owner in dead.items() if series and owner == series]:
                del dead[event_id]
            dead[attempt.event_id] = series
            self._finish(attempt.timer_id, timer, attempt.deadline)
        elif timer:
            timer = replace(timer, out=False, disconnects=timer.disconnects + disconnected)
            if delay is not None and not (disconnected and timer.disconnects == 1):
                timer = replace(timer, not_before=now + delay, untouched=False)
            self._put(attempt.timer_id, timer)
        return True

    def forget_some(self):
        while len(self.past) > 60:
            del self.past[next(iter(self.past))]

    def _new(self, timer_id, now, **asked):
        old = self.timers.get(timer_id)
        timer = Timer(next(self._lives), stored=self.stored.version + 1, first_call=now, **asked)
        if timer.max_wait:
            in_burst = old and not old.every and not old.may_have_been_sent
            first_call = old.first_call if in_burst else now
            deadline = min(timer.deadline, first_call + timer.max_wait)
            timer = replace(timer, first_call=first_call, deadline=deadline)
        self._put(timer_id, replace(timer, untouched=not timer.every))
        return timer

    def _finish(self, timer_id, timer, deadline):
        following = replace(
            timer, deadline=deadline + timer.every, sent=None, out=False, not_before=0
        )
        self._put(timer_id, following if timer.every else None)

    def _timer_of(self, attempt):
        timer = self.timers.get(attempt.timer_id)
        if timer and timer.life == attempt.life:
            return timer if not timer.every or timer.sent == attempt.deadline else None
        return None

    def _end(self, receipt):
        self.past[receipt] = self.out.pop(receipt)
        return self.past[receipt]

    def _put(self, timer_id, timer):
        self.stored.version += 1
        if timer:
            self.timers[timer_id] = timer
        else:
            del self.timers[timer_id]
