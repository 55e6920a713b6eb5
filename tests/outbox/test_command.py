"""`timerd relay`, and the examples of the manual."""

import subprocess
import sys

import pytest
import sqlalchemy as sa

from tests.cli.shell import Shell
from tests.client.support import run_examples
from tests.harness import PATIENCE, clean_env
from tests.helpers.docs import blocks
from tests.helpers.ports import free_port
from tests.outbox.support import drained, on_postgres, on_sqlite, payloads, pending, set_aside, sql
from timerd_client import Client, Unavailable, outbox


@pytest.fixture
def cli(daemon, namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell(daemon.address, namespace)


def test_the_examples_of_the_manual(cli, client):
    program = [sys.executable, "-W", "error", "-c", "\n".join(blocks("docs/outbox.md", "python"))]
    printed = subprocess.check_output(program, env=clean_env(**cli.env), timeout=PATIENCE)
    assert printed == b"{'order': 7}\nAda\n"

    [command] = blocks("docs/outbox.md", "sh")
    show, retry, give_up = blocks("docs/outbox.md", "sql")
    engine = sa.create_engine("sqlite:///shop.db", poolclass=sa.NullPool)
    with engine.begin() as connection:
        outbox.reschedule(connection, "order-7", after=3600)
        outbox.reschedule(connection, "order-8", after=3600)
    with cli.child(command.removeprefix("timerd ")) as relay:
        drained(engine)
        assert [row[2:4] for row in sql(engine, show)] == [
            ("order-7", "reschedule"),
            ("order-8", "reschedule"),
        ]
        client.schedule("unpaid", after=60, id="order-7")
        sql(engine, retry)
        drained(engine)
        assert set_aside(engine).keys() == {"order-8"}
        sql(engine, give_up)
        assert not set_aside(engine)
        relay.terminate()
        assert relay.wait(PATIENCE) == 0
        assert "is set aside: " in relay.stderr.read()


def test_the_manual_on_tests(timerd_server, engine):
    imports = "from datetime import timedelta\nfrom timerd_client import outbox\n"
    names = run_examples(imports + blocks("docs/outbox.md", "python")[-1])
    names["test_a_reminder_follows_after_a_day"](timerd_server, engine)


@on_sqlite
def test_until_empty_raises_what_keeps_a_row_waiting(engine):
    with engine.begin() as connection:
        outbox.cancel(connection, "timer")
    nobody = Client(f"127.0.0.1:{free_port()}", fail_fast=True)
    with nobody, pytest.raises(Unavailable):
        outbox.relay(engine, nobody, until_empty=True)
    assert pending(engine) == ["timer"]


@on_postgres
@pytest.mark.parametrize("scheme", ["postgres", "postgresql+asyncpg"])
def test_urls_of_postgresql(cli, url, engine, client, scheme):
    with engine.begin() as connection:
        outbox.schedule(connection, "jobs", after=3600, id="timer")
    database = url.set(drivername=scheme)
    with cli.child(f"relay --database {database.render_as_string(hide_password=False)}") as relay:
        drained(engine)
        relay.terminate()
        assert relay.wait(PATIENCE) == 0
    assert payloads(client) == {"timer": ""}
    wrong = database.set(password="hunter2").render_as_string(hide_password=False)
    error = cli.fails("relay --database", wrong)
    assert "password authentication failed" in error and "hunter2" not in error


@pytest.mark.parametrize(
    ("database", "message"),
    [
        ("shop.db", "must be a URL"),
        ("postgresql://shop:hunter2@x@127.0.0.1/shop", "percent-encoded"),
        ("postgresql://shop:x@127.0.0.1:1/hunter2@127.0.0.1/shop", "percent-encoded"),
        ("sqlite:///missing.db", "there is no file"),
        ("sqlite:///empty.db", "no such table: timerd_outbox"),
        ("nothing://", "nothing"),
    ],
)
def test_a_database_that_cannot_be_used_is_named_at_once(cli, tmp_path, database, message):
    (tmp_path / "empty.db").touch()
    error = cli.fails("relay --database", database)
    assert message in error and "hunter2" not in error
