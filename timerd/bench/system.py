"""The interface between the workloads and a system under test."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from timerd.bench.load import Timer
from timerd.bench.processes import BenchError, Server

Schedule = Callable[[str, float, bytes], object]
AsyncSchedule = Callable[[str, float, bytes], Awaitable[object]]
Handler = Callable[[str, bytes], None]
# Calls its second argument just before it asks for events. Then, for ever, it hands each event's
# id and payload to the first, and acks. It is pickled, and runs in a process of its own.
Consumer = Callable[[Handler, Callable[[], None]], None]


def now_us() -> int:
    return time.time_ns() // 1000


def deadlines_us(timers: Sequence[Timer], start_us: int) -> list[int]:
    return [start_us + round(delay * 1e6) for _, delay, _ in timers]


class System(ABC):
    """A timer system under test, which starts empty and runs within a `with` block.

    It must sync to disk before it replies.
    """

    most = 10**9  # timers in one workload: a slow system gets fewer than the others
    load_rate = 60_000  # timers a second that it can be expected to store
    server: Server
    folder: Path

    def __init__(self, parent: Path | None = None) -> None:
        self.env: dict[str, str] = {}  # more variables for the server
        self._parent = parent

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            folder = TemporaryDirectory(prefix="timerd-bench-", dir=self._parent)
            self.folder = Path(cleanup.enter_context(folder))
            self.open(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @abstractmethod
    def open(self, cleanup: ExitStack) -> None:
        """Starts the server, and returns once it serves."""

    @abstractmethod
    def caller(self) -> AbstractContextManager[Schedule]:
        """A function with which one thread schedules one timer at a time."""

    def async_caller(self) -> AbstractAsyncContextManager[AsyncSchedule] | None:
        """The same for concurrent asyncio tasks, or None without an asyncio client."""
        return None

    def bulk(self, timers: Sequence[Timer]) -> None:
        """Stores timers in the quickest way that there is."""
        with self.caller() as schedule:
            for timer in timers:
                schedule(*timer)

    @abstractmethod
    def place(self, timers: Sequence[Timer], start_us: int) -> list[int]:
        """Stores timers with delays counted from `start_us`, and returns their deadlines."""

    @abstractmethod
    def consumer(self) -> Consumer: ...

    @abstractmethod
    def pending(self) -> int:
        """How many timers are stored and not yet acked."""

    def settle(self) -> None:
        """Waits for the background work that a load has caused."""
        self.server.wait_until_idle()

    def restart(self) -> None:
        """Starts the server after it was killed, and returns once it serves."""
        raise BenchError(f"{type(self).__name__} has no server to restart")
