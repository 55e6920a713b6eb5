"""Connects to the daemon: addresses, TLS, failover, and unary calls with their retries."""

import contextlib
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message

from timerd_client._batch import new_request_id
from timerd_client._send_queue import RESEND_SECONDS
from timerd_client._stream import Stream, to_error
from timerd_client._threads import prepare_green_threads
from timerd_client._units import positive_seconds
from timerd_client._wire import MAX_MESSAGE_BYTES
from timerd_client.errors import ClientClosed, InvalidArgument, Unavailable
from timerd_client.v1.timers_pb2_grpc import TimerServiceStub
from timerd_client.values import Duration

Pem = str | os.PathLike[str] | bytes  # a file's path, or its content
Metadata = tuple[tuple[str, str], ...]
T = TypeVar("T")

_TIMEOUT_SECONDS = 30.0
_FIRST_TIMEOUT_SECONDS = 3.0  # until a daemon has answered, a wrong address is the likely cause
_COOLDOWN_SECONDS = 10.0
_CONNECT_SECONDS = 0.05
_NAMESPACE = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_OPTIONS = [
    # It takes all four to notice a frozen peer.
    ("grpc.keepalive_time_ms", 6000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    # By default the wait between tries to connect grows to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.min_reconnect_backoff_ms", 2000),  # despite its name, the time that one try gets
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    # Otherwise a forked child would be handed its parent's socket.
    ("grpc.use_local_subchannel_pool", 1),
]


def backoffs() -> Iterator[float]:
    """Seconds to wait between tries."""
    longest = 0.01
    while True:
        yield random.uniform(longest / 2, longest)
        longest = min(longest * 2, 0.5)


def credentials(
    tls: bool, ca: Pem | None, cert: Pem | None, key: Pem | None
) -> grpc.ChannelCredentials | None:
    if (cert is None) != (key is None):
        raise InvalidArgument("give both tls_cert and tls_key, or neither")
    if not tls and ca is None and cert is None:
        return None
    return grpc.ssl_channel_credentials(
        _read_pem("tls_ca", ca), _read_pem("tls_key", key), _read_pem("tls_cert", cert)
    )


def _read_pem(name: str, source: Pem | None) -> bytes | None:
    if source is None:
        return None
    if not isinstance(source, bytes):
        if "-----BEGIN" in os.fspath(source):
            raise InvalidArgument(f"{name} must be a path, or PEM as bytes, not PEM as text")
        try:
            with open(source, "rb") as file:
                source = file.read()
        except OSError as error:
            raise InvalidArgument(
                f"cannot read {name} {error.filename}: {error.strerror}"
            ) from None
    if b"-----BEGIN" not in source:
        raise InvalidArgument(f"{name} is not in PEM format")
    return source


def _addresses(address: str | Sequence[str]) -> list[str]:
    parts = address.split(",") if isinstance(address, str) else address
    addresses = [part.strip() for part in parts if part.strip()]
    if not addresses or any(part.lower().startswith(("http://", "https://")) for part in addresses):
        raise InvalidArgument("address must be HOST:PORT, or several of them, with no http://")
    return addresses


def _metadata_value(name: str, value: str) -> str:
    value = value.strip()
    if not (value.isascii() and value.isprintable()):
        raise InvalidArgument(f"{name} may have only printable ASCII characters")
    return value


def namespace_name(name: str) -> str:
    """Checks a name that is given for one call or view, where "" must not mean the client's own."""
    if not isinstance(name, str):
        raise InvalidArgument(f"a namespace's name must be text, not {type(name).__name__}")
    if not _NAMESPACE.fullmatch(name := name.strip()):
        raise InvalidArgument(
            f"a namespace's name must be 1 to 128 letters, digits and _-., not {name[:200]!r}"
        )
    return name


class Connection:
    """One client's gRPC channels, and its choice of which address to use."""

    def __init__(
        self,
        address: str | Sequence[str],
        token: str | None,
        namespace: str | None,
        timeout: Duration | None,
        fail_fast: bool,
        credentials: grpc.ChannelCredentials | None,
    ) -> None:
        self.addresses = _addresses(address)
        self.address = self.addresses[0]
        self._token: Metadata = ()
        if token:
            self._token = (("authorization", f"Bearer {_metadata_value('token', token)}"),)
        self._namespace = _metadata_value("namespace", namespace) if namespace else None
        self.timeout, self._later_timeout = _FIRST_TIMEOUT_SECONDS, _TIMEOUT_SECONDS
        if timeout is not None:
            self.timeout = self._later_timeout = positive_seconds("timeout", timeout)
        self.closed = False
        self._credentials = credentials
        self._fail_fast = fail_fast
        self._has_connected = False
        self._last_error = ""
        self._cooldown_until: dict[str, float] = {}
        self.reset()

    def reset(self) -> None:
        """Starts again with no channel."""
        self._lock = threading.Lock()
        self._channels: dict[str, tuple[grpc.Channel, Any]] = {}
        self._stream_channels: set[grpc.Channel] = set()

    def is_own(self, namespace: str) -> bool:
        return namespace == (self._namespace or "default")

    def metadata(self, namespace: str = "") -> Metadata:
        """For a call in a namespace. Here and in the calls below, "" is the client's own."""
        name = namespace or self._namespace
        return self._token if name is None else (*self._token, ("timerd-namespace", name))

    def stream(self, address: str, start: Callable[[grpc.Channel], Any]) -> Stream:
        """The streaming call that `start` makes on the channel that it is given."""
        channel, _ = self._open(address)
        intercepted = type(channel).__module__ != "grpc._channel"
        if intercepted:
            with self._lock:
                channel = self._new_channel(address)
                self._stream_channels.add(channel)

        def close_channel() -> None:
            with contextlib.suppress(KeyError):
                self._stream_channels.remove(channel)  # succeeds for one thread only
                channel.close()

        return Stream(lambda: start(channel), close_channel if intercepted else None)

    def close(self) -> None:
        with self._lock:
            self.closed = True
            channels = [*self._stream_channels, *(pair[0] for pair in self._channels.values())]
            self._channels, self._stream_channels = {}, set()
        for channel in channels:
            channel.close()

    def _open(self, address: str) -> tuple[grpc.Channel, Any]:
        """The shared channel to an address, and its stub."""
        prepare_green_threads()
        with self._lock:
            if address not in self._channels:
                channel = self._new_channel(address)
                self._channels[address] = channel, TimerServiceStub(channel)
            return self._channels[address]

    def _new_channel(self, address: str) -> grpc.Channel:
        if self.closed:
            raise ClientClosed("the client is closed")
        if self._credentials is None:
            return grpc.insecure_channel(address, _OPTIONS)
        return grpc.secure_channel(address, self._credentials, _OPTIONS)

    def record_success(self) -> None:
        self._has_connected = True
        self._last_error = ""
        self.timeout = self._later_timeout

    def record_failure(self, address: str, last_error: str) -> None:
        """Puts the address in cooldown, and fails over to the next."""
        self._last_error = last_error
        self._cooldown_until[address] = time.monotonic() + _COOLDOWN_SECONDS
        if address == self.address:
            self.address = self.addresses[(self.addresses.index(address) + 1) % len(self.addresses)]

    @property
    def should_fail_fast(self) -> bool:
        """Whether to give up after a failure, without waiting for the timeout."""
        all_tried = self._cooldown_until.keys() >= set(self.addresses)
        return self._fail_fast and all_tried and not self._has_connected

    def follow_owner(self, address: str, stream: Stream) -> bool:
        """Says whether a stream should move to the namespace's owner, to save the forwarding."""
        owner = stream.owner() or address
        now = time.monotonic()
        if owner == address or owner not in self.addresses:
            return False
        if self._cooldown_until.get(owner, 0) > now:
            return False
        # Two nodes that name each other must not pass the client back and forth.
        self._cooldown_until[address] = now + _COOLDOWN_SECONDS
        self.address = owner
        return True

    def unavailable(self, sent: bool = False) -> Unavailable:
        """The error of a call whose time ran out."""
        # gRPC wraps the cause in a long chain of contexts.
        last_error = self._last_error.rpartition("last error: ")[2].removeprefix("UNKNOWN: ")
        text = f"no answer from timerd at {', '.join(self.addresses)}"
        text += f" ({last_error})" if last_error else f" within {self.timeout:g} s"
        if not self._has_connected:
            tls = "without" if self._credentials is None else "with"
            text += f"; is `timerd serve` running there, {tls} TLS?"
        elif sent:
            text += "; the change may have taken effect"
        return Unavailable(text)

    def call_once(
        self, address: str, rpc: str, request: Message, timeout: float, namespace: str = ""
    ) -> Any:
        method = getattr(self._open(address)[1], rpc)
        try:
            return method(request, timeout=timeout, metadata=self.metadata(namespace))
        except grpc.RpcError as error:
            raise to_error(error) from None
        except ValueError:  # gRPC's word for a channel that another thread has closed
            if not self.closed:
                raise
            raise ClientClosed("the client is closed") from None

    def call(self, rpc: str, request: Any, namespace: str = "") -> Any:
        """Makes a unary call, with its resends."""
        changes = hasattr(request, "request_id")
        if changes and not request.request_id:
            request.request_id = new_request_id()
        if request.ByteSize() > MAX_MESSAGE_BYTES:
            raise InvalidArgument(
                f"the request has {request.ByteSize():,} bytes; the limit is 4 MiB"
            )
        return self.retrying(
            lambda to, left: self.call_once(to, rpc, request, left, namespace), changes
        )

    def _let_connect(self, address: str) -> None:
        """Older grpcio connects only while a call waits, which one that fails fast never does."""
        with contextlib.suppress(grpc.RpcError, ValueError):
            check: Any = self._open(address)[0].unary_unary("/grpc.health.v1.Health/Check")
            check(b"", timeout=_CONNECT_SECONDS, wait_for_ready=True)

    def retrying(self, attempt: Callable[[str, float], T], changes: bool = False) -> T:
        """Tries until a daemon replies, time runs out, or a resend of `changes` could apply twice.

        `attempt` is given an address, and the seconds that are left.
        """
        started = time.monotonic()
        waits = backoffs()
        while True:
            address = self.address
            left = started + self._later_timeout - time.monotonic()
            try:
                if self._last_error:
                    self._let_connect(address)
                response = attempt(address, left)
            except Unavailable as error:
                self.record_failure(address, str(error))
            else:
                self.record_success()
                return response
            limit = min(self.timeout, RESEND_SECONDS) if changes else self.timeout
            wait = next(waits)
            if self.should_fail_fast or time.monotonic() + wait >= started + limit:
                raise self.unavailable(sent=changes)
            time.sleep(wait)
