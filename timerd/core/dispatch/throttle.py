"""How a queue slows down when its receiver asks it to. All times are monotonic ones.

The queue first waits as long as it was asked. Then it sends a little slower than the receiver was
accepting, and speeds up, gently at first, until it is refused again or has no limit left.
"""

from http import HTTPStatus

from timerd.common.units import MINUTE, NEVER, SECOND
from timerd.core.dispatch.circuit_breaker import LONGEST_COOLDOWN_US
from timerd.model.webhook_result import WebhookResult

# One answer must not silence a whole callback for long. After this, a single request asks again.
_LONGEST_WAIT_US = 5 * MINUTE
_SLOWER = 0.75
# The rate doubles in one period, and is unlimited after a few. The period follows the wait,
# which is what another refusal would cost.
_SHORTEST_PERIOD_US, _LONGEST_PERIOD_US = 4 * SECOND, MINUTE
_PERIODS = 3


def asks_to_slow_down(reply: WebhookResult) -> bool:
    return reply.status == HTTPStatus.TOO_MANY_REQUESTS or (
        reply.status == HTTPStatus.SERVICE_UNAVAILABLE and reply.retry_after_us is not None
    )


class Throttle:
    __slots__ = (
        "_accepted",
        "_accepted_before",
        "_accepting",
        "_backoff_us",
        "_counting_since_us",
        "_per_second",
        "_refused_us",
        "until_us",
    )

    def __init__(self) -> None:
        self.until_us = -NEVER  # the queue sends nothing before this
        self._refused_us = -NEVER  # when the latest wait began
        self._backoff_us = SECOND  # the wait, if the receiver names none
        self._per_second = 0  # what the receiver was accepting then
        self._accepting = False  # it has taken a request since it last refused one
        self._counting_since_us = -NEVER
        self._accepted = self._accepted_before = 0  # in this second, and in the one before

    def rate(self, now_us: int) -> float:
        """Requests a second, or 0 for no limit."""
        if not self._per_second:
            return 0
        waited_us = self.until_us - self._refused_us
        period_us = min(max(waited_us, _SHORTEST_PERIOD_US), _LONGEST_PERIOD_US)
        periods = max(0, now_us - self.until_us) / period_us
        if periods >= _PERIODS:
            self._per_second = 0
            return 0
        return _SLOWER * self._per_second * 2 ** (periods * periods)

    def accepted(self, sent_us: int, now_us: int) -> None:
        self._count(now_us, 1)
        if sent_us > self._refused_us:
            self._backoff_us, self._accepting = SECOND, True
        else:  # refusals are quick, and overtake the answers to earlier requests
            self._per_second = max(self._per_second, self._accepted)

    def is_about_one_event(self, *, refused_before: bool) -> bool:
        """Takes in a refusal. Whether the receiver refuses this event, and takes the others."""
        accepting, self._accepting = self._accepting, False
        return refused_before and accepting

    def refused(self, sent_us: int, now_us: int, asked_us: int) -> bool:
        """Returns whether this starts a wait, as opposed to having been in flight when one did."""
        starts = sent_us > self._refused_us
        if starts:
            self._count(now_us, 0)
            self._per_second = max(self._accepted, self._accepted_before)
            self._refused_us = now_us
            if not asked_us:
                asked_us = self._backoff_us
                self._backoff_us = min(2 * asked_us, LONGEST_COOLDOWN_US)
        self.until_us = max(self.until_us, now_us + min(asked_us, _LONGEST_WAIT_US))
        return starts

    def _count(self, now_us: int, accepted: int) -> None:
        age_us = now_us - self._counting_since_us
        if age_us >= SECOND:
            self._accepted_before = self._accepted if age_us < 2 * SECOND else 0
            self._counting_since_us, self._accepted = now_us, 0
        self._accepted += accepted
