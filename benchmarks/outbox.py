"""Measures the outbox on SQLite and PostgreSQL: rows a second, and the time from commit to stored.

    python -m benchmarks.outbox

The daemon, `timerd relay` and PostgreSQL are each a process of their own, and all sync to disk.
"""

import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import click
import sqlalchemy as sa

from tests.harness import clean_env
from tests.helpers.postgres import Postgres
from timerd.bench.figures import number
from timerd.bench.load import HOUR_S
from timerd.bench.processes import BenchError, wait_for
from timerd.bench.receiver import percentile
from timerd.bench.subject import CALLBACK, Timerd
from timerd_client import outbox

_PAYLOAD = bytes(100)


@click.command(help=__doc__)
@click.option("--rows", type=click.IntRange(1), default=30_000, help="In the backlog.")
@click.option("--commits", type=click.IntRange(1), default=100, help="To time one by one.")
def main(rows: int, commits: int) -> None:
    with Timerd() as timerd:
        _measure("SQLite", f"sqlite:///{timerd.folder}/shop.db", timerd, rows, commits)
    with Timerd() as timerd, closing(Postgres()) as postgres:
        url = postgres.start().url().replace("postgresql:", "postgresql+psycopg:")
        _measure("PostgreSQL", url, timerd, rows, commits)


def _measure(name: str, url: str, timerd: Timerd, rows: int, commits: int) -> None:
    engine = sa.create_engine(url)
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        outbox.table(sa.MetaData()).create(connection)
    with _relaying(url, timerd):
        _commit(engine, 1)
        _wait_until_relayed(engine)
        waits_ms = []
        for _ in range(commits):
            time.sleep(random.uniform(0, 0.05))  # or each would come at one point of the polling
            _commit(engine, 1)
            waits_ms.append(_wait_until_relayed(engine) * 1000)
        began = time.perf_counter()
        _commit(engine, rows)
        writing_s = time.perf_counter() - began
        relaying_s = _wait_until_relayed(engine, 0.02)
    if timerd.client.stats().timers != 1 + commits + rows:
        raise BenchError("not every row became a timer")
    engine.dispose()
    p50, p99 = (number(percentile(sorted(waits_ms), share), "ms") for share in (0.5, 0.99))
    print(f"{name}: a backlog of {rows:,} rows is relayed at {number(rows / relaying_s, '/s')}")
    print(f"{name}: one transaction wrote them at {number(rows / writing_s, '/s')}")
    print(f"{name}: from commit to stored, p50 {p50} and p99 {p99}")


@contextmanager
def _relaying(url: str, timerd: Timerd) -> Iterator[None]:
    env = clean_env(TIMERD_ADDRESS=timerd.options["address"], TIMERD_DATABASE=url)
    with subprocess.Popen([sys.executable, "-m", "timerd", "relay"], env=env) as relay:
        try:
            yield
        finally:
            relay.kill()


def _commit(engine: sa.Engine, rows: int) -> None:
    with engine.begin() as connection:
        for _ in range(rows):
            outbox.schedule(connection, CALLBACK, after=HOUR_S, payload=_PAYLOAD)


def _wait_until_relayed(engine: sa.Engine, poll_s: float = 0.002) -> float:
    """Returns the seconds that it took. A row is deleted only once its timer is on disk."""
    began = time.perf_counter()
    with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        last = sa.text("SELECT max(id) FROM timerd_outbox")
        wait_for(lambda: connection.scalar(last) is None, "the relay", poll_s)
    return time.perf_counter() - began


if __name__ == "__main__":
    main()
