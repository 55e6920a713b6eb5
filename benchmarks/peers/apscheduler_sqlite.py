"""APScheduler with its jobs in SQLite. One process adds them, and another runs them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC
from functools import partial

from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from sqlalchemy import Engine, create_engine, text

from timerd.bench.load import Timer
from timerd.bench.subject import instant
from timerd.bench.system import Consumer, Handler, Schedule, System, deadlines_us, now_us

_handlers: list[Handler] = []  # a stored job can only name a function of a module


def fire(id: str, payload: bytes) -> None:
    _handlers[0](id, payload)


def _paused(url: str) -> tuple[BackgroundScheduler, Engine]:
    engine = create_engine(url, connect_args={"timeout": 60})
    with engine.connect() as connection:
        connection.execute(text("PRAGMA journal_mode = WAL"))  # synchronous stays FULL
    scheduler = BackgroundScheduler(
        jobstores={"default": SQLAlchemyJobStore(engine=engine)},
        job_defaults={"misfire_grace_time": None},
        timezone=UTC,
    )
    scheduler.start(paused=True)
    return scheduler, engine


class ApschedulerSqlite(System):
    """Runs the workloads on APScheduler."""

    most = 1_000
    load_rate = 600

    def open(self, cleanup: ExitStack) -> None:
        self.url = f"sqlite:///{self.folder / 'jobs.db'}"
        self.scheduler, self.engine = _paused(self.url)
        cleanup.callback(self.scheduler.shutdown)

    def _add(self, id: str, at_us: int, payload: bytes) -> None:
        self.scheduler.add_job(fire, "date", (id, payload), id=id, run_date=instant(at_us))

    @contextmanager
    def caller(self) -> Iterator[Schedule]:
        yield lambda id, delay, payload: self._add(id, now_us() + round(delay * 1e6), payload)

    def place(self, timers: Sequence[Timer], start_us: int) -> list[int]:
        due_us = deadlines_us(timers, start_us)
        for (id, _, payload), at_us in zip(timers, due_us, strict=True):
            self._add(id, at_us, payload)
        return due_us

    def consumer(self) -> Consumer:
        return partial(_consume, self.url)

    def pending(self) -> int:
        with self.engine.connect() as connection:
            return connection.execute(text("SELECT count(*) FROM apscheduler_jobs")).scalar_one()


def _consume(url: str, handle: Handler, ready: Callable[[], None]) -> None:
    lock = threading.Lock()  # jobs run on a pool of threads

    def handle_alone(id: str, payload: bytes) -> None:
        with lock:
            handle(id, payload)

    _handlers.append(handle_alone)
    scheduler, _ = _paused(url)
    ready()
    scheduler.resume()
    threading.Event().wait()
