"""What is printed on a terminal, and how users' text is kept harmless."""

import contextlib
import json
import os
import pty
import stat

from tests.cli.shell import Shell, holding
from tests.harness import PATIENCE

ESCAPES = "[bold]x[/bold]\x1b[2J\x9b31m\u202e\r"


def on_terminal(cli, line):
    """All that a command writes to a terminal of 100 columns."""
    ours, theirs = pty.openpty()
    cli = Shell(cli.env["TIMERD_ADDRESS"], **cli.env, COLUMNS="100", TERM="xterm", NO_COLOR="1")
    written = b""
    with cli.child(line, stdout=theirs, stderr=theirs) as process, open(ours, "rb", 0) as screen:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux says that the other side has closed
            while chunk := screen.read(65536):
                written += chunk
        process.wait(PATIENCE)
    return written.decode()


def test_a_terminal_gets_the_soonest_timers_with_whole_ids(cli):
    cli.fill(60)
    cli("schedule jobs --in 1m --id", "x" * 200)
    _, first, *rest, remark = on_terminal(cli, "list").splitlines()
    assert first.split()[0] == "x" * 200
    assert len(rest) == 49 and "--all" in remark


def test_a_terminal_gets_progress_bars_and_no_secrets(cli, tmp_path):
    cli.fill(3)
    assert "holds secrets" in on_terminal(cli, "export")
    with (tmp_path / "redirected").open("w") as file, cli.child("export", stdout=file) as process:
        assert (process.stderr.read(), process.wait(PATIENCE)) == ("", 0)
    assert stat.S_IMODE((tmp_path / "redirected").stat().st_mode) == 0o600
    screen = on_terminal(cli, f"import {tmp_path}/redirected")
    assert "Checking" in screen and "Storing" in screen and "already there" in screen


def test_no_escape_or_markup_in_users_text_is_obeyed(cli):
    long_id = "[red]" + "x" * 250
    cli("schedule jobs --in 0 --id", long_id, "--payload", ESCAPES)
    with holding(cli, "jobs") as (event,):
        cli("ack --retry-after 1h", event.receipt, "--fail", ESCAPES)
    outputs = [cli("get", long_id), cli("list"), cli("history"), cli("list --json")]
    cli("run-now", long_id)
    for text in [*outputs, cli("subscribe jobs --count 1")]:
        assert long_id in text and "[bold]x[/bold]" in text and "[2J" in text
        assert text.replace("\n", "").isprintable()
    assert json.loads(outputs[-1])["payload"] == ESCAPES
    assert cli.fails("get", ESCAPES).strip().isprintable()
