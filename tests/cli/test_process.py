"""What only a real process shows: signals, pipes, terminals, imports and connections."""

import contextlib
import os
import pty
import signal
import socket
import stat
import subprocess
import sys

import pytest
import trustme

from tests.cli.shell import Shell
from tests.harness import PATIENCE, clean_env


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


def test_a_client_command_imports_nothing_of_the_daemon(cli):
    cli.env["PYTHONVERBOSE"] = "1"
    with cli.child("stats", stdout=subprocess.DEVNULL) as process:
        lines = process.stderr.read().splitlines()
    modules = {line.split("'")[1] for line in lines if line.startswith("import '")}
    assert "timerd.cli.looking" in modules
    assert not modules & {"aiohttp", "rich", "structlog", "uvloop", "timerd.api", "timerd.daemon"}


def test_client_commands_load_without_what_windows_lacks(cli):
    program = """
import os, signal, sys
sys.modules.update(dict.fromkeys(["uvloop", "fcntl", "resource", "termios", "pwd", "grp"]))
del signal.SIGPIPE, signal.SIGHUP, signal.SIGKILL, signal.SIGUSR1, os.fchmod, os.getuid
from timerd import JobScheduler
from timerd.cli import COMMANDS
from timerd.cli import main
for name in COMMANDS.keys() - {"serve", "bench"}:
    main.get_command(None, name)
main(["schedule", "jobs", "--cron", "@daily"])
"""
    command = [sys.executable, "-c", program]
    printed = subprocess.check_output(command, env=clean_env(**cli.env), timeout=PATIENCE)
    assert b"At 00:00 every day" in printed


def test_a_helpful_line_when_no_daemon_answers():
    with socket.socket() as unused:  # bound, so that nothing else can listen there
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        for line in ("list", "subscribe jobs", "schedule jobs --in 1s --json"):
            error = Shell(address).fails(line)
            assert address in error and "timerd serve" in error and "--address" in error


def test_a_token_and_mutual_tls(start_daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    for name, subject in {"server": "127.0.0.1", "client": "client.test"}.items():
        issued = authority.issue_cert(subject)
        issued.cert_chain_pems[0].write_to_path(f"{name}.pem")
        issued.private_key_pem.write_to_path(f"{name}.key")
    token = "correct-horse-battery-staple"
    flags = f"--tls-cert server.pem --tls-key server.key --tls-client-ca ca.pem --token {token}"
    cli = Shell(start_daemon("--memory", *flags.split()).address, TIMERD_TLS_CA="ca.pem")
    identity = "--tls-client-cert client.pem --tls-client-key client.key"
    assert cli.one(f"stats {identity} --token {token}")["timers"] == 0
    assert "--token" in cli.fails(f"stats {identity} --token wrong")
    assert "no answer" in cli.fails(f"stats --token {token}")


def complete(cli, line):
    words = line.split(" ")
    variables = {"COMP_WORDS": line, "COMP_CWORD": str(len(words) - 1)}
    shell = Shell(
        cli.env["TIMERD_ADDRESS"], **cli.env, **variables, _TIMERD_COMPLETE="bash_complete"
    )
    return [offer.removeprefix("plain,") for offer in shell("").split()]


def test_completion_offers_commands_options_ids_and_callbacks(cli):
    for id in ("cart-1", "cart 2", "doc-1"):
        cli("schedule jobs --in 1h --id", id)
    assert complete(cli, "timerd res") == ["reschedule", "resume"]
    assert complete(cli, "timerd dead-letters re") == ["retry"]
    assert complete(cli, "timerd schedule jobs --cr") == ["--cron"]
    assert complete(cli, "timerd --json get ca") == ["cart-1"]
    assert complete(cli, "timerd list --callback j") == ["jobs"]
    assert "_TIMERD_COMPLETE=zsh_complete" in cli("completion zsh")
