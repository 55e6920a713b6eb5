"""What needs no daemon works without the modules that Windows lacks."""

import subprocess
import sys
import tomllib

from packaging.requirements import Requirement

from tests.deploy import files
from tests.harness import PATIENCE, clean_env
from timerd.cli import COMMANDS

WITHOUT_UNIX = """
import sys
sys.modules.update(dict.fromkeys(["uvloop", "fcntl", "resource", "termios", "pwd", "grp"]))
from timerd.cli import main
"""


def run(code, *words):
    command = [sys.executable, "-c", WITHOUT_UNIX + code, *words]
    return subprocess.run(
        command, env=clean_env(), capture_output=True, text=True, timeout=PATIENCE
    )


def test_uvloop_is_not_asked_for():
    wanted = map(
        Requirement, tomllib.loads(files.text("pyproject.toml"))["project"]["dependencies"]
    )
    (uvloop,) = (it for it in wanted if it.name == "uvloop")
    assert uvloop.marker.evaluate({"sys_platform": "linux"})
    assert not uvloop.marker.evaluate({"sys_platform": "win32"})


def test_the_scheduler_and_the_client_commands_load_and_run(daemon, namespace):
    code = f"""
from timerd import JobScheduler
import timerd.testing
for name in {sorted(COMMANDS.keys() - {"bench"})}:
    assert main.get_command(None, name)
main()
"""
    place = ["--address", daemon.address, "--namespace", namespace]
    done = run(code, *place, "schedule", "c", "--in", "1h", "--id", "from-windows")
    assert "from-windows" in done.stdout, done.stderr


def test_serve_says_that_it_does_not_run():
    done = run("import timerd.cli.serve; sys.platform = 'win32'; main()", "serve")
    assert done.returncode == 1
    assert done.stderr.startswith("Error: the daemon does not run on Windows")
