"""A transactional outbox for SQLAlchemy: a timer exists if and only if its transaction committed.

`schedule`, `reschedule` and `cancel` write a row in the caller's transaction, and `relay` sends
committed rows to the daemon. With an async session, connection or engine, await the result.
"""

from __future__ import annotations

import asyncio
import inspect
import itertools
import re
import threading
from collections.abc import Awaitable, Coroutine, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, overload

from timerd_client import AsyncClient, Client, InvalidArgument, NewTimer, TimerOptions, _outbox
from timerd_client._extras import needs_extra
from timerd_client._relay import Relay
from timerd_client._rows import Target
from timerd_client._subscriber import Flag
from timerd_client.values import Duration

with needs_extra("sqlalchemy"):
    import sqlalchemy as sa

if TYPE_CHECKING:  # the asyncio extension needs greenlet, which a sync program may lack
    from sqlalchemy.ext.asyncio import (
        AsyncConnection,
        AsyncEngine,
        AsyncSession,
        async_scoped_session,
    )
    from sqlalchemy.orm import Session, scoped_session

    _Sync = Session | scoped_session[Any] | sa.Connection
    _Async = AsyncSession | async_scoped_session[Any] | AsyncConnection

__all__ = ["cancel", "relay", "reschedule", "schedule", "table"]

T = TypeVar("T")

_MARKS = {"qmark": "?", "numeric": ":{}", "numeric_dollar": "${}"}  # by paramstyle, or else %s


def table(metadata: sa.MetaData) -> sa.Table:
    """Adds the table `timerd_outbox` to `metadata`. It is always in the default schema."""
    if _outbox.TABLE in metadata.tables:
        return metadata.tables[_outbox.TABLE]
    pending = sa.text("error IS NULL")
    outbox = sa.Table(
        _outbox.TABLE,
        metadata,
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("namespace", sa.Text, nullable=False),
        sa.Column("timer_id", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("request", sa.LargeBinary, nullable=False),
        sa.Column("request_id", sa.Text, nullable=False),
        sa.Column("error", sa.Text),
        sa.Index(
            "timerd_outbox_pending",
            "position",
            "id",
            postgresql_where=pending,
            sqlite_where=pending,
        ),
        schema=sa.BLANK_SCHEMA,
    )
    for event, sql in (
        ("after_create", _outbox.ENSURE_TRIGGER),
        ("after_drop", _outbox.DROP_TRIGGER),
    ):
        ddl = sa.DDL(sql)  # type: ignore[no-untyped-call]
        sa.event.listen(outbox, event, ddl.execute_if(dialect="postgresql"))
    return outbox


_INSERT = table(sa.MetaData()).insert().inline()


@overload
def schedule(
    session: _Sync,
    target: Target,
    *,
    after: Duration | None = None,
    at: datetime | None = None,
    id: str | None = None,
    payload: object = None,
    namespace: str | None = None,
    **options: Unpack[TimerOptions],
) -> str: ...
@overload
def schedule(
    session: _Async,
    target: Target,
    *,
    after: Duration | None = None,
    at: datetime | None = None,
    id: str | None = None,
    payload: object = None,
    namespace: str | None = None,
    **options: Unpack[TimerOptions],
) -> Awaitable[str]: ...
def schedule(
    session: _Sync | _Async, target: Target, *, namespace: str | None = None, **timer: Any
) -> str | Awaitable[str]:
    """`Client.schedule`, once the transaction commits. Returns the timer's id.

    `after` counts from this call. `namespace` is by default that of the relay.
    """
    row = _outbox.schedule(NewTimer(target, **timer), namespace)
    return _write(session, row, row["timer_id"])


@overload
def reschedule(
    session: _Sync,
    id: str,
    *,
    after: Duration | None = None,
    at: datetime | None = None,
    namespace: str | None = None,
) -> None: ...
@overload
def reschedule(
    session: _Async,
    id: str,
    *,
    after: Duration | None = None,
    at: datetime | None = None,
    namespace: str | None = None,
) -> Awaitable[None]: ...
def reschedule(
    session: _Sync | _Async,
    id: str,
    *,
    after: Duration | None = None,
    at: datetime | None = None,
    namespace: str | None = None,
) -> Awaitable[None] | None:
    """`Client.reschedule`, once the transaction commits. `after` counts from this call."""
    return _write(session, _outbox.reschedule(id, after, at, namespace), None)


@overload
def cancel(session: _Sync, id: str, *, namespace: str | None = None) -> None: ...
@overload
def cancel(session: _Async, id: str, *, namespace: str | None = None) -> Awaitable[None]: ...
def cancel(
    session: _Sync | _Async, id: str, *, namespace: str | None = None
) -> Awaitable[None] | None:
    """`Client.cancel`, once the transaction commits."""
    return _write(session, _outbox.cancel(id, namespace), None)


@overload
def relay(
    engine: sa.Engine,
    client: Client | AsyncClient,
    *,
    stop: Flag | None = None,
    until_empty: bool = False,
) -> None: ...
@overload
def relay(
    engine: AsyncEngine,
    client: Client | AsyncClient,
    *,
    stop: Flag | None = None,
    until_empty: bool = False,
) -> Coroutine[Any, Any, None]: ...
def relay(
    engine: sa.Engine | AsyncEngine,
    client: Client | AsyncClient,
    *,
    stop: Flag | None = None,
    until_empty: bool = False,
) -> Coroutine[Any, Any, None] | None:
    """Sends committed rows to the daemon, until the event `stop` is set or the client is closed.

    It waits out failures of the database and the daemon, and logs them. With an async engine it
    is a coroutine, which can also be cancelled.

    With `until_empty`, as in a test, it returns once no row is left, and raises such a failure.
    """
    if not isinstance(getattr(engine, "sync_engine", engine), sa.Engine):
        raise InvalidArgument(f"expected an Engine or AsyncEngine, not {type(engine).__name__}")
    if stop is None:
        stop = threading.Event()
    autocommit = engine.execution_options(isolation_level="AUTOCOMMIT")
    if not isinstance(autocommit, sa.Engine):
        return _relay_async(autocommit, client, stop, until_empty)

    def execute(sql: str, values: Sequence[object]) -> Sequence[Any]:
        with autocommit.begin() as connection:
            return _execute(connection, sql, values)

    Relay(execute, engine.dialect.name, client, stop.is_set).run(until_empty)
    return None


async def _relay_async(
    engine: AsyncEngine, client: Client | AsyncClient, stop: Flag, until_empty: bool
) -> None:
    """The relay runs in a thread, and its statements on this loop, where the engine belongs."""
    loop, cancelled = asyncio.get_running_loop(), threading.Event()

    async def on_loop(sql: str, values: Sequence[object]) -> Sequence[Any]:
        async with engine.begin() as connection:
            return await connection.run_sync(_execute, sql, values)

    def execute(sql: str, values: Sequence[object]) -> Sequence[Any]:
        return asyncio.run_coroutine_threadsafe(on_loop(sql, values), loop).result()

    run = Relay(
        execute, engine.dialect.name, client, lambda: stop.is_set() or cancelled.is_set()
    ).run
    running = loop.run_in_executor(None, run, until_empty)
    try:
        await asyncio.shield(running)
    finally:
        cancelled.set()
        await running


def _execute(connection: sa.Connection, sql: str, values: Sequence[object]) -> Sequence[Any]:
    # Not compiled, or statements of every length would crowd the program's own out of the cache.
    mark, numbers = _MARKS.get(connection.dialect.paramstyle, "%s"), itertools.count(1)
    sql = re.sub(r"\?", lambda _: mark.format(next(numbers)), sql)
    result = connection.exec_driver_sql(sql, tuple(values))
    return result.all() if result.returns_rows else ()


def _write(session: _Sync | _Async, row: _outbox.NewRow, result: T) -> T | Awaitable[T]:
    if not hasattr(session, "execute"):
        raise InvalidArgument(
            f"expected the session or connection of a transaction, not {type(session).__name__}"
        )
    written = session.execute(_INSERT, row)
    return _then(written, result) if inspect.isawaitable(written) else result


async def _then(written: Awaitable[object], result: T) -> T:
    await written
    return result
