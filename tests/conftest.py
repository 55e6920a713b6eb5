"""Fixtures for every folder: daemons, a namespace, stubs, webhook receivers and PostgreSQL."""

import gc
import itertools
import os
import signal
from contextlib import closing

import pytest
from hypothesis import settings

from tests.harness import Daemon
from tests.helpers.cluster import Cluster
from tests.helpers.grpc_calls import Calls
from tests.helpers.postgres import Postgres
from tests.helpers.webhook_receiver import Receiver

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No test calls a public server, and a daemon spends a sixth of its start reading their authorities.
os.environ["SSL_CERT_FILE"] = os.devnull

# A shell has its background jobs ignore SIGINT, which the processes of tests would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

_names = itertools.count()


def pytest_collection_finish():
    gc.freeze()  # so that no collection walks all the modules and tests again


@pytest.fixture
def start_daemon(tmp_path):
    """Starts daemons of the test's own: `start_daemon("--manual-clock")`."""
    daemons = []

    def start(*flags, data=None, wait=True, **options):
        daemons.append(Daemon(data or tmp_path / f"data-{len(daemons)}", *flags, **options))
        return daemons[-1].start(wait)

    yield start
    for daemon in daemons:
        daemon.close()


def _shared(tmp_path_factory, *flags):
    daemon = Daemon(tmp_path_factory.mktemp("data"), "--webhook-allow", "127.0.0.1", *flags)
    try:
        yield daemon.start()
    finally:
        daemon.close()


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """A durable daemon that tests share, each in its own `namespace`."""
    yield from _shared(tmp_path_factory)


@pytest.fixture(scope="session")
def manual_daemon(tmp_path_factory):
    """Like `daemon`, on a manual clock."""
    yield from _shared(tmp_path_factory, "--manual-clock")


@pytest.fixture
def namespace():
    return f"test-{next(_names)}"


@pytest.fixture
def calls(daemon, namespace):
    return Calls(daemon, namespace)


@pytest.fixture
def start_receiver():
    receivers = []

    def start(*args, **options):
        receivers.append(Receiver(*args, **options))
        return receivers[-1]

    yield start
    for receiver in receivers:
        receiver.close()


@pytest.fixture
def receiver(start_receiver):
    return start_receiver()


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server.start()


@pytest.fixture
def cluster(postgres):
    """A cluster with tables of its own, and no nodes yet."""
    with closing(Cluster(postgres)) as cluster:
        yield cluster
