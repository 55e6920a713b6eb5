"""The examples in docs/recurrence.md."""

import shlex
import subprocess

from tests.harness import PATIENCE, TIMERD, clean_env
from tests.helpers.docs import blocks
from timerd_client import Client

PAGE = "docs/recurrence.md"


def test_the_python_example_can_run_at_every_start_up(manual_daemon, namespace):
    def client(_address):
        return Client(manual_daemon.address, namespace=namespace)

    [code] = blocks(PAGE, "python")
    for _ in range(2):
        exec(code.replace("from timerd_client import Client", ""), {"Client": client})
    with client(None) as timers:
        outcomes = [timers.cancel(name).name for name in ("tick", "poll", "invoices")]
    assert outcomes == ["CANCELLED"] * 3


def test_the_commands_work(manual_daemon, namespace):
    env = clean_env(TIMERD_ADDRESS=manual_daemon.address, TIMERD_NAMESPACE=namespace)
    [script] = blocks(PAGE, "sh")
    preview, *_ = [
        subprocess.check_output([*TIMERD, *shlex.split(line)[1:]], env=env, timeout=PATIENCE)
        for line in script.splitlines()
    ]
    assert b"At 09:00 on Monday (Europe/Berlin)" in preview
