"""Starts the client's threads, so that a fault in one reaches whoever depends on it."""

import queue
import sys
import threading
from collections.abc import Callable

from grpc._cython import cygrpc  # type: ignore[attr-defined]

from timerd_client.errors import FailedPrecondition, InternalError, TimerdError

_IMPORTED_QUEUE = queue.SimpleQueue


def spawn(name: str, work: Callable[[], object], on_fault: Callable[[TimerdError], None]) -> None:
    """Runs `work` in a thread. `on_fault` is told if it raises, or cannot start."""

    def run() -> None:
        try:
            work()
        except BaseException as error:
            on_fault(fault(error))

    try:
        prepare_green_threads()
        threading.Thread(target=run, name=f"timerd-{name}", daemon=True).start()
    except Exception as error:
        on_fault(fault(error))


def fault(cause: BaseException) -> TimerdError:
    """What a caller is given for an exception in a background thread."""
    if isinstance(cause, TimerdError):
        return cause
    error = InternalError(f"a thread of the client failed: {type(cause).__name__}: {cause}")
    error.__cause__ = cause
    return error


def prepare_green_threads() -> None:
    """Where threads are greenlets, one wait in native code would stop them all for good."""
    eventlet = sys.modules.get("eventlet.patcher")
    if eventlet and eventlet.is_monkey_patched("thread"):
        raise FailedPrecondition(
            "gRPC cannot run on eventlet's threads: call eventlet.monkey_patch(thread=False), "
            "or use gevent"
        )
    gevent = sys.modules.get("gevent.monkey")
    if not (gevent and gevent.is_module_patched("threading")):
        return
    if _IMPORTED_QUEUE.__module__ == "_queue":
        raise FailedPrecondition(
            "call gevent.monkey.patch_all() before the timerd client is imported, and without "
            "queue=False"
        )
    if not cygrpc.g_gevent_activated:
        from grpc.experimental.gevent import init_gevent

        init_gevent()
