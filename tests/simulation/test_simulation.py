import subprocess
import sys

import pytest

from tests.simulation.plants import PLANTS

# Where to begin for faults that few seeds show, which only saves time.
FIRST_SEEDS = {
    "believe_a_wrong_clock": 3,
    "cancel_lies_after_a_step_back": 28,
    "evict_a_changed_series": 1,
    "evict_a_new_timer": 1,
    "evict_during_a_read": 2,
    "evict_under_another_key": 100,
    "export_misses_a_moved_timer": 2,
    "finish_a_kept_timer": 16,
    "fire_past_the_boundary": 19,
    "fold_an_older_record": 1,
    "forget_a_change_too_soon": 1,
    "forget_a_lasting_id_too_soon": 8,
    "forget_keys_at_a_restart": 9,
    "forget_lasting_ids_at_a_restart": 3,
    "forget_replies_at_a_restart": 1,
    "ignore_a_changed_start": 7,
    "ignore_keys": 3,
    "miss_a_change_in_a_checkpoint": 14,
    "never_load_the_blocked": 5,
    "send_a_folded_run": 36,
    "send_before_the_watermark": 9,
    "send_while_the_clock_is_held": 3,
    "trim_before_the_checkpoint": 9,
}


def simulate(*arguments):
    command = [sys.executable, "-m", "tests.simulation", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_every_promise_holds_under_random_faults():
    result = simulate("--seeds", "8")
    assert result.returncode == 0, result.stderr
    assert "16,000 operations" in result.stdout


def test_a_seed_gives_the_same_run_each_time():
    assert simulate("--seed", "77").stdout == simulate("--seed", "77").stdout != ""


@pytest.mark.parametrize("fault", PLANTS)
def test_the_checker_catches_a_planted_fault_and_names_the_seed(fault):
    result = simulate("--seed", str(FIRST_SEEDS.get(fault, 0)), "--seeds", "100", "--plant", fault)
    assert "tests.simulation.model.Broken" in result.stderr
    assert "To repeat it: python -m tests.simulation --seed" in result.stderr
