"""The client among tracers, interceptors and green threads, and with faults in its own threads."""

import subprocess
import sys
import threading

import grpc
import pytest
from opentelemetry import trace
from opentelemetry.instrumentation.grpc import GrpcAioInstrumentorClient, GrpcInstrumentorClient
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.harness import PATIENCE, clean_env, until
from timerd_client import Client, InternalError, NewTimer, Retry, Unavailable
from timerd_client.v1 import timers_pb2 as pb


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


def broken(*_, **__):
    raise ZeroDivisionError("planted")


def raises_the_fault(call, *arguments, **options):
    with pytest.raises(InternalError, match="ZeroDivisionError: planted") as caught:
        call(*arguments, **options)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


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


@pytest.mark.parametrize(
    "place",
    [
        "_connection.Connection.follow_owner",
        "_batch.Batch.seal",
        "_batch.Batch.results",
        "_pipeline.pb.PipelineResponse.FromString",
    ],
)
def test_a_fault_fails_the_call_that_waits_and_no_later_one(timers, monkeypatch, place):
    with monkeypatch.context() as patch:
        patch.setattr(f"timerd_client.{place}", broken)
        raises_the_fault(timers.cancel, "k")
    assert timers.cancel("k") == "not_found"


@pytest.mark.parametrize(
    "place",
    ["_subscriber.Subscriber._receive", "_subscriber.Subscriber.tick", "_pipeline.Pipeline.tick"],
)
def test_a_fault_ends_a_loop_and_loses_no_event(timers, direct, monkeypatch, place):
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    with monkeypatch.context() as patch:
        patch.setattr(f"timerd_client.{place}", broken)
        direct.call("Schedule", pb.ScheduleRequest(id="k", callback="c", delay={}))
        raises_the_fault(list, events)
        timers.close()
    assert next(direct.subscribe("c", idle_timeout=PATIENCE)).timer_id == "k"


@pytest.mark.parametrize("name", ["pipeline", "clock", "subscriber"])
def test_a_thread_that_cannot_start_is_tried_again(daemon, namespace, monkeypatch, name):
    start = threading.Thread.start
    with Client(daemon.address, namespace=namespace, timeout=PATIENCE) as timers:
        with monkeypatch.context() as patch:
            patch.setattr(
                threading.Thread,
                "start",
                lambda thread: broken() if thread.name == f"timerd-{name}" else start(thread),
            )
            raises_the_fault(timers.consume, {"c": id})
        timers.schedule("c", after=0, id="k")
        assert next(timers.subscribe("c", idle_timeout=PATIENCE)).timer_id == "k"


def test_an_event_is_failed_even_if_its_retry_is_malformed(timers):
    done = threading.Event()

    def handle(event):
        done.set()
        raise Retry(after="soon")

    timers.schedule("c", after=0, id="k")
    timers.consume({"c": handle}, stop=done)
    assert timers.history("k").entries[-1].outcome == "failed"


GEVENT = """
import asyncio, subprocess, threading, gevent
from timerd_client import AsyncClient, Client

with Client(timeout=30) as timers:
    calls = [gevent.spawn(timers.schedule, "c", after=0.05, id=str(n)) for n in range(20)]
    gevent.joinall(calls, raise_error=True)
    subprocess.run(["true"], check=True)
    seen, done = set(), threading.Event()

    def handle(event):
        seen.add(event.timer_id)
        if len(seen) == 20:
            done.set()

    timers.consume({"c": handle}, concurrency=4, stop=done)
    assert timers.stats().timers == 0
    assert not any(item.HasField("timer") for item in timers.export())

async def main():
    async with AsyncClient(timeout=30) as timers:
        await timers.schedule("c", after=0, id="k")
        async for event in timers.subscribe("c"):
            event.ack()
            break
        assert (await timers.stats()).timers == 0

asyncio.run(main())
Client().schedule("c", after=60)  # and one that is still open at exit
"""
PATCH = "from gevent import monkey; monkey.patch_all()\n"


def run(code, daemon, namespace):
    env = clean_env(TIMERD_ADDRESS=daemon.address, TIMERD_NAMESPACE=namespace)
    env["GRPC_ENABLE_FORK_SUPPORT"] = "1"  # as a parent process with a client passes on
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)


@pytest.mark.parametrize("first", ["", "import grpc\n"])
def test_under_gevent(daemon, namespace, first):
    result = run(PATCH + first + GEVENT, daemon, namespace)
    assert (result.returncode, result.stderr) == (0, "")


FORK = """
import os, traceback
from timerd_client import Client

timers = Client()
timers.cancel("k")
if not os.fork():
    try:
        timers.cancel("k")
    except Exception:
        traceback.print_exc()
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        (f"from timerd_client import Client\n{PATCH}Client().cancel('k')", "patch_all() before"),
        (PATCH.replace("()", "(thread=False)") + FORK, "needs queue=False"),
        (PATCH + FORK, "fork before a client's first call"),
    ],
    ids=["patched late", "real threads", "forked late"],
)
def test_what_would_hang_under_gevent_is_refused(daemon, namespace, code, advice):
    last_line = run(code, daemon, namespace).stderr.splitlines()[-1]
    assert "FailedPrecondition" in last_line
    assert advice in last_line


RUNNING = """
from timerd_client import Client, FailedPrecondition

timers = Client()
timers.cancel("k")
events = timers.subscribe("c")
"""


def test_patching_beside_a_running_client_fails_its_calls_and_loops(daemon, namespace):
    calls = """
for call in lambda: timers.cancel("k"), timers.stats, lambda: next(events):
    try:
        call()
    except FailedPrecondition as error:
        print(error)
timers.close()
"""
    result = run(RUNNING + PATCH + calls, daemon, namespace)
    assert (result.returncode, result.stdout.count("patch_all() before")) == (0, 3)


def test_a_child_that_is_forked_under_gevent_can_exit(daemon, namespace):
    fork = """
import atexit, os, signal, sys
if not os.fork():
    signal.alarm(20)  # so that a hang leaves no process behind
    atexit.register(print, "shut down")
    sys.exit(7)
print(os.waitstatus_to_exitcode(os.wait()[1]), timers.cancel("k"))
"""
    assert run(PATCH + RUNNING + fork, daemon, namespace).stdout == "shut down\n7 not_found\n"
