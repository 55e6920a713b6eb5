"""Fixtures: series drivers on daemons with a manual clock."""

import pytest

from tests.api.series.driver import SeriesDriver
from tests.harness import Daemon


@pytest.fixture(scope="session")
def series_daemon(tmp_path_factory):
    """Not `manual_daemon`, whose other users would be hurt by jumps of 50 years."""
    daemon = Daemon(tmp_path_factory.mktemp("data"), "--manual-clock")
    try:
        yield daemon.start()
    finally:
        daemon.close()


@pytest.fixture
def unsubscribed(series_daemon, namespace):
    """A driver with no subscriber yet."""
    driver = SeriesDriver(series_daemon, namespace)
    yield driver
    driver.close()


@pytest.fixture
def driver(unsubscribed):
    unsubscribed.subscribe()
    return unsubscribed


@pytest.fixture
def start_driver(start_daemon):
    """A driver on a daemon of its own, which can `crash`."""

    def start(instant="2027-01-01T00:00:00Z"):
        driver = SeriesDriver(start_daemon("--manual-clock", "--clock-start", instant))
        driver.subscribe()
        return driver

    return start
