import sys

import pytest

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


class Wall:
    """The wall clock of a daemon that is `rigged` with this file."""

    def __init__(self, file):
        self.file = file
        self.shift(0)

    def shift(self, seconds):
        draft = self.file.with_suffix(".new")
        draft.write_text(str(seconds))
        draft.replace(self.file)


@pytest.fixture
def wall(tmp_path):
    return Wall(tmp_path / "clock")
