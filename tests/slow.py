"""A pytest plugin that marks the tests which slow.txt lists."""

from pathlib import Path

import pytest

_TEXT = Path(__file__).with_suffix(".txt").read_text()
_LINES = [line for line in _TEXT.splitlines() if line and not line.startswith("#")]
SLOW = tuple(line for line in _LINES if not line.startswith("!"))
MAIN_CASES = tuple(line[1:] for line in _LINES if line.startswith("!"))


def pytest_itemcollected(item):
    if item.nodeid.startswith(SLOW) and not item.nodeid.startswith(MAIN_CASES):
        item.add_marker(pytest.mark.slow)
