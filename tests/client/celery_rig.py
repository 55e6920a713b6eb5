"""A real Redis and real Celery workers, each a child process, and an app's view of timerd."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

from tests.client.celery_app import make_app
from tests.harness import PATIENCE, clean_env, program, until
from tests.helpers.docs import ROOT
from tests.helpers.ports import free_port
from timerd_client import Client


class Process:
    """A server in a process group of its own, with its output in a file."""

    def __init__(self, log, command, cwd=ROOT, **env):
        self.log, self._command, self._cwd = log, command, cwd
        self._env = clean_env(C_FORCE_ROOT="1", **env)
        self.start()

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                self._command,
                stdout=log,
                stderr=log,
                cwd=self._cwd,
                env=self._env,
                start_new_session=True,
            )
        return self

    def wait_for(self, text):
        until(lambda: text in self.log.read_text() or self.process.poll() is not None, text)
        assert text in self.log.read_text(), self.log.read_text()
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Redis(Process):
    def __init__(self, folder):
        port = str(free_port())
        self.url = f"redis://127.0.0.1:{port}"
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
        super().__init__(folder / f"redis-{port}.log", command, cwd=folder)

    def start(self):
        return super().start().wait_for("Ready to accept")


class Site:
    """One app, with its workers and its timers."""

    def __init__(self, folder, name, broker, daemon, namespace, **settings):
        options = {"address": daemon.address, "namespace": namespace}
        self._folder, self._arguments, self._workers = folder, [name, broker, options], []
        self.app = make_app(*self._arguments, **settings)
        self.tasks = self.app.tasks
        self.timers = Client(**options, timeout=PATIENCE)

    def start_worker(self, pool, *flags):
        arguments = [json.dumps(self._arguments), "-P", pool, "-c", "1", *flags]
        command = [sys.executable, "-m", "tests.client.celery_app", *arguments]
        self._workers.append(Process(self._folder / f"worker-{free_port()}.log", command))
        return self._workers[-1].wait_for(" ready.")

    def waiting(self, result):
        timers = self.timers.list(callback=self.app.timerd_store.callback)
        return [timer for timer in timers if f"/{result.id}/" in timer.id]

    def release(self, result):
        """Waits for a task to be in timerd, and makes it due."""
        [timer] = until(lambda: [each for each in self.waiting(result) if not each.attempts])
        self.timers.reschedule(timer.id, after=0)
        until(lambda: self.timers.history(timer.id).entries, "the relay")
        return result

    def queued(self, queue="celery"):
        with self.app.connection_for_write() as connection:
            return connection.default_channel.client.llen(queue)

    def close(self):
        for worker in self._workers:
            worker.close()
        self.timers.close()
        self.app.timerd_store.client.close()
        self.app.close()
