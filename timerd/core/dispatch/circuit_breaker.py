"""A webhook target that stops answering gets single probes, then its backlog a little at a time.

An origin is judged by whether it can be reached. Each queue is judged by the answers that it
gets, because one path of an origin can hang while the others are well.
"""

from timerd.common.units import NEVER, SECOND
from timerd.model.webhook_result import Contact, WebhookResult

UNREACHABLE_IN_A_ROW = 4
# Many more, since an event can be what makes its request hang or fail.
UNANSWERED_IN_A_ROW = 32
_OVERLOADED = frozenset({429, 502, 503, 504})
LONGEST_COOLDOWN_US = 30 * SECOND


def is_unanswered(reply: WebhookResult) -> bool:
    return reply.contact is Contact.SILENT or reply.status in _OVERLOADED


class CircuitBreaker:
    __slots__ = ("_cooldown_us", "_down_at", "_failures", "limit")

    def __init__(self, down_at: int) -> None:
        self.limit = NEVER  # of the attempts that may be out
        self._down_at = down_at
        self._failures = 0
        self._cooldown_us = SECOND

    @property
    def down(self) -> bool:
        return self._failures >= self._down_at

    def succeeded(self) -> bool:
        """Returns whether it was down."""
        was_down = self.down
        self._failures = 0
        self._cooldown_us = SECOND
        self.limit += 1  # so it doubles with each round of replies
        return was_down

    def failed(self, *, cooling_down: bool) -> int:
        """Returns how long to leave it alone."""
        self._failures += 1
        if not self.down or cooling_down:
            return 0
        self.limit = 1
        cooldown_us, self._cooldown_us = (
            self._cooldown_us,
            min(2 * self._cooldown_us, LONGEST_COOLDOWN_US),
        )
        return cooldown_us
