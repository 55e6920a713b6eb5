"""What a caller can ask of a timer, beside its id, time and payload."""

from enum import IntEnum
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from timerd.common.errors import InvalidArgument
from timerd.common.limits import Headers, Labels
from timerd.common.units import KIB
from timerd.model.retry import INHERIT, RetryPolicy
from timerd.recurrence.rule import Recurrence

# The measured memory of each, without id and payload, for the memory budget.
TIMER_BYTES = 346
RUN_BYTES = 270
SERIES_BYTES = 600
_OWN_BYTES, _LABEL_BYTES = 200, 210  # options that no other timer shares, and each label
_TERM_BYTES = 110  # a label in the index, beside another copy of its text

TRACE_HEADERS = ("traceparent", "tracestate")  # of W3C Trace Context
LINK_HEADER = "timerd-link"


class Webhook(Struct, frozen=True, array_like=True, gc=False):
    """A URL that events are sent to. Limits apply to its origin: the scheme, host and port."""

    url: str
    method: str
    origin: str


class TimerOptions(
    Struct, frozen=True, array_like=True, gc=False, cache_hash=True, omit_defaults=True
):
    """The options that are stored with a timer. Timers with equal ones may share the object."""

    queue: str  # the callback, or the origin of the webhook
    webhook: Webhook | None = None
    headers: Headers = ()
    retry: RetryPolicy = INHERIT
    max_lateness_us: int = 0
    max_wait_us: int = 0
    recurrence: Recurrence | None = None
    size_bytes: int = 0  # set by `interned`
    key: str = ""
    labels: Labels = ()
    owner: str = ""  # only of a series

    @property
    def callback(self) -> str:
        return "" if self.webhook else self.queue

    @property
    def event_headers(self) -> Headers:
        """Its headers. A series' trace is also named as a link, as each run starts its own."""
        if self.recurrence and self.headers:
            named = {name.lower(): value for name, value in self.headers}
            if "traceparent" in named and LINK_HEADER not in named:
                return tuple(sorted((*self.headers, (LINK_HEADER, named["traceparent"]))))
        return self.headers

    def for_one_run(self) -> "TimerOptions":
        """The options for a run that is sent on its own, however late and without its series."""
        return replace(
            self,
            headers=self.event_headers,
            max_lateness_us=0,
            max_wait_us=0,
            recurrence=None,
            owner="",
        ).interned()

    def owned_by(self, owner: str) -> "TimerOptions":
        if not self.recurrence:
            raise InvalidArgument("only a series can have an owner: give every, gap, cron or rrule")
        return replace(self, owner=owner).interned()

    def with_own(self, key: str, labels: Labels) -> "TimerOptions":
        """Adds what mostly differs for each timer, to interned options that have none of it."""
        size = self.size_bytes + _OWN_BYTES + len(key)
        for name, value in labels:
            size += _LABEL_BYTES + _TERM_BYTES + 2 * (len(name) + len(value))
        options = replace(self, key=key, labels=labels, size_bytes=size)
        if key and (rule := self.recurrence) and rule.max_concurrent > 1:
            return replace(options, recurrence=replace(rule, max_concurrent=1))
        return options

    def interned(self) -> "TimerOptions":
        """A copy with `size_bytes` filled in. Small ones that are equal share one cached object.

        Each timer is charged as if its options were its alone, which they often are.
        """
        if self.key or self.labels:
            return replace(self, key="", labels=()).interned().with_own(self.key, self.labels)
        size = TIMER_BYTES + sum(200 + len(name) + len(value) for name, value in self.headers)
        if self.webhook:
            size += 300 + len(self.webhook.url)
        elif self.headers or self.retry != INHERIT or self.max_wait_us:
            size += 280
        if self.recurrence:
            size += SERIES_BYTES + len(self.recurrence.rrule)
        if self.owner:
            size += _TERM_BYTES
        if self.max_lateness_us:
            size += 400
        options = replace(self, size_bytes=size)
        return _intern(options) if size < 2 * KIB else options


class IfExists(IntEnum):
    """What `Schedule` does when the id is taken. The numbers are the proto's."""

    FAIL = 1
    REPLACE = 2
    KEEP = 3


class ScheduleOptions(Struct, frozen=True, gc=False):
    """The options of one `Schedule` call."""

    timer: TimerOptions
    if_exists: IfExists = IfExists.FAIL


@lru_cache(maxsize=16_384)
def _intern(options: TimerOptions) -> TimerOptions:
    return options
