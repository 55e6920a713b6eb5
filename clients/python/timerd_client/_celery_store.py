"""The timers of one Celery app: its waiting tasks, and its recent revokes."""

import hashlib
import logging
import re
import time
import uuid
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

from kombu import Connection

import timerd_client
from timerd_client._celery_message import exchange_name, pack, parse_time
from timerd_client.errors import TimerdError, Unavailable
from timerd_client.values import RetryPolicy

log = logging.getLogger("timerd_client.celery")

REVOKED_HEADER = "celery-revoked"
TIMEOUT_SECONDS = 5.0
_UNTIL_RELAYED = RetryPolicy(max_attempts=-1, max_backoff=10)
# Transport options that tell apart brokers at one address.
_BROKER_OPTIONS = ("global_keyprefix", "master_name", "queue_name_prefix", "region")


class TaskStore:
    """Keeps an app's delayed tasks and revokes in timerd. It reads the settings on first use."""

    def __init__(self, app: Any) -> None:
        self.app = app
        self._down_until = 0.0

    @cached_property
    def client(self) -> "timerd_client.Client":
        options = {"timeout": TIMEOUT_SECONDS, **(self.app.conf.get("timerd_options") or {})}
        return timerd_client.Client(**options)

    @cached_property
    def callback(self) -> str:
        """Names the app. Two apps can have the same name, so its broker is part of that."""
        if chosen := self.app.conf.get("timerd_callback"):
            return str(chosen).strip()
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", self.app.main or "app")[:64]
        return f"celery.{name}.{_digest(f'{self.app.main} {self._broker}')[:12]}"

    @property
    def revokes_callback(self) -> str:
        return f"{self.callback}.revoked"

    @cached_property
    def _broker(self) -> str:
        with self.app.connection_for_write() as connection:
            return _identify(connection)

    def add(self, producer: Any, body: object, options: dict[str, Any]) -> bool:
        """Stores a message until its ETA. False means that it must go to the broker now."""
        headers = options.get("headers") or {}
        if not headers.get("eta") or not self._is_ours(producer, options):
            return False
        try:
            eta = parse_time(headers["eta"])
            if eta <= datetime.now(UTC):
                return False
            # Celery runs both of two messages with one task id, so each has a timer of its own.
            id = f"{self.callback}/{_id_part(str(headers['id']))}/{uuid.uuid4().hex[-12:]}"
            self._schedule(id, eta, pack(body, options))
        except (TimerdError, TypeError, ValueError) as error:
            # Raising would lose a retry: Celery drops a task whose retry cannot be sent.
            log.warning(
                "task %s[%s] goes to the broker, and waits in a worker instead of timerd: %s",
                headers["task"],
                headers["id"],
                error,
            )
            return False
        return True

    def _is_ours(self, producer: Any, options: dict[str, Any]) -> bool:
        """Whether this app's workers can be counted on to relay a message."""
        # A program that only sends tasks by name may have no workers of its own.
        known = options["headers"]["task"] in self.app.tasks or self.app.conf.get("timerd_callback")
        # For quorum queues, Celery has already routed it through RabbitMQ's own delay.
        delayed = exchange_name(options).startswith("celery_delayed_")
        return bool(known) and not delayed and _identify(producer.connection) == self._broker

    def _schedule(self, id: str, eta: datetime, payload: bytes) -> None:
        if time.monotonic() < self._down_until:  # so that not every caller waits for the timeout
            raise Unavailable("timerd did not answer a moment ago")
        try:
            self.client.schedule(
                self.callback, at=eta, id=id, payload=payload, retry=_UNTIL_RELAYED
            )
        except Unavailable:
            self._down_until = time.monotonic() + TIMEOUT_SECONDS
            raise

    def revoke(self, task_ids: list[str]) -> None:
        """Revokes the tasks that wait here, and remembers the ids for those that do not."""
        from celery.worker.state import REVOKE_EXPIRES  # the import sets up a worker's state

        for task_id in task_ids:
            self.client.schedule(
                self.revokes_callback,
                after=REVOKE_EXPIRES,
                id=f"{self.revokes_callback}/{_id_part(task_id)}",
                payload=task_id,
                if_exists="replace",
            )
            self.mark_revoked(task_id)

    def mark_revoked(self, task_id: str) -> None:
        """Has a task's waiting messages relayed now, to be discarded.

        A cancel would leave its result pending, and its chord waiting, for ever.
        """
        prefix = f"{self.callback}/{_id_part(task_id)}/"
        for timer in self.client.list(id_prefix=prefix):
            if timer.callback == self.callback and REVOKED_HEADER not in timer.header_names:
                self.client.schedule(
                    self.callback,
                    after=0,
                    id=timer.id,
                    payload=timer.payload,
                    headers={REVOKED_HEADER: "true"},
                    retry=_UNTIL_RELAYED,
                    if_exists="replace",
                )

    def revoked_ids(self) -> list[str]:
        timers = self.client.list(callback=self.revokes_callback)
        return [timer.payload.decode() for timer in timers]


def _identify(connection: Any) -> str:
    """Which broker a connection is to, whatever its password and however defaults are spelt."""
    options = [connection.transport_options.get(name) for name in _BROKER_OPTIONS]
    if connection.alt:  # the current one changes with each failover
        connection = Connection(connection.alt[0])
    host = (connection.hostname or "localhost").lower().replace("127.0.0.1", "localhost")
    port = connection.port or connection.transport.default_port
    path = str(connection.virtual_host or "").strip("/") or "0"
    return f"{host}:{port}/{path} {options}"


def _id_part(task_id: str) -> str:
    part = quote(task_id, safe="")
    return part if len(part) <= 64 else _digest(task_id)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
