"""Passes traces on in a timer's headers, and makes the span in which an event is handled."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

# Not the program's own propagator, whose baggage would reach the webhooks of other parties.
_W3C = TraceContextTextMapPropagator()
_LINK = "timerd-link"  # on each run of a series, the traceparent of the call that made it


def current_trace() -> dict[str, str] | None:
    if trace.get_current_span() is trace.INVALID_SPAN:
        return None
    headers: dict[str, str] = {}
    _W3C.inject(headers)
    return headers or None


def is_set_up() -> bool:
    provider = trace.get_tracer_provider()
    return not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)


@contextlib.contextmanager
def consumer_span(
    callback: str, event_id: str, headers: Mapping[str, str], details: Mapping[str, str | int]
) -> Iterator[Callable[[str], None]]:
    """Makes an event's span the current one. Yields a function that records a failure in it."""
    headers = {name.lower(): value for name, value in headers.items()}
    links = []
    if _LINK in headers:
        origin = trace.get_current_span(_W3C.extract({"traceparent": headers[_LINK]}))
        if origin is not trace.INVALID_SPAN:
            links.append(trace.Link(origin.get_span_context()))
        headers = {}
    with _tracer(trace.get_tracer_provider()).start_as_current_span(
        f"process {callback}",
        _W3C.extract(headers),  # empty without a traceparent, so that a new trace starts
        trace.SpanKind.CONSUMER,
        {
            "messaging.system": "timerd",
            "messaging.operation.name": "process",
            "messaging.operation.type": "process",
            "messaging.destination.name": callback,
            "messaging.message.id": event_id,
            **details,
        },
        links,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        yield functools.partial(_record_failure, span)


def _record_failure(span: trace.Span, reason: str) -> None:
    if span.is_recording():
        if (error := sys.exception()) is not None:
            span.record_exception(error)
        span.set_attribute("error.type", "_OTHER" if error is None else type(error).__qualname__)
        span.set_status(trace.StatusCode.ERROR, reason)


@functools.lru_cache(maxsize=1)
def _tracer(provider: trace.TracerProvider) -> trace.Tracer:
    return provider.get_tracer("timerd_client")
