"""The list of slow tests keeps up with renames, so that no main case drops out of `make test`."""

import subprocess
import sys

import pytest

from tests.helpers.docs import ROOT
from tests.slow import MAIN_CASES, SLOW


@pytest.mark.skipif(sys.platform != "linux", reason="the fault tests are collected only on Linux")
def test_each_line_names_a_test():
    lines = [*SLOW, *MAIN_CASES]
    paths = {line.partition("::")[0] for line in lines}
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", *paths]
    ids = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert [line for line in lines if not any(it.startswith(line) for it in ids)] == []
