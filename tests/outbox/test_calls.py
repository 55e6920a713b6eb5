"""What the calls write, and what becomes of it."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from tests.harness import until
from tests.outbox.support import drained, on_sqlite, payloads, pending, set_aside, sql
from timerd_client import AsyncClient, InvalidArgument, outbox

HOUR = timedelta(hours=1)


def test_a_timer_exists_if_and_only_if_its_transaction_committed(engine, client, start_relay):
    start_relay(client)
    with Session(engine) as session:
        outbox.schedule(session, "jobs", after=HOUR, id="rolled back")
        session.rollback()
        id = outbox.schedule(session, "jobs", after=HOUR, payload={"n": 1}, labels={"user": "42"})
        savepoint = session.begin_nested()
        outbox.cancel(session, id)
        savepoint.rollback()
        outbox.schedule(session, "jobs", after=HOUR, id="it's ?; %s :é", payload="text")
        session.commit()
    drained(engine)
    assert payloads(client) == {id: '{"n":1}', "it's ?; %s :é": "text"}
    assert client.get(id).labels == {"user": "42"}


async def test_async_sessions_connections_and_engines(url, engine, daemon, namespace, client):
    driver = "sqlite+aiosqlite" if url.drivername == "sqlite" else "postgresql+asyncpg"
    async_engine = create_async_engine(url.set(drivername=driver))
    at = datetime.now(UTC) + 5 * HOUR
    async with AsyncSession(async_engine) as session, session.begin():
        id = await outbox.schedule(session, "jobs", after=HOUR)
        await outbox.schedule(session, "jobs", after=HOUR, id="gone")
    async with async_engine.begin() as connection:
        await outbox.reschedule(connection, id, at=at)
        await outbox.cancel(connection, "gone")
    async with AsyncClient(daemon.address, namespace=namespace) as timers:
        relay = asyncio.create_task(outbox.relay(async_engine, timers))
        await asyncio.to_thread(drained, engine)
        relay.cancel()
        with pytest.raises(asyncio.CancelledError):
            await relay
    await async_engine.dispose()
    assert [(timer.id, timer.deadline) for timer in client.list()] == [(id, at)]


@on_sqlite
def test_after_counts_from_the_call(engine, client, start_relay):
    client.schedule("jobs", after=5 * HOUR, id="moved")
    before = datetime.now(UTC)
    with engine.begin() as connection:
        outbox.schedule(connection, "jobs", after=HOUR, id="once", if_exists="replace")
        outbox.schedule(connection, "jobs", after=HOUR, every=HOUR, id="series")
        outbox.reschedule(connection, "moved", after=HOUR)
    after = datetime.now(UTC)
    start_relay(client)
    drained(engine)
    assert [before <= timer.deadline - HOUR <= after for timer in client.list()] == [True] * 3


@on_sqlite
def test_a_series_that_is_declared_again_keeps_its_phase(engine, client, start_relay):
    start_relay(client)
    seen = []
    for payload in "old", "new":
        with engine.begin() as connection:
            series = {"after": HOUR, "every": HOUR, "id": "series", "if_exists": "replace"}
            outbox.schedule(connection, "jobs", payload=payload, **series)
        drained(engine)
        seen.append(client.get("series"))
    assert seen[1] == seen[0]._replace(payload=b"new")


@on_sqlite
@pytest.mark.parametrize(
    ("call", "first", "options", "message"),
    [
        (outbox.schedule, "jobs", {}, "say when"),
        (outbox.schedule, "my jobs", {"after": 1}, "callback must be"),
        (outbox.schedule, "jobs", {"at": datetime.fromisoformat("2030-01-01")}, "naive"),
        (outbox.schedule, "jobs", {"at": datetime.max.replace(tzinfo=UTC)}, "100 years"),
        (outbox.schedule, "jobs", {"after": timedelta(days=3_000_000)}, "100 years"),
        (outbox.schedule, "jobs", {"after": 1, "payload": object()}, "payload"),
        (outbox.schedule, "jobs", {"after": 1, "namespace": "a/b"}, "namespace"),
        (outbox.schedule, "jobs", {"after": 1, "request_id": "mine"}, "request_id"),
        (outbox.schedule, "jobs", {"after": 1, "evry": 1}, "evry is not an option"),
        (outbox.reschedule, "id", {}, "exactly one"),
        (outbox.cancel, "", {}, "id is required"),
        (outbox.cancel, 7, {}, "must be text"),
        (outbox.cancel, "a\0", {}, "NUL"),
    ],
)
def test_bad_input_fails_at_the_call(engine, call, first, options, message):
    with engine.begin() as connection:
        with pytest.raises(InvalidArgument, match=message):
            call(connection, first, **options)
        outbox.cancel(connection, "good")
    assert pending(engine) == ["good"]


@on_sqlite
def test_an_engine_and_a_session_cannot_stand_in_for_each_other(engine, client):
    with pytest.raises(InvalidArgument, match="not Engine"):
        outbox.cancel(engine, "id")
    with pytest.raises(InvalidArgument, match="not Session"):
        outbox.relay(Session(engine), client)


def test_rows_can_name_a_namespace(engine, client, namespace, start_relay):
    with engine.begin() as connection:
        for payload, name in enumerate([None, namespace, None, f"{namespace}-other"]):
            timer = {"id": "same", "if_exists": "replace", "payload": payload, "namespace": name}
            outbox.schedule(connection, "jobs", after=HOUR, **timer)
    start_relay(client)
    drained(engine)
    assert payloads(client) == {"same": "2"}
    assert payloads(client.in_namespace(f"{namespace}-other")) == {"same": "3"}


@on_sqlite
def test_a_timer_carries_the_trace_of_the_call(engine, client, start_relay):
    trace = pytest.importorskip("opentelemetry.trace")
    span = trace.NonRecordingSpan(trace.SpanContext(0xABC, 1, is_remote=False))
    with trace.use_span(span), engine.begin() as connection:
        outbox.schedule(connection, "jobs", after=0)
    start_relay(client)
    with client.subscribe("jobs") as events:
        assert next(events).headers["traceparent"].startswith(f"00-{0xABC:032x}-")


def test_large_rows_are_spread_over_batches(engine, client, start_relay):
    with engine.begin() as connection:
        for _ in range(20):
            outbox.schedule(connection, "jobs", after=HOUR, payload=bytes(256 * 1024))
    start_relay(client)
    drained(engine)
    assert client.stats().timers == 20


def test_a_refused_row_is_set_aside_and_can_be_retried(engine, client, start_relay):
    client.schedule("jobs", after=HOUR, id="taken", payload="old")
    with engine.begin() as connection:
        outbox.schedule(connection, "jobs", after=HOUR, id="taken", payload="new")
        outbox.schedule(connection, "jobs", cron="not cron", id="cron")
        outbox.reschedule(connection, "missing", after=HOUR)
        outbox.cancel(connection, "damaged")
        outbox.cancel(connection, "taken")
        outbox.schedule(connection, "jobs", after=HOUR, id="good")
    sql(engine, "UPDATE timerd_outbox SET kind = 'other' WHERE timer_id = 'damaged'")
    start_relay(client)
    drained(engine)
    assert {id: error.partition(":")[0] for id, error in set_aside(engine).items()} == {
        "taken": "ALREADY_EXISTS",
        "cron": "INVALID_ARGUMENT",
        "missing": "NOT_FOUND",
        "damaged": "INVALID_ARGUMENT",
    }
    assert payloads(client) == {"good": ""}
    sql(engine, "UPDATE timerd_outbox SET error = NULL")
    drained(engine)
    assert payloads(client) == {"good": "", "taken": "new"}
    assert set_aside(engine).keys() == {"cron", "missing", "damaged"}


@on_sqlite
def test_a_relay_waits_for_its_table_and_ends_with_its_client(engine, client, start_relay, caplog):
    table = outbox.table(sa.MetaData(schema="ignored"))
    table.drop(engine)
    relay = start_relay(client)
    until(lambda: "no such table: timerd_outbox" in caplog.text)
    table.create(engine)
    with engine.begin() as connection:
        outbox.cancel(connection, "id")
    drained(engine)
    client.close()
    until(lambda: not relay.is_alive())


@on_sqlite
def test_a_relay_refuses_a_database_whose_order_it_cannot_keep(engine, client):
    engine.dialect.name = "mysql"
    with pytest.raises(InvalidArgument, match="not on mysql"):
        outbox.relay(engine, client)
