"""The HTTP port: probes, metrics, each unary RPC as JSON, and the console."""

import asyncio
import ipaddress
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

import structlog
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from timerd.api.access import Authenticator, Grant, Role
from timerd.api.gathering import Gatherer
from timerd.api.routing import NAMESPACE_KEY
from timerd.api.rpcs import RPCS, Rpc
from timerd.api.service import Caller, Service
from timerd.api.transport import http_json, timeouts
from timerd.api.transport.http_server import Connection
from timerd.api.transport.intake import SMALL_BYTES, Intake, Reservation, time_for
from timerd.api.transport.tls import Tls
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.common.limits import BATCH_BYTES
from timerd.common.units import MIB
from timerd.settings import Address

# Room for base64 and for the indented field names of 10,000 operations.
MAX_BODY_BYTES = 12 * MIB

_JSON_GROWTH = 2  # JSON takes about this many times the memory of as much protobuf
_TOO_LARGE = ApiError(
    Code.RESOURCE_EXHAUSTED,
    f"a request takes up to {BATCH_BYTES // MIB} MiB as protobuf "
    f"and {MAX_BODY_BYTES // MIB} MiB as JSON",
)
_CONSOLE = Path(__file__).parent.with_name("console")
_CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}
_PROBES = {"/healthz", "/readyz"}
_STATUSES = {
    Code.INVALID_ARGUMENT: 400,
    Code.FAILED_PRECONDITION: 400,
    Code.UNAUTHENTICATED: 401,
    Code.PERMISSION_DENIED: 403,
    Code.NOT_FOUND: 404,
    Code.ALREADY_EXISTS: 409,
    Code.ABORTED: 409,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.INTERNAL: 500,
    Code.UNAVAILABLE: 503,
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Server": "timerd",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}

log = structlog.get_logger()


def make_app(
    address: Address,
    service: Service,
    gatherer: Gatherer,
    intake: Intake,
    authenticator: Authenticator,
    tls: Tls | None,
    metrics: Callable[[Grant], Awaitable[bytes]],
) -> web.Application:
    guard = _Guard(authenticator, tls, loopback_only=address.is_loopback)
    routes = _Routes(service, gatherer, intake, authenticator, metrics, guard)
    app = web.Application(middlewares=[routes.handle])
    app.on_response_prepare.append(_add_headers)
    app.router.add_get("/healthz", routes.health)
    app.router.add_get("/readyz", routes.readiness)
    app.router.add_get("/metrics", routes.metrics)
    for name, rpc in RPCS.items():
        app.router.add_post(f"/v1/{name}", partial(routes.call, rpc))
    app.router.add_post("/v1/{rpc}", routes.unknown)
    app.router.add_get("/", _file(_CONSOLE / "index.html"))
    for path in _CONSOLE.rglob("*"):
        if path.suffix in _CONTENT_TYPES:
            app.router.add_get(f"/console/{path.relative_to(_CONSOLE).as_posix()}", _file(path))
    return app


class _BadBody(Exception):
    """Carries an `ApiError`, and an HTTP status that says more than the error's code."""


@dataclass
class _Routes:
    """The request handlers, and the middleware that guards them and turns errors into JSON."""

    _service: Service
    _gatherer: Gatherer
    _intake: Intake
    _authenticator: Authenticator
    _metrics: Callable[[Grant], Awaitable[bytes]]
    _guard: "_Guard"
    _parsing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def health(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(self, request: web.Request) -> web.Response:
        if self._service.ready:
            return web.Response(text="ready\n")
        return web.Response(text="not ready\n", status=503)

    async def metrics(self, request: web.Request) -> web.Response:
        grant = self._authenticator.authenticate(request.headers.get(hdrs.AUTHORIZATION))
        grant.require(Role.METRICS, None)
        return web.Response(
            body=await self._metrics(grant),
            headers={hdrs.CONTENT_TYPE: "text/plain; version=0.0.4; charset=utf-8"},
        )

    async def unknown(self, request: web.Request) -> web.Response:
        names = ", ".join(name for name, rpc in RPCS.items() if rpc.unary)
        return _error(404, "UNIMPLEMENTED", f"no such RPC; these are served as JSON: {names}")

    async def call(self, rpc: Rpc, request: web.Request) -> web.Response:
        if not rpc.unary:
            return _error(404, "UNIMPLEMENTED", f"{rpc.name} is a stream: call it over gRPC")
        # Another site's page needs a CORS preflight to send this type, and none is granted.
        if request.content_type != "application/json":
            return self._refuse(InvalidArgument("send Content-Type: application/json"), 415)
        if request.query_string:  # such as ?dry_run=true, which must not pass for a real run
            raise InvalidArgument(
                f"the URL takes no query: use the body and the {NAMESPACE_KEY} header"
            )
        if len(set(request.headers.getall(NAMESPACE_KEY, ()))) > 1:
            raise InvalidArgument(f"give one {NAMESPACE_KEY} header")
        caller = Caller(
            request.headers.get(NAMESPACE_KEY, "default"),
            request.headers.get(hdrs.AUTHORIZATION),
        )
        self._service.authorize(rpc, caller)
        if (request.content_length or 0) > MAX_BODY_BYTES:
            return self._refuse(_TOO_LARGE, 413)
        allowance = self._intake.allowance(rpc)
        reservation = Reservation(allowance.pool)
        try:
            message = await self._receive(request, rpc, reservation)
            if allowance.reply_bytes:
                await reservation.acquire(allowance.reply_bytes)
            try:
                gathers = rpc.gathered and not reservation.size  # which is for large ones
                reply = await (self._gatherer if gathers else self._service).call(
                    rpc, caller, message
                )
            except ApiError as error:
                return _refused(error)  # The service has counted it.
            del message
            if len(reply) > SMALL_BYTES:
                reservation.resize(_JSON_GROWTH * len(reply))
            reply = await http_json.render(rpc.response_type.FromString(reply))
            response = web.Response(body=reply, content_type="application/json")
            if len(reply) > SMALL_BYTES:
                reservation.resize(len(reply))
                await _send(request, response, reservation)
            return response
        except _BadBody as bad:
            return self._refuse(*bad.args)
        finally:
            reservation.release()

    async def _receive(self, request: web.Request, rpc: Rpc, reservation: Reservation) -> Any:
        body = bytearray()
        # A body without a length is taken to be small until it proves not to be.
        length = request.content_length
        if (length or 0) > SMALL_BYTES or not await _read(request, body, SMALL_BYTES, None):
            await reservation.acquire(_JSON_GROWTH * (length or MAX_BODY_BYTES))
            if not await _read(request, body, MAX_BODY_BYTES, reservation):
                raise _BadBody(_TOO_LARGE, 413)
            reservation.resize(_JSON_GROWTH * len(body))
        message = rpc.request_type()
        if len(body) > SMALL_BYTES:
            if rpc.name != "Ack":
                await self._service.wait_for_room()
            async with self._parsing:  # small values take many times their size as objects
                await http_json.parse(body, message)
        else:
            await http_json.parse(body, message)
        if message.ByteSize() > BATCH_BYTES:
            raise _BadBody(_TOO_LARGE, 413)
        return message

    @web.middleware
    async def handle(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = cast(Connection, request.protocol)
        connection.set_idle(False)
        try:
            self._guard.check(request)
            return await handler(request)
        except ApiError as error:
            return self._refuse(error)
        except web.HTTPMethodNotAllowed as error:
            method = min(error.allowed_methods)
            response = _error(405, "UNIMPLEMENTED", f"use {method} for this path")
            response.headers[hdrs.ALLOW] = error.headers[hdrs.ALLOW]
            return response
        except web.HTTPNotFound:
            paths = "/, /metrics, /healthz, /readyz or POST /v1/<Rpc>"
            return _error(404, "UNIMPLEMENTED", f"try {paths}")
        except Exception as error:
            log.error("http_request_failed", error=type(error).__name__)
            return self._refuse(ApiError(Code.INTERNAL, "the daemon failed; its log says more"))
        finally:
            connection.set_idle(True)

    def _refuse(self, error: ApiError, status: int | None = None) -> web.Response:
        """An error response, counted in the metrics."""
        return _refused(self._service.refuse(error), status)


@dataclass
class _Guard:
    """Blocks cross-site requests, DNS rebinding and, under mutual TLS, missing certificates."""

    authenticator: Authenticator
    tls: Tls | None
    loopback_only: bool

    def check(self, request: web.Request) -> None:
        if request.path in _PROBES:
            return
        if self.tls and self.tls.mutual and not request.get_extra_info("peercert"):
            raise ApiError(Code.UNAUTHENTICATED, "this daemon asks for a client certificate")
        host = request.headers.get(hdrs.HOST, "localhost").lower()
        origin = request.headers.get(hdrs.ORIGIN)
        # Either scheme, because a proxy in front may have ended TLS.
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise ApiError(
                Code.PERMISSION_DENIED,
                "the Origin header names another site; a proxy must pass the Host header on as is",
            )
        if self._may_be_dns_rebinding(host, request.path):
            raise ApiError(
                Code.PERMISSION_DENIED,
                "a daemon without tokens answers only to localhost and IP addresses: use one of "
                "those in the URL or the Host header, or start it with --token or --tokens-file",
            )

    def _may_be_dns_rebinding(self, host: str, path: str) -> bool:
        """Whether this may be a page whose owner has pointed its DNS name at the daemon."""
        if not self.authenticator.open or self.tls:
            return False  # Such a page has no token, and the certificate lacks its name.
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name == "localhost" or _is_ip_address(name):
            return False
        # Prometheus scrapes containers by service name, and a name with no dot is no web site's.
        return self.loopback_only or path != "/metrics" or "." in name


async def _read(
    request: web.Request, body: bytearray, limit: int, reservation: Reservation | None
) -> bool:
    """Adds the rest of the request to `body`. Returns False as soon as that is over `limit`."""
    if request.content.is_eof() and not request.content.exception():  # it came with the headers
        body += request.content.read_nowait()
        return len(body) <= limit
    try:
        async with asyncio.timeout(timeouts.BODY_S) as timeout:
            if reservation:
                reservation.expect(time_for(0), partial(timeouts.expire, timeout))
            while len(body) <= limit and (chunk := await request.content.readany()):
                body += chunk
                if reservation:
                    reservation.progress(len(chunk))
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        cause = timeouts.explain("body", early=timeout.when() == 0)
        raise _BadBody(InvalidArgument(cause), 408) from None
    return len(body) <= limit


async def _send(request: web.Request, response: web.Response, reservation: Reservation) -> None:
    """Writes a large reply while it is still counted, and drops a client that does not read it."""
    try:
        async with asyncio.timeout(timeouts.IDLE_S) as timeout:
            reservation.expect(time_for(reservation.size), partial(timeouts.expire, timeout))
            await response.prepare(request)
            await response.write_eof()
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
    response.body = None  # aiohttp keeps the response while the connection is idle


def _refused(error: ApiError, status: int | None = None) -> web.Response:
    error.__traceback__ = None  # a cycle, which would keep the request until a collection
    return _error(status or _STATUSES[error.code], error.code.name, str(error))


def _error(status: int, code: str, message: str) -> web.Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return web.json_response({"code": code, "message": message}, status=status, headers=headers)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _file(path: Path) -> Handler:
    async def serve(request: web.Request) -> web.StreamResponse:
        return web.FileResponse(path, headers={hdrs.CONTENT_TYPE: _CONTENT_TYPES[path.suffix]})

    return serve


@lru_cache(maxsize=16)
def _is_ip_address(name: str) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False
