"""Starts the client's threads, reports their faults, and makes gRPC safe under gevent."""

import atexit
import ctypes
import os
import queue
import sys
import threading
from collections.abc import Callable

from grpc._cython import cygrpc  # type: ignore[attr-defined]

from timerd_client.errors import FailedPrecondition, InternalError, TimerdError

# Whether gevent had patched `queue` for its green threads by the time that the client was imported.
_GREEN_QUEUES = queue.SimpleQueue.__module__ != "_queue"
_green_pids: set[int] = set()  # that have used gRPC under gevent: this process, or a parent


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


def let_forked_child_exit() -> None:
    """Call after a fork. Under gevent, gRPC's exit handlers would wait for the parent's threads."""
    if _green_pids:
        atexit.unregister(cygrpc.shutdown_await_next_greenlet)
        atexit.register(_skip_native_exit_handlers)


def _skip_native_exit_handlers() -> None:
    # gRPC's would hang: glibc does not destroy a condition variable that has a waiter. So have
    # glibc call `_exit` before them, with the exit status, once Python has shut down.
    if hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)


def patched_late() -> bool:
    """Whether gevent patched threads after the client's import. gRPC would hang on its locks."""
    return not _GREEN_QUEUES and _gevent_has_threads()


def _gevent_has_threads() -> bool:
    return _is_patched("gevent.monkey", "is_module_patched", "threading")


def _is_patched(patcher: str, question: str, module: str) -> bool:
    # Another thread may be in the middle of importing the patcher.
    ask = getattr(sys.modules.get(patcher), question, None)
    return bool(ask and ask(module))


def prepare_green_threads() -> None:
    """Turns on gRPC's gevent support, or raises where a wait in native code would hang for good."""
    if "gevent.monkey" not in sys.modules and "eventlet.patcher" not in sys.modules:
        return  # every blocking call comes through here
    if _is_patched("eventlet.patcher", "is_monkey_patched", "thread"):
        raise FailedPrecondition(
            "gRPC cannot run on eventlet's threads: call eventlet.monkey_patch(thread=False), "
            "or use gevent"
        )
    if patched_late():
        raise FailedPrecondition(
            "call gevent.monkey.patch_all() before the timerd client is imported, and without "
            "queue=False"
        )
    if not _GREEN_QUEUES or "gevent.monkey" not in sys.modules:
        return
    if not _gevent_has_threads():
        raise FailedPrecondition("with thread=False, gevent's patch_all() needs queue=False")
    if _green_pids - {os.getpid()}:
        raise FailedPrecondition(
            "under gevent, gRPC does not survive a fork: fork before a client's first call"
        )
    _green_pids.add(os.getpid())
    cygrpc._GRPC_ENABLE_FORK_SUPPORT = False  # if gRPC read the variable before the client set it
    if not cygrpc.g_gevent_activated:
        from grpc.experimental.gevent import init_gevent

        init_gevent()
