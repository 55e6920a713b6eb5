"""Fixtures for the fault tests, which run on Linux only."""

import sys

import pytest

from tests.helpers.instrumented import WallClock

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture
def wall(tmp_path):
    return WallClock(tmp_path / "clock")
