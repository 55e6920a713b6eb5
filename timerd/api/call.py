"""What a handler is given."""

from dataclasses import dataclass, field

from timerd.api.access import Grant
from timerd.api.routing import Cluster
from timerd.common.errors import ApiError, Code
from timerd.core.engine import Engine
from timerd.delivery.webhooks.addresses import AddressPolicy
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

    @property
    def now_us(self) -> int:
        return self.engine.now.wall_us
