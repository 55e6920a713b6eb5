"""Which modules a command imports."""

import subprocess
import sys

from tests.harness import PATIENCE, clean_env


def test_a_client_command_imports_nothing_of_the_daemon(cli):
    cli.env["PYTHONVERBOSE"] = "1"
    with cli.child("stats", stdout=subprocess.DEVNULL) as process:
        lines = process.stderr.read().splitlines()
    modules = {line.split("'")[1] for line in lines if line.startswith("import '")}
    assert "timerd.cli.commands.admin" in modules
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
