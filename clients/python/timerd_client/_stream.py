"""Wraps gRPC's streaming calls, and turns gRPC's errors into the client's."""

import contextlib
import contextvars
import ctypes
import functools
import os
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from typing import Any

import grpc
from grpc._cython import cygrpc  # type: ignore[attr-defined]

from timerd_client.errors import ResourceExhausted, TimerdError, Unavailable, from_status

_TRANSIENT = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED}
_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()
_FORK_WAIT_SECONDS = 5.0
_paused_reads = contextlib.ExitStack()
_fork_lock = threading.RLock()  # reentrant, as two threads can both register the hooks


def _pause_sends() -> None:
    """Holds back new requests for a fork, and waits for those that gRPC is sending.

    gRPC pauses a sending thread with its call's lock held, and its poller can then block on that
    lock. It gives up after 5 s and skips its reset of the child, whose streams hang for good.
    """
    _fork_lock.acquire()
    deadline = time.monotonic() + _FORK_WAIT_SECONDS
    while time.monotonic() < deadline and any(s.sending and not s.cancelled for s in _streams):
        time.sleep(0.001)


def _pause_reads() -> None:
    """Holds each call's lock for a fork, once gRPC has paused its own threads.

    A thread that starts a read holds the channel's lock too, which gRPC's reset of the child takes.
    """
    if cygrpc._fork_state.fork_in_progress:
        for stream in _streams:
            state = getattr(stream._call, "_state", None)  # an interceptor can hide it
            if state and state.condition.acquire(timeout=_FORK_WAIT_SECONDS):
                _paused_reads.callback(state.condition.release)


if hasattr(os, "register_at_fork"):  # ahead of gRPC's hooks, so that it runs after them
    os.register_at_fork(
        before=_pause_reads, after_in_parent=_paused_reads.close, after_in_child=_paused_reads.close
    )


@functools.cache
def _register_fork_hooks() -> None:
    """Call once there is a channel, which registers gRPC's hooks: the last registered run first."""
    if hasattr(os, "register_at_fork") and cygrpc.is_fork_support_enabled():
        resume = _fork_lock.release
        os.register_at_fork(before=_pause_sends, after_in_parent=resume, after_in_child=resume)


def leak_streams() -> None:
    """Call at exit, so that no stream is finalized while the interpreter shuts down.

    That would take the call's lock, which one of gRPC's threads may have been stopped with.
    """
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(_streams)))


def to_error(error: grpc.RpcError) -> TimerdError:
    code = error.code()
    details = error.details() or code.name
    # A proxy resets the stream when it loses the daemon, which gRPC reports as INTERNAL.
    if code in _TRANSIENT or (code is grpc.StatusCode.INTERNAL and "RST_STREAM" in details):
        return Unavailable(details)
    if code is grpc.StatusCode.UNKNOWN and "status: 413" in details:
        return ResourceExhausted(
            "a proxy refused the request as too large (HTTP 413); in nginx, set "
            "client_max_body_size 0"
        )
    return from_status(code.value[0], details)


class Stream:
    """A streaming call, which starts when `responses` is first read.

    An interceptor, such as OpenTelemetry's, can put a plain generator in the place of gRPC's call
    object. So nothing but iteration is relied on: an intercepted call has a channel of its own,
    and is cancelled by `close_channel`.
    """

    def __init__(self, start: Callable[[], Any], close_channel: Callable[[], None] | None) -> None:
        self.cancelled = self.sending = False
        self.responses = self._read(start)
        self._close_channel = close_channel
        self._call: Any = None
        _register_fork_hooks()
        with _fork_lock:
            _streams.add(self)

    def cancel(self) -> None:
        """Safe from any thread. Its reader gets Unavailable."""
        self.cancelled = True
        if self._close_channel is not None:
            self._close_channel()
        elif self._call is not None:
            self._call.cancel()

    def fork_safe(self, requests: Iterator[bytes]) -> Iterator[bytes]:
        """Wraps the call's requests, so that a fork falls between two of them."""
        for request in requests:
            with _fork_lock:
                self.sending = True
            yield request
            self.sending = False

    def owner(self) -> str | None:
        """The node that owns the namespace, if the first response came with its address."""
        metadata: Any = getattr(self._call, "initial_metadata", tuple)()
        return dict(metadata or ()).get("timerd-owner")

    def when_ended(self, notify: Callable[[], None]) -> None:
        """Where an interceptor hides the end of an idle stream, the next read finds it."""
        if hasattr(self._call, "add_done_callback"):
            self._call.add_done_callback(lambda _: notify())

    def _read(self, start: Callable[[], Any]) -> Generator[Any, None, None]:
        # A tracer's generator holds its span open between responses, whichever thread reads.
        run = contextvars.copy_context().run
        try:
            self._call = run(start)
            if self.cancelled:
                self.cancel()
            responses = run(iter, self._call)
            while (response := run(next, responses, None)) is not None:
                yield response
        except Exception as error:
            # gRPC raises ValueError for a call on a channel that has just been closed.
            if self.cancelled or (type(error) is ValueError and "closed channel" in str(error)):
                raise Unavailable("") from None
            if isinstance(error, grpc.RpcError):
                raise to_error(error) from None
            raise
        finally:
            self.cancel()
            if isinstance(self._call, Generator):
                run(self._call.close)
