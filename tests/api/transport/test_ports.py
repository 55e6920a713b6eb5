"""Both ports take a host to mean the same addresses, and the guards hold on each of them."""

import errno
import socket
from types import SimpleNamespace

import grpc
import psutil
import pytest

from tests.harness import seconds
from tests.helpers.grpc_calls import Calls, refusal
from tests.helpers.http_calls import request
from tests.helpers.ports import free_port
from timerd.api.transport import ports
from timerd.settings import Address
from timerd_client.v1.timers_pb2_grpc import TimerServiceStub

V4, V6 = "127.0.0.1", "[::1]"
needs_ipv6 = pytest.mark.skipif(
    not any(it.address == "::1" for own in psutil.net_if_addrs().values() for it in own),
    reason="needs IPv6 on loopback",
)


def by_way_of(daemon, host):
    grpc_port, http_port = (Address.parse(it).port for it in (daemon.address, daemon.http_address))
    channel = grpc.insecure_channel(f"{host}:{grpc_port}", [("grpc.enable_http_proxy", 0)])
    return SimpleNamespace(
        address=f"{host}:{grpc_port}",
        http_address=f"{host}:{http_port}",
        stub=lambda: TimerServiceStub(channel),
    )


@needs_ipv6
@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "localhost"])
def test_both_families_are_served_and_guarded(start_daemon, host):
    flags = ["--listen", f"{host}:0", "--http", f"{host}:0", "--webhook-allow", "localhost"]
    env = {"GRPC_DNS_RESOLVER": "native"}  # for which localhost is only what /etc/hosts says
    daemon = start_daemon("--memory", "--allow-anonymous", *flags, env=env)
    for family in V4, V6:
        way = by_way_of(daemon, family)
        assert request(way, "GET", "/").status == 200
        assert request(way, "GET", "/", headers={"Host": "other.example"}).status == 403
        for own in way.address, way.http_address:
            hook = {"url": f"http://{own}/"}
            code, why = refusal(Calls(way).Schedule, delay=seconds(3600), webhook=hook)
            assert (code, "own port" in why) == ("PERMISSION_DENIED", True)


@needs_ipv6
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_one_address_is_only_that_address(host):
    (sock,) = ports.listen(Address(host, 0))
    with sock:
        assert sock.getsockname()[0] == host


@needs_ipv6
@pytest.mark.parametrize("host", ["0.0.0.0", "localhost"])
def test_a_port_that_is_taken_in_one_family_is_refused(host):
    with socket.create_server(("::1", free_port()), family=socket.AF_INET6) as other:
        with pytest.raises(OSError, match="in use") as refused:
            ports.listen(Address(host, other.getsockname()[1]))
        assert refused.value.errno == errno.EADDRINUSE


@pytest.mark.parametrize(
    ("host", "bound"), [("0.0.0.0", "0.0.0.0"), ("::", "0.0.0.0"), ("localhost", "127.0.0.1")]
)
def test_a_kernel_without_ipv6_serves_ipv4(monkeypatch, host, bound):
    class OnlyIpv4(socket.socket):
        """Stands in for sockets on a machine without IPv6."""

        def __init__(self, family, *others):
            if family == socket.AF_INET6:
                raise OSError(errno.EAFNOSUPPORT, "Address family not supported by protocol")
            super().__init__(family, *others)

    monkeypatch.setattr(socket, "socket", OnlyIpv4)
    (sock,) = ports.listen(Address(host, 0))
    with sock:
        assert sock.getsockname()[0] == bound
