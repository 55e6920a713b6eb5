"""Subscriptions over many namespaces: what each may cover, and who may drain or resize it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from timerd.api.access import Grant
from timerd.api.call import ServerState
from timerd.api.handlers import subscriptions
from timerd.api.routing import Caller, Write
from timerd.api.wire import events, tags
from timerd.common import limits, patterns
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.delivery.wide_streams import Options, WideStream, Writer
from timerd.timing.flow_control import FlowControl
from timerd_client.v1 import timers_pb2 as pb

_MOST_OPEN = 1_000  # each takes memory in every namespace that it covers


@dataclass
class Subscription:
    """One that is open, and the token that it is open under."""

    caller: Caller
    request: pb.SubscribeRequest
    stream: WideStream
    grant: Grant
    elsewhere: asyncio.Task[None] | None = None  # brings the events of the other nodes


class WideSubscriptions:
    """Those that this daemon keeps. One that a node has opened covers only what is served here."""

    def __init__(self, server: ServerState) -> None:
        self.open: dict[str, Subscription] = {}
        self._server = server

    async def serve(
        self, caller: Caller, grant: Grant, request: pb.SubscribeRequest, write: Write
    ) -> None:
        server, cluster = self._server, self._server.cluster
        server.require_running()
        names, limit, timeout_us, hold_us = subscriptions.read_request(request)
        # A node passes on the part that the token covers, which can add each of the token's own.
        most = limits.NAMESPACES + (len(grant.namespaces or ()) if caller.hops else 0)
        _check_patterns(request.namespaces, most)
        if len(self.open) >= _MOST_OPEN:
            message = f"a daemon takes {_MOST_OPEN:,} subscriptions with namespaces"
            raise ApiError(Code.RESOURCE_EXHAUSTED, message)
        if cluster:
            cluster.require_lease()
        real_time = subscriptions.on_real_time(server)
        control = FlowControl(reads_ahead=request.reads_ahead) if real_time else None
        options = Options(frozenset(names), limit, timeout_us, hold_us, request.auto_ack, control)
        own_id = tags.new_wide_id(cluster.address if cluster else "")
        stream = WideStream(server.namespaces, own_id, options, borrowed=caller.hops > 0)
        heartbeat = subscriptions.heartbeat(own_id, limit, timeout_us)
        writer = Writer(
            lambda parts: events.send(write, parts, by_column=request.columns),
            lambda: write(heartbeat),
            write,
            lambda returned, waiting: write(
                pb.SubscribeResponse(
                    loan=pb.Loan(returned=returned, waiting=waiting)
                ).SerializeToString()
            ),
        )
        subscription = Subscription(caller, request, stream, grant)
        self.set_grant(subscription, grant)
        self.open[own_id] = subscription
        try:
            await stream.run(writer)
        finally:
            del self.open[own_id]
            if subscription.elsewhere:
                subscription.elsewhere.cancel()

    def set_grant(self, subscription: Subscription, grant: Grant) -> None:
        """Has it cover what it asked for, as far as this allows. Raises if that is too little."""
        caller, stream = subscription.caller, subscription.stream
        wanted = frozenset(subscription.request.namespaces)
        for pattern in () if caller.hops else sorted(wanted):
            grant.require_some(pattern)
        subscription.grant, scope = grant, grant.within(wanted)
        if scope != stream.scope:
            stream.set_scope(scope)
            if (cluster := self._server.cluster) and not caller.hops:
                if subscription.elsewhere:
                    subscription.elsewhere.cancel()
                work = cluster.subscribe_elsewhere(caller, subscription.request, stream)
                subscription.elsewhere = asyncio.create_task(work)

    def drain(self, grant: Grant, subscription_id: str) -> pb.DrainResponse:
        if not (stream := self._find(grant, subscription_id)):
            raise ApiError(Code.NOT_FOUND, "subscription_id names no open subscription")
        stream.drain(None)
        stream.stop_extending()
        return pb.DrainResponse(in_flight=stream.quota.used)

    def resize(self, grant: Grant, window: pb.Window) -> None:
        if stream := self._find(grant, window.subscription_id):
            stream.resize(window.max_in_flight)
            stream.lend(window.lent)

    def _find(self, grant: Grant, subscription_id: str) -> WideStream | None:
        """Only a token that covers all of it can know of it."""
        found = self.open.get(subscription_id)
        if found and (grant == found.grant or all(map(grant.covers, found.stream.scope))):
            return found.stream
        return None


def _check_patterns(given: Sequence[str], most: int) -> None:
    if len(given) > most:
        raise InvalidArgument(f"namespaces has {len(given):,}; the limit is {most:,}")
    for index, pattern in enumerate(given):
        if not patterns.is_pattern(pattern):
            raise InvalidArgument(
                f"namespaces[{index}] must be 1 to {limits.NAME_BYTES} letters, digits and _-."
                " with a * only at its end, as in tenant-*, or * alone"
            )
