"""Fixtures: a PostgreSQL server, and a cluster on it."""

from contextlib import closing

import pytest

from tests.cluster.nodes import Cluster
from tests.helpers.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server.start()


@pytest.fixture
def cluster(postgres):
    """With tables of its own, and no nodes yet."""
    with closing(Cluster(postgres)) as cluster:
        yield cluster
