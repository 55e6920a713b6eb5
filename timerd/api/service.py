"""Carries out a call, whichever way it came: access, namespace, handler, commit, reply."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import closing
from typing import Any

import structlog

from timerd.api.access import Authenticator, Grant
from timerd.api.call import Call, ServerState
from timerd.api.fan_out import Begun, FanOut, Finish
from timerd.api.handlers import batches, lookups, timers
from timerd.api.idempotency import IdempotentRequests, apply_once
from timerd.api.routing import Caller, NotHere, Peer, Write
from timerd.api.rpcs import RPCS, Afterwards, Kind, Rpc
from timerd.api.wide_subscriptions import WideSubscriptions
from timerd.api.wire import tags
from timerd.common import limits, patterns
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.common.event_loop import yield_to_loop
from timerd.common.units import KIB, MIB
from timerd.store.committer import unconfirmed
from timerd_client.v1 import timers_pb2 as pb

__all__ = ["Caller", "Service"]

# Callers are turned away once this much waits for a disk that is slow.
_MAX_PENDING_BYTES = 64 * MIB
# A large request waits, still unparsed, behind this much for the disk or this many long batches.
_BUSY_BYTES, _BUSY_BATCHES = 4 * MIB, 2
_BULK_BYTES = 8 * KIB
_BUSY_PAUSE_S = 0.001

log = structlog.get_logger()


class Service:
    """What gRPC and HTTP both hand their calls to. `prepare` apart, it raises only `ApiError`."""

    def __init__(self, server: ServerState, authenticator: Authenticator) -> None:
        self.server = server
        self.loaded = False
        self._authenticator = authenticator
        self._long_changes: dict[tuple[str, str], asyncio.Task[bytes]] = {}
        self._long_batches = 0
        self._waiting_for_room = asyncio.Lock()
        self._streams: dict[asyncio.Future[ApiError], tuple[Rpc, Caller]] = {}
        self._wide = WideSubscriptions(server)

    @property
    def ready(self) -> bool:
        cluster = self.server.cluster
        serving = self.loaded and not (self.server.stopping or self.server.namespaces.failing)
        return serving and (cluster is None or cluster.ready)

    def authorize(self, rpc: Rpc, caller: Caller, *, in_namespace: bool = False) -> Grant:
        """Checks what can be before the request is read, or with `in_namespace` all."""
        grant = self._authenticator.authenticate(caller.authorization)
        anywhere = rpc.kind is Kind.DAEMON or (rpc.fans_out and not in_namespace)
        grant.require(rpc.role, None if anywhere else caller.namespace)
        return grant

    async def wait_for_room(self) -> None:
        """Backpressure. Await it before parsing a large request, which multiplies its size.

        A disk that has stalled keeps none waiting: acks must be taken, and others refused.
        """
        committer = self.server.namespaces.committer
        async with self._waiting_for_room:
            while not committer.stalled and (
                self._long_batches >= _BUSY_BATCHES or committer.waiting_bytes > _BUSY_BYTES
            ):
                await asyncio.sleep(_BUSY_PAUSE_S)
            await yield_to_loop()

    async def call(self, rpc: Rpc, caller: Caller, request: Any) -> bytes:
        """A unary call. Returns the response, serialized."""
        if rpc.fans_out and tags.may_name_others(request, caller.namespace):
            try:
                grant = self._admit(rpc, caller, in_namespace=False)
                name = tags.namespace_of(request.subscription_id) if rpc.name == "Drain" else None
                if name is None or name == patterns.ALL:
                    return await self._call_fanned_out(caller, grant, request)
            except Exception as error:
                raise self.refuse(error) from None
            if patterns.is_name(name) and grant.covers(name):
                caller = caller._replace(namespace=name)
        if self.server.cluster and rpc.kind is not Kind.DAEMON:
            try:
                if peer := await self.locate(rpc, caller):
                    return await peer.call(rpc.name, caller, request.SerializeToString())
            except Exception as error:
                raise self.refuse(error) from None
        outcome, committed = await self.begin(rpc, caller, request)
        if committed and (failure := await committed):
            raise self.refuse(failure)
        if isinstance(outcome, ApiError):
            raise outcome
        return outcome

    def fan_out(self, caller: Caller) -> FanOut:
        return FanOut(self.server, self._wide, caller, self.begin)

    def has_home(self, rpc: Rpc, caller: Caller) -> bool:
        """Whether a Pipeline belongs with the owner of its own namespace."""
        grant = self.authorize(rpc, caller)
        return caller.namespace != patterns.ALL and grant.covers(caller.namespace)

    async def begin_fanned_out(
        self, rpc: Rpc, caller: Caller, request: pb.PipelineRequest, fan_out: FanOut
    ) -> Finish:
        """Like `begin`, for a message of a Pipeline that may fan out to other namespaces."""
        try:
            grant = self._admit(rpc, caller, in_namespace=False)
            if request.namespace and not patterns.is_name(request.namespace):
                most = limits.NAME_BYTES
                raise InvalidArgument(f"namespace must be 1 to {most} letters, digits and _-.")
            home, request.namespace = request.namespace or caller.namespace, ""
            return await fan_out.begin(grant, home, request)
        except Exception as error:
            raise self.refuse(error) from None

    async def subscribe_wide(
        self, rpc: Rpc, caller: Caller, request: pb.SubscribeRequest, write: Write
    ) -> None:
        """Serves a subscription over many namespaces."""
        try:
            grant = self._admit(rpc, caller, in_namespace=False)
            await self._wide.serve(caller, grant, request, write)
        except Exception as error:
            raise self.refuse(error) from None

    async def begin(self, rpc: Rpc, caller: Caller, request: Any) -> Begun:
        """Applies a call. Returns its reply or error, and the commit that either must wait for."""
        call = None
        outcome: bytes | ApiError
        try:
            if rpc.kind is Kind.DAEMON:
                grant = self._admit(rpc, caller)
                return (await rpc.handler(self.server, grant)).SerializeToString(), None
            call = await self._enter(rpc, caller)
            if rpc.kind is Kind.READ:
                response = rpc.handler(call, request)
                response = await response if rpc.sliced else response
                outcome = response.SerializeToString()
            elif error := self._store_error(call, request):
                return self.refuse(error), None
            else:
                outcome = await self._change(rpc, call, request)
                if isinstance(outcome, ApiError):
                    self.refuse(outcome)
        except Exception as error:
            outcome = self.refuse(error)
        if call is None or (rpc.kind is Kind.READ and self.server.namespaces.committer.failing):
            return outcome, None
        return outcome, call.namespace.committed()

    async def prepare(self, rpc: Rpc, caller: Caller, requests: list[Any]) -> Call:
        """Makes ready for short changes, to be applied before the next await.

        If it raises, `call` finds out for each what is to be done.
        """
        if rpc.fans_out and any(tags.may_name_others(it, caller.namespace) for it in requests):
            raise NotHere("some are for other namespaces")
        if rpc.name == "Schedule" and timers.any_rule(requests):
            raise NotHere("a calendar rule may need a slice to itself")
        call = await self._enter(rpc, caller)
        if error := self._store_error(call, requests[0]):
            raise error
        await self._throttle(call, requests)
        return await self._load(call, requests, lookups.lasting_ids(requests))

    async def stream(self, rpc: Rpc, caller: Caller, request: Any, write: Write) -> None:
        """A call with a stream of responses."""
        revoked: asyncio.Future[ApiError] = asyncio.get_running_loop().create_future()
        self._streams[revoked] = rpc, caller
        try:
            await rpc.handler(await self._enter(rpc, caller), request, write, revoked)
        except Exception as error:
            raise self.refuse(error) from None
        finally:
            del self._streams[revoked]

    async def locate(self, rpc: Rpc, caller: Caller) -> Peer | None:
        """The node to forward to, if any. A caller that is refused here costs no other node."""
        assert self.server.cluster
        self._admit(rpc, caller)
        return await self.server.cluster.locate(caller)

    async def relay(
        self,
        rpc: Rpc,
        caller: Caller,
        requests: bytes | AsyncIterator[bytes],
        write: Write,
        name_owner: Callable[[str], Awaitable[None]],
    ) -> bool:
        """Runs a stream at its owner. Returns False at once if that is this daemon."""
        if not (cluster := self.server.cluster):
            return False
        try:
            peer = await self.locate(rpc, caller)
            await name_owner((peer or cluster).address)
            if peer:
                await peer.relay(rpc.name, caller, requests, write)
        except Exception as error:
            raise self.refuse(error) from None
        return peer is not None

    def recheck_streams(self) -> None:
        """Ends those whose tokens are no longer good for them."""
        for revoked, (rpc, caller) in self._streams.items():
            try:
                self.authorize(rpc, caller, in_namespace=True)
            except ApiError as error:
                if not revoked.done():
                    revoked.set_result(error)
        for wide in self._wide.open.values():
            try:
                self._wide.set_grant(wide, self.authorize(RPCS["Subscribe"], wide.caller))
            except ApiError as error:
                wide.stream.end(error)

    def refuse(self, error: Exception) -> ApiError:
        """What to tell the caller, which is never the text of a fault of the daemon's own."""
        if not isinstance(error, ApiError):
            log.error("call_failed", exc_info=error)
            error = ApiError(Code.INTERNAL, "the daemon failed; its log says more")
        self.server.refusals[error.code] += 1
        return error.with_traceback(None)

    async def _call_fanned_out(self, caller: Caller, grant: Grant, request: Any) -> bytes:
        with closing(self.fan_out(caller)) as fan_out:
            if isinstance(request, pb.DrainRequest):
                return await fan_out.drain(grant, request)
            if isinstance(request, pb.AckRequest):
                return await fan_out.ack(grant, request)
            return await (await fan_out.begin(grant, caller.namespace, request))()

    def _admit(self, rpc: Rpc, caller: Caller, *, in_namespace: bool = True) -> Grant:
        grant = self.authorize(rpc, caller, in_namespace=in_namespace)
        if not self.loaded:
            raise ApiError(Code.UNAVAILABLE, "timerd is loading its timers; try again shortly")
        return grant

    async def _enter(self, rpc: Rpc, caller: Caller) -> Call:
        grant, namespaces = self._admit(rpc, caller), self.server.namespaces
        name = caller.namespace
        if cluster := self.server.cluster:
            namespace = cluster.local(name)
        else:
            namespace = namespaces.served.get(name) or await namespaces.get(name)
        return Call(self.server, grant, namespace, namespace.enter())

    def _store_error(self, call: Call, request: Any) -> ApiError | None:
        """Acks are always taken, so that a fault of the store costs no event an attempt."""
        failing = self.server.namespaces.committer.failing
        behind = call.engine.journal.pending_bytes > _MAX_PENDING_BYTES
        if not (failing or behind) or batches.has_only_acks(request):
            return None
        if failing:
            return unconfirmed()
        return ApiError(Code.RESOURCE_EXHAUSTED, "the disk cannot keep up; send less at once")

    async def _change(self, rpc: Rpc, call: Call, request: Any) -> bytes | ApiError:
        await self._throttle(call, [request])
        if rpc.name == "Schedule" and request.rrule:
            await yield_to_loop()
            call.namespace.enter()
        is_long, request_ids = batches.survey(request, call.engine)
        call = await self._load(call, [request], request_ids, is_long=is_long or rpc.sliced)
        if rpc.sliced:
            return await self._long_change(rpc.handler, call, request, rpc.afterwards)
        if is_long:
            return await self._long_batch(call, request)
        return apply_once(call, rpc.handler, [request])[0]

    async def _throttle(self, call: Call, requests: list[Any]) -> None:
        namespaces = self.server.namespaces
        if namespaces.behind and not batches.has_only_acks(requests[0]):
            await namespaces.throttle(any(each.ByteSize() > _BULK_BYTES for each in requests))
            call.namespace.enter()

    async def _load(
        self, call: Call, requests: list[Any], request_ids: list[str], *, is_long: bool = False
    ) -> Call:
        """Brings in what a short change is about, and waits for any long one that it resends."""
        while True:
            if request_ids or (call.engine.on_disk and not is_long):
                await call.namespace.run_sliced(lookups.load(call, requests, request_ids))
            # What counts as long changes with what is on disk, so any call may resend a long one.
            keys = [_key(call, request) for request in requests] if self._long_changes else ()
            if not (running := [*filter(None, map(self._long_changes.get, keys))]):
                call.loaded = not is_long
                return call
            await asyncio.wait(running)
            call = Call(self.server, call.grant, call.namespace, call.namespace.enter())

    async def _long_batch(self, call: Call, request: Any) -> bytes | ApiError:
        self._long_batches += 1
        try:
            return await self._long_change(batches.apply_sliced, call, request)
        finally:
            self._long_batches -= 1

    async def _long_change(
        self, handler: Callable[..., Any], call: Call, request: Any, afterwards: Afterwards = None
    ) -> bytes | ApiError:
        """Runs a sliced change. It goes on if its caller leaves, and a resend waits for it."""
        key, once = _key(call, request), IdempotentRequests(call, request)
        first = once.first_reply(request.request_id, request) if request.request_id else None
        if first is not None:
            return first

        async def change() -> bytes:
            try:
                reply: bytes = (await handler(call, request)).SerializeToString()
                # With no await and no `enter` from here on, the reply joins the last change.
                call.namespace.check_open()
                if request.request_id:
                    once.save([reply])
                if afterwards:
                    await afterwards(call)
                return reply
            finally:
                del self._long_changes[key]

        self._long_changes[key] = asyncio.create_task(change())
        return await asyncio.shield(self._long_changes[key])


def _key(call: Call, request: Any) -> tuple[str, str]:
    """What a request has in common with its resends, and with no other."""
    return call.namespace.name, getattr(request, "request_id", "") or f"\n{id(call)}"
