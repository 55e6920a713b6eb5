"""Stops a worker or a relay gracefully on SIGTERM or Ctrl-C."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_stops: list[Callable[[], object]] = []  # also of other threads, which cannot take a signal


@contextlib.contextmanager
def on_stop_signal(stop: Callable[[], object], *, take_over: bool = False) -> Iterator[None]:
    """The first signal calls `stop`, and a second has its usual effect.

    Without `take_over`, signals that the program handles itself are left to it.
    """
    taken: dict[signal.Signals, Any] = {}

    def restore() -> None:
        while taken:
            number, handler = taken.popitem()
            if signal.getsignal(number) is stop_all:
                signal.signal(number, handler)

    def stop_all(*_: object) -> None:
        restore()
        for each in list(_stops):
            each()

    _stops.append(stop)
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if take_over or signal.getsignal(number) in (
                signal.SIG_DFL,
                signal.default_int_handler,
            ):
                taken[number] = signal.signal(number, stop_all)
    try:
        yield
    finally:
        _stops.remove(stop)
        restore()
