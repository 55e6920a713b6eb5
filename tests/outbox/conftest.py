"""An application's database, of each kind, with relays and a client for it."""

import threading

import pytest
import sqlalchemy as sa

from tests.harness import PATIENCE
from timerd_client import Client, outbox


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    """That of an empty database."""
    if request.param == "sqlite":
        return sa.make_url(f"sqlite:///{tmp_path}/shop.db")
    postgres = request.getfixturevalue("postgres")
    return sa.make_url(postgres.url(postgres.new_user())).set(drivername="postgresql+psycopg")


@pytest.fixture
def engine(url):
    engine = sa.create_engine(url)
    outbox.table(sa.MetaData()).create(engine)
    yield engine
    engine.dispose()


@pytest.fixture
def client(daemon, namespace):
    with Client(daemon.address, namespace=namespace) as client:
        yield client


@pytest.fixture
def start_relay(engine):
    stop, threads = threading.Event(), []

    def start(client, engine=engine):
        relay = {"target": outbox.relay, "args": (engine, client), "kwargs": {"stop": stop}}
        threads.append(threading.Thread(**relay, daemon=True))
        threads[-1].start()
        return threads[-1]

    yield start
    stop.set()
    for thread in threads:
        thread.join(PATIENCE)
        assert not thread.is_alive()
