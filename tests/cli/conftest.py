import time

import pytest

from tests.cli.shell import Shell


@pytest.fixture
def cli(daemon, namespace):
    return Shell(daemon.address, namespace)


@pytest.fixture
def manual_cli(manual_daemon, namespace):
    return Shell(manual_daemon.address, namespace)


@pytest.fixture
def in_berlin():
    """Makes Europe/Berlin the local zone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")  # needs no zone files
        time.tzset()
        yield
    time.tzset()
