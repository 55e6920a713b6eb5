"""Events, and how long their holder may keep them. No I/O."""

import json
from datetime import datetime
from types import TracebackType
from typing import Any, Self

from timerd_client._pipeline import Pipeline
from timerd_client._rows import check_payload
from timerd_client._units import duration_us, payload_bytes
from timerd_client._wire import build
from timerd_client.errors import InvalidArgument
from timerd_client.v1 import timers_pb2 as pb
from timerd_client.values import Duration, to_datetime

_MAX_REASON_CHARACTERS = 1000


class Retry(Exception):
    """Raise it in a handler to fail the event, and have it retried `after` that long."""

    def __init__(self, reason: str = "", *, after: Duration | None = None) -> None:
        super().__init__(reason)
        self.after = after


class GiveUp(Exception):
    """Raise it in a handler to make the event a dead letter at once."""


class Delivery:
    """The events of one message. They stay in its columns until someone asks for a field."""

    __slots__ = (
        "_extend_at",
        "_kept",
        "_runs_out",
        "_started",
        "arrived",
        "columns",
        "lapsed",
        "pipeline",
        "unanswered",
    )

    def __init__(
        self, columns: pb.EventColumns, pipeline: Pipeline, now: float, ack_timeout: float
    ) -> None:
        self.columns = columns
        self.pipeline = pipeline
        # Receipts by place. Taking one out is atomic, so an event is answered once.
        self.unanswered = dict(enumerate(columns.receipts[:]))
        self._started, self._kept = 0, len(self.unanswered)
        self.arrived = now
        self.lapsed = False  # the daemon has taken the events back: start none of them
        self._renew(now, ack_timeout)

    def start(self, place: int) -> bool:
        """Says whether this event is still ours to start."""
        if place >= self._started:  # threads can get here out of order
            self._started = place + 1
        return place < self._kept and not self.lapsed

    def keep_unstarted(self, most: int, surplus: list[str]) -> int:
        """Moves the receipts of all later ones to `surplus`. Returns how many it keeps."""
        was_kept, self._kept = self._kept, min(self._kept, self._started + most)
        # Read again, in case a handler has just started one more.
        for place in range(max(self._kept, self._started), was_kept):
            if receipt := self.unanswered.pop(place, None):
                surplus.append(receipt)
        return max(0, self._kept - self._started)

    def to_extend(self, now: float, ack_timeout: float, max_hold: float) -> list[str]:
        """The receipts that need more time now."""
        if now >= self._runs_out:
            self.lapsed = True
        if self.lapsed or now < self._extend_at or now - self.arrived >= max_hold:
            return []
        self._renew(now, ack_timeout)
        return list(self.unanswered.values())

    def _renew(self, now: float, ack_timeout: float) -> None:
        self._extend_at = now + ack_timeout / 3
        self._runs_out = now + ack_timeout


class Event:
    """One run of a timer. Answer it once: later answers are ignored.

    An answer is queued, and the call returns at once. `with event:` acks on a clean exit, and
    fails the event on an exception.
    """

    __slots__ = ("_delivery", "_place")

    def __init__(self, delivery: Delivery, place: int) -> None:
        self._delivery = delivery
        self._place = place

    @property
    def id(self) -> str:
        """The same on every attempt, and never used for another run."""
        return self._delivery.columns.ids[self._place]

    @property
    def timer_id(self) -> str:
        return self._delivery.columns.timer_ids[self._place]

    @property
    def payload(self) -> bytes:
        return self._delivery.columns.payloads[self._place]

    @property
    def deadline_us(self) -> int:
        """The deadline, in microseconds since the Unix epoch."""
        return self._delivery.columns.deadlines_us[self._place]

    @property
    def deadline(self) -> datetime:
        """Before jitter."""
        return to_datetime(self._delivery.columns.deadlines_us[self._place])

    @property
    def receipt(self) -> str:
        return self._delivery.columns.receipts[self._place]

    @property
    def callback(self) -> str:
        return self._shared().callback

    @property
    def headers(self) -> dict[str, str]:
        return dict(self._shared().headers)

    @property
    def attempt(self) -> int:
        """Counts from 1."""
        return self._shared().attempt

    @property
    def missed(self) -> int:
        """Earlier runs of the series that are folded into this one."""
        return self._shared().missed

    def text(self) -> str:
        return self.payload.decode()

    def json(self) -> Any:
        return json.loads(self.payload)

    def ack(self) -> None:
        """Finishes the event."""
        delivery = self._delivery
        if receipt := delivery.unanswered.pop(self._place, None):
            delivery.pipeline.ack(receipt)

    def fail(
        self, reason: object = "", *, retry_after: Duration | None = None, permanent: bool = False
    ) -> None:
        """Has the event retried, by its policy or after `retry_after`; or never, if `permanent`."""
        text = str(reason)[:_MAX_REASON_CHARACTERS].encode(errors="replace").decode()
        if retry_after is not None and duration_us("retry_after", retry_after) < 0:
            retry_after = 0  # a time that has passed; the daemon would refuse the whole answer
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
        self._delivery.pipeline.answer(build(pb.AckRequest, receipts=self.receipt, extend=by))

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

    def _shared(self) -> pb.Event:
        columns = self._delivery.columns
        indexes = columns.shared_indexes
        return columns.shared[indexes[self._place] if indexes else 0]

    def _answer(self, **action: object) -> None:
        request = build(pb.AckRequest, **action)  # first, as bad input must leave it unanswered
        if receipt := self._delivery.unanswered.pop(self._place, None):
            request.receipts.append(receipt)
            self._delivery.pipeline.answer(request)
