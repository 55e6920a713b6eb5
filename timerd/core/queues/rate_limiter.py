"""Limits how many attempts a queue starts each second. All times are monotonic.

When a webhook's receiver asks it to slow down, the queue first waits. Then it sends a little slower
than the receiver was accepting, and speeds up until it is refused again or is back at its own rate.
"""

import math
from http import HTTPStatus

from timerd.common.units import MILLISECOND, MINUTE, NEVER, NO_LIMIT, SECOND
from timerd.core.queues.circuit_breaker import LONGEST_COOLDOWN_US
from timerd.model.webhook_result import WebhookResult

# A rate allows this much of a burst, so that a late wake-up does not slow it.
_BURST_US = 10 * MILLISECOND
# One response must not silence a whole callback for long. After this, a single request asks again.
_LONGEST_WAIT_US = 5 * MINUTE
_SLOWER = 0.75
# The slowed rate is 2x after one period and 16x after two, and is lifted after three. The period
# follows the wait, which is what another refusal would cost.
_SHORTEST_PERIOD_US, _LONGEST_PERIOD_US = 4 * SECOND, MINUTE
_PERIODS = 3


def asks_to_slow_down(result: WebhookResult) -> bool:
    return result.status == HTTPStatus.TOO_MANY_REQUESTS or (
        result.status == HTTPStatus.SERVICE_UNAVAILABLE and result.retry_after_us is not None
    )


class RateLimiter:
    """The rate of one queue: its callback's own, or less while its receiver asks for that."""

    def __init__(self, own_rate: float) -> None:
        self.paused_until_us = -NEVER  # the queue sends nothing before this
        self._own_rate = own_rate
        self._next_start_us = 0.0
        self._refused_us = -NEVER  # when the latest wait began
        self._backoff_us = SECOND  # the wait, if the receiver names none
        self._per_second = 0  # what the receiver was accepting then; 0 if there is no slowed rate
        self._accepting = False  # it has taken a request since it last refused one
        self._counting_since_us = -NEVER
        self._accepted = self._accepted_before = 0  # in this second, and in the one before

    def room(self, now_us: int) -> int:
        """How many attempts may start now."""
        if not (rate := self.rate(now_us)):
            return NO_LIMIT
        if now_us - self._next_start_us > _BURST_US:
            self._next_start_us = now_us
        return 1 + int((now_us - self._next_start_us) * rate // SECOND)

    def take(self, count: int, now_us: int) -> int:
        """Counts attempts that start. Returns how long the next must wait."""
        if not (rate := self.rate(now_us)):
            return 0
        self._next_start_us += count * SECOND / rate
        return max(0, math.ceil(self._next_start_us - now_us))

    def rate(self, now_us: int) -> float:
        """Requests a second, or 0 for no limit."""
        if not self._per_second:
            return self._own_rate
        waited_us = self.paused_until_us - self._refused_us
        period_us = min(max(waited_us, _SHORTEST_PERIOD_US), _LONGEST_PERIOD_US)
        periods = max(0, now_us - self.paused_until_us) / period_us
        if periods >= _PERIODS:
            self._per_second = 0
            return self._own_rate
        return min(
            self._own_rate or math.inf, _SLOWER * self._per_second * 2 ** (periods * periods)
        )

    def accepted(self, sent_us: int, now_us: int) -> None:
        self._count(now_us, 1)
        if sent_us > self._refused_us:
            self._backoff_us, self._accepting = SECOND, True
        else:  # refusals are quick, and overtake the responses to earlier requests
            self._per_second = max(self._per_second, self._accepted)

    def is_about_one_event(self, *, refused_before: bool) -> bool:
        """Whether the receiver refuses only this event. Changes state: call once for a refusal."""
        accepting, self._accepting = self._accepting, False
        return refused_before and accepting

    def refused(self, sent_us: int, now_us: int, asked_us: int) -> bool:
        """Starts a wait. Returns False if the request was sent before the latest wait began."""
        starts = sent_us > self._refused_us
        if starts:
            self._count(now_us, 0)
            self._per_second = max(self._accepted, self._accepted_before)
            self._refused_us = now_us
            if not asked_us:
                asked_us = self._backoff_us
                self._backoff_us = min(2 * asked_us, LONGEST_COOLDOWN_US)
        self.paused_until_us = max(self.paused_until_us, now_us + min(asked_us, _LONGEST_WAIT_US))
        return starts

    def _count(self, now_us: int, accepted: int) -> None:
        age_us = now_us - self._counting_since_us
        if age_us >= SECOND:
            self._accepted_before = self._accepted if age_us < 2 * SECOND else 0
            self._counting_since_us, self._accepted = now_us, 0
        self._accepted += accepted
