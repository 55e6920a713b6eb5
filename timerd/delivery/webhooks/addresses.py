"""Validates webhook URLs, and guards against server-side request forgery (SSRF)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import idna
import psutil

from timerd.common.errors import ApiError, Code, InvalidArgument, StartupError
from timerd.common.limits import check_namespace

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

MAX_URL_BYTES = 2048

_URL = re.compile(r"(https?)://(?:([^/?#\\]*)@)?([^/?#]*)([^#]*)", re.IGNORECASE | re.ASCII)
_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:]*)(?::(.*))?")
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
# Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses, and not all in the same way.
_ENDS_IN_A_NUMBER = re.compile(r"(?:^|\.)(?:\d+|0x[0-9a-f]*)\.?$")
_DEFAULT_PORTS = {"http": 80, "https": 443}

_LOCALHOST = (ip_address("127.0.0.1"), ip_address("::1"))
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Some or all versions of `ipaddress` call these global.
_NOT_PUBLIC = (
    ip_network("168.63.129.16/32"),  # Azure's host agent
    ip_network("192.0.0.0/24"),  # protocol assignments
    ip_network("192.88.99.0/24"),  # 6to4 relays
    ip_network("2001::/23"),  # protocol assignments, Teredo among them
    ip_network("2002::/16"),  # 6to4
    ip_network("3fff::/20"),  # documentation
)


@dataclass(frozen=True)
class Reach:
    """The non-public addresses that a request may use. Only equal ones share a connection."""

    networks: tuple[Network, ...] = ()
    anywhere: bool = False

    def covers(self, address: Address) -> bool:
        if address.is_unspecified or address.is_multicast:
            return False
        return self.anywhere or any(address in net for net in self.networks) or _is_public(address)


class AddressPolicy:
    """Decides where webhooks may go: to public addresses, and to what --webhook-allow opens."""

    def __init__(self, allow: Sequence[str]) -> None:
        # By namespace. None stands for all of them.
        self._networks: dict[str | None, list[Network]] = {}
        self._names: dict[str | None, list[str]] = {}
        self._own: list[tuple[Address | None, int]] = []
        # A million URLs share few origins, and all that is slow depends on the origin alone.
        self._checked_origin = lru_cache(maxsize=16_384)(self._check_origin)
        for entry in allow:
            self._allow(entry.strip())

    def forbid_own(self, host: str, port: int) -> None:
        """Blocks an address that the daemon listens on, whatever else is allowed."""
        try:
            address = _address(host.strip("[]"))
        except ValueError:
            self._own.append((None, port))
        else:
            self._own.append((None if address.is_unspecified else address, port))
        self._checked_origin.cache_clear()

    def check(self, namespace: str, url: str) -> str:
        """Validates a URL, and returns its origin. DNS names are checked later, on connecting."""
        if not url.isprintable() or " " in url:
            raise InvalidArgument(
                "webhook.url must have no control characters or spaces (write %20)"
            )
        if len(url.encode()) > MAX_URL_BYTES:
            raise InvalidArgument(f"webhook.url is longer than {MAX_URL_BYTES:,} bytes")
        scheme, _, authority, _ = split_url(url)
        return self._checked_origin(namespace, scheme, authority)

    def reach(self, namespace: str, host: str) -> Reach:
        """What a request from this namespace to this host may connect to."""
        host = host.removesuffix(".")
        for name in (*self._names.get(None, ()), *self._names.get(namespace, ())):
            if host == name or (name.startswith("*.") and host.endswith(name[1:])):
                return Reach(anywhere=True)
        return Reach((*self._networks.get(None, ()), *self._networks.get(namespace, ())))

    def objection(self, reach: Reach, ip: str, port: int) -> str | None:
        """Why this address is blocked, worded to follow an origin. None if it is allowed."""
        address = _address(ip)
        if self._is_own(address, port):
            return "is timerd's own port, which no --webhook-allow opens"
        if not reach.covers(address):
            return "is not a public address; the daemon's --webhook-allow can open it"
        return None

    def _allow(self, entry: str) -> None:
        namespace, scoped, target = (part.strip() for part in entry.rpartition("="))
        try:
            if scoped:
                check_namespace(namespace)
            scope = namespace or None
            if target.lower() == "localhost":
                self._networks.setdefault(scope, []).extend(map(ip_network, _LOCALHOST))
            elif "/" in target or ":" in target or _ENDS_IN_A_NUMBER.search(target):
                self._networks.setdefault(scope, []).append(ip_network(target.strip("[]")))
            else:
                wildcard = "*." if target.startswith("*.") else ""
                name = _host_name(target.removeprefix(wildcard)).removesuffix(".")
                self._names.setdefault(scope, []).append(wildcard + name)
        except ValueError:
            raise StartupError(
                f"--webhook-allow {entry!r} is not [NAMESPACE=]HOST_OR_CIDR: give a host with no"
                " scheme or port (hooks.internal, *.svc.cluster.local, 10.1.2.3) or a network by"
                " its first address (10.0.0.0/8)"
            ) from None

    def _check_origin(self, namespace: str, scheme: str, authority: str) -> str:
        scheme = scheme.lower()
        host, port = _host_and_port(authority, _DEFAULT_PORTS[scheme])
        origin = f"{scheme}://{host}" + ("" if port == _DEFAULT_PORTS[scheme] else f":{port}")
        reach = self.reach(namespace, host)
        objections = [self.objection(reach, str(ip), port) for ip in _known_addresses(host)]
        if objections and all(objections):
            raise ApiError(Code.PERMISSION_DENIED, f"webhook.url: {origin} {objections[0]}")
        return origin

    def _is_own(self, address: Address, port: int) -> bool:
        return any(
            own_port == port and (_is_local(address) if own is None else own == address)
            for own, own_port in self._own
        )


def split_url(url: str) -> tuple[str, ...]:
    """Scheme, user and password, host and port, and path and query, each as it is written.

    Checking and sending both use this, so they cannot read a URL in two ways.
    """
    parts = _URL.match(url)
    if parts is None:
        raise InvalidArgument("webhook.url must start with http:// or https://")
    return parts.groups("")


def split_origin(origin: str) -> tuple[str, str, int]:
    scheme, _, authority, _ = split_url(origin)
    return scheme, *_host_and_port(authority, _DEFAULT_PORTS[scheme])


def _host_and_port(authority: str, default_port: int) -> tuple[str, int]:
    # No message repeats its input: a password with a "/" in it ends up here as host and port.
    parts = _AUTHORITY.fullmatch(authority)
    if parts is None or not parts[1]:
        raise InvalidArgument("webhook.url has no host")
    host, port = parts[1], parts[2] or str(default_port)
    if not (port.isascii() and port.isdigit() and 0 < int(port) < 65_536):
        raise InvalidArgument("webhook.url has a bad port: it must be from 1 to 65535")
    try:
        if host.startswith("[") and host.endswith("]") and "%" not in host:
            return f"[{IPv6Address(host[1:-1])}]", int(port)
        host = _host_name(host)
        return str(IPv4Address(host)) if _ENDS_IN_A_NUMBER.search(host) else host, int(port)
    except ValueError:
        raise InvalidArgument(
            "webhook.url has a bad host: give a DNS name, an IPv4 address as four decimal"
            " numbers, or an IPv6 address in brackets"
        ) from None


def _host_name(text: str) -> str:
    """The name in lower-case ASCII, as DNS knows it."""
    name = text.lower() if text.isascii() else idna.encode(text, uts46=True).decode()
    if len(name) > 254 or not _NAME.fullmatch(name):
        raise ValueError(text)
    return name


def _known_addresses(host: str) -> tuple[Address, ...]:
    """The addresses of a host, where they are known without asking DNS."""
    if host.removesuffix(".").rpartition(".")[2] == "localhost":
        return _LOCALHOST
    if host.startswith("[") or _ENDS_IN_A_NUMBER.search(host):
        return (_address(host.strip("[]")),)
    return ()


def _address(text: str) -> Address:
    address = ip_address(text.partition("%")[0])
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return _is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    special = address.is_multicast or any(address in net for net in _NOT_PUBLIC)
    return address.is_global and not special


def _is_local(address: Address) -> bool:
    return address.is_loopback or any(
        assigned.address.partition("%")[0] == str(address)
        for interface in psutil.net_if_addrs().values()
        for assigned in interface
    )
