"""The examples in docs/webhooks.md and docs/security.md, run as they are written."""

import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from tests.harness import clean_env, until
from tests.helpers.docs import blocks
from timerd.api.access import Authenticator, Grant, Role
from timerd.cli import main


def test_the_webhook_examples_work(timers, manual_daemon, namespace, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = str(spare.getsockname()[1])
    (receiver,) = blocks("docs/webhooks.md", "python")
    (tmp_path / "receiver.py").write_text(receiver.replace("9000", port))
    _, listen, *commands = (b.replace("9000", port) for b in blocks("docs/webhooks.md", "sh"))
    env = {"TIMERD_ADDRESS": manual_daemon.address, "TIMERD_NAMESPACE": namespace}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(block):
        for line in block.replace("\\\n", "").splitlines():
            result = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], env=env)
            assert result.exit_code == 0, (line, result.output)

    with subprocess.Popen(
        ["sh", "-c", listen.replace("python", "exec python")],
        env=clean_env(**env, PATH=path),
        cwd=tmp_path,
        text=True,
        stdout=subprocess.PIPE,
    ) as listening:
        try:
            run(commands[0])
            until(lambda: is_listening(int(port)))
            timers.advance(1)
            assert listening.stdout.readline() == """cart-42 b'{"cart": 42}'\n"""
            timers.wait_for(delivered=1)
        finally:
            listening.terminate()
    run("".join(commands[1:]))
    assert timers.Stats().outcomes["cancelled"] == 1
    assert timers.GetSecret().secret.previous


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_example_tokens_file_is_valid(tmp_path):
    (tmp_path / "tokens").write_text(*blocks("docs/security.md", "text"))
    grant = Authenticator(None, tmp_path / "tokens").authenticate("Bearer 5f0a9b7e33d14c02")
    assert grant == Grant(Role.WRITE, frozenset({"shop", "billing"}))
