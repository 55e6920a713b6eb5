"""Starts the client's threads, so that a fault in one reaches whoever depends on it."""

import os
import queue
import sys
import threading
from collections.abc import Callable

from grpc._cython import cygrpc  # type: ignore[attr-defined]

from timerd_client.errors import FailedPrecondition, InternalError, TimerdError

_GREEN_QUEUES = queue.SimpleQueue.__module__ != "_queue"  # as the client imported them
_green_pids: set[int] = set()  # this process or a parent, once it has used gRPC under gevent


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
    if gevent is None:
        return
    if not gevent.is_module_patched("threading"):
        if _GREEN_QUEUES:
            raise FailedPrecondition("with thread=False, gevent's patch_all() needs queue=False")
        return
    if not _GREEN_QUEUES:
        raise FailedPrecondition(
            "call gevent.monkey.patch_all() before the timerd client is imported, and without "
            "queue=False"
        )
    if _green_pids - {os.getpid()}:
        raise FailedPrecondition(
            "under gevent, gRPC does not survive a fork: fork before a client's first call"
        )
    _green_pids.add(os.getpid())
    cygrpc._GRPC_ENABLE_FORK_SUPPORT = False  # if gRPC read the variable before the client set it
    if not cygrpc.g_gevent_activated:
        from grpc.experimental.gevent import init_gevent

        init_gevent()
