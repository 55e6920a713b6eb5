"""Sends the committed rows of the outbox to the daemon, and then deletes them.

Relays take no lock. Each reads from the head of the table, and sends a row only once it has the
answer to the timer's row before. If two send the same row, the daemon applies it once.
"""

import contextlib
import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from timerd_client._base_client import BaseClient
from timerd_client._batch import new_request_id
from timerd_client._outbox import ENSURE_TRIGGER, TABLE
from timerd_client._signals import on_stop_signal
from timerd_client._wire import FULL_MESSAGE_BYTES, FULL_MESSAGE_ROWS
from timerd_client.errors import (
    AlreadyExists,
    ClientClosed,
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    ResourceExhausted,
    TimerdError,
    from_status,
)
from timerd_client.v1 import timers_pb2 as pb

log = logging.getLogger("timerd_client.outbox")

# Runs one statement, with ? for each value, and returns its rows. It must autocommit, so that a
# relay which freezes holds no lock.
Execute = Callable[[str, Sequence[object]], Sequence[Any]]

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 1.0
_BUSY_RETRY_SECONDS = 10.0  # while there are other rows to send
_LOG_SECONDS = 60.0
_FEWEST_ROWS = 8
_MAX_WAITING_TIMERS = 1000  # past this, their whole namespace waits
_REMEMBERED = NotFound, AlreadyExists, FailedPrecondition  # the daemon gives these to a resend too
_REFUSALS = *_REMEMBERED, InvalidArgument, PermissionDenied


class _Row(NamedTuple):
    """A row as the relay reads it."""

    id: int
    namespace: str
    timer_id: str
    kind: str
    request: bytes
    request_id: str

    @property
    def timer(self) -> str:
        return f"{self.namespace}/{self.timer_id}"


def describe(error: BaseException) -> str:
    """A database's error in one line, without the statement and its values."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0] or repr(error)


def prepare(execute: Execute, dialect: str) -> None:
    """Fails if the table cannot be used. Adds the trigger, which generated migrations leave out."""
    execute(f"SELECT id FROM {TABLE} LIMIT 0", ())
    if dialect == "postgresql":
        execute(ENSURE_TRIGGER, ())


@contextlib.contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """An event that SIGTERM or Ctrl-C sets. A second signal has its usual effect."""
    stop = threading.Event()
    with on_stop_signal(stop.set, take_over=True):
        yield stop


class Relay:
    """One relay, which outlasts any failure of the database or the daemon."""

    def __init__(
        self, execute: Execute, dialect: str, client: BaseClient, stopped: Callable[[], bool]
    ) -> None:
        if not isinstance(client, BaseClient):
            raise InvalidArgument(f"expected a Client or AsyncClient, not {type(client).__name__}")
        if dialect not in ("postgresql", "sqlite"):  # nothing would keep commit order
            raise InvalidArgument(f"the outbox works on PostgreSQL and SQLite, not on {dialect}")
        self._execute = execute
        self._dialect = dialect
        self._connection = client._connection
        self._own_namespace = client._namespace or self._connection._namespace or "default"
        self._stop_asked = stopped
        self._limit = FULL_MESSAGE_ROWS
        # What the daemon cannot take for now. Reads pass over it until the next retry.
        self._waiting_namespaces: set[str] = set()
        self._waiting_timers: set[str] = set()
        self._last_wait: TimerdError | None = None
        self._logged: set[str] = set()
        self._logged_at = self._retried_at = time.monotonic()

    def run(self, until_empty: bool = False) -> None:
        if until_empty:
            self._run_until_empty()
        else:
            self._run_until_stopped()

    def _run_until_empty(self) -> None:
        prepare(self._execute, self._dialect)
        while not self._stopped() and (rows := self._read()):
            self._relay(rows)
        if self._last_wait:
            raise self._last_wait

    def _run_until_stopped(self) -> None:
        prepared = False
        while not self._stopped():
            try:
                if not prepared:
                    prepare(self._execute, self._dialect)
                    prepared = True
                rows = self._read()
                self._relay(rows)
            except Exception as error:  # each driver has errors of its own
                self._warn(f"the outbox cannot use the database: {describe(error)}")
                time.sleep(_RETRY_SECONDS)
                continue
            now = time.monotonic()
            if now - self._retried_at > (_BUSY_RETRY_SECONDS if rows else _RETRY_SECONDS):
                self._waiting_namespaces.clear()
                self._waiting_timers.clear()
                self._retried_at = now
            if not rows:
                time.sleep(_POLL_SECONDS)

    def _stopped(self) -> bool:
        return self._stop_asked() or self._connection.closed

    def _read(self) -> list[_Row]:
        # Never from where the last read ended: a row before that may have committed since.
        namespace = "coalesce(nullif(namespace, ''), ?)"
        where, values = "error IS NULL", [self._own_namespace]
        for column, waiting in (
            (namespace, self._waiting_namespaces),
            (f"{namespace} || '/' || timer_id", self._waiting_timers),
        ):
            if waiting:
                where += f" AND {column} NOT IN ({_marks(waiting)})"
                values += self._own_namespace, *waiting
        query = (
            f"SELECT id, {namespace}, timer_id, kind, request, request_id FROM {TABLE} "
            f"WHERE {where} ORDER BY position, id LIMIT {self._limit}"
        )
        return list(map(_Row._make, self._execute(query, values)))

    def _relay(self, rows: list[_Row]) -> None:
        self._limit = min(self._limit * 2, FULL_MESSAGE_ROWS)
        done: list[_Row] = []
        for batch in _batches(rows):
            if self._stopped():
                break
            if batch[0].namespace not in self._waiting_namespaces:
                done += self._send([row for row in batch if row.timer not in self._waiting_timers])
        if done:
            # By request id, as an id can be used again, as after a restore. The range is for speed.
            ids = [row.id for row in done]
            self._execute(
                f"DELETE FROM {TABLE} WHERE id BETWEEN ? AND ? AND request_id IN ({_marks(done)})",
                [min(ids), max(ids), *(row.request_id for row in done)],
            )

    def _send(self, rows: list[_Row]) -> list[_Row]:
        """Returns the rows that have taken effect."""
        request, sent = pb.BatchRequest(), []
        for row in rows:
            try:
                body = getattr(request.operations.add(), row.kind)
                body.MergeFromString(row.request)
                body.request_id = row.request_id
                sent.append(row)
            except (AttributeError, DecodeError, TypeError):
                del request.operations[-1]
                self._set_aside(row, InvalidArgument("the row's kind or request is damaged"))
        if not sent:
            return []
        try:
            results = self._call(request, sent[0].namespace).results
        except ClientClosed:
            return []
        except TimerdError as error:
            self._waiting_namespaces.add(sent[0].namespace)
            self._note_wait(error, len(sent))
            return []
        done = []
        for row, result in zip(sent, results, strict=True):
            if not result.HasField("error"):
                done.append(row)
                continue
            cause = from_status(result.error.code, result.error.message)
            if isinstance(cause, _REFUSALS):
                self._set_aside(row, cause)
                continue
            if len(self._waiting_timers) < _MAX_WAITING_TIMERS:
                self._waiting_timers.add(row.timer)
            else:
                self._waiting_namespaces.add(row.namespace)
            self._note_wait(cause, len(sent))
        return done

    def _call(self, request: pb.BatchRequest, namespace: str) -> Any:
        """Unlike `Client.call`, this can be stopped, and has the daemon keep no second reply."""

        def attempt(address: str, seconds: float) -> Any:
            if self._stopped():
                raise ClientClosed("the relay has stopped")
            return self._connection.call_once(address, "Batch", request, seconds, namespace)

        return self._connection.retrying(attempt)

    def _set_aside(self, row: _Row, cause: TimerdError) -> None:
        error = f"{cause.code}: {cause}".replace("\0", "")
        # A retry needs a new id if the refusal is remembered. Otherwise it must keep the old one,
        # under which another relay may yet succeed.
        request_id = new_request_id() if isinstance(cause, _REMEMBERED) else row.request_id
        self._execute(
            f"UPDATE {TABLE} SET error = ?, request_id = ? WHERE id = ? AND request_id = ?",
            [error, request_id, row.id, row.request_id],
        )
        log.error("outbox row %d, %s of %r, is set aside: %r", row.id, row.kind, row.timer, error)

    def _note_wait(self, cause: TimerdError, rows: int) -> None:
        if isinstance(cause, ResourceExhausted):  # the batch itself may have been too much
            self._limit = min(self._limit, max(rows // 2, _FEWEST_ROWS))
        self._last_wait = cause
        self._warn(f"outbox rows wait: {cause}")

    def _warn(self, message: str) -> None:
        if (now := time.monotonic()) - self._logged_at > _LOG_SECONDS:
            self._logged, self._logged_at = set(), now
        if message not in self._logged:
            self._logged.add(message)
            log.warning("%s", message)


def _marks(values: Collection[object]) -> str:
    return ", ".join("?" * len(values))


def _batches(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Each has one namespace, and no timer twice: a row could overtake one that has to wait."""
    groups: defaultdict[tuple[int, str], list[_Row]] = defaultdict(list)
    earlier: Counter[str] = Counter()
    for row in rows:
        timer = row.timer
        groups[earlier[timer], row.namespace].append(row)
        earlier[timer] += 1
    for group in groups.values():
        start = size_bytes = 0
        for stop, row in enumerate(group, 1):
            size_bytes += len(row.request)
            if size_bytes >= FULL_MESSAGE_BYTES or stop == len(group):
                yield group[start:stop]
                start, size_bytes = stop, 0
