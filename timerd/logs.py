"""Logs: JSON lines on standard error, or readable ones on a terminal, at a bounded rate."""

import logging
import os
import sys
import time
import traceback
from collections import Counter
from contextlib import suppress

import structlog
from structlog.typing import EventDict, WrappedLogger

from timerd.model.history import Ended, Outcome, Report

_PERIOD_S = 10
_LINES_IN_A_PERIOD = 10

log = structlog.get_logger()


def configure(level: str) -> None:
    renderer = (
        structlog.dev.ConsoleRenderer(repr_native_str=True)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    common = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _without_exception_text,
    ]
    structlog.configure(
        processors=[_RateLimit(), *common, renderer],  # type: ignore[list-item]
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=_StandardError,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)


def log_failure(namespace: str, report: Report, event: Ended) -> None:
    # A subscriber's own reason can quote the payload, so it is kept out of the log.
    own_words = report.from_subscriber
    (log.error if report.outcome is Outcome.DEAD else log.warning)(
        "dead_letter" if report.outcome is Outcome.DEAD else f"event_{report.outcome.name.lower()}",
        namespace=namespace,
        target=event.queue,
        timer_id=event.timer_id,
        event_id=event.event_id,
        attempt=event.attempt,
        error="failed by the subscriber" if own_words else report.error,
    )


class _StandardError:
    """Drops a line that cannot be written, as to a closed terminal or a full disk: timers go on."""

    def msg(self, line: str) -> None:
        data = f"{line}\n".encode(errors="backslashreplace")
        with suppress(OSError):
            while data:
                data = data[os.write(2, data) :]

    debug = info = warning = error = critical = msg


class _RateLimit:
    """Lets a few lines of each kind through, and says in the next how many were left out."""

    def __init__(self) -> None:
        self._period = 0
        self._passed: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()

    def __call__(self, logger: WrappedLogger, method: str, line: EventDict) -> EventDict:
        period, event = int(time.monotonic() // _PERIOD_S), line["event"]
        if period != self._period:
            self._period = period
            self._passed.clear()
        if self._passed[event] >= _LINES_IN_A_PERIOD:
            self._left_out[event] += 1
            raise structlog.DropEvent
        self._passed[event] += 1
        if left_out := self._left_out.pop(event, 0):
            line["left_out"] = left_out
        return line


class _LibraryHandler(logging.Handler):
    """Passes on what libraries log, without the values that they would put into it."""

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        message = str(record.msg).partition("\n")[0][:200]
        log.warning("library_warning", library=record.name, message=message, exc_info=error)


def _without_exception_text(logger: WrappedLogger, method: str, line: EventDict) -> EventDict:
    """An exception's text can quote a payload or a secret. Its type and place cannot."""
    if error := line.pop("exc_info", None):
        frames = traceback.extract_tb(error.__traceback__)
        line["error"] = type(error).__name__
        line["traceback"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return line
