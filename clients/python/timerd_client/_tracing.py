"""The way into `_opentelemetry`, which is imported only once the program has imported the API."""

import functools
import sys
from typing import Any

_API = "opentelemetry.trace"


def current_trace() -> dict[str, str] | None:
    """The headers that pass on the trace of the caller, if it has one."""
    return opentelemetry().current_trace() if _API in sys.modules else None


def is_set_up() -> bool:
    return _API in sys.modules and bool(opentelemetry().is_set_up())


@functools.cache
def opentelemetry() -> Any:
    from timerd_client import _opentelemetry

    return _opentelemetry
