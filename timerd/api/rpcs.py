"""The table of RPCs. It drives gRPC, HTTP and access control, so none can lack a rule."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from inspect import iscoroutinefunction
from typing import Any

from timerd.api.access import Role
from timerd.api.call import Call, one_by_one
from timerd.api.handlers import (
    admin,
    backup,
    batches,
    callbacks,
    dead_letters,
    erasure,
    history,
    owners,
    queries,
    subscriptions,
    timers,
)
from timerd_client.v1 import timers_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["TimerService"]

Afterwards = Callable[[Call], Awaitable[None]] | None


class Kind(Enum):
    """How `Service` runs a handler."""

    READ = auto()  # handler(call, request)
    # A `ChangeHandler`, or as READ if it is sliced. The reply waits for the commit, and is cached.
    CHANGE = auto()
    STREAM = auto()  # handler(call, request, write, revoked)
    PIPELINE = auto()  # a stream of changes
    DAEMON = auto()  # handler(server, grant): about no one namespace


@dataclass(frozen=True, eq=False)
class Rpc:
    """One method of the service, with the role that it needs."""

    name: str
    role: Role
    kind: Kind
    handler: Callable[..., Any]
    request_type: Any
    response_type: Any
    afterwards: Afterwards  # what a sliced change does once its reply has been saved

    @cached_property
    def sliced(self) -> bool:
        """Whether its handler lets other work have a turn."""
        return iscoroutinefunction(self.handler)

    @cached_property
    def gathered(self) -> bool:
        """Whether it is always short, so that calls which arrive together can run together."""
        return self.kind is Kind.CHANGE and not self.sliced and self.name != "Batch"

    @cached_property
    def fans_out(self) -> bool:
        """Whether its request can be about other namespaces than the one that its call names."""
        return self.name in ("Subscribe", "Ack", "Drain", "Batch", "Pipeline")

    @property
    def unary(self) -> bool:
        return self.kind not in (Kind.STREAM, Kind.PIPELINE)


_TABLE: dict[str, tuple[Role, Kind, Callable[..., Any]]] = {
    "Schedule": (Role.WRITE, Kind.CHANGE, timers.schedule),
    "Cancel": (Role.WRITE, Kind.CHANGE, timers.cancel),
    "Reschedule": (Role.WRITE, Kind.CHANGE, timers.reschedule),
    "Subscribe": (Role.WRITE, Kind.STREAM, subscriptions.subscribe),
    "Ack": (Role.WRITE, Kind.CHANGE, one_by_one(subscriptions.ack)),
    "Drain": (Role.WRITE, Kind.CHANGE, one_by_one(subscriptions.drain)),
    "Batch": (Role.WRITE, Kind.CHANGE, one_by_one(batches.apply)),
    "Pipeline": (Role.WRITE, Kind.PIPELINE, one_by_one(batches.apply)),
    "Get": (Role.READ, Kind.READ, queries.get),
    "List": (Role.READ, Kind.READ, queries.list_timers),
    "Stats": (Role.METRICS, Kind.READ, queries.stats),
    "History": (Role.READ, Kind.READ, history.history),
    "Preview": (Role.READ, Kind.READ, queries.preview),
    "Pause": (Role.WRITE, Kind.CHANGE, one_by_one(timers.pause)),
    "Resume": (Role.WRITE, Kind.CHANGE, one_by_one(timers.resume)),
    "RunNow": (Role.WRITE, Kind.CHANGE, one_by_one(timers.run_now)),
    "CancelMany": (Role.WRITE, Kind.CHANGE, timers.cancel_many),
    "Apply": (Role.WRITE, Kind.CHANGE, owners.apply),
    "Purge": (Role.ADMIN, Kind.CHANGE, erasure.purge),
    "RegisterCallback": (Role.ADMIN, Kind.CHANGE, one_by_one(callbacks.register)),
    "ListCallbacks": (Role.READ, Kind.READ, callbacks.list_all),
    "RemoveCallback": (Role.ADMIN, Kind.CHANGE, one_by_one(callbacks.remove)),
    "ListDeadLetters": (Role.READ, Kind.READ, dead_letters.list_all),
    "RetryDeadLetters": (Role.WRITE, Kind.CHANGE, dead_letters.retry),
    "DeleteDeadLetters": (Role.WRITE, Kind.CHANGE, dead_letters.delete),
    "GetSecret": (Role.ADMIN, Kind.CHANGE, one_by_one(callbacks.get_secret)),  # may make it
    "RotateSecret": (Role.ADMIN, Kind.CHANGE, one_by_one(callbacks.rotate_secret)),
    "Export": (Role.ADMIN, Kind.STREAM, backup.export),
    "Import": (Role.ADMIN, Kind.CHANGE, backup.import_items),
    "ListNamespaces": (Role.METRICS, Kind.DAEMON, admin.list_namespaces),
    "DeleteNamespace": (Role.ADMIN, Kind.CHANGE, erasure.delete_namespace),
    "GetCluster": (Role.READ, Kind.DAEMON, admin.get_cluster),
    "AdvanceClock": (Role.ADMIN, Kind.CHANGE, admin.advance_clock),
}
_AFTERWARDS = {"DeleteNamespace": erasure.drop}

RPCS = {
    method.name: Rpc(
        method.name,
        *_TABLE[method.name],
        getattr(pb, method.input_type.name),
        getattr(pb, method.output_type.name),
        _AFTERWARDS.get(method.name),
    )
    for method in SERVICE.methods
}
