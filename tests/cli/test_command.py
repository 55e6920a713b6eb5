"""How a command's process ends on a signal or a closed pipe."""

import signal

import pytest

from tests.harness import PATIENCE


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_subscribe_cleanly(cli, how, status):
    cli("schedule jobs --in 0 --payload first")
    with cli.child("subscribe jobs --payload-only") as process:
        assert process.stdout.readline() == "first\n"
        process.send_signal(how)
        assert (process.communicate(timeout=PATIENCE), process.returncode) == (("", ""), status)
    assert cli.one("stats")["in_flight"] == 0


def test_subscribe_into_a_closed_pipe_ends_quietly_and_acks_nothing(cli):
    with cli.child("subscribe jobs") as process:
        process.stdout.close()
        cli.fill(5, "jobs,0")
        assert (process.stderr.read(), process.wait(PATIENCE)) == ("", 141)
    assert [it["attempts"] for it in cli.json("list")] == [0] * 5
