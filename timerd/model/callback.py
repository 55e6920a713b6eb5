"""The settings of a callback, the secrets that sign its webhooks, and what is shown of it."""

from msgspec import Struct

from timerd.common.limits import Headers
from timerd.common.units import DAY, SECOND
from timerd.model.options import Webhook
from timerd.model.retry import INHERIT, RetryPolicy

DEFAULT_TIMEOUT_US = 20 * SECOND
DEFAULT_OVERLAP_US = DAY


class Secret(Struct, array_like=True, gc=False, tag=6):
    """A signing key, with the one before it while both sign. As a record, the namespace's."""

    current: str
    previous: str = ""
    previous_until_us: int = 0


class Callback(Struct, array_like=True, gc=False, tag=7):
    """How a callback's events are delivered. One neither registered nor paused is forgotten."""

    name: str
    registered: bool = False
    paused: bool = False
    webhook: Webhook | None = None
    headers: Headers = ()
    secret: Secret | None = None
    timeout_us: int = 0
    retry: RetryPolicy = INHERIT
    concurrency: int = 0
    rate: float = 0.0
    key_concurrency: int = 0
    key_rate: float = 0.0

    @property
    def key_gap_us(self) -> int:
        """The least time between two attempts with one key."""
        return round(SECOND / self.key_rate) if self.key_rate else 0

    @property
    def size_bytes(self) -> int:
        url = self.webhook.url if self.webhook else ""
        return len(url) + sum(len(name) + len(value) for name, value in self.headers)


class QueueStats(Struct, gc=False):
    """The present state of a callback, or of the timers with their own URL at one origin."""

    callback: Callback
    origin: str
    down: bool
    subscribers: int
    waiting: int
    blocked: int
    in_flight: int
    dead_letters: int
    oldest_due_us: int | None


def is_origin(queue: str) -> bool:
    """Whether a queue's name is a webhook origin, and not a callback."""
    return "://" in queue
