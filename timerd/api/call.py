"""What a handler is given, and how a change comes to take effect only once."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import Message

from timerd.api.access import Grant
from timerd.api.routing import Cluster
from timerd.common import limits
from timerd.common.errors import ApiError, Code
from timerd.core.engine import Engine
from timerd.delivery.addresses import AddressPolicy
from timerd.runtime.namespace import Namespace
from timerd.runtime.registry import NamespaceRegistry

# These refusals depend on the timers of the moment, so a resend could be answered otherwise.
_REMEMBERED = (Code.NOT_FOUND, Code.ALREADY_EXISTS, Code.FAILED_PRECONDITION)
# A remembered answer starts with one of these, or with the code of a refusal.
_PLAIN, _ZIPPED = b"\x00", b"\xff"
_ZIP_FROM_BYTES = 512


@dataclass
class ServerState:
    """What handlers know of the daemon."""

    namespaces: NamespaceRegistry
    policy: AddressPolicy
    version: str
    paused: bool
    stopping: bool = False
    cluster: Cluster | None = None
    refusals: dict[Code, int] = field(default_factory=lambda: dict.fromkeys(Code, 0))

    def require_running(self) -> None:
        if self.stopping:
            raise ApiError(Code.UNAVAILABLE, "timerd is stopping; try again shortly")


@dataclass(slots=True)
class Call:
    server: ServerState
    grant: Grant
    namespace: Namespace
    engine: Engine
    interrupt: Callable[[ApiError], None] = lambda refusal: None  # ends a stream

    @property
    def now_us(self) -> int:
        return self.engine.context.now.wall_us


class Once:
    """One request with a `request_id`, which may have been answered before."""

    def __init__(self, engine: Engine, request: Any) -> None:
        self._engine = engine
        self._id: str = request.request_id
        kind = zlib.crc32(request.DESCRIPTOR.name.encode())
        self._fingerprint = zlib.crc32(request.SerializeToString(deterministic=True), kind)
        self._written = engine.context.log.written

    def recall(self) -> bytes | None:
        """The first answer. Raises it if it was a refusal."""
        answer = self._engine.answers.recall(self._id, self._fingerprint)
        if answer is None:
            return None
        kind, body = answer[:1], answer[1:]
        if kind not in (_PLAIN, _ZIPPED):
            raise ApiError(Code(kind[0]), body.decode())
        return zlib.decompress(body) if kind == _ZIPPED else body

    def answered(self, response: Message) -> bytes:
        reply = response.SerializeToString()
        small = len(reply) < _ZIP_FROM_BYTES
        self._remember(_PLAIN + reply if small else _ZIPPED + zlib.compress(reply, 1))
        return reply

    def refused(self, refusal: ApiError) -> None:
        if refusal.code in _REMEMBERED:
            self._remember(bytes([refusal.code]) + str(refusal).encode())

    def _remember(self, answer: bytes) -> None:
        context = self._engine.context
        # Under overload, answers that only refuse would themselves fill the memory.
        changed = context.log.written != self._written
        if changed or context.shared.budget.room() > 2 * limits.PAYLOAD_BYTES:
            self._engine.answers.remember(self._id, self._fingerprint, answer)


def apply_once(call: Call, handler: Callable[[Call, Any], Message], request: Any) -> bytes:
    """The change and its answer go into the same commit."""
    if not getattr(request, "request_id", ""):
        return handler(call, request).SerializeToString()
    once = Once(call.engine, request)
    if (reply := once.recall()) is not None:
        return reply
    try:
        return once.answered(handler(call, request))
    except ApiError as refusal:
        once.refused(refusal)
        raise
