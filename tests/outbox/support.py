"""What the tests of the outbox share."""

import pytest

from tests.harness import until

on_postgres = pytest.mark.parametrize("url", ["postgresql"], indirect=True)
on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def sql(engine, statement):
    with engine.begin() as connection:
        result = connection.exec_driver_sql(statement)
        return [tuple(row) for row in result] if result.returns_rows else None


def pending(engine):
    query = "SELECT timer_id FROM timerd_outbox WHERE error IS NULL ORDER BY id"
    return [id for (id,) in sql(engine, query)]


def set_aside(engine):
    return dict(sql(engine, "SELECT timer_id, error FROM timerd_outbox WHERE error IS NOT NULL"))


def drained(engine):
    until(lambda: not pending(engine), "an empty outbox")


def payloads(client):
    return {timer.id: timer.payload.decode() for timer in client.list()}
