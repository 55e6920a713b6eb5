"""A real timerd on a manual clock, for the tests of code that uses timers.

pytest loads this module in every run, so gRPC is imported only once a server is used.
"""

import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from timerd_client import AsyncClient, Client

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
    """A daemon on free ports that stores nothing, and whose clock moves only by `advance`.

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
    def timerd_server() -> Iterator[TimerdServer]:
        """A real timerd of this test's own, on a manual clock."""
        with TimerdServer() as server:
            yield server
