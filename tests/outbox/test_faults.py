"""Relays and daemons that die, freeze, fill up or refuse."""

import random
import subprocess
import threading
from contextlib import ExitStack

import pytest
import sqlalchemy as sa

from tests.harness import PATIENCE, TIMERD, clean_env, until
from tests.outbox.support import (
    drained,
    on_postgres,
    on_sqlite,
    payloads,
    pending,
    set_aside,
    sql,
)
from timerd_client import Client, ResourceExhausted, outbox


def test_killing_relays_and_the_daemon_loses_and_repeats_nothing(url, engine, start_daemon):
    rng, daemon = random.Random(1), start_daemon()
    fired, waiting = set(), {}
    database = url.render_as_string(hide_password=False)
    env = clean_env(TIMERD_ADDRESS=daemon.address, TIMERD_DATABASE=database)
    with ExitStack() as cleanup:

        def start_relay():
            process = cleanup.enter_context(subprocess.Popen([*TIMERD, "relay"], env=env))
            cleanup.callback(process.kill)
            return process

        client = cleanup.enter_context(Client(daemon.address))
        relays = [start_relay(), start_relay()]
        for round in range(4):
            with engine.connect() as connection:
                for number in range(40):
                    commits = rng.random() < 0.8
                    # With "replace", a row that took effect twice would be in the history.
                    id = outbox.schedule(connection, "now", after=0, if_exists="replace")
                    timer, payload = f"t{rng.randrange(3)}", f"{round}.{number}"
                    outbox.cancel(connection, timer)
                    outbox.schedule(connection, "later", after=3600, id=timer, payload=payload)
                    (connection.commit if commits else connection.rollback)()
                    if commits:
                        fired.add(id)
                        waiting[timer] = payload
            # Part of the way through the rows, of which the relays have deleted none or some.
            stored = len(fired) - rng.randrange(20)
            until(lambda stored=stored: client.stats().timers >= stored)
            victim = rng.randrange(2)
            relays[victim].kill()
            relays[victim] = start_relay()
            if round % 2:
                daemon.restart()
        drained(engine)
        assert not set_aside(engine)
        assert payloads(client) == waiting | dict.fromkeys(fired, "")
        assert not list(client.list_history(callback="now"))


def test_a_frozen_relay_holds_up_no_other_and_repeats_nothing(url, engine, client, start_relay):
    frozen, thaw, deleted = threading.Event(), threading.Event(), threading.Event()
    slow = sa.create_engine(url, poolclass=sa.NullPool)

    @sa.event.listens_for(slow, "commit")
    def freeze_after_reading(connection):
        if "ORDER BY" in connection.info["last"] and not frozen.is_set():
            frozen.set()
            thaw.wait(PATIENCE)
        elif "DELETE" in connection.info["last"]:
            deleted.set()

    @sa.event.listens_for(slow, "before_cursor_execute")
    def note(connection, cursor, statement, *_):
        connection.info["last"] = statement

    with engine.begin() as connection:
        outbox.schedule(connection, "jobs", after=0, id="once")
    start_relay(client, slow)
    assert frozen.wait(PATIENCE)
    start_relay(client)
    drained(engine)
    with client.subscribe("jobs") as events:
        next(events).ack()
    until(lambda: not payloads(client))
    thaw.set()
    assert deleted.wait(PATIENCE)
    assert client.stats().scheduled == 1


@on_sqlite
def test_a_row_that_is_sent_again_days_later_does_not_fire_again(engine, start_daemon, start_relay):
    daemon = start_daemon("--manual-clock")
    with engine.begin() as connection:
        outbox.schedule(connection, "jobs", after=0, id="once")
    sql(engine, "CREATE TABLE copy AS SELECT * FROM timerd_outbox")
    with Client(daemon.address) as client:
        start_relay(client)
        drained(engine)
        client.advance_clock(6 * 86_400)
        with client.subscribe("jobs") as events:
            next(events).ack()
        until(lambda: not payloads(client))
        daemon.restart()
        sql(engine, "INSERT INTO timerd_outbox SELECT * FROM copy")
        drained(engine)
        assert not payloads(client) and not set_aside(engine)


@on_sqlite
def test_rows_wait_for_a_daemon_that_is_down_or_refuses_the_token(
    engine, start_daemon, start_relay, tmp_path, caplog
):
    tokens, token = tmp_path / "tokens", "the-token-of-the-relay"
    tokens.write_text("the-token-of-another admin *\n")
    daemon = start_daemon("--tokens-file", tokens)
    daemon.kill()
    with engine.begin() as connection:
        for _ in range(1100):
            outbox.cancel(connection, "barred", namespace="tenant")
        outbox.schedule(connection, "jobs", after=3600, id="own")
    with Client(daemon.address, token=token, fail_fast=True) as client:
        start_relay(client)
        until(lambda: "no answer from timerd" in caplog.text)
        daemon.start()
        until(lambda: "token" in caplog.text)
        tokens.write_text(f"{token} write default\n")
        until(lambda: "own" not in pending(engine))
        assert len(pending(engine)) == 1100
        sql(engine, "DELETE FROM timerd_outbox WHERE id > 1")
        tokens.write_text(f"{token} write *\n")
        drained(engine)
    assert not set_aside(engine)


def test_rows_wait_for_a_full_daemon_and_others_make_room(engine, start_daemon, start_relay):
    large = bytes(200_000)
    with Client(start_daemon("--memory", "--max-memory", "4MiB").address) as client:
        with pytest.raises(ResourceExhausted):
            for number in range(100):
                client.schedule("jobs", after=3600, id=f"old-{number}", payload=large)
        with engine.begin() as connection:
            outbox.schedule(connection, "jobs", after=3600, id="cancelled", payload=large)
            outbox.cancel(connection, "cancelled")
            outbox.schedule(connection, "jobs", after=3600, id="kept", payload=large)
            for old in range(number):
                outbox.cancel(connection, f"old-{old}")
        start_relay(client)
        drained(engine)
        assert payloads(client).keys() == {"kept"} and not set_aside(engine)


@on_postgres
def test_a_relay_outlasts_its_database_connection(url, engine, client, start_relay):
    named = url.set(query={"application_name": url.username})
    start_relay(client, sa.create_engine(named))
    end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = user"
    until(lambda: sql(engine, end))
    with engine.begin() as connection:
        outbox.cancel(connection, "id")
    drained(engine)
