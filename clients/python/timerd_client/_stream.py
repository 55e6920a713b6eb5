"""Wraps gRPC's streaming calls, and turns gRPC's errors into the client's."""

import contextvars
import ctypes
import weakref
from collections.abc import Callable, Generator
from typing import Any

import grpc

from timerd_client.errors import ResourceExhausted, TimerdError, Unavailable, from_status

_TRANSIENT = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED}
_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()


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
        self.cancelled = False
        self.responses = self._read(start)
        self._close_channel = close_channel
        self._call: Any = None
        _streams.add(self)

    def cancel(self) -> None:
        """Safe from any thread. Its reader gets Unavailable."""
        self.cancelled = True
        if self._close_channel is not None:
            self._close_channel()
        elif self._call is not None:
            self._call.cancel()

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
