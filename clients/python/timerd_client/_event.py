"""Events as handlers see them, and the leases on them. No I/O."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, tzinfo
from types import TracebackType
from typing import Any, Self
from zoneinfo import ZoneInfo

from timerd_client import _tracing
from timerd_client._pipeline import Pipeline
from timerd_client._rows import check_payload
from timerd_client._units import duration_us, payload_bytes
from timerd_client._wire import build
from timerd_client.errors import InvalidArgument
from timerd_client.v1 import timers_pb2 as pb
from timerd_client.values import Duration, to_datetime

_MAX_REASON_CHARACTERS = 1000


def _zone(name: str) -> tzinfo | None:
    if name.startswith(("UTC+", "UTC-")):
        return datetime.strptime(name, "UTC%z").tzinfo
    return UTC if name in ("", "UTC") else ZoneInfo(name)


class Retry(Exception):
    """Raise it in a handler to fail the event, and have it retried `after` that long."""

    def __init__(self, reason: str = "", *, after: Duration | None = None) -> None:
        super().__init__(reason)
        self.after = after


class GiveUp(Exception):
    """Raise it in a handler to make the event a dead letter at once."""


class EventBatch:
    """The events of one message and their shared lease. Fields are decoded only when read."""

    __slots__ = (
        "_expires_at",
        "_extend_at",
        "_kept",
        "_started",
        "arrived",
        "columns",
        "expired",
        "pipeline",
        "unanswered",
    )

    def __init__(
        self, columns: pb.EventColumns, pipeline: Pipeline, now: float, ack_timeout: float
    ) -> None:
        self.columns = columns
        self.pipeline = pipeline
        # Receipts by row. Taking one out is atomic, so an event is answered once.
        self.unanswered = dict(enumerate(columns.receipts[:]))
        self._started, self._kept = 0, len(self.unanswered)
        self.arrived = now
        self.expired = False  # the daemon has taken the events back: start none of them
        self._renew(now, ack_timeout)

    def start(self, index: int) -> bool:
        """Marks an event as started, and says whether it is still ours to start."""
        if index >= self._started:  # threads can get here out of order
            self._started = index + 1
        return index < self._kept and not self.expired

    def keep_unstarted(self, most: int, surplus: list[str]) -> int:
        """Moves the receipts of all later ones to `surplus`. Returns how many it keeps."""
        was_kept, self._kept = self._kept, min(self._kept, self._started + most)
        # Read again, in case a handler has just started one more.
        for index in range(max(self._kept, self._started), was_kept):
            if receipt := self.unanswered.pop(index, None):
                surplus.append(receipt)
        return max(0, self._kept - self._started)

    def to_extend(self, now: float, ack_timeout: float, max_hold: float) -> list[str]:
        """The receipts that need more time now."""
        if now >= self._expires_at:
            self.expired = True
        if self.expired or now < self._extend_at or now - self.arrived >= max_hold:
            return []
        self._renew(now, ack_timeout)
        return list(self.unanswered.values())

    def _renew(self, now: float, ack_timeout: float) -> None:
        self._extend_at = now + ack_timeout / 3
        self._expires_at = now + ack_timeout


class Event:
    """One run of a timer. Answer it once: later answers are ignored.

    An answer is queued, and the call returns at once. `with event:` acks on a clean exit, and
    fails the event on an exception.
    """

    __slots__ = ("_batch", "_index", "_on_failure")
    _on_failure: Callable[[str], None]  # set only once it has a span

    def __init__(self, batch: EventBatch, index: int) -> None:
        self._batch = batch
        self._index = index

    @property
    def id(self) -> str:
        """Names this run, for deduplication: the same on every attempt, and never reused."""
        return self._batch.columns.ids[self._index]

    @property
    def timer_id(self) -> str:
        """The id of the timer that fired."""
        return self._batch.columns.timer_ids[self._index]

    @property
    def payload(self) -> bytes:
        """The timer's payload. See also `text` and `json`."""
        return self._batch.columns.payloads[self._index]

    @property
    def deadline_us(self) -> int:
        """The deadline, in microseconds since the Unix epoch."""
        return self._batch.columns.deadlines_us[self._index]

    @property
    def deadline(self) -> datetime:
        """When the run was due, before jitter, in UTC."""
        return to_datetime(self._batch.columns.deadlines_us[self._index])

    @property
    def timezone(self) -> str:
        """The zone of its series, such as "Europe/Berlin" or "UTC+02:00", or "" if it has none."""
        return self._shared().timezone

    @property
    def local_deadline(self) -> datetime:
        """The deadline in the zone of its series, or in UTC if it has none."""
        return self.deadline.astimezone(_zone(self.timezone))

    @property
    def receipt(self) -> str:
        """Names this attempt in the Ack RPC."""
        return self._batch.columns.receipts[self._index]

    @property
    def callback(self) -> str:
        """The callback name that the timer was scheduled for."""
        return self._shared().callback

    @property
    def namespace(self) -> str:
        """The namespace of the timer."""
        return self._shared().namespace

    @property
    def key(self) -> str:
        """The timer's key, or "" if it has none."""
        keys = self._batch.columns.keys
        return keys[self._index] if keys else ""

    @property
    def labels(self) -> dict[str, str]:
        """A copy of the timer's labels."""
        return dict(self._shared().labels)

    @property
    def headers(self) -> dict[str, str]:
        """A copy of the timer's headers."""
        return dict(self._shared().headers)

    @property
    def attempt(self) -> int:
        """The number of this attempt, from 1."""
        return self._shared().attempt

    @property
    def missed(self) -> int:
        """How many earlier runs of the series are folded into this one."""
        return self._shared().missed

    def text(self) -> str:
        """The payload, decoded as UTF-8."""
        return self.payload.decode()

    def json(self) -> Any:
        """The payload, parsed as JSON."""
        return json.loads(self.payload)

    def ack(self) -> None:
        """Reports success, so that the event is not sent again."""
        batch = self._batch
        if receipt := batch.unanswered.pop(self._index, None):
            batch.pipeline.ack(receipt)
            if not batch.unanswered and batch.columns.keys:
                batch.pipeline.wake()  # the next events of these keys wait for the acks

    def fail(
        self, reason: object = "", *, retry_after: Duration | None = None, permanent: bool = False
    ) -> None:
        """Has the event retried, by its policy or after `retry_after`; or never, if `permanent`."""
        text = str(reason)[:_MAX_REASON_CHARACTERS].encode(errors="replace").decode()
        if retry_after is not None and duration_us("retry_after", retry_after) < 0:
            retry_after = 0  # a time that has passed; the daemon would refuse the whole answer
        if hasattr(self, "_on_failure"):
            self._on_failure(text)
        self._answer(fail={"reason": text, "retry_after": retry_after, "permanent": permanent})

    def hand_back(self) -> None:
        """Returns the event unstarted, which uses no attempt."""
        self._answer(hand_back=True)

    def again(
        self, *, after: Duration | None = None, at: datetime | None = None, payload: object = None
    ) -> None:
        """Finishes the event and sets its timer again, unless that was cancelled or replaced."""
        if (after is None) == (at is None):
            raise InvalidArgument("give exactly one of after and at")
        if payload is not None:
            payload, _ = payload_bytes(payload)
            check_payload(payload)
        self._answer(again={"delay": after, "deadline": at, "payload": payload})

    def extend(self, by: Duration) -> None:
        """Has the event's time run out `by` from now. Needed only beyond `max_hold`."""
        self._batch.pipeline.answer(build(pb.AckRequest, receipts=self.receipt, extend=by))

    def traced(self) -> AbstractContextManager["Event"]:
        """`with event.traced():` is `with event:`, in a span of the trace that scheduled it."""
        return self._in_span() if _tracing.is_set_up() else self

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool | None:
        if error is None:
            self.ack()
            return None
        try:
            if isinstance(error, Retry):
                self.fail(error, retry_after=error.after)
            elif isinstance(error, GiveUp):
                self.fail(error, permanent=True)
            else:
                self.fail(f"{type(error).__name__}: {error}")
        except Exception:  # such as a bad `after`: unanswered, the event would be held for an hour
            self.fail(type(error).__name__)
            raise
        return isinstance(error, Retry | GiveUp)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> bool | None:
        return self.__exit__(kind, error, traceback)

    def __repr__(self) -> str:
        return f"<Event {self.id} of {self.timer_id!r} for {self.callback}, attempt {self.attempt}>"

    @contextmanager
    def _in_span(self) -> Iterator["Event"]:
        details = {
            "timerd.namespace": self.namespace,
            "timerd.timer.id": self.timer_id,
            "timerd.attempt": self.attempt,
        }
        span = _tracing.opentelemetry().consumer_span(self.callback, self.id, self.headers, details)
        with span as self._on_failure, self:
            yield self

    def _shared(self) -> pb.Event:
        columns = self._batch.columns
        indexes = columns.shared_indexes
        return columns.shared[indexes[self._index] if indexes else 0]

    def _answer(self, **action: object) -> None:
        request = build(pb.AckRequest, **action)  # first, as bad input must drain it unanswered
        if receipt := self._batch.unanswered.pop(self._index, None):
            request.receipts.append(receipt)
            self._batch.pipeline.answer(request)
