"""Runs the requests that can be about other namespaces than their call's, wherever those live."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

from timerd.api.access import Grant, Role
from timerd.api.call import ServerState
from timerd.api.routing import Caller, NotHere, Peer, PeerPipeline
from timerd.api.rpcs import RPCS, Rpc
from timerd.api.splitting import Part, Split
from timerd.api.wide_subscriptions import WideSubscriptions
from timerd.api.wire import tags
from timerd.common import patterns
from timerd.common.errors import ApiError, Code
from timerd.common.event_loop import yield_to_loop
from timerd.store.committer import Waiter
from timerd_client.v1 import timers_pb2 as pb

_PIPELINE = RPCS["Pipeline"]
_SLICE = 32  # namespaces

Begun = tuple[bytes | ApiError, Waiter | None]
Begin = Callable[[Rpc, Caller, Any], Awaitable[Begun]]
Finish = Callable[[], Awaitable[bytes]]  # waits for the commits. Raises only `ApiError`


class FanOut:
    """Serves one caller, whose batches reach each namespace in the order that they are begun.

    It keeps one Pipeline to each node that it has needed, until `close`.
    """

    def __init__(
        self, server: ServerState, wide: WideSubscriptions, caller: Caller, begin: Begin
    ) -> None:
        self._server = server
        self._wide = wide
        self._caller = caller
        self._begin = begin
        self._pipelines: dict[Peer, PeerPipeline] = {}
        self._sent_to: dict[str, PeerPipeline] = {}  # by namespace

    def close(self) -> None:
        for pipeline in self._pipelines.values():
            pipeline.close()

    async def ack(self, grant: Grant, request: pb.AckRequest) -> bytes:
        batch = pb.BatchRequest(operations=[pb.Operation(ack=request)])
        finish = await self.begin(grant, self._caller.namespace, batch)
        (result,) = pb.BatchResponse.FromString(await finish()).results
        _raise_error(result)
        return result.ack.SerializeToString()

    async def begin(
        self, grant: Grant, home: str, request: pb.BatchRequest | pb.PipelineRequest
    ) -> Finish:
        """Applies or forwards a batch, whose other operations than acks are for `home`."""
        if isinstance(request, pb.PipelineRequest) and not tags.may_name_others(request, home):
            if request.operations or home != self._caller.namespace:
                grant.require(Role.WRITE, home)
            if not request.operations:  # as clients open a stream with
                return _finish((b"", None))
            if pipeline := await self._locate(home):
                return await self._forward(pipeline, home, request)
            return await self._apply(home, request)
        split = Split(request.operations, request.request_id, home, grant)
        for window in split.windows:
            await self._resize(grant, window)
        places: dict[PeerPipeline | None, list[str]] = defaultdict(list)
        for name in split.parts:
            places[await self._locate(name)].append(name)
        here = places.pop(None, [])
        begun: list[tuple[Part, Finish]] = []
        for pipeline, names in places.items():
            assert pipeline
            part, name = split.merged(names), home if home in names else names[0]
            begun.append((part, await self._forward(pipeline, name, split.request(part))))
        for count, name in enumerate(here, 1):
            part = split.parts[name]
            begun.append((part, await self._apply(name, split.request(part))))
            if count % _SLICE == 0:
                await yield_to_loop()

        async def finish() -> bytes:
            for part, finish_part in begun:
                split.add_results(part, pb.BatchResponse.FromString(await finish_part()).results)
            return pb.BatchResponse(results=split.results()).SerializeToString()

        return finish

    async def drain(self, grant: Grant, request: pb.DrainRequest) -> bytes:
        """For a wide subscription."""
        if peer := self._keeper(request.subscription_id):
            return await peer.call("Drain", self._caller, request.SerializeToString())
        return self._wide.drain(grant, request.subscription_id).SerializeToString()

    async def _resize(self, grant: Grant, window: pb.Window) -> None:
        if peer := self._keeper(window.subscription_id):
            await peer.call("Ack", self._caller, pb.AckRequest(window=window).SerializeToString())
        else:
            self._wide.resize(grant, window)

    def _keeper(self, subscription_id: str) -> Peer | None:
        cluster = self._server.cluster
        return cluster.peer_at(tags.address_of(subscription_id)) if cluster else None

    async def _locate(self, name: str) -> PeerPipeline | None:
        if not (cluster := self._server.cluster):
            return None
        pipeline = None
        if peer := await cluster.locate(self._caller._replace(namespace=name)):
            if peer not in self._pipelines:
                self._pipelines[peer] = peer.pipeline(self._caller._replace(namespace=patterns.ALL))
            pipeline = self._pipelines[peer]
        if (before := self._sent_to.pop(name, pipeline)) and before is not pipeline:
            await before.answered()  # it has moved, and this batch must not overtake
        if pipeline:
            self._sent_to[name] = pipeline
        return pipeline

    async def _apply(self, name: str, request: pb.PipelineRequest) -> Finish:
        begun = await self._begin(_PIPELINE, self._caller._replace(namespace=name), request)
        if isinstance(begun[0], NotHere):
            raise begun[0]
        return _finish(begun)

    async def _forward(
        self, pipeline: PeerPipeline, name: str, request: pb.PipelineRequest
    ) -> Finish:
        request.namespace = name
        reply = await pipeline.send(request.SerializeToString())

        async def finish() -> bytes:
            if isinstance(outcome := await asyncio.shield(reply), ApiError):
                raise outcome
            _raise_error(pb.PipelineResponse.FromString(outcome))
            return outcome

        return finish


def _finish(begun: Begun) -> Finish:
    async def finish() -> bytes:
        outcome, committed = begun
        if committed and (failure := await committed):
            raise failure
        if isinstance(outcome, ApiError):
            raise outcome
        return outcome

    return finish


def _raise_error(reply: pb.Result | pb.PipelineResponse) -> None:
    if reply.HasField("error"):
        raise ApiError(Code(reply.error.code), reply.error.message)
