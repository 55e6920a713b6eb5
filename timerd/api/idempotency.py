"""Makes a request with a `request_id` take effect once, however often it is sent."""

import zlib
from typing import Any

from timerd.api.call import Call, ChangeHandler, Replies
from timerd.api.wire.times import to_us
from timerd.common import limits
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.core.engine import reply_to
from timerd.model.lasting_reply import LASTING_ERRORS, LONGEST_US, LastingReply
from timerd.model.options import TRACE_HEADERS
from timerd.model.records import REPLY_TTL_US
from timerd_client.v1 import timers_pb2 as pb

# The requests that take `dedupe_for`, and the field of each in an `Operation` and a `Result`.
LASTING: dict[type, str] = {
    pb.ScheduleRequest: "schedule",
    pb.RescheduleRequest: "reschedule",
    pb.CancelRequest: "cancel",
}
# These errors depend on the timers of the moment, so a resend could get another reply.
_CACHED_ERRORS = (Code.NOT_FOUND, Code.ALREADY_EXISTS, Code.FAILED_PRECONDITION)
# A cached reply starts with one of these, or with the code of its error.
_PLAIN, _ZIPPED = b"\x00", b"\xff"
_ZIP_FROM_BYTES = 512


class IdempotentRequests:
    """Finds and saves the replies to requests of one type, in their engine's cache."""

    def __init__(self, call: Call, request_type: Any) -> None:
        self.unanswered: dict[str, int] = {}  # the fingerprints of new requests, by id
        self._call = call
        self._engine = call.engine
        self._kind = zlib.crc32(request_type.DESCRIPTOR.name.encode())
        self._records_written = call.engine.journal.records_written
        self._field = LASTING.get(type(request_type), "")
        self._lasting = call.engine.lasting_replies
        self._any_lasting = bool(self._field and self._lasting.in_memory)
        self._keep_us: dict[str, int] = {}  # for those of `unanswered` that have `dedupe_for`

    @property
    def memory_is_short(self) -> bool:
        return self._call.server.namespaces.shared.budget.room() <= 2 * limits.PAYLOAD_BYTES

    def first_reply(
        self, request_id: str, request: Any, lasting: bool = False
    ) -> bytes | ApiError | None:
        """None if the request is new. `lasting` says that it has `dedupe_for`."""
        try:
            keep_us = _take_dedupe_us(request) if lasting else 0
            fingerprint = zlib.crc32(_without_trace(request), self._kind)
            cached = self._engine.cached_reply(request_id, fingerprint)
            if lasting or self._any_lasting:
                stored = (self._call.stored_replies or {})[request_id] if lasting else None
                if first := self._lasting.get(request_id, stored):
                    return self._from_result(reply_to(fingerprint, first))
                if lasting:
                    self._lasting.require_room()
        except ApiError as error:
            return error.with_traceback(None)
        if cached is None:
            self.unanswered[request_id] = fingerprint
            if lasting:
                self._keep_us[request_id] = keep_us
            return None
        reply = _from_cache(cached)
        if lasting:  # it first came without `dedupe_for`
            self._save_lasting(request_id, fingerprint, reply, keep_us)
        return reply

    def save(self, replies: Replies) -> None:
        """Takes those to the requests that are `unanswered`."""
        engine = self._engine
        if self._keep_us:
            by_id = dict(zip(self.unanswered, replies, strict=True))
            for key, keep_us in self._keep_us.items():
                self._save_lasting(key, self.unanswered.pop(key), by_id.pop(key), keep_us)
            replies = list(by_id.values())
        # Under overload, replies that only refuse would themselves fill the memory.
        if engine.journal.records_written != self._records_written or not self.memory_is_short:
            rows = zip(self.unanswered.items(), map(_to_cache, replies), strict=True)
            engine.cache_replies([(*request, reply) for request, reply in rows if reply])

    def _save_lasting(
        self, request_id: str, fingerprint: int, reply: bytes | ApiError, keep_us: int
    ) -> None:
        """As a `Result`, which an export can show and an import can check."""
        result = pb.Result()
        if isinstance(reply, bytes):
            getattr(result, self._field).MergeFromString(reply)
        elif reply.code in LASTING_ERRORS:
            result.error.code, result.error.message = reply.code, str(reply)
        else:
            return
        expires_us, data = self._call.now_us + keep_us, result.SerializeToString()
        self._lasting.put(LastingReply(expires_us, request_id, fingerprint, data))

    def _from_result(self, data: bytes) -> bytes | ApiError:
        result = pb.Result.FromString(data)
        if result.HasField("error"):
            return ApiError(Code(result.error.code), result.error.message)
        reply: bytes = getattr(result, self._field).SerializeToString()
        return reply


def apply_once(call: Call, handler: ChangeHandler, requests: list[Any]) -> Replies:
    """Gives `handler` those that are no resends. Changes and replies go into the same commit."""
    ids = [getattr(request, "request_id", "") for request in requests]
    lasting = [False] * len(ids)
    if requests and type(requests[0]) in LASTING:
        lasting = [request.HasField("dedupe_for") for request in requests]
    if not (any(ids) or any(lasting)):
        return handler(call, requests)
    once = IdempotentRequests(call, requests[0])
    if len(ids) > 1 and (once.memory_is_short or _has_repeats(ids)):
        return [reply for request in requests for reply in apply_once(call, handler, [request])]
    replies: list[Any] = [
        once.first_reply(request_id, request, lasts) if request_id or lasts else None
        for request_id, request, lasts in zip(ids, requests, lasting, strict=True)
    ]
    if new := [row for row, reply in enumerate(replies) if reply is None]:
        for row, reply in zip(new, handler(call, [requests[row] for row in new]), strict=True):
            replies[row] = reply
        once.save([replies[row] for row in new if ids[row]])
    return replies


def _take_dedupe_us(request: Any) -> int:
    """Clears `dedupe_for`, so that a resend with another is still the same request."""
    if not request.request_id:
        raise InvalidArgument("dedupe_for needs a request_id, which is what it remembers")
    if not 0 <= (keep_us := to_us(request.dedupe_for)) <= LONGEST_US:
        raise InvalidArgument("dedupe_for must be from 0 to 30 days")
    request.ClearField("dedupe_for")
    return max(keep_us, REPLY_TTL_US)


def _without_trace(request: Any) -> bytes:
    """A call that is repeated in another trace is still the same call."""
    if type(request) is pb.ScheduleRequest and "traceparent" in request.headers:
        request = pb.ScheduleRequest.FromString(request.SerializeToString())
        for name in TRACE_HEADERS:
            request.headers.pop(name, None)
    data: bytes = request.SerializeToString(deterministic=True)
    return data


def _has_repeats(ids: list[str]) -> bool:
    return len({*ids} - {""}) < len(ids) - ids.count("")


def _from_cache(cached: bytes) -> bytes | ApiError:
    kind, body = cached[:1], cached[1:]
    if kind not in (_PLAIN, _ZIPPED):
        return ApiError(Code(kind[0]), body.decode())
    return zlib.decompress(body) if kind == _ZIPPED else body


def _to_cache(reply: bytes | ApiError) -> bytes:
    """Empty for one that is not kept."""
    if isinstance(reply, ApiError):
        return bytes([reply.code]) + str(reply).encode() if reply.code in _CACHED_ERRORS else b""
    return _PLAIN + reply if len(reply) < _ZIP_FROM_BYTES else _ZIPPED + zlib.compress(reply, 1)
