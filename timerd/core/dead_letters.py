"""Events that ran out of attempts, kept until someone retries or deletes them."""

from collections.abc import Iterator
from contextlib import contextmanager

from timerd.core.context import Context
from timerd.core.dispatch.queues import Queues
from timerd.core.journal.records import DeadLetter, DeadLetterRemoved
from timerd.core.lifecycle import Timers
from timerd.core.table import Table
from timerd.model.run import Run
from timerd.model.timer import Timer

SERIES_PAUSES_AT = 1_000


class DeadLetters:
    """`add` and `remove` only change memory. The other changes also write their record."""

    def __init__(self, context: Context, queues: Queues, timers: Timers) -> None:
        self.table: Table[DeadLetter] = Table()
        self.count = 0
        self._watchers: dict[int, list[tuple[str, str]]] = {}
        self._context = context
        self._queues = queues
        self._timers = timers
        self._by_series: Table[dict[str, DeadLetter]] = Table()

    def add(self, letter: DeadLetter) -> None:
        self.remove(letter.run.event_id)
        self.table.put(letter.run.event_id, letter)
        self._count(letter, 1)
        if letter.series:
            kin = self._by_series.get(letter.series) or {}
            kin[letter.run.event_id] = letter
            self._by_series.put(letter.series, kin)

    def remove(self, event_id: str) -> None:
        if letter := self.table.pop(event_id):
            self._count(letter, -1)
            if kin := self._by_series.get(letter.series):
                del kin[event_id]
                if not kin:
                    self._by_series.pop(letter.series)

    def store(self, letter: DeadLetter) -> bool:
        """Returns whether its series has so many that it should pause."""
        kin = self._by_series.get(letter.series) or {}
        if kin and not _keeps_all(letter):
            for older in [older for older in kin.values() if not _keeps_all(older)]:
                self.delete(older)
        full = _keeps_all(letter) and len(kin) + 1 >= SERIES_PAUSES_AT
        self.add(letter)
        self._context.log.write(letter)
        return full

    def is_outdated(self, letter: DeadLetter) -> bool:
        """Whether its series keeps only its latest, and has a later one."""
        kin = self._by_series.get(letter.series) or {}
        return not _keeps_all(letter) and any(k.died_us >= letter.died_us for k in kin.values())

    def delete(self, letter: DeadLetter) -> None:
        self.remove(letter.run.event_id)
        self._context.log.write(DeadLetterRemoved(letter.run.event_id))

    def retry(self, letter: DeadLetter) -> None:
        """Makes it a one-shot timer again, without touching a timer that has taken its id."""
        dead, now_us = letter.run, self._context.now.wall_us
        due_us = max(now_us, dead.deadline_us)  # which is ahead again if the clock was set back
        run = Run(dead.event_id, dead.deadline_us, due_us, dead.missed, sent=True)
        timer_id = letter.public_id
        if letter.series or self._timers.get(timer_id):
            run.timer_id, timer_id = timer_id, dead.event_id
            while self._timers.get(timer_id):
                timer_id += "+"
        options = letter.options.for_one_run()
        seq = self._context.log.next_seq()
        self._timers.store(Timer(due_us, seq, None, timer_id, letter.payload, options, run, now_us))
        self.delete(letter)
        for retried in self._watchers.values():
            retried.append((timer_id, dead.event_id))

    @contextmanager
    def watch_retried(self) -> Iterator[list[tuple[str, str]]]:
        """Collects their timer and event ids: an export that is past the timers would miss them."""
        retried: list[tuple[str, str]] = []
        self._watchers[id(retried)] = retried
        try:
            yield retried
        finally:
            del self._watchers[id(retried)]

    def _count(self, letter: DeadLetter, sign: int) -> None:
        self.count += sign
        self._queues.get(letter.options.queue).dead_letters += sign
        self._context.charge(sign * letter.size_bytes)


def _keeps_all(letter: DeadLetter) -> bool:
    return bool(letter.options.recurrence and letter.options.recurrence.catch_up)
