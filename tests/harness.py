"""Real daemons for tests, each a child process on loopback ports of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.request

import grpc
import pytest
from google.protobuf.duration_pb2 import Duration

from tests.helpers.ports import free_port
from timerd_client.v1 import timers_pb2_grpc

PATIENCE = 30  # seconds that a test waits for something that should come at once
TIMERD = [sys.executable, "-m", "timerd"]


def seconds(count):
    duration = Duration()
    duration.FromNanoseconds(round(count * 1e9))
    return duration


def until(condition, what=""):
    """Polls for a state that gives no signal, ever less often. Returns the first true value."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < PATIENCE, f"timed out waiting for {what or condition}"
        time.sleep(min(0.005 + waited / 10, 0.05))
    return result


def clean_env(**extra):
    return {k: v for k, v in os.environ.items() if not k.startswith("TIMERD_")} | extra


def program(name, *folders):
    """The path of a program that a test needs. Skips without it, except in CI."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if path is None:
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"needs {name}")
    return path


class Daemon:
    """`timerd serve` with `flags`. A restart keeps the ports and the data folder."""

    def __init__(self, data, *flags, env=None, command=TIMERD):
        self.data = data
        self.flags = [str(flag) for flag in flags]
        self.env = clean_env(**(env or {}))
        self.command = command
        self.address, self.http_address = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.process = None
        self.logs = []
        self._logged = threading.Condition()
        self._channels = []

    def start(self, wait=True):
        stored_elsewhere = {"--memory", "--store"} & set(self.flags)
        store = [] if stored_elsewhere else ["--data", str(self.data)]
        ports = ["--listen", self.address, "--http", self.http_address]
        self.logs = []
        self.process = subprocess.Popen(
            [*self.command, "serve", *ports, *store, *self.flags],
            stderr=subprocess.PIPE,
            text=True,
            env=self.env,
        )
        self._reader = threading.Thread(target=self._read_logs, daemon=True)
        self._ended = False
        self._reader.start()
        if wait:
            ready = self.wait_for_log("ready")
            self.address, self.http_address = ready["grpc"], ready["http"]
        return self

    def wait_for_log(self, event, **fields):
        """The first log line since the last start with this event and these fields."""
        wanted = {"event": event, **fields}.items()

        def found():
            return next((line for line in self.logs if wanted <= line.items()), None)

        with self._logged:
            self._logged.wait_for(lambda: found() or self._ended, PATIENCE)
            assert found(), f"no {event!r} in {self.logs}"
            return found()

    def stop(self, how=signal.SIGTERM):
        """Signals the daemon, and returns its exit code."""
        self.process.send_signal(how)
        code = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return code

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self):
        """`kill -9`, then start again."""
        self.kill()
        return self.start()

    def close(self):
        for channel in self._channels:
            channel.close()
        if self.process is not None:
            self.kill()

    def stub(self):
        """Raw stubs on a new connection."""
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self._channels.append(grpc.insecure_channel(self.address, options))
        return timers_pb2_grpc.TimerServiceStub(self._channels[-1])

    def http_get(self, path, token=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        if token:
            opener.addheaders = [("Authorization", f"Bearer {token}")]
        with opener.open(f"http://{self.http_address}{path}", timeout=PATIENCE) as response:
            return response.read().decode()

    def _read_logs(self):
        with self.process.stderr as lines:
            for line in lines:
                entry = json.loads(line) if line.startswith("{") else {"text": line}
                with self._logged:
                    self.logs.append(entry)
                    self._logged.notify_all()
        with self._logged:
            self._ended = True
            self._logged.notify_all()
