"""Measures Celery tasks with an ETA, in plain Celery and with `DelayedTask`."""

import json
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import click
import psutil
import redis
from celery import Celery
from celery.signals import worker_ready

from benchmarks.peers.programs import LOOPBACK, program
from tests.helpers.ports import free_port
from timerd.bench.processes import BenchError, Server, prepare_process
from timerd.bench.receiver import percentile
from timerd.common.units import MIB

_SENDERS = 8
_DUE_SHARE = 20  # one task in this many falls due during the run
_DUE_PER_SECOND = 250
_GIVE_UP_S = 20  # after the last ETA
_DAY_S = 86_400
_WORKER = "import sys; from benchmarks.celery_tasks import work; work(sys.argv[1])"


def make_app(port: int, visibility_timeout: float, address: str | None, runs: str) -> Celery:
    """The app, with `DelayedTask` if given a daemon's `address`. Tasks log to the file `runs`."""
    task_cls = "timerd_client.celery:DelayedTask" if address else None
    app = Celery("bench", broker=f"redis://{LOOPBACK}:{port}", task_cls=task_cls)
    app.conf.update(
        broker_transport_options={"visibility_timeout": visibility_timeout},
        timerd_options={"address": address, "namespace": "default", "token": "", "timeout": 30},
    )

    @app.task(name="note", shared=False)
    def note(number: int, due: float) -> None:
        late = time.time() - due
        with open(runs, "a") as file:
            file.write(f"{number} {late}\n")

    return app


def work(settings: str) -> None:
    flags = ["--concurrency=1", f"--hostname={os.getpid()}", "--loglevel=WARNING"]
    app = make_app(**json.loads(settings))
    # The worker redirects `print` to its log.
    worker_ready.connect(lambda **_: os.write(1, b"ready\n"), weak=False)
    app.worker_main(["worker", *flags, "--without-mingle", "--without-gossip"])


class Run:
    """A Redis, workers, and perhaps a daemon, in a folder of their own."""

    def __init__(self, cleanup: ExitStack, with_timerd: bool, visibility_timeout: float) -> None:
        self._cleanup = cleanup
        self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self._runs = self._folder / "runs"
        self._runs.touch()
        port = free_port()
        command = [program("redis-server"), "--bind", LOOPBACK, "--port", port, "--save", ""]
        durable = ["--dir", self._folder, "--appendonly", "yes", "--appendfsync", "always"]
        self.servers = {"Redis": self._start("redis", [*command, *durable], "Ready to accept")}
        self.redis = cleanup.enter_context(redis.Redis(LOOPBACK, port))
        address = f"{LOOPBACK}:{free_port()}" if with_timerd else None
        if address:
            command = [sys.executable, "-m", "timerd", "serve", "--data", self._folder / "data"]
            ports = ["--listen", address, "--http", f"{LOOPBACK}:0"]
            self.servers["daemon"] = self._start("daemon", [*command, *ports], '"ready"')
        self._settings = {
            "port": port,
            "visibility_timeout": visibility_timeout,
            "address": address,
            "runs": str(self._runs),
        }
        self.app = cleanup.enter_context(make_app(**self._settings))
        self.servers["worker"] = self.start_worker("worker")

    def _start(self, name: str, command: list[object], ready: str) -> Server:
        server = Server(self._folder / f"{name}.log", {"C_FORCE_ROOT": "1"})
        self._cleanup.callback(server.kill)
        server.start(command, lambda: ready in server.log.read_text())
        return server

    def start_worker(self, name: str) -> Server:
        command = [sys.executable, "-c", _WORKER, json.dumps(self._settings)]
        return self._start(name, command, "ready\n")

    def send(self, numbers: range, first_due: float) -> float:
        """Sends a task for each number, and returns the seconds that it took."""
        note = self.app.tasks["note"]

        def send_share(sender: int) -> None:
            for number in numbers[sender::_SENDERS]:
                due = first_due + (number - numbers.start) / _DUE_PER_SECOND
                note.apply_async((number, due), eta=datetime.fromtimestamp(due, UTC))

        began = time.monotonic()
        with ThreadPoolExecutor(_SENDERS) as senders:
            list(senders.map(send_share, range(_SENDERS)))
        return time.monotonic() - began

    def runs(self) -> list[tuple[int, float]]:
        """The number and lateness of each run of a task so far."""
        lines = map(str.split, self._runs.read_text().split("\n")[:-1])
        return [(int(number), float(late)) for number, late in lines]


def _memory_mib(server: Server) -> float:
    """Of a server and its children, with the pages that they share counted once."""
    root, total = psutil.Process(server.pid), 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / MIB


def measure(
    with_timerd: bool, count: int, visibility_timeout: float, grace_s: float
) -> dict[str, float]:
    due = count // _DUE_SHARE
    with ExitStack() as cleanup:
        run = Run(cleanup, with_timerd, visibility_timeout)
        idle = sum(map(_memory_mib, run.servers.values()))
        far_s = run.send(range(due, count), time.time() + _DAY_S)
        # Time to send the rest, to outlast the visibility timeout, and to start a worker.
        first_due = time.time() + 1.5 * far_s * due / (count - due) + visibility_timeout + 5
        near_s = run.send(range(due), first_due)
        time.sleep(visibility_timeout)
        memory = {name: _memory_mib(server) for name, server in run.servers.items()}
        not_taken = run.redis.llen("celery")
        if with_timerd and (not_taken or run.redis.hlen("unacked")):
            raise BenchError("some tasks went to the broker instead of timerd")
        run.start_worker("second-worker")
        last_due = first_due + due / _DUE_PER_SECOND
        time.sleep(max(0, last_due + grace_s - time.time()))
        while len(dict(run.runs())) < due and time.time() < last_due + _GIVE_UP_S:
            time.sleep(0.1)
        runs = run.runs()
    times = Counter(number for number, _ in runs)
    late_ms = sorted(1000 * late for late in dict(reversed(runs)).values()) or [float("nan")]
    return {
        "Enqueued a second": count / (far_s + near_s),
        "Memory with no task, MiB": idle,
        "Memory with all waiting, MiB": sum(memory.values()),
        **{f"  {name}": memory.get(name, 0) for name in ("worker", "Redis", "daemon")},
        "Not yet taken from Redis by then": not_taken,
        "Fell due": due,
        f"Not run {_GIVE_UP_S} s after the last ETA": due - len(times),
        "Repeats": len(runs) - len(times),
        "Lateness of first runs, p50, ms": percentile(late_ms, 0.5),
        "  p99": percentile(late_ms, 0.99),
        "  most": late_ms[-1],
    }


@click.command()
@click.option("--tasks", default=100_000, type=click.IntRange(_DUE_SHARE), show_default=True)
@click.option(
    "--visibility-timeout",
    default=5.0,
    type=click.FloatRange(1),
    show_default=True,
    help="Seconds, for both. Celery's default is 3,600, which only a longer delay would outlast.",
)
@click.option(
    "--grace",
    default=10.0,
    type=click.FloatRange(0),
    show_default=True,
    help="Seconds to go on counting repeats after the last ETA.",
)
def main(tasks: int, visibility_timeout: float, grace: float) -> None:
    """Compares plain Celery with Celery on timerd, for tasks with an ETA.

    Each has a Redis that syncs every write, as timerd does, and a prefork worker with one pool
    process. Eight threads send the tasks. The last twentieth fall due during the run, 250 a second,
    and the rest a day later. Memory is read once they have waited for the visibility timeout. Then
    a second worker starts, as in a deploy, which makes Celery look for messages past that timeout:
    otherwise it looks every 100 s.
    """
    prepare_process()
    try:
        plain, delayed = (measure(each, tasks, visibility_timeout, grace) for each in (False, True))
    except BenchError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"{tasks:,} tasks with an ETA; visibility_timeout = {visibility_timeout:g} s\n")
    click.echo("| | Plain Celery | With timerd |\n|---|--:|--:|")
    for label in plain:
        cells = (
            f"{row[label]:,.{0 if type(row[label]) is int else 1}f}" for row in (plain, delayed)
        )
        click.echo(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
