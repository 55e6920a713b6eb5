"""Traces from `schedule` to handlers and webhooks, with the OpenTelemetry SDK."""

import asyncio
import json
import re
import threading

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.instrumentation.grpc import GrpcInstrumentorClient
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sqlalchemy import MetaData
from sqlalchemy.ext.asyncio import create_async_engine

from tests.harness import PATIENCE
from tests.helpers.docs import blocks
from timerd_client import AsyncClient, Client, GiveUp, NewTimer, Retry, Webhook, outbox
from timerd_client._rows import schedule_request

GIVEN = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


class Tracing:
    def __init__(self):
        self.provider, self._exporter = TracerProvider(), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def spans(self, name="process c"):
        return [span for span in self._exporter.get_finished_spans() if span.name == name]


@pytest.fixture
def tracing(monkeypatch):
    tracing = Tracing()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: tracing.provider)
    return tracing


def traceparent(span):
    it = span.get_span_context()
    return f"00-{it.trace_id:032x}-{it.span_id:016x}-{it.trace_flags:02x}"


def ids(span_context):
    return span_context.trace_id, span_context.span_id


def handle(timers, count, handler=id):
    done, events = threading.Event(), []

    def counted(event):
        events.append(event)
        if len(events) == count:
            done.set()
        return handler(event)

    timers.consume({"c": counted}, stop=done)
    return events


@pytest.mark.parametrize("kind", ["plain", "coroutine", "returns an awaitable"])
def test_a_handler_runs_in_the_trace_that_scheduled(tracing, timers, direct, namespace, kind):
    done = threading.Event()

    def plain(event):
        with tracing.span("work"):
            done.set()

    async def coroutine(event):
        await asyncio.sleep(0)
        plain(event)

    with tracing.span("request") as request:
        direct.schedule("c", after=0, id="t")
    handler = {"plain": plain, "coroutine": coroutine}.get(kind, lambda event: coroutine(event))
    with tracing.span("worker"):
        timers.consume({"c": handler}, stop=done)

    [span], [work] = tracing.spans(), tracing.spans("work")
    assert (ids(span.parent), ids(work.parent)) == (ids(request.context), ids(span.context))
    assert (span.kind, span.status.is_ok) == (trace.SpanKind.CONSUMER, True)
    assert dict(span.attributes) == {
        "messaging.system": "timerd",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": "c",
        "messaging.message.id": direct.history("t").entries[0].event_id,
        "timerd.namespace": namespace,
        "timerd.timer.id": "t",
        "timerd.attempt": 1,
    }


def test_each_form_of_schedule_passes_its_own_trace_on(tracing, daemon, direct, namespace):
    wanted = {}

    def span(id):
        wanted[id] = tracing.provider.get_tracer("test").start_span(id)
        return trace.use_span(wanted[id])

    async def main():
        async with AsyncClient(daemon.address, namespace=namespace) as timers:

            async def one(id):
                with span(id):
                    await timers.schedule("c", after=0, id=id)

            await asyncio.gather(*(one(f"task-{n}") for n in range(20)))
            with span("async many"):
                await timers.schedule_many([NewTimer("c", after=0, id="async many")])

    asyncio.run(main())
    with span("many"):
        direct.schedule_many([NewTimer("c", after=0, id="many", key="k", headers={"a": "b"})])
    with span("named"):
        direct.schedule("c", after=0, id="named", request_id="r", payload={})
    with span("message"):
        direct.call("Schedule", schedule_request(NewTimer("c", after=0, id="message")))
    got = {event.timer_id: event.headers["traceparent"] for event in handle(direct, len(wanted))}
    assert got == {id: traceparent(span) for id, span in wanted.items()}


def test_the_callers_headers_come_first(tracing, direct):
    full = {"a": "x" * 8150}
    with tracing.span("request"):
        for headers in {"TraceParent": GIVEN}, {"traceparent": "nonsense"}, full:
            direct.schedule("c", after=0, headers=headers)
        events = handle(direct, 3)
    assert [e.headers for e in events] == [
        {"TraceParent": GIVEN},
        {"traceparent": "nonsense"},
        full,
    ]
    given, *others = tracing.spans()
    assert f"{given.parent.span_id:x}" in GIVEN
    assert [span.parent for span in others] == [None, None]


def test_failures_are_recorded(tracing, timers):
    def fail(event):
        if event.attempt == 1:
            raise Retry("busy", after=0)
        if event.attempt == 2:
            return event.fail("not yet", retry_after=0)
        raise KeyError("cart") if event.attempt == 3 else GiveUp("never")

    timers.schedule("c", after=0, retry={"min_backoff": 0.001})
    handle(timers, 4, fail)
    assert [
        (span.attributes["error.type"], span.status.description, len(span.events))
        for span in tracing.spans()
    ] == [
        ("Retry", "busy", 1),
        ("_OTHER", "not yet", 0),
        ("KeyError", "KeyError: 'cart'", 1),
        ("GiveUp", "never", 1),
    ]
    assert len(list(timers.list_dead_letters())) == 1


def test_a_loop_can_have_spans_too(tracing, direct):
    with tracing.span("request") as request:
        direct.schedule("c", after=0, id="t")
    with next(direct.subscribe("c", idle_timeout=PATIENCE)).traced() as event:
        assert trace.get_current_span().attributes["timerd.timer.id"] == event.timer_id
    assert ids(tracing.spans()[0].parent) == ids(request.context)
    assert direct.history("t").entries[0].outcome == "delivered"


def test_each_run_of_a_series_starts_a_trace_with_a_link(tracing, manual, manual_daemon, namespace):
    def give_up(event):
        raise GiveUp

    with Client(manual_daemon.address, namespace=namespace) as timers:
        with tracing.span("first start"):
            first = timers.schedule("c", every=60, id="s")
        timers.advance_clock(30)
        with tracing.span("second start") as request:
            again = timers.schedule("c", every=60, id="s", if_exists="replace")
    assert again.deadline == first.deadline
    for handler in id, give_up:
        manual.advance_clock(60)
        handle(manual, 1, handler)
    manual.retry_dead_letters(all=True)
    handle(manual, 1)
    spans = tracing.spans()
    assert len({span.context.trace_id for span in [request, *spans]}) == 4
    assert [[ids(link.context) for link in span.links] for span in spans] == [
        [ids(request.context)]
    ] * 3


def test_apply_under_a_new_trace_changes_nothing(tracing, direct):
    for _ in range(2):
        with tracing.span("start"):
            applied = direct.apply("app", [NewTimer("c", every=60, id="s")])
    assert applied.unchanged == ["s"]


@pytest.mark.parametrize("registered", [False, True])
def test_webhooks_get_the_trace_and_no_baggage(tracing, direct, receiver, registered):
    direct.register_callback("hook", receiver.url)
    target = "hook" if registered else Webhook(receiver.url)
    state = trace.TraceState([("vendor", "7")])
    caller = trace.NonRecordingSpan(trace.SpanContext(1, 2, True, trace.TraceFlags(1), state))
    token = context.attach(baggage.set_baggage("user", "42", trace.set_span_in_context(caller)))
    with tracing.span("request") as request:
        direct.schedule(target, after=0)
        once = receiver.next().headers
        direct.schedule(target, after=0, every=3600, max_runs=1)
        run = receiver.next().headers
    context.detach(token)
    names = "traceparent", "tracestate", "timerd-link", "baggage"
    assert [once[name] for name in names] == [traceparent(request), "vendor=7", None, None]
    assert [run[name] for name in names] == [None, None, traceparent(request), None]


def test_through_a_restart_and_beside_grpc_instrumentation(tracing, start_daemon, caplog):
    daemon, requests = start_daemon(), []
    GrpcInstrumentorClient().instrument()
    try:
        with Client(daemon.address, timeout=PATIENCE) as timers:
            for _ in range(3):
                with tracing.span("request") as request:
                    timers.schedule("c", after=0)
                requests.append(ids(request.context))
            timers.schedule("c", after=0)
            daemon.restart()
            handle(timers, 4, lambda event: timers.stats())
    finally:
        GrpcInstrumentorClient().uninstrument()
    spans = tracing.spans()
    assert [span.parent and ids(span.parent) for span in spans] == [*requests, None]
    calls = {ids(span.parent) for span in tracing.spans("/timerd.v1.TimerService/Stats")}
    assert calls == {ids(span.context) for span in spans}
    assert [record for record in caplog.records if record.name.startswith("opentelemetry")] == []


@pytest.mark.parametrize("imports", ["", "import opentelemetry.trace"])
def test_nothing_is_imported_or_added_unless_it_is_set_up(python, imports):
    process = python(f"""{imports}
import sys, threading
from timerd_client import Client
done = threading.Event()
with Client() as timers:
    timers.schedule("c", after=0)
    timers.consume({{"c": lambda e: (print(e.headers, e.traced() is e), done.set())}}, stop=done)
print("opentelemetry" in sys.modules)
""")
    assert process.communicate(timeout=PATIENCE)[0] == f"{{}} True\n{bool(imports)}\n"


def test_the_manual(python, daemon):
    [example] = blocks("docs/tracing.md", "python")
    output = python(example.replace("localhost:50051", daemon.address)).communicate(None, PATIENCE)
    spans = [json.loads(text) for text in re.findall(r"^{.*?^}", output[0], re.M | re.S)]
    assert [span["name"] for span in spans] == ["checkout", "release stock", "process carts"]
    assert len({span["context"]["trace_id"] for span in spans}) == 1


def test_a_call_that_is_repeated_in_another_trace_is_the_same_call(tracing, direct):
    once = {"after": 0, "request_id": "r", "dedupe_for": 3600}
    with tracing.span("first try") as request:
        first = direct.schedule("c", **once)
    with tracing.span("second try"):
        assert direct.schedule("c", **once) == first
    assert direct.schedule("c", **once) == first
    assert handle(direct, 1)[0].headers == {"traceparent": traceparent(request)}


async def test_the_test_server_runs_handlers_in_their_traces(tracing, timerd_server):
    def plain(event):
        tracing.provider.get_tracer("test").start_span("work").end()

    async def coroutine(event):
        plain(event)

    timers, requests = timerd_server.client(), []
    for after in 1, 2, 3, 4:
        with tracing.span("request") as request:
            timers.schedule("c", after=after)
        requests.append(request.context.span_id)
    timerd_server.run({"c": plain}, 1)
    timerd_server.run({"c": coroutine}, 2)
    await timerd_server.run_async({"c": coroutine}, 1)
    assert [span.parent.span_id for span in tracing.spans()] == requests
    handled = [span.context.span_id for span in tracing.spans()]
    assert [span.parent.span_id for span in tracing.spans("work")] == handled


async def test_one_trace_runs_through_the_outbox_and_its_handlers(tracing, timerd_server, tmp_path):
    engine, timers = (
        create_async_engine(f"sqlite+aiosqlite:///{tmp_path}/db"),
        timerd_server.client(),
    )

    async def send(_=None):
        async with engine.begin() as connection:
            await outbox.schedule(connection, "c", after=3600)
        with tracing.span("relay", context.Context()):
            await outbox.relay(engine, timers, until_empty=True)

    async with engine.begin() as connection:
        await connection.run_sync(outbox.table(MetaData()).create)
    with tracing.span("request") as request:
        await send()
    await timerd_server.run_async({"c": send}, 2 * 3600)
    await engine.dispose()
    first, second = tracing.spans()
    assert ids(first.parent) == ids(request.context)
    assert ids(second.parent) == ids(first.context)
