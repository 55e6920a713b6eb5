"""Brings a wide subscription the events of the other nodes, and lends those room in its quota.

A node says how many of its namespaces wait, and gets that many turns. It returns the room as its
events end, so the quota holds whichever node the acks go to.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

from timerd.api.routing import Caller
from timerd.cluster.peers import Peer
from timerd.common.errors import ApiError, Code
from timerd.delivery.wide_streams import WideStream
from timerd_client.v1 import timers_pb2 as pb

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 1.0


async def subscribe_at_peers(
    peers: Callable[[], Collection[Peer]],
    changed: Callable[[], Awaitable[None]],
    caller: Caller,
    request: pb.SubscribeRequest,
    stream: WideStream,
) -> None:
    """Keeps one stream to each peer, as they come and go, until it is cancelled."""
    narrowed = pb.SubscribeRequest()
    narrowed.CopyFrom(request)
    narrowed.namespaces[:] = stream.scope  # a peer may not have seen a change of the tokens yet
    data = narrowed.SerializeToString()
    tasks: dict[Peer, asyncio.Task[None]] = {}
    try:
        while True:
            for peer in tasks.keys() - peers():
                tasks.pop(peer).cancel()
            for peer in peers():
                if peer not in tasks:
                    tasks[peer] = asyncio.create_task(_keep_open(peer, caller, data, stream))
            await changed()
    finally:
        for task in tasks.values():
            task.cancel()


async def _keep_open(peer: Peer, caller: Caller, request: bytes, stream: WideStream) -> None:
    pause_s = _FIRST_PAUSE_S
    while not stream.stopped_extending.is_set():
        borrower = _Borrower(peer, caller, stream)
        try:
            await peer.stream("Subscribe", caller, request, borrower.receive)
        except ApiError as error:
            if error.code is not Code.UNAVAILABLE:
                stream.end(error)
                return
        finally:
            borrower.close()
        pause_s = _FIRST_PAUSE_S if borrower.id else min(2 * pause_s, _LONGEST_PAUSE_S)
        await asyncio.sleep(pause_s)


class _Borrower:
    """Another node's stream of events, which takes its turn for room in the quota."""

    def __init__(self, peer: Peer, caller: Caller, stream: WideStream) -> None:
        self.id = ""
        self._peer = peer
        self._caller = caller
        self._stream = stream
        self._scope = stream.scope
        self._lent = self._returned = 0  # in all
        self._telling: asyncio.Task[None] | None = None
        self._draining: asyncio.Task[None] | None = None

    async def receive(self, message: bytes) -> None:
        response, quota = pb.SubscribeResponse.FromString(message), self._stream.quota
        if response.subscription_id:
            self.id = response.subscription_id
            self._draining = self._draining or asyncio.create_task(self._pass_on_drain())
        elif response.HasField("loan"):
            quota.release(response.loan.returned - self._returned)
            self._returned = response.loan.returned
            if response.loan.waiting:
                quota.wait(self, response.loan.waiting)
            else:
                quota.waiting.pop(self, None)
        else:
            await self._stream.relay(message, self._scope)

    def grant(self, most: int) -> int:
        self._lent += most
        if not self._telling:
            self._telling = asyncio.create_task(self._tell())
        return most

    def close(self) -> None:
        for task in filter(None, (self._telling, self._draining)):
            task.cancel()
        self._stream.quota.waiting.pop(self, None)
        self._stream.quota.release(self._lent - self._returned)

    async def _tell(self) -> None:
        told = 0
        while told < (lent := self._lent):
            window = pb.Window(subscription_id=self.id, max_in_flight=1, lent=lent)
            request = pb.AckRequest(window=window).SerializeToString()
            with suppress(ApiError):
                await self._peer.call("Ack", self._caller, request)
                told = lent
            if told < lent:
                await asyncio.sleep(_LONGEST_PAUSE_S / 4)
        self._telling = None

    async def _pass_on_drain(self) -> None:
        """The other node has to be told to end `auto_extend`. Otherwise loans just cease."""
        await self._stream.stopped_extending.wait()
        request = pb.DrainRequest(subscription_id=self.id).SerializeToString()
        while True:
            with suppress(ApiError):
                await self._peer.call("Drain", self._caller, request)
                return
            await asyncio.sleep(_LONGEST_PAUSE_S / 4)
