"""Keeps Celery's delayed tasks in timerd: `Celery(task_cls="timerd_client.celery:DelayedTask")`.

A message is packed (_celery_message) into a timer (_celery_store), which the worker
(_celery_worker) has relayed to the broker when it is due (_celery_relay). None of these imports
gRPC before its first call, so a server that loads the app and then forks has none to inherit.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from timerd_client._extras import needs_extra

with needs_extra("celery"):
    from celery import Task
    from celery.utils.functional import maybe_list

from timerd_client._celery_store import TaskStore
from timerd_client._celery_worker import RelayStep

__all__ = ["DelayedTask"]


class DelayedTask(Task):  # type: ignore[type-arg]  # generic only in the stubs
    """The task class of an app whose tasks with an `eta` or `countdown` wait in timerd."""

    @classmethod
    def on_bound(cls, app: Any) -> None:
        """Sets the whole app up, so that tasks with another `base` wait in timerd too."""
        super().on_bound(app)
        if hasattr(app, "timerd_store"):
            return
        store = app.timerd_store = TaskStore(app)
        # The sender reads its settings when it is made, so that is left to its first use.
        app.amqp.send_task_message = partial(_send, store, cache(app.amqp._create_task_sender))
        app.control.revoke = partial(_revoke, store, app.control.revoke)
        app.steps["worker"].add(RelayStep)


class _DelayingProducer:
    """Stands in for kombu's producer, which gets a message after Celery's routing and signals."""

    def __init__(self, store: TaskStore, producer: Any) -> None:
        self._store = store
        self._producer = producer

    def publish(self, body: object, **options: Any) -> Any:
        if self._store.add(self._producer, body, options):
            return None
        return self._producer.publish(body, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._producer, name)


def _send(
    store: TaskStore,
    sender: Callable[[], Any],
    producer: Any,
    name: str,
    message: Any,
    /,
    **options: Any,
) -> Any:
    if message[0].get("eta"):
        producer = _DelayingProducer(store, producer)
    return sender()(producer, name, message, **options)


def _revoke(
    store: TaskStore, broadcast: Callable[..., Any], /, task_id: Any, *args: Any, **options: Any
) -> Any:
    stored = False
    try:
        if not store.app.conf.task_always_eager:
            store.revoke([str(each) for each in maybe_list(task_id) or ()])
        stored = True
    finally:  # even with timerd down, the workers that are up must hear of it
        replies = broadcast(task_id, *args, timerd_stored=stored, **options)
    return replies
