"""The gRPC port: gives each call to `Service`, or to a standard service, and sends its reply."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc

from timerd.api.gathering import Gatherer
from timerd.api.routing import Caller
from timerd.api.rpcs import RPCS, SERVICE, Kind, Rpc
from timerd.api.service import Service
from timerd.api.transport import grpc_pipeline, ports, timeouts
from timerd.api.transport.completion_queue import Server, ServerCall
from timerd.api.transport.grpc_calls import caller_of, name_owner, parse, refuse
from timerd.api.transport.grpc_standard import StandardServices
from timerd.api.transport.intake import SMALL_BYTES, Allowance, Intake, Reservation, time_for
from timerd.api.transport.tls import Tls
from timerd.common import limits
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.settings import Address

_OPTIONS = {
    "grpc.so_reuseport": 0,  # or a second daemon would silently share the port
    "grpc.enable_channelz": 0,  # nothing reads it, and it takes a tenth of each call
    # Above the limit, so that a request just over it is told which field is too large.
    "grpc.max_receive_message_length": 2 * limits.BATCH_BYTES,
    "grpc.http2.bdp_probe": 0,  # or each stream may buffer megabytes, which no limit counts
    # It takes all of these to notice a frozen peer, and to let clients do the same.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.ping_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 2_000,
    "grpc.server_handshake_timeout_ms": timeouts.HANDSHAKE_S * 1000,
    # No max_connection_idle_ms: clients log its GOAWAY as an error, and pings find the dead ones.
    # Past these, gRPC itself turns calls away, as CANCELLED.
    "grpc.server.max_pending_requests": 50_000,
    "grpc.server.max_pending_requests_hard_limit": 50_000,
}
_RPCS = {f"/{SERVICE.full_name}/{name}".encode(): rpc for name, rpc in RPCS.items()}
_UNIMPLEMENTED = grpc.StatusCode.UNIMPLEMENTED.value[0]
_SWEEP_S = 1


class GrpcServer:
    """Reads each call's request within the memory that `Intake` allows, and has it answered.

    The commonest calls get no task of their own, which would take longer than they do.
    """

    def __init__(self, service: Service, gatherer: Gatherer, intake: Intake) -> None:
        self._service = service
        self._gatherer = gatherer
        self._intake = intake
        self._loop = asyncio.get_running_loop()
        options = _OPTIONS | {"grpc.http2.lookahead_bytes": intake.lookahead_bytes}
        self._server = Server(options, self._accept)
        self._standard = StandardServices()
        self._tasks: set[asyncio.Task[None]] = set()
        self._reading: dict[_Request, float] = {}  # since when
        self._sweep: asyncio.TimerHandle | None = None
        self.start = self._server.start

    def bind(self, address: str, tls: Tls | None) -> int:
        """Returns the port, or 0 if it cannot be bound."""
        name, port = Address.parse(address)
        for host in ports.hosts_for_grpc(name):
            credentials = tls.grpc_credentials() if tls else None  # each is told of a renewal once
            if not (port := self._server.bind(str(Address(host, port)), credentials)):
                break
        return port

    def show_readiness(self) -> None:
        """Copies the service's readiness to the gRPC health service."""
        self._standard.show_readiness(self._service.ready)

    async def stop(self, grace_s: float) -> None:
        await self._server.stop(grace_s)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, call: ServerCall) -> None:
        if not (rpc := _RPCS.get(call.method)):
            if handler := self._standard.handlers.get(call.method.decode(errors="replace")):
                self._serve(call, partial(handler, call))
            else:
                call.finish(None, _UNIMPLEMENTED, "Method not found!")
            return
        caller = caller_of(call)
        try:  # before reading, so that a caller without the right takes no memory
            self._service.authorize(rpc, caller)
        except ApiError as error:
            refuse(call, self._service.refuse(error))
            return
        allowance = self._intake.allowance(rpc, caller.hops)
        if rpc.kind is Kind.PIPELINE:
            self._serve(
                call, partial(grpc_pipeline.serve, self._service, rpc, caller, call, allowance)
            )
            return
        request = _Request(rpc, caller, call, allowance)
        if request.reservation.try_acquire(allowance.request_bytes):
            self._read(request)
        else:
            self._start(call, self._read_when_there_is_room(request))

    async def _read_when_there_is_room(self, request: "_Request") -> None:
        try:
            await request.reservation.acquire(request.allowance.request_bytes)
        except asyncio.CancelledError:
            request.reservation.release()  # it may just have been admitted
            raise
        self._read(request)

    def _read(self, request: "_Request") -> None:
        self._reading[request] = time.monotonic()
        if not self._sweep:
            self._sweep = self._loop.call_later(_SWEEP_S, self._end_overdue_reads)
        within_s = time_for(request.allowance.request_bytes)
        request.reservation.expect(within_s, partial(self._end_read, request, early=True))
        request.call.receive(partial(self._received, request))

    def _end_overdue_reads(self) -> None:
        """gRPC would wait for a request without limit."""
        before = time.monotonic() - timeouts.BODY_S
        for request in [request for request, since in self._reading.items() if since < before]:
            self._end_read(request, early=False)
        self._sweep = None
        if self._reading:
            self._sweep = self._loop.call_later(_SWEEP_S, self._end_overdue_reads)

    def _end_read(self, request: "_Request", *, early: bool) -> None:
        del self._reading[request]
        request.reservation.release()
        request.answer(ApiError(Code.UNAVAILABLE, timeouts.explain("request", early=early)))

    def _received(self, request: "_Request", data: bytes | None) -> None:
        if self._reading.pop(request, None) is None:
            return
        rpc, reservation = request.rpc, request.reservation
        if data is None:
            reservation.release()
            request.answer(InvalidArgument("the call has no request"))
        elif rpc.gathered and len(data) <= SMALL_BYTES:
            reservation.release()
            try:
                request.message = parse(rpc, data)
                self._gatherer.add(rpc, request.caller, request)
            except ApiError as error:
                request.answer(error)
        elif rpc.kind is Kind.STREAM:
            reservation.release()
            self._serve(request.call, partial(self._stream, request, data))
        else:
            large = len(data) > SMALL_BYTES
            reservation.resize(request.allowance.reply_bytes + large * len(data))
            request.message = data
            task = self._start(request.call, self._unary(request))
            task.add_done_callback(lambda _: reservation.release())

    async def _unary(self, request: "_Request") -> None:
        rpc, service = request.rpc, self._service
        try:
            if len(request.message) > SMALL_BYTES and rpc.name != "Ack":
                await service.wait_for_room()
            request.message = parse(rpc, request.message)
            request.answer(await service.call(rpc, request.caller, request.message))
        except ApiError as error:
            request.answer(error)

    async def _stream(self, request: "_Request", data: bytes) -> None:
        rpc, caller, call = request.rpc, request.caller, request.call
        service, message = self._service, parse(rpc, data)
        if rpc.fans_out and message.namespaces:
            await service.subscribe_wide(rpc, caller, message, call.write)
        elif not await service.relay(rpc, caller, data, call.write, partial(name_owner, call)):
            await service.stream(rpc, caller, message, call.write)

    def _serve(self, call: ServerCall, handler: Callable[[], Awaitable[bytes | None]]) -> None:
        """Runs a handler that reads and writes for itself, and then ends its call."""

        async def serve() -> None:
            try:
                call.finish(await handler())
            except ApiError as error:
                refuse(call, error)

        self._start(call, serve())

    def _start(self, call: ServerCall, work: Any) -> asyncio.Task[None]:
        """The task is cancelled with the call."""

        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and isinstance(fault := task.exception(), Exception):
                refuse(call, self._service.refuse(fault))

        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(ended)
        call.watch(task.cancel)
        return task


class _Request:
    """A call with one request, from when it is let in until it is answered. See `Unary`."""

    __slots__ = ("allowance", "call", "caller", "message", "reservation", "rpc")

    def __init__(self, rpc: Rpc, caller: Caller, call: ServerCall, allowance: Allowance) -> None:
        self.rpc = rpc
        self.caller = caller
        self.call = call
        self.allowance = allowance
        self.reservation = Reservation(allowance.pool)
        self.message: Any = None

    @property
    def abandoned(self) -> bool:
        return self.call.ended

    def watch(self, on_cancel: Callable[[], object]) -> None:
        self.call.watch(on_cancel)

    def answer(self, outcome: bytes | ApiError) -> None:
        if isinstance(outcome, ApiError):
            refuse(self.call, outcome)
        elif len(outcome) <= SMALL_BYTES:
            self.call.finish(outcome)
        else:  # it cannot be taken back, so if it is not read it only slows the calls that follow
            sending = Reservation(self.allowance.pool)
            sending.resize(len(outcome))
            sending.expect(time_for(len(outcome)), sending.release)
            self.call.finish(outcome, then=sending.release)
