"""beanstalkd with `-b DIR -f0`, spoken to directly: no client library could be thinner."""

import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from benchmarks.peers.programs import LOOPBACK, program
from tests.helpers.ports import free_port
from timerd.bench.load import Timer
from timerd.bench.processes import BenchError, Server
from timerd.bench.system import Consumer, Handler, Schedule, System, now_us

BATCH = 1000
TIME_TO_RUN_S = 60


class Connection:
    """A socket that speaks beanstalkd's text protocol."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection((LOOPBACK, port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")
        self.send = self._socket.sendall

    def reply(self, expected: bytes) -> list[bytes]:
        word, *rest = self._replies.readline().split() or [b"nothing"]
        if word != expected:
            raise BenchError(f"beanstalkd answered {word.decode()}")
        return rest

    def body(self, size: bytes) -> bytes:
        return self._replies.read(int(size) + 2)[:-2]

    def put(self, *timers: Timer) -> None:
        commands = []
        for id, delay, payload in timers:
            body = b"%b %b" % (id.encode(), payload)
            commands.append(b"put 0 %d %d %d\r\n%b\r\n" % (delay, TIME_TO_RUN_S, len(body), body))
        self.send(b"".join(commands))
        for _ in timers:
            self.reply(b"INSERTED")

    def close(self) -> None:
        self._replies.close()
        self._socket.close()


class Beanstalk(System):
    """Runs the workloads on beanstalkd."""

    most = 5_000
    load_rate = 1_000  # `place` goes at the pace of the deadlines

    def open(self, cleanup: ExitStack) -> None:
        self.port = free_port()
        self.server = Server(self.folder / "log", self.env)
        cleanup.callback(self.server.kill)
        command = [program("beanstalkd"), "-l", LOOPBACK, "-p", self.port, "-b", self.folder, "-f0"]
        self.connection = cleanup.enter_context(closing(self.server.start(command, self._connect)))

    def _connect(self) -> Connection | None:
        with suppress(ConnectionRefusedError):
            return Connection(self.port)
        return None

    @contextmanager
    def caller(self) -> Iterator[Schedule]:
        with closing(Connection(self.port)) as connection:
            yield lambda *timer: connection.put(timer)

    def bulk(self, timers: Sequence[Timer]) -> None:
        for first in range(0, len(timers), BATCH):
            self.connection.put(*timers[first : first + BATCH])

    def place(self, timers: Sequence[Timer], start_us: int) -> list[int]:
        """A delay is whole seconds, so each job is put that long before it should fall due."""
        began_us = now_us()
        if start_us <= began_us:
            self.bulk(timers)
            return [start_us] * len(timers)
        delay_s = (start_us - began_us) // 1_000_000 + 1
        due_us = {}
        for id, offset_s, payload in sorted(timers, key=lambda timer: timer[1]):
            time.sleep(max(0, offset_s - (now_us() - began_us) / 1e6))
            due_us[id] = now_us() + delay_s * 1_000_000
            self.connection.put((id, delay_s, payload))
        return [due_us[id] for id, _, _ in timers]

    def consumer(self) -> Consumer:
        return partial(_consume, self.port)

    def pending(self) -> int:
        self.connection.send(b"stats-tube default\r\n")
        lines = self.connection.body(*self.connection.reply(b"OK")).decode().splitlines()
        stats = dict(line.split(": ") for line in lines[1:])
        return sum(int(stats[f"current-jobs-{it}"]) for it in ("ready", "reserved", "delayed"))


def _consume(port: int, handle: Handler, ready: Callable[[], None]) -> None:
    connection = Connection(port)
    ready()
    connection.send(b"reserve\r\n")
    while True:
        job, size = connection.reply(b"RESERVED")
        id, _, payload = connection.body(size).partition(b" ")
        handle(id.decode(), payload)
        connection.send(b"delete %b\r\nreserve\r\n" % job)
        connection.reply(b"DELETED")
