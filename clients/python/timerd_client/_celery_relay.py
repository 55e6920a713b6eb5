"""The relay: publishes a Celery app's due tasks to its broker, and makes the worker's calls.

It talks to its worker over a socket. Each line, either way, is a JSON list of revoked task ids.
"""

import contextlib
import json
import socket
import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

import timerd_client
from timerd_client._celery_message import unpack
from timerd_client._celery_store import REVOKED_HEADER, TaskStore, log

_BROKER_TIMEOUT_SECONDS = 30
_PAUSE_SECONDS = 1
_READ_ATTEMPTS = 25
_WINDOW = 256  # by default it would start at 2, and wait for the daemon after each pair


def send_ids(peer: socket.socket, task_ids: list[str]) -> None:
    peer.sendall(json.dumps(task_ids).encode() + b"\n")


def receive_ids(peer: socket.socket, handle: Callable[[list[str]], object]) -> None:
    """Handles each list of ids, until the peer ends."""
    with contextlib.suppress(OSError), peer.makefile("rb") as lines:
        for line in lines:
            if line.endswith(b"\n"):
                handle(json.loads(line))


class Relay:
    """Runs beside one worker, until that shuts its end of the socket or dies."""

    def __init__(self, store: TaskStore, worker: socket.socket) -> None:
        self._store = store
        self._worker = worker
        self._stop = threading.Event()
        self._unsubscribe = threading.Event()
        self._producer: Any = None

    def run(self) -> None:
        revokes: SimpleQueue[list[str] | None] = SimpleQueue()
        # Not a pool's threads, which would hold up the exit of a worker that fails to start.
        threads = [
            threading.Thread(target=target, name="timerd-relay", daemon=True)
            for target in (
                partial(self._keep_trying, "relay tasks", self._consume),
                partial(self._share_revokes, revokes),
            )
        ]
        with self._worker:
            for thread in threads:
                thread.start()
            receive_ids(self._worker, revokes.put)
            self._stop.set()
            self._unsubscribe.set()
            revokes.put(None)
            for thread in threads:
                thread.join()
            self._disconnect()

    def _keep_trying(self, what: str, call: Callable[[], None]) -> None:
        while True:
            try:
                return call()
            except Exception as error:
                log.warning("cannot %s: %s", what, error)
            if self._stop.wait(_PAUSE_SECONDS):
                return None

    def _share_revokes(self, revokes: SimpleQueue[list[str] | None]) -> None:
        self._keep_trying("read revokes", lambda: send_ids(self._worker, self._store.revoked_ids()))
        for task_ids in iter(revokes.get, None):
            self._keep_trying("store a revoke", partial(self._store.revoke, task_ids))

    def _consume(self) -> None:
        store = self._store
        handlers = {store.callback: self._publish, store.revokes_callback: self._forget_revoke}
        self._unsubscribe.clear()
        if not self._stop.is_set():
            store.client.consume(
                handlers,
                stop=self._unsubscribe,
                signals=False,
                max_in_flight=_WINDOW,
                max_hold=4 * _BROKER_TIMEOUT_SECONDS,
            )
        if not self._stop.is_set():
            raise ConnectionError("the broker is down, or the subscription was drained")

    def _forget_revoke(self, event: "timerd_client.Event") -> None:
        # A task that was running when it was revoked may have sent a retry since.
        self._store.mark_revoked(event.text())

    def _publish(self, event: "timerd_client.Event") -> None:
        try:
            body, options = unpack(event.payload, REVOKED_HEADER in event.headers)
        except Exception as error:  # another worker may know a type that its headers use
            log.warning("cannot read %s as a Celery message: %r", event.timer_id, error)
            answer = timerd_client.Retry if event.attempt < _READ_ATTEMPTS else timerd_client.GiveUp
            raise answer(f"not a Celery message: {error!r}") from error
        try:
            self._connected().publish(body, timeout=_BROKER_TIMEOUT_SECONDS, **options)
        except Exception as error:
            log.warning("cannot publish %s, which stays in timerd: %r", event.timer_id, error)
            if self._producer is None:  # hands the rest back, for a worker that can connect
                self._unsubscribe.set()
            self._disconnect()
            raise timerd_client.Retry(f"cannot publish: {error!r}") from error

    def _connected(self) -> Any:
        if self._producer is None:
            app = self._store.app
            options = {
                "socket_timeout": _BROKER_TIMEOUT_SECONDS,
                **app.conf.broker_transport_options,
                "confirm_publish": True,  # or RabbitMQ could lose a message after the ack
            }
            connection = app.connection_for_write(transport_options=options)
            # One try for each of the broker's addresses.
            connection.ensure_connection(max_retries=len(connection.alt), interval_start=0)
            self._producer = app.amqp.Producer(connection, auto_declare=False)
        return self._producer

    def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            with contextlib.suppress(Exception):
                producer.connection.collect()
