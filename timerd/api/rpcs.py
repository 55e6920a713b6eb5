"""The table of RPCs. It drives gRPC, HTTP and access control, so none can lack a rule."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from inspect import iscoroutinefunction
from typing import Any

from timerd.api.access import Grant, Role
from timerd.api.call import ServerState
from timerd.api.handlers import backup, batches, looking, operations, steering, subscriptions
from timerd_client.v1 import timers_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["TimerService"]


class Kind(Enum):
    READ = auto()  # handler(call, request)
    CHANGE = auto()  # the same; the reply waits for the commit, and is remembered
    STREAM = auto()  # handler(call, request, write)
    PIPELINE = auto()  # a stream of changes
    DAEMON = auto()  # handler(site, grant): about no one namespace


@dataclass(frozen=True)
class Rpc:
    name: str
    role: Role
    kind: Kind
    handler: Callable[..., Any]
    request_type: Any
    response_type: Any

    @cached_property
    def sliced(self) -> bool:
        """Whether its handler lets other work have a turn."""
        return iscoroutinefunction(self.handler)

    @property
    def unary(self) -> bool:
        return self.kind not in (Kind.STREAM, Kind.PIPELINE)


async def _list_namespaces(server: ServerState, grant: Grant) -> pb.ListNamespacesResponse:
    names = {name for name, served in server.namespaces.served.items() if served.in_use}
    if server.cluster:
        names.update(await server.cluster.namespaces())
    return pb.ListNamespacesResponse(namespaces=sorted(filter(grant.covers, names)))


async def _get_cluster(server: ServerState, grant: Grant) -> pb.GetClusterResponse:
    return await server.cluster.describe(grant) if server.cluster else pb.GetClusterResponse()


_TABLE: dict[str, tuple[Role, Kind, Callable[..., Any]]] = {
    "Schedule": (Role.WRITE, Kind.CHANGE, operations.schedule),
    "Cancel": (Role.WRITE, Kind.CHANGE, operations.cancel),
    "Reschedule": (Role.WRITE, Kind.CHANGE, operations.reschedule),
    "Subscribe": (Role.WRITE, Kind.STREAM, subscriptions.subscribe),
    "Ack": (Role.WRITE, Kind.CHANGE, operations.ack),
    "Drain": (Role.WRITE, Kind.CHANGE, steering.drain),
    "Batch": (Role.WRITE, Kind.CHANGE, batches.apply),
    "Pipeline": (Role.WRITE, Kind.PIPELINE, batches.apply),
    "Get": (Role.READ, Kind.READ, looking.get),
    "List": (Role.READ, Kind.READ, looking.list_timers),
    "Stats": (Role.METRICS, Kind.READ, looking.stats),
    "History": (Role.READ, Kind.READ, looking.history),
    "Preview": (Role.READ, Kind.READ, looking.preview),
    "Pause": (Role.WRITE, Kind.CHANGE, steering.pause),
    "Resume": (Role.WRITE, Kind.CHANGE, steering.resume),
    "RunNow": (Role.WRITE, Kind.CHANGE, steering.run_now),
    "CancelMany": (Role.WRITE, Kind.CHANGE, steering.cancel_many),
    "RegisterCallback": (Role.ADMIN, Kind.CHANGE, steering.register_callback),
    "ListCallbacks": (Role.READ, Kind.READ, looking.list_callbacks),
    "RemoveCallback": (Role.ADMIN, Kind.CHANGE, steering.remove_callback),
    "ListDeadLetters": (Role.READ, Kind.READ, looking.list_dead_letters),
    "RetryDeadLetters": (Role.WRITE, Kind.CHANGE, steering.retry_dead_letters),
    "DeleteDeadLetters": (Role.WRITE, Kind.CHANGE, steering.delete_dead_letters),
    "GetSecret": (Role.ADMIN, Kind.CHANGE, steering.get_secret),  # which may make it
    "RotateSecret": (Role.ADMIN, Kind.CHANGE, steering.rotate_secret),
    "Export": (Role.ADMIN, Kind.STREAM, backup.export),
    "Import": (Role.ADMIN, Kind.CHANGE, backup.import_items),
    "ListNamespaces": (Role.METRICS, Kind.DAEMON, _list_namespaces),
    "GetCluster": (Role.READ, Kind.DAEMON, _get_cluster),
    "AdvanceClock": (Role.ADMIN, Kind.CHANGE, steering.advance_clock),
}

RPCS = {
    method.name: Rpc(
        method.name,
        *_TABLE[method.name],
        getattr(pb, method.input_type.name),
        getattr(pb, method.output_type.name),
    )
    for method in SERVICE.methods
}
