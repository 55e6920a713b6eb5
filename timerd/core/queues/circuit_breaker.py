"""Spares a webhook target that is down: it gets single probes, then its backlog little by little.

An origin's breaker goes by whether it can be reached. Each queue has one too, which goes by the
responses that it gets, because one path of an origin can hang while the others work.
"""

from timerd.common.units import NO_LIMIT, SECOND
from timerd.model.webhook_result import Contact, WebhookResult

UNREACHABLE_IN_A_ROW = 4
# Many more, since an event can be what makes its request hang or fail.
UNANSWERED_IN_A_ROW = 32
_OVERLOADED = frozenset({429, 502, 503, 504})
LONGEST_COOLDOWN_US = 30 * SECOND


def is_unanswered(result: WebhookResult) -> bool:
    """Whether no response came, or one that says that the receiver is overloaded or away."""
    return result.contact is Contact.SILENT or result.status in _OVERLOADED


class CircuitBreaker:
    """Calls a target down after `threshold` failures in a row, and then limits its requests."""

    __slots__ = ("_cooldown_us", "_failures", "_threshold", "limit")

    def __init__(self, threshold: int) -> None:
        self.limit = NO_LIMIT  # of the attempts in flight
        self._threshold = threshold
        self._failures = 0
        self._cooldown_us = SECOND

    @property
    def down(self) -> bool:
        return self._failures >= self._threshold

    def succeeded(self) -> bool:
        """Counts a success. Returns whether the target was down until now."""
        was_down = self.down
        self._failures = 0
        self._cooldown_us = SECOND
        self.limit += 1  # one more for each success doubles it with each round of replies
        return was_down

    def failed(self, *, cooling_down: bool) -> int:
        """Counts a failure. Returns the cooldown to start, or 0."""
        self._failures += 1
        if not self.down or cooling_down:
            return 0
        self.limit = 1
        cooldown_us = self._cooldown_us
        self._cooldown_us = min(2 * cooldown_us, LONGEST_COOLDOWN_US)
        return cooldown_us
