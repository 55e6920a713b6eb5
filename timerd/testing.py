"""A real timerd on a manual clock, for the tests of code that uses timers.

pytest loads this module in every run, so gRPC and asyncio are imported only once they are used.
"""

import contextlib
import contextvars
import inspect
import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from timerd_client import AsyncClient, Client, Event

Handlers = Mapping[str, Callable[["Event"], object]]

_START_SECONDS = 60
# The daemon outlives its terminal, so this ends it when the tests' process has gone.
_MAIN = """
import os, threading
from timerd.cli import main
threading.Thread(target=lambda: os.read(0, 1) or os._exit(1), daemon=True).start()
main(prog_name="timerd")
"""
_SERVE = [
    *("serve", "--memory", "--manual-clock"),
    *("--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"),
    *("--webhook-allow", "127.0.0.1", "--webhook-allow", "localhost"),
]


class TimerdServer:
    """A daemon on free ports that stores nothing, and whose clock moves only when told.

    `flags` are added to `timerd serve`. It runs for the length of a `with` block.
    """

    address: str
    """The HOST:PORT of its gRPC API."""
    http_address: str
    """The HOST:PORT of its HTTP API and console."""

    def __init__(self, *flags: str) -> None:
        self.logs: list[str] = []
        """The lines that the daemon has logged."""
        self._flags = flags
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as cleanup:
            process = subprocess.Popen(
                [sys.executable, "-c", _MAIN, *_SERVE, *self._flags],
                stdin=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                # The settings of the developer's own daemon are not meant for this one.
                env={k: v for k, v in os.environ.items() if not k.startswith("TIMERD_")},
            )
            started: queue.SimpleQueue[dict[str, str] | None] = queue.SimpleQueue()
            reader = threading.Thread(target=self._read_logs, args=(process, started), daemon=True)
            reader.start()
            cleanup.enter_context(process)
            cleanup.callback(reader.join)
            cleanup.callback(process.kill)
            ready = None
            with contextlib.suppress(queue.Empty):
                ready = started.get(timeout=_START_SECONDS)
            if ready is None:
                raise RuntimeError("timerd did not start:\n" + "\n".join(self.logs))
            self.address, self.http_address = ready["grpc"], ready["http"]
            self._cleanup = cleanup.pop_all()
        self._clock = self.client()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def client(self, **options: Any) -> "Client":
        """A new Client, which is closed with the server."""
        from timerd_client import Client

        return self._cleanup.enter_context(Client(self.address, **options))

    def async_client(self, **options: Any) -> "AsyncClient":
        """A new AsyncClient, which is closed with the server."""
        from timerd_client import AsyncClient

        client = AsyncClient(self.address, **options)
        self._cleanup.callback(client._session.close, wait_for_handlers=False)
        return client

    def now(self) -> datetime:
        """The daemon's time. Work out an `at=` from this, not from `datetime.now()`."""
        return self._clock.advance_clock(0)

    def advance(self, by: timedelta | float) -> datetime:
        """Moves the clock, and returns the new time once what fell due has been sent."""
        from timerd_client._session import flush_acks

        flush_acks(self.address)  # or an event that the test has acked would time out
        return self._clock.advance_clock(by)

    def run(
        self, handlers: Handlers, for_: timedelta | float, *, namespaces: str | Sequence[str] = "*"
    ) -> list["Event"]:
        """Moves the clock from deadline to deadline, and runs each event's handler to its end.

        handlers: a function or coroutine function for each callback, as `consume` takes them.
            It may be empty, to run only webhooks.
        for_: how far the clock goes, as a timedelta or in seconds. What is due just then is run.
        namespaces: names or prefixes to take events from. By default, all.

        Returns the events in order, one for each attempt. Raises what a handler raises, but for
        `Retry` and `GiveUp`, and leaves the clock at that event.
        """
        import asyncio

        # On a thread, the coroutines' loop cannot clash with one that the test is running.
        runner = asyncio.Runner()
        with ThreadPoolExecutor(1) as thread:

            def finish(coroutine: Coroutine[Any, Any, None]) -> None:
                thread.submit(runner.run, coroutine, context=contextvars.copy_context()).result()

            try:
                return self._run(handlers, for_, namespaces, finish)
            finally:
                thread.submit(runner.close)

    async def run_async(
        self, handlers: Handlers, for_: timedelta | float, *, namespaces: str | Sequence[str] = "*"
    ) -> list["Event"]:
        """Like `run`, but coroutines run on the caller's loop, and so can use its connections."""
        import asyncio

        on_loop = partial(asyncio.run_coroutine_threadsafe, loop=asyncio.get_running_loop())
        return await asyncio.to_thread(
            self._run, handlers, for_, namespaces, lambda it: on_loop(it).result()
        )

    def _run(
        self,
        handlers: Handlers,
        for_: timedelta | float,
        namespaces: str | Sequence[str],
        finish: Callable[[Coroutine[Any, Any, None]], object],
    ) -> list["Event"]:
        from timerd_client import InvalidArgument
        from timerd_client._consume import awaited, check_handlers
        from timerd_client._session import flush_acks
        from timerd_client._units import duration_us
        from timerd_client.v1 import timers_pb2 as pb

        if handlers == {}:  # only webhooks, but the clock steps for a subscription
            handlers = {"timerd.testing": id}
        check_handlers(handlers)
        if (for_us := duration_us("for_", for_)) < 0:
            raise InvalidArgument("for_ must not be negative")
        clock, end = self._clock, self.now() + timedelta(microseconds=for_us)
        events: list[Event] = []
        with clock.subscribe(*handlers, namespaces=namespaces, max_in_flight=1) as subscription:
            subscription._wait_until_open()
            while True:
                flush_acks(self.address)
                request = pb.AdvanceClockRequest(subscription_id=subscription.id)
                request.by.FromTimedelta(max(end - self.now(), timedelta()))
                if not clock.call("AdvanceClock", request).in_flight:
                    return events
                with next(subscription).traced() as event:
                    events.append(event)
                    if inspect.isawaitable(result := handlers[event.callback](event)):
                        finish(awaited(result))

    def _read_logs(
        self, process: "subprocess.Popen[str]", started: "queue.SimpleQueue[dict[str, str] | None]"
    ) -> None:
        assert process.stderr is not None
        with process.stderr as lines:
            for line in lines:
                self.logs.append(line.rstrip())
                if line.startswith("{") and (entry := json.loads(line)).get("event") == "ready":
                    started.put(entry)
        started.put(None)


with contextlib.suppress(ImportError):  # TimerdServer also serves those who have no pytest
    import pytest

    @pytest.fixture
    def timerd_server(monkeypatch: pytest.MonkeyPatch) -> Iterator[TimerdServer]:
        """A real timerd of this test's own, on a manual clock. TIMERD_ADDRESS points at it.

        The outbox counts `after` from its clock. Both hold for the whole process, so a plain
        `TimerdServer`, which may run beside other daemons, does neither.
        """
        from timerd_client import _outbox
        from timerd_client._units import instant_us

        with TimerdServer() as server:
            monkeypatch.setenv("TIMERD_ADDRESS", server.address)
            monkeypatch.setattr(_outbox, "now_us", lambda: instant_us("now", server.now()))
            yield server
