"""What a handler is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import Message

from timerd.api.access import Grant
from timerd.api.routing import Cluster
from timerd.common.errors import ApiError, Code
from timerd.common.slicing import Sliced
from timerd.core.engine import Engine
from timerd.delivery.webhooks.addresses import AddressPolicy
from timerd.model.lasting_reply import LastingReply
from timerd.runtime.namespace import Namespace
from timerd.runtime.registry import NamespaceRegistry


@dataclass
class ServerState:
    """What handlers know of the daemon."""

    namespaces: NamespaceRegistry
    policy: AddressPolicy
    version: str
    paused: bool
    cluster: Cluster | None
    stopping: bool = False
    refusals: dict[Code, int] = field(default_factory=lambda: dict.fromkeys(Code, 0))

    def require_running(self) -> None:
        if self.stopping:
            raise ApiError(Code.UNAVAILABLE, "timerd is stopping; try again shortly")


@dataclass(slots=True)
class Call:
    """One call in one namespace: who makes it, and the engine to give commands to."""

    server: ServerState
    grant: Grant
    namespace: Namespace
    engine: Engine
    loaded: bool = False  # all that it is about has been brought into memory
    # What the tables have for the request ids that were last looked up.
    stored_replies: dict[str, LastingReply | None] | None = None
    _first_bytes: int | None = None

    @property
    def now_us(self) -> int:
        return self.engine.now.wall_us

    def load(self, ids: Sequence[str], receipts: Sequence[str] = ()) -> Sliced[None]:
        """Nothing is checkpointed during a call, so all its loads share one limit on memory."""
        if self.loaded or not self.engine.on_disk:
            return
        size_bytes = self.engine.evictable_bytes
        if self._first_bytes is None:
            self._first_bytes = size_bytes
        most_bytes = 2 * self.server.namespaces.shared.budget.subscriber_bytes
        yield from self.engine.load(ids, receipts, most_bytes - (size_bytes - self._first_bytes))


Replies = list[bytes | ApiError]  # for each request, its serialized response or its error
ChangeHandler = Callable[[Call, list[Any]], Replies]


def one_by_one(handler: Callable[[Call, Any], Message]) -> ChangeHandler:
    """For a change that the engine takes singly."""

    def handle(call: Call, requests: list[Any]) -> Replies:
        replies: Replies = []
        for request in requests:
            try:
                replies.append(handler(call, request).SerializeToString())
            except ApiError as error:
                replies.append(error.with_traceback(None))
        return replies

    return handle
