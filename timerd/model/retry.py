"""When a failed event is tried again, and when it is given up."""

from random import Random

from msgspec import Struct

from timerd.common.units import HOUR, SECOND

UNLIMITED = -1


class RetryPolicy(Struct, frozen=True, array_like=True, gc=False):
    """How often and how soon to retry. A field that is 0 is left to the policy underneath."""

    max_attempts: int = 0
    min_backoff_us: int = 0
    max_backoff_us: int = 0

    def over(self, under: "RetryPolicy") -> "RetryPolicy":
        first_us = self.min_backoff_us or under.min_backoff_us
        # A cap that was only inherited must not undercut a first delay that was asked for.
        cap_us = self.max_backoff_us or max(under.max_backoff_us, first_us)
        return RetryPolicy(self.max_attempts or under.max_attempts, first_us, cap_us)

    def is_spent(self, attempts: int) -> bool:
        return self.max_attempts != UNLIMITED and attempts >= self.max_attempts

    def backoff_us(self, attempts: int, random: Random) -> int:
        """The wait after this many attempts: doubling, plus up to a half, and at most the cap.

        Events that reach the cap have been spread out by then, and stay so.
        """
        plain_us = self.min_backoff_us << min(attempts - 1, 62)
        return min(plain_us + random.randrange(plain_us // 2 + 1), self.max_backoff_us)


INHERIT = RetryPolicy()
DEFAULT = RetryPolicy(max_attempts=25, min_backoff_us=SECOND, max_backoff_us=HOUR)
