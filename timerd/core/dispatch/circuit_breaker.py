"""A webhook target that stops answering gets single probes, then its backlog a little at a time.

An origin is judged by whether it can be reached. Each lane is judged by the answers that it
gets, because one path of an origin can hang while the others are well.
"""

from timerd.common.units import NEVER, SECOND
from timerd.model.webhook_result import Contact, Reply

UNREACHABLE_IN_A_ROW = 4
# Many more, since an event can be what makes its request hang or fail.
UNANSWERED_IN_A_ROW = 32
_OVERLOADED = frozenset({429, 502, 503, 504})
LONGEST_REST_US = 30 * SECOND


def is_unanswered(reply: Reply) -> bool:
    return reply.contact is Contact.SILENT or reply.status in _OVERLOADED


class Health:
    __slots__ = ("_down_at", "_failures", "_rest_us", "limit")

    def __init__(self, down_at: int) -> None:
        self.limit = NEVER  # of the attempts that may be out
        self._down_at = down_at
        self._failures = 0
        self._rest_us = SECOND

    @property
    def down(self) -> bool:
        return self._failures >= self._down_at

    def succeeded(self) -> bool:
        """Returns whether it was down."""
        was_down = self.down
        self._failures = 0
        self._rest_us = SECOND
        self.limit += 1  # so it doubles with each round of replies
        return was_down

    def failed(self, *, resting: bool) -> int:
        """Returns how long to leave it alone."""
        self._failures += 1
        if not self.down or resting:
            return 0
        self.limit = 1
        rest_us, self._rest_us = self._rest_us, min(2 * self._rest_us, LONGEST_REST_US)
        return rest_us
