"""The client under tracers and other gRPC interceptors."""

import threading

import grpc
import pytest
from opentelemetry import trace
from opentelemetry.instrumentation.grpc import GrpcAioInstrumentorClient, GrpcInstrumentorClient
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.client.support import broken, raises_the_fault
from tests.harness import PATIENCE, until
from timerd_client import NewTimer, Unavailable


class Streams(grpc.UnaryStreamClientInterceptor, grpc.StreamStreamClientInterceptor):
    def __init__(self, wrap):
        self._wrap = wrap

    def intercept_unary_stream(self, continuation, details, request):
        return self._wrap(continuation(details, request), details.method)

    intercept_stream_stream = intercept_unary_stream


@pytest.fixture
def intercept(monkeypatch):
    """Passes each streaming call through `wrap(call, method)`."""
    plain = grpc.insecure_channel

    def intercept(wrap):
        def channel(*arguments):
            return grpc.intercept_channel(plain(*arguments), Streams(wrap))

        monkeypatch.setattr(grpc, "insecure_channel", channel)

    return intercept


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    instrumentors = GrpcInstrumentorClient(), GrpcAioInstrumentorClient()
    for instrumentor in instrumentors:
        instrumentor.instrument()
    yield exporter
    for instrumentor in instrumentors:
        instrumentor.uninstrument()


def use_every_stream(timers):
    timers.schedule_many(NewTimer("far", after=60, payload=bytes(200_000)) for _ in range(8))
    other = timers.subscribe("other", idle_timeout=PATIENCE)
    stream_id = other.id
    for _ in timers.export():
        assert not trace.get_current_span().is_recording()
        break
    assert sum(item.HasField("timer") for item in timers.export()) == 8

    done = threading.Event()
    timers.schedule("c", after=0, id="k")
    timers.consume({"c": lambda event: done.set()}, stop=done)
    assert timers.history("k").entries[0].outcome == "delivered"
    timers.schedule("other", after=0, id="last")
    next(other).ack()
    assert other.id == stream_id
    other.close()
    until(lambda: timers.stats().subscribers == 0)


def test_under_opentelemetry(spans, timers, caplog):
    use_every_stream(timers)
    timers.close()
    wanted = {f"/timerd.v1.TimerService/{rpc}" for rpc in ("Subscribe", "Pipeline", "Export")}
    until(lambda: wanted <= {span.name for span in spans.get_finished_spans()})
    assert caplog.messages == []


def test_with_calls_wrapped_in_generators(intercept, timers):
    intercept(lambda call, method: (response for response in call))
    use_every_stream(timers)


def test_a_wrapped_stream_times_out_and_is_replaced(intercept, connect, proxy):
    intercept(lambda call, method: (response for response in call))
    timers = connect(proxy.address)
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    timers.cancel("opens the stream")
    timers._connection.timeout = 0.2
    proxy.lose_replies()
    proxy.refusing = True
    with pytest.raises(Unavailable):
        timers.cancel("k")
    timers._connection.timeout = PATIENCE
    proxy.refusing = False
    proxy.cut()
    timers.schedule("c", after=0, id="k")
    assert next(events).timer_id == "k"


@pytest.mark.parametrize("rpc", ["Subscribe", "Pipeline"])
@pytest.mark.parametrize("good_responses", [0, 1])
def test_a_failing_interceptor_ends_consume(intercept, timers, direct, rpc, good_responses):
    def fail_later(call):
        for _ in range(good_responses):
            yield next(call)
        broken()

    direct.schedule("c", after=0)
    intercept(lambda call, method: fail_later(call) if method.endswith(rpc) else call)
    raises_the_fault(timers.consume, {"c": id})
