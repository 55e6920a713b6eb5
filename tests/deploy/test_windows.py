"""On Windows the package installs, and the daemon says that it does not run."""

import subprocess
import sys
import tomllib

from packaging.requirements import Requirement

from tests.deploy import files
from tests.harness import PATIENCE, clean_env


def test_uvloop_is_not_asked_for():
    wanted = map(
        Requirement, tomllib.loads(files.text("pyproject.toml"))["project"]["dependencies"]
    )
    (uvloop,) = (it for it in wanted if it.name == "uvloop")
    assert uvloop.marker.evaluate({"sys_platform": "linux"})
    assert not uvloop.marker.evaluate({"sys_platform": "win32"})


def test_serve_says_that_it_does_not_run():
    code = """
import sys, timerd.cli.commands.serve
sys.modules.update(dict.fromkeys(["uvloop", "fcntl", "resource"]))
sys.platform = "win32"
timerd.cli.main(["serve"])
"""
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, env=clean_env(), capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 1
    assert done.stderr.startswith("Error: the daemon does not run on Windows")
