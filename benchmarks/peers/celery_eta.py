"""Celery tasks with an ETA, on a Redis that syncs, with one worker that acks late."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from celery import Celery

from benchmarks.peers.programs import LOOPBACK
from benchmarks.peers.redis_recipe import RedisServer
from timerd.bench.load import Timer
from timerd.bench.subject import instant
from timerd.bench.system import Consumer, Handler, Schedule, deadlines_us


def _app(port: int) -> Celery:
    app = Celery(broker=f"redis://{LOOPBACK}:{port}", set_as_current=False)
    app.conf.update(
        task_acks_late=True,
        task_ignore_result=True,
        worker_prefetch_multiplier=256,
        worker_enable_remote_control=False,
        broker_pool_limit=None,
    )
    return app


class CeleryEta(RedisServer):
    """Runs the workloads on Celery."""

    most = 1_000

    def open(self, cleanup: ExitStack) -> None:
        super().open(cleanup)
        self.app = cleanup.enter_context(_app(self.port))

    @contextmanager
    def caller(self) -> Iterator[Schedule]:
        with self.app.connection_for_write() as connection:
            connection.default_channel  # noqa: B018 (connects)
            send = partial(self.app.send_task, "fire", producer=self.app.amqp.Producer(connection))
            yield lambda id, delay, payload: send((id, payload.decode()), countdown=delay)

    def place(self, timers: Sequence[Timer], start_us: int) -> list[int]:
        due_us = deadlines_us(timers, start_us)
        with self.app.connection_for_write() as connection:
            send = partial(self.app.send_task, "fire", producer=self.app.amqp.Producer(connection))
            for (id, _, payload), at_us in zip(timers, due_us, strict=True):
                send((id, payload.decode()), eta=instant(at_us))
        return due_us

    def consumer(self) -> Consumer:
        return partial(_consume, self.port)

    def pending(self) -> int:
        return sum(self.client.pipeline().llen("celery").hlen("unacked").execute())


def _consume(port: int, handle: Handler, ready: Callable[[], None]) -> None:
    app = _app(port)
    app.set_current()

    @app.task(name="fire")
    def fire(id: str, payload: str) -> None:
        handle(id, payload.encode())

    quiet = {"without_heartbeat": True, "without_mingle": True, "without_gossip": True}
    app.WorkController(
        pool="solo", concurrency=1, ready_callback=lambda _: ready(), **quiet
    ).start()
