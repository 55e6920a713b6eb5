import subprocess
import sys

import pytest

from tests.simulation.plants import PLANTS


def simulate(*arguments):
    command = [sys.executable, "-m", "tests.simulation", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_every_promise_holds_under_random_faults():
    result = simulate("--seeds", "15")
    assert result.returncode == 0, result.stderr
    assert "30,000 operations" in result.stdout


def test_a_seed_gives_the_same_run_each_time():
    assert simulate("--seed", "77").stdout == simulate("--seed", "77").stdout != ""


@pytest.mark.parametrize("fault", PLANTS)
def test_the_checker_catches_a_planted_fault_and_names_the_seed(fault):
    result = simulate("--seeds", "40", "--plant", fault)
    assert "tests.simulation.model.Broken" in result.stderr
    assert "To repeat it: python -m tests.simulation --seed" in result.stderr
