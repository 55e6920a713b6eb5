"""The least that a durable call over grpcio can cost: an empty round trip, and one sync."""

import asyncio
import os
import queue
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

import grpc
import uvloop

from timerd.bench.figures import Figure
from timerd.bench.load import Size
from timerd.bench.processes import child

METHOD = "/floor.Floor/Echo"
NO_PROXY = [("grpc.enable_http_proxy", 0)]


def _listen(server: grpc.Server | grpc.aio.Server, echo: Callable) -> str:
    methods = {"Echo": grpc.stream_stream_rpc_method_handler(echo)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("floor.Floor", methods)])
    return f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"


def _serve_on_threads(pipe: Connection) -> None:
    server = grpc.server(ThreadPoolExecutor(2))
    address = _listen(server, lambda requests, _: requests)
    server.start()
    pipe.send(address)
    pipe.recv()


def _serve_on_asyncio(pipe: Connection) -> None:
    async def echo(requests: AsyncIterator[bytes], _: object) -> AsyncIterator[bytes]:
        async for request in requests:
            yield request

    async def serve() -> None:
        server = grpc.aio.server()
        address = _listen(server, echo)
        await server.start()
        pipe.send(address)
        await asyncio.to_thread(pipe.recv)

    uvloop.run(serve())


def _mean_s(step: Callable[[], object], seconds: float) -> float:
    step()
    count, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < seconds or not count:
        step()
        count += 1
    return elapsed / count


def round_trip_s(serve: Callable[[Connection], None], seconds: float) -> float:
    with (
        child(serve) as server,
        grpc.insecure_channel(server.receive("a port"), NO_PROXY) as channel,
    ):
        requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        replies = channel.stream_stream(METHOD)(iter(requests.get, None))
        mean_s = _mean_s(lambda: (requests.put(b""), next(replies)), seconds)
        requests.put(None)
        return mean_s


def sync_s(parent: Path | None, seconds: float) -> float:
    """Overwrites a page, as that is the cheapest write to sync."""
    with tempfile.TemporaryFile(dir=parent) as file:
        page, descriptor = os.urandom(4096), file.fileno()
        return _mean_s(lambda: (os.pwrite(descriptor, page, 0), os.fdatasync(descriptor)), seconds)


def measure(parent: Path | None, size: Size) -> list[Figure]:
    seconds = size.seconds(0.4)
    trip = min(round_trip_s(serve, seconds) for serve in (_serve_on_threads, _serve_on_asyncio))
    sync = sync_s(parent, seconds)
    return [
        Figure("round_trip", "An empty grpcio stream round trip", trip * 1000, "ms"),
        Figure("sync", "One sync", sync * 1000, "ms"),
        Figure("floor", "The floor for calls in sequence", 1 / (trip + sync), "/s"),
    ]
