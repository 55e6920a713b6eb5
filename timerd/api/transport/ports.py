"""Opens the HTTP port's sockets, and has a host stand for the same addresses on both ports."""

import errno
import ipaddress
import socket
from contextlib import ExitStack
from typing import Any

from timerd.settings import Address

_NOT_ON_THIS_MACHINE = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)


def resolve(host: str) -> dict[tuple[Any, ...], socket.AddressFamily]:
    """The socket addresses of a host to listen on, each with its family."""
    # As in browsers, localhost is both loopback addresses, whatever /etc/hosts says.
    names = ("127.0.0.1", "::1") if host.lower() == "localhost" else (host,)
    return {
        sockaddr: family
        for name in names
        for family, _, _, _, sockaddr in socket.getaddrinfo(name, 0, type=socket.SOCK_STREAM)
    }


def listen(address: Address) -> list[socket.socket]:
    """A socket for each address of the host that this machine has, all on one port.

    Raises OSError if it has none, or if the port is taken on any.
    """
    sockets: list[socket.socket] = []
    with ExitStack() as on_failure:
        for (host, _, *scope), family in resolve(address.host).items():
            port = sockets[0].getsockname()[1] if sockets else address.port
            try:
                if ipaddress.ip_address(host).is_unspecified:
                    server = _listen_on_all(port)
                else:
                    server = socket.create_server((host, port, *scope), family=family)
                sockets.append(on_failure.enter_context(server))
            except OSError as error:
                if error.errno not in _NOT_ON_THIS_MACHINE:
                    raise
        if not sockets:
            raise OSError(errno.EADDRNOTAVAIL, "this machine has no such address")
        on_failure.pop_all()
    return sockets


def hosts_for_grpc(host: str) -> list[str]:
    """Spells out localhost, which some of gRPC's resolvers look up in /etc/hosts."""
    if host.lower() != "localhost":
        return [host]
    with ExitStack() as stack:
        return [stack.enter_context(sock).getsockname()[0] for sock in listen(Address(host, 0))]


def _listen_on_all(port: int) -> socket.socket:
    if socket.has_dualstack_ipv6():
        return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("0.0.0.0", port))
