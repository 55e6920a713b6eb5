"""Which timers or dead letters a listing or a bulk change is about. Each field set must match."""

from msgspec import Struct

from timerd.common.limits import EARLIEST_US
from timerd.common.units import NEVER
from timerd.model.dead_letter import DeadLetter
from timerd.model.timer import State, Timer

Cursor = tuple[int, str]  # where a listing goes on: a shard or a deadline, and the last key shown
FIRST_PAGE: Cursor = (-NEVER, "")


class TimerFilter(Struct, frozen=True):
    """Selects timers."""

    callback: str = ""
    id_prefix: str = ""
    state: State | None = None
    from_us: int = EARLIEST_US
    before_us: int = NEVER
    now_us: int = 0

    def select(self, timers: list[Timer]) -> list[Timer]:
        if prefix := self.id_prefix:
            timers = [t for t in timers if (t.public_id if t.run else t.id).startswith(prefix)]
        if callback := self.callback:
            timers = [timer for timer in timers if timer.options.queue == callback]
        if self.from_us > EARLIEST_US or self.before_us < NEVER:
            timers = [t for t in timers if self.from_us <= t.deadline_us < self.before_us]
        if self.state:
            timers = [timer for timer in timers if timer.shown_state(self.now_us) is self.state]
        return timers


class DeadLetterFilter(Struct, frozen=True):
    """Selects dead letters."""

    event_ids: frozenset[str] = frozenset()
    timer_id: str = ""
    callback: str = ""
    id_prefix: str = ""

    def select(self, letters: list[DeadLetter]) -> list[DeadLetter]:
        return [
            letter
            for letter in letters
            if (not self.event_ids or letter.run.event_id in self.event_ids)
            and (not self.callback or letter.options.queue == self.callback)
            and (not self.timer_id or letter.public_id == self.timer_id)
            and letter.public_id.startswith(self.id_prefix)
        ]
