"""Serves a `Pipeline` stream: replies in order, and reads ahead so that messages share commits."""

import asyncio
from functools import partial

from timerd.api.fan_out import Begun, FanOut, Finish
from timerd.api.handlers.batches import has_only_acks
from timerd.api.replies import write_error
from timerd.api.routing import Caller, NotHere
from timerd.api.rpcs import Rpc
from timerd.api.service import Service
from timerd.api.transport.completion_queue import ServerCall
from timerd.api.transport.grpc_calls import name_owner, parse
from timerd.api.transport.intake import SMALL_BYTES, Allowance, Reservation, time_for
from timerd.api.wire import tags
from timerd.common.errors import ApiError, Code
from timerd.common.units import MIB
from timerd_client.v1 import timers_pb2 as pb

# It is not read further while this many of its messages wait for their commit,
_DEPTH = 32
_REPLY_BYTES = MIB  # or while their large replies add up to this
_ENDS_PIPELINE = (Code.UNAUTHENTICATED, Code.PERMISSION_DENIED)

# A message that has been applied here, or one that is for other namespaces than the stream's.
_Reply = Begun | Finish


async def serve(
    service: Service, rpc: Rpc, caller: Caller, call: ServerCall, allowance: Allowance
) -> None:
    pipe, fan_out = _Pipe(call, allowance), service.fan_out(caller)
    try:
        if at_home := service.has_home(rpc, caller):
            if await service.relay(rpc, caller, pipe, call.write, partial(name_owner, call)):
                return
        elif cluster := service.server.cluster:
            await name_owner(call, cluster.address)
        reader = asyncio.create_task(_apply(service, rpc, caller, pipe, fan_out, at_home))
        try:
            await _reply(service, call, pipe)
        finally:
            reader.cancel()
    finally:
        fan_out.close()
        pipe.reservation.release()


async def _reply(service: Service, call: ServerCall, pipe: "_Pipe") -> None:
    while reply := await pipe.replies.get():
        size = 0
        if isinstance(reply, tuple):
            outcome, committed = reply
            size = len(outcome) if isinstance(outcome, bytes) else 0
            if committed and (error := await committed):
                outcome = service.refuse(error)
            if isinstance(outcome, ApiError) and outcome.code in _ENDS_PIPELINE:
                raise outcome
        else:
            try:
                outcome = await reply()
            except ApiError as refusal:
                outcome = refusal.with_traceback(None)
        if isinstance(outcome, NotHere):
            raise outcome
        await call.write(_refusal(outcome) if isinstance(outcome, ApiError) else outcome)
        del reply, outcome  # or an idle stream would keep them
        if size > SMALL_BYTES:
            pipe.count_sent(size)


def _refusal(error: ApiError) -> bytes:
    response = pb.PipelineResponse()
    write_error(response.error, error)
    return response.SerializeToString()


async def _apply(
    service: Service, rpc: Rpc, caller: Caller, pipe: "_Pipe", fan_out: FanOut, at_home: bool
) -> None:
    reply: _Reply
    while (data := await pipe.read()) is not None:
        if large := len(data) > SMALL_BYTES:
            await service.wait_for_room()
        named = False
        try:
            request, data = parse(rpc, data), None
            if large and has_only_acks(request):
                pipe.expected = 0  # so that the next acks wait behind no producer
            named = bool(request.namespace)
            if named or not at_home or tags.may_name_others(request, caller.namespace):
                reply = await service.begin_fanned_out(rpc, caller, request, fan_out)
            else:
                reply = await service.begin(rpc, caller, request)
        except ApiError as error:
            # Ending a stream that can be opened again would pass for a lost connection.
            alone = (named or not at_home) and error.code is Code.PERMISSION_DENIED
            reply = _refusal(error) if alone else error.with_traceback(None), None
        request = data = None  # or an idle stream would keep them
        if large:
            pipe.reservation.release()
        await pipe.replies.put(reply)
        if not isinstance(reply, tuple):
            continue
        if isinstance(reply[0], NotHere):
            break
        if isinstance(reply[0], bytes) and (size := len(reply[0])) > SMALL_BYTES:
            del reply
            await pipe.count_unsent(size)
    await pipe.replies.put(None)


class _Pipe:
    """What one Pipeline has in memory: the message that is being read, and unsent replies.

    A read cannot be taken back, and takes a whole message of any size. So a message that ends
    a silence, or follows a small one, is only counted once it has come.
    """

    def __init__(self, call: ServerCall, allowance: Allowance) -> None:
        self.replies: asyncio.Queue[_Reply | None] = asyncio.Queue(_DEPTH)
        self.reservation = Reservation(allowance.pool)
        self.expected = allowance.request_bytes  # and then as much as the message before
        self._call = call
        self._later_pool = allowance.later_pool
        self._started = False
        self._unsent = 0
        self._sent = asyncio.Event()

    async def read(self) -> bytes | None:
        reservation = self.reservation
        if self._later_pool and self._started:
            reservation.move(self._later_pool)
            self._later_pool = None
        if self.expected > SMALL_BYTES:
            await reservation.acquire(self.expected)
            reservation.expect_or_idle(opening=not self._started)
        data = await self._call.read()
        size = len(data or b"")
        if size:  # clients open a stream with an empty message, which says nothing of the next
            self.expected, self._started = size, True
        if size > SMALL_BYTES:
            reservation.resize(size)
        elif reservation.size:
            reservation.release()
        return data

    def __aiter__(self) -> "_Pipe":
        return self

    async def __anext__(self) -> bytes:
        """The next message to forward, which is counted until the owner has taken it."""
        if (data := await self.read()) is None:
            raise StopAsyncIteration
        if size := self.reservation.size:  # the owner stops reading if the client does
            self.reservation.expect(time_for(size), self.reservation.release)
        return data

    async def count_unsent(self, size: int) -> None:
        self._unsent += size
        while self._unsent > _REPLY_BYTES:
            self._sent.clear()
            await self._sent.wait()

    def count_sent(self, size: int) -> None:
        self._unsent -= size
        self._sent.set()
