"""Calls for one timer take effect in commit order."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from tests.harness import until
from tests.outbox.support import drained, on_postgres, payloads, sql
from timerd_client import outbox
from timerd_client._outbox import DROP_TRIGGER


def put(connection, payload, id="timer"):
    outbox.schedule(connection, "jobs", after=3600, id=id, payload=payload, if_exists="replace")


def test_calls_in_one_transaction_and_in_several_keep_their_order(engine, client, start_relay):
    for number in range(10):
        with engine.begin() as connection:
            outbox.cancel(connection, "timer")
            put(connection, number)
            put(connection, number, "cancelled")
            outbox.cancel(connection, "cancelled")
    start_relay(client)
    start_relay(client)
    drained(engine)
    assert payloads(client) == {"timer": "9"}
    assert client.stats().scheduled == 20


@on_postgres
@pytest.mark.parametrize("relay_sees_each", [False, True])
@pytest.mark.parametrize("isolation", ["READ COMMITTED", "SERIALIZABLE"])
def test_the_last_to_commit_wins(engine, client, start_relay, relay_sees_each, isolation):
    isolated = engine.execution_options(isolation_level=isolation)
    if relay_sees_each:
        start_relay(client)
    with isolated.connect() as first, isolated.connect() as second, isolated.connect() as third:
        for number, connection in enumerate([first, second, third], 1):
            put(connection, number)
        for connection in third, first, second:
            connection.commit()
            if relay_sees_each:
                drained(engine)
    start_relay(client)
    drained(engine)
    assert payloads(client) == {"timer": "2"}


@on_postgres
def test_a_commit_that_waits_for_another_counts_after_it(engine, client, start_relay):
    sql(engine, "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
    sql(engine, "CREATE TABLE items (id int REFERENCES orders DEFERRABLE INITIALLY DEFERRED)")
    with ThreadPoolExecutor() as pool, engine.connect() as waiter, engine.connect() as holder:
        holder.exec_driver_sql("SELECT FROM orders FOR UPDATE")
        put(waiter, "waiter")
        waiter.exec_driver_sql("INSERT INTO items VALUES (1)")
        committed = pool.submit(waiter.commit)
        until(lambda: sql(engine, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        put(holder, "holder")
        holder.commit()
        committed.result()
    start_relay(client)
    drained(engine)
    assert payloads(client) == {"timer": "waiter"}


@on_postgres
def test_each_transaction_has_one_position(engine):
    with engine.connect() as connection:
        for _ in range(2):
            for id in "abc":
                outbox.cancel(connection, id)
            connection.commit()
    assert sql(engine, "SELECT count(*) FROM timerd_outbox GROUP BY position") == [(3,), (3,)]


@on_postgres
def test_a_relay_adds_a_missing_trigger_if_it_may(
    url, engine, postgres, client, start_relay, caplog
):
    sql(engine, DROP_TRIGGER)
    user = postgres.new_user()
    sql(engine, f"GRANT USAGE ON SCHEMA {url.username} TO {user}")
    sql(engine, f"GRANT SELECT, INSERT, UPDATE, DELETE ON timerd_outbox TO {user}")
    sql(engine, f"GRANT USAGE ON timerd_outbox_id_seq TO {user}")
    as_user = url.set(username=user, query={"options": f"-csearch_path={url.username}"})
    guest = sa.create_engine(as_user, poolclass=sa.NullPool)
    start_relay(client, guest)
    until(lambda: "lacks the trigger" in caplog.text)
    start_relay(client)
    until(lambda: sql(engine, "SELECT 1 FROM pg_trigger WHERE tgrelid = 'timerd_outbox'::regclass"))
    with guest.begin() as connection:
        put(connection, "guest")
    drained(engine)
    assert payloads(client) == {"timer": "guest"}
