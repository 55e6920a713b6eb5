"""The calls that are about the daemon or its cluster as a whole."""

from contextlib import suppress

from timerd.api.access import Grant
from timerd.api.call import Call, ServerState
from timerd.api.routing import NotHere
from timerd.api.wire import tags, times
from timerd.common import limits, patterns
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.runtime.clock import ManualClock
from timerd.runtime.namespace import unreadable
from timerd.runtime.registry import NamespaceRegistry
from timerd.store.base import Damaged, StoreError
from timerd_client.v1 import timers_pb2 as pb


async def list_namespaces(server: ServerState, grant: Grant) -> pb.ListNamespacesResponse:
    names = {name for name, served in server.namespaces.served.items() if served.in_use}
    store = server.namespaces.committer.store
    try:
        if server.cluster:
            names.update(await store.namespaces())
        names.update(await server.namespaces.in_tables(idle_too=True))
    except (StoreError, Damaged) as error:
        raise unreadable(store, patterns.ALL, error) from None
    response = pb.ListNamespacesResponse(
        namespaces=sorted(filter(grant.covers, names)),
        role=grant.role.name.lower(),
        allowed=sorted(grant.namespaces or [patterns.ALL]),
    )
    if server.cluster:
        with suppress(NotHere):
            placements = (await server.cluster.describe(grant)).placements
            by_owner = {it.owner: it.namespace for it in placements if it.owner}
            response.one_of_each_node.extend(by_owner.values())
    return response


async def get_cluster(server: ServerState, grant: Grant) -> pb.GetClusterResponse:
    return await server.cluster.describe(grant) if server.cluster else pb.GetClusterResponse()


async def advance_clock(call: Call, request: pb.AdvanceClockRequest) -> pb.AdvanceClockResponse:
    namespaces = call.server.namespaces
    clock = namespaces.alarm.clock
    if not isinstance(clock, ManualClock):
        message = "this daemon runs on the real clock; start one with --manual-clock"
        raise ApiError(Code.FAILED_PRECONDITION, message)
    if not call.grant.everywhere:
        raise ApiError(Code.PERMISSION_DENIED, "the clock needs a token for all namespaces")
    by_us = times.duration_us(request, "by")
    if clock.now.wall_us + by_us + 2 * limits.HORIZON_US > limits.LATEST_US:
        raise InvalidArgument("by would take the clock too near the year 9999")
    response, end_us = pb.AdvanceClockResponse(), clock.now.wall_us + by_us
    if request.subscription_id:
        response.in_flight = await _step(namespaces, clock, end_us, request.subscription_id)
    else:
        clock.advance(by_us)
        for namespace in list(namespaces.served.values()):
            await namespace.settle()
    times.set_us(response.now, clock.now.wall_us)
    return response


async def _step(
    namespaces: NamespaceRegistry, clock: ManualClock, end_us: int, subscription_id: str
) -> int:
    """Goes from one wake-up to the next, until the subscription holds events. Returns how many."""
    names = {subscription_id, tags.untagged(subscription_id)}
    while True:
        for namespace in list(namespaces.served.values()):
            await namespace.settle_webhooks()
        served = namespaces.served.values()
        if held := sum(it.engine.in_flight_of(name) for it in served for name in names):
            return held
        if clock.now.wall_us >= end_us:
            return 0
        clock.advance(min([end_us - clock.now.wall_us, *(it.wait_us() for it in served)]))
