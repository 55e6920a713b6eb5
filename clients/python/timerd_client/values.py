"""The values that calls take and return. timers.proto describes each field of the same name."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum, auto
from typing import NamedTuple

Duration = float | timedelta  # a float is seconds

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def to_datetime(time_us: int) -> datetime:
    """The UTC time for microseconds since the Unix epoch."""
    return EPOCH + MICROSECOND * time_us


class Webhook(NamedTuple):
    """A URL as the target of a timer or a callback."""

    url: str
    method: str = "POST"

    def __repr__(self) -> str:
        return f"Webhook(<url>, {self.method!r})"  # a URL can hold a secret


class RetryPolicy(NamedTuple):
    """How a failed event is retried. The backoff doubles with each attempt.

    None gives the callback's value, or else 25 attempts, 1 s and 1 h. -1 attempts is unlimited.
    """

    max_attempts: int | None = None
    min_backoff: Duration | None = None
    max_backoff: Duration | None = None


class ScheduleOutcome(StrEnum):
    """Whether a timer is new, or what `if_exists` did with the one that had its id."""

    CREATED = auto()
    REPLACED = auto()
    KEPT = auto()


class CancelOutcome(StrEnum):
    """Whether a cancel was in time. After TOO_LATE the event was sent, but no retry follows."""

    CANCELLED = auto()
    TOO_LATE = auto()
    NOT_FOUND = auto()


class TimerState(StrEnum):
    """Where a timer stands. A DUE one waits for a receiver, and a BLOCKED one for its key."""

    WAITING = auto()
    DUE = auto()
    IN_FLIGHT = auto()
    RETRYING = auto()
    PAUSED = auto()
    BLOCKED = auto()


class Outcome(StrEnum):
    """How an attempt or a run ended, in the history."""

    DELIVERED = auto()
    FAILED = auto()
    TIMED_OUT = auto()
    DISCONNECTED = auto()
    HANDED_BACK = auto()
    DEAD = auto()
    DROPPED = auto()
    FOLDED = auto()
    CANCELLED = auto()
    REPLACED = auto()


class Scheduled:
    """The result of `schedule` or `reschedule`: the timer's `id`, `deadline` and `outcome`."""

    __slots__ = ("deadline_us", "id", "outcome")

    def __init__(self, id: str, deadline_us: int, outcome: ScheduleOutcome) -> None:
        self.id = id
        self.deadline_us = deadline_us
        self.outcome = outcome

    @property
    def deadline(self) -> datetime:
        """When the timer is next due, in UTC. `deadline_us` is the same in Unix microseconds."""
        return to_datetime(self.deadline_us)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Scheduled):
            return NotImplemented
        same_timer = (self.id, self.deadline_us) == (other.id, other.deadline_us)
        return same_timer and self.outcome == other.outcome

    def __hash__(self) -> int:
        return hash((self.id, self.deadline_us))

    def __repr__(self) -> str:
        return f"<Scheduled {self.id!r} {self.outcome} for {self.deadline.isoformat()}>"


class Timer(NamedTuple):
    """A stored timer, from `get` or `list`.

    The fields from `every` to `runs`, and from `rrule` on, are for a series.
    """

    id: str
    callback: str
    webhook_origin: str
    deadline: datetime
    state: TimerState
    payload: bytes
    payload_size: int
    header_names: list[str]
    attempts: int
    last_error: str
    next_attempt: datetime | None
    retry: RetryPolicy | None
    max_lateness: timedelta | None
    max_wait: timedelta | None
    every: timedelta | None
    gap: timedelta | None
    cron: str
    timezone: str
    jitter: timedelta | None
    until: datetime | None
    max_runs: int
    max_concurrent: int
    catch_up: bool
    runs: int
    key: str
    labels: dict[str, str]
    blocked_by: str
    rrule: str
    offset: timedelta | None
    owner: str


class Stats(NamedTuple):
    """A namespace's counts. `scheduled`, `sent`, `outcomes` and lateness count from start-up."""

    now: datetime
    timers: int
    series: int
    in_flight: int
    paused: int
    dead_letters: int
    subscribers: int
    scheduled: int
    sent: int
    outcomes: dict[str, int]
    lateness_bounds_seconds: list[float]
    lateness_counts: list[int]
    memory_used_bytes: int
    memory_limit_bytes: int
    version: str
    daemon_paused: bool
    clock_held: bool
    store_bytes: int
    disk_room_bytes: int | None  # None if the daemon cannot know, as on PostgreSQL


class HistoryEntry(NamedTuple):
    """The outcome of one attempt or run."""

    time: datetime
    outcome: Outcome
    timer_id: str
    event_id: str
    callback: str
    webhook_origin: str
    deadline: datetime | None
    sent: datetime | None
    attempt: int
    http_status: int
    error: str
    reply: str
    missed: int
    key: str
    labels: dict[str, str]


class History(NamedTuple):
    """The latest outcomes, newest first. Nothing is known from before `reaches_back_to`."""

    entries: list[HistoryEntry]
    reaches_back_to: datetime


class Preview(list[datetime]):
    """The coming deadlines of a series, with the schedule in English and its zone."""

    def __init__(self, deadlines: list[datetime], description: str, timezone: str) -> None:
        super().__init__(deadlines)
        self.description = description
        self.timezone = timezone


class Applied(NamedTuple):
    """The ids of an owner's series, sorted, by what `apply` did with each."""

    created: list[str]
    changed: list[str]
    unchanged: list[str]
    removed: list[str]


class Cancelled(NamedTuple):
    """How many timers `cancel_many` ended in time, and how many after their event was sent."""

    cancelled: int
    too_late: int


class Purged(NamedTuple):
    """How many timers, dead letters and history entries `purge` or `delete_namespace` erased."""

    timers: int
    dead_letters: int
    history: int


class Callback(NamedTuple):
    """A callback's settings and backlog."""

    name: str
    registered: bool
    webhook_origin: str
    method: str
    header_names: list[str]
    own_secret: bool
    timeout: timedelta | None
    retry: RetryPolicy | None
    concurrency: int
    rate: float
    paused: bool
    subscribers: int
    waiting: int
    due: int
    in_flight: int
    dead_letters: int
    oldest_due: datetime | None
    origin_down: bool
    key_concurrency: int
    key_rate: float
    blocked: int


class DeadLetter(NamedTuple):
    """An event that failed for good, kept until it is retried or deleted."""

    event_id: str
    timer_id: str
    callback: str
    webhook_origin: str
    payload: bytes
    payload_size: int
    header_names: list[str]
    deadline: datetime
    died: datetime
    attempts: int
    last_error: str
    missed: int
    key: str
    labels: dict[str, str]


class Secret(NamedTuple):
    """The secret that signs webhooks. After a rotation, `previous` signs too for a while."""

    current: str
    previous: str
    previous_until: datetime | None

    def __repr__(self) -> str:
        return f"Secret(<hidden>, previous_until={self.previous_until!r})"


class Node(NamedTuple):
    """A daemon of a cluster, and its gRPC address."""

    id: str
    address: str
    leaving: bool
    started: datetime | None


class Placement(NamedTuple):
    """Which node owns a namespace. `epoch` grows with each new owner. `follower` is empty."""

    namespace: str
    owner: str
    follower: str
    epoch: int


class Cluster(NamedTuple):
    """The nodes of a cluster, the placement of its namespaces, and the node that replied."""

    nodes: list[Node]
    placements: list[Placement]
    node_id: str
