"""No client can keep either port waiting. The daemons here have limits of a second."""

import contextlib
import http.client
import socket
import sys
import threading
import time

import grpc
import psutil
import pytest

from tests.harness import PATIENCE, Daemon, until
from tests.helpers.certificates import Certificates, client_context
from tests.helpers.grpc_calls import refusal
from timerd.settings import Address

IMPATIENT = [
    sys.executable,
    "-c",
    "from timerd.api.transport import timeouts as it; it.HANDSHAKE_S = it.BODY_S = it.IDLE_S = 1\n"
    "from timerd.cli import main; main()",
]
GET = b"GET /console/vendor/uplot/uPlot.iife.min.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST = b"POST /v1/Stats HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
# How each client begins, and the byte that it then sends again and again.
HTTP_CLIENTS = {
    "silent": (b"", b""),
    "blank lines": (b"", b"\r\n"),
    "request line": (b"GET /", b"a"),
    "headers": (b"GET / HTTP/1.1\r\nX: ", b"a"),
    "second request": (GET + b"GET /", b"a"),
    "body": (POST + b"Content-Length: 9999\r\n\r\n", b" "),
    "chunk": (POST + b"Transfer-Encoding: chunked\r\n\r\nffff\r\n", b" "),
    "unwanted body": (GET[:-2] + b"Content-Length: 9999\r\n\r\n", b" "),
    "idle": (GET, b""),
    "never reads": (GET * 200, b""),
}
TLS_HELLO = (b"\x16\x03\x01\x3f\x00\x01\x00\x3e\xfc\x03\x03", b"\0")


@pytest.fixture(scope="module")
def plain():
    daemon = Daemon(None, "--memory", command=IMPATIENT)
    with contextlib.closing(daemon):
        yield daemon.start()


def connect(address):
    return socket.create_connection(Address.parse(address), PATIENCE)


def still_open(daemon, clients):
    """Lets them trickle, and names those whose descriptors the daemon never gives up."""
    ports = {}
    for name, (sock, first, _) in clients.items():
        ports[sock.getsockname()[1]] = name
        with contextlib.suppress(OSError):
            sock.sendall(first)
    held, accepted = set(), set()

    def all_closed():
        nonlocal held
        for sock, _, more in clients.values():
            with contextlib.suppress(OSError):
                sock.send(more)
        peers = {
            it.raddr.port for it in psutil.Process(daemon.process.pid).net_connections() if it.raddr
        }
        held = {name for port, name in ports.items() if port in peers}
        accepted.update(held)
        return accepted and not held

    with contextlib.suppress(AssertionError):  # the caller's own assertion names the clients
        until(all_closed)
    for sock, _, _ in clients.values():
        sock.close()
    assert accepted
    return held


def test_slow_http_clients_are_closed(plain):
    clients = {name: (connect(plain.http_address), *it) for name, it in HTTP_CLIENTS.items()}
    assert still_open(plain, clients) == set()
    assert [line["event"] for line in plain.logs] == ["ready"]


def test_slow_clients_are_closed_under_tls(start_daemon, tmp_path):
    files = Certificates(tmp_path)
    flags = ["--memory", "--tls-cert", files.cert, "--tls-key", files.key]
    daemon = start_daemon(*flags, command=IMPATIENT)
    context = client_context(files.authority)
    clients = {
        name: (context.wrap_socket(connect(daemon.http_address), server_hostname="localhost"), *it)
        for name, it in HTTP_CLIENTS.items()
    }
    clients["handshake"] = (connect(daemon.http_address), *TLS_HELLO)
    clients["gRPC handshake"] = (connect(daemon.address), *TLS_HELLO)
    assert still_open(daemon, clients) == set()
    assert [line["event"] for line in daemon.logs] == ["ready"]


def test_an_http_connection_in_use_outlives_the_limit(plain):
    with contextlib.closing(http.client.HTTPConnection(plain.http_address)) as connection:
        end = time.monotonic() + 1.5
        while time.monotonic() < end:
            connection.request("GET", "/healthz")
            assert connection.getresponse().read() == b"ok\n"


@pytest.mark.parametrize("rpc", ["Stats", "Subscribe"])
def test_a_grpc_call_whose_request_never_comes_is_ended(plain, rpc):
    over = threading.Event()
    with grpc.insecure_channel(plain.address, [("grpc.enable_http_proxy", 0)]) as channel:
        method = channel.stream_stream(f"/timerd.v1.TimerService/{rpc}")
        try:
            ended = refusal(list, method(iter(over.wait, True), timeout=PATIENCE))
        finally:
            over.set()
        assert ended == ("UNAVAILABLE", "no whole request came in 1 s")
        assert refusal(list, method(iter(()), timeout=PATIENCE))[0] == "INVALID_ARGUMENT"
