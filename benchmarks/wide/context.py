"""What a case is given: a namespace of its own on a daemon that the cases share."""

import http.client
import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

import grpc

from benchmarks.floor import NO_PROXY
from timerd.bench import load
from timerd.bench.load import Size, Timer
from timerd.bench.processes import PATIENCE_S, BenchError, plain_env
from timerd.bench.subject import CALLBACK, Timerd
from timerd_client import Client, NewTimer
from timerd_client.v1.timers_pb2_grpc import TimerServiceStub

T = TypeVar("T")


class Context(ExitStack):
    """A case's namespace, with a way to call it through each interface."""

    def __init__(self, timerd: Timerd, namespace: str, size: Size, webhook_url: str) -> None:
        super().__init__()
        self.timerd, self.namespace, self.size = timerd, namespace, size
        self.webhook_url = webhook_url
        self.options = {**timerd.options, "namespace": namespace}
        self.metadata = [("timerd-namespace", namespace)]
        self.client = self.enter_context(Client(**self.options))
        self.client.cancel("none")  # connects
        self.callback(self.client.cancel_many, id_prefix="w")

    def timers(self, full: int) -> list[Timer]:
        made = load.timers(self.size.count(full))
        return [(f"w{id[1:]}", load.HOUR_S, payload) for id, _, payload in made]

    def store(self, timers: list[Timer]) -> None:
        self.client.schedule_many(
            NewTimer(CALLBACK, id=id, after=delay, payload=payload) for id, delay, payload in timers
        )

    def stub(self) -> TimerServiceStub:
        channel = self.enter_context(grpc.insecure_channel(self.options["address"], NO_PROXY))
        grpc.channel_ready_future(channel).result(PATIENCE_S)
        return TimerServiceStub(channel)

    def poster(self) -> Callable[[str, dict[str, Any]], Any]:
        """Makes calls as JSON, on one HTTP connection."""
        connection = http.client.HTTPConnection(self.timerd.http_address, timeout=PATIENCE_S)
        self.callback(connection.close)
        headers = {"content-type": "application/json", **dict(self.metadata)}

        def post(rpc: str, body: dict[str, Any]) -> Any:
            connection.request("POST", f"/v1/{rpc}", json.dumps(body).encode(), headers)
            response = connection.getresponse()
            if response.status != 200:
                raise BenchError(f"{rpc} gave {response.status}: {response.read()!r}")
            return json.load(response)

        return post

    def command(self, *words: object) -> str:
        where = ["--address", self.options["address"], "--namespace", self.namespace]
        done = subprocess.run(
            [sys.executable, "-m", "timerd", *map(str, words), *where],
            env=plain_env(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        if done.returncode:
            raise BenchError(done.stderr.strip())
        return done.stdout


Case = Callable[[Context], float]  # gives timers a second


def timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def expect(what: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise BenchError(f"{found:,} {what}, where there should be {wanted:,}")
