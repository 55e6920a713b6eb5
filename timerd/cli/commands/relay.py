"""The command that relays an application's outbox."""

import asyncio
import logging
import re
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from timerd.cli.command import client_command
from timerd.cli.connection import Connection
from timerd.cli.output import print_note

if TYPE_CHECKING:
    from sqlalchemy import URL
    from sqlalchemy import Connection as Database

    from timerd_client import Client
    from timerd_client._subscriber import Flag

_POSTGRES_DRIVERS = "psycopg", "psycopg2", "asyncpg"


@client_command(
    "relay",
    """
    timerd relay --database postgresql://shop@localhost/shop
    timerd relay --database sqlite:///shop.db
    """,
)
@click.option(
    "--database",
    metavar="URL",
    envvar="TIMERD_DATABASE",
    required=True,
    help="The application's database, as SQLAlchemy names it. Safer in TIMERD_DATABASE.",
)
def relay(daemon: Connection, database: str) -> None:
    """Send the committed rows of an application's outbox to the daemon, until SIGTERM or Ctrl-C.

    It fails at once if it cannot use the table. After that, it waits out any failure of the
    database or the daemon. Several can run at once.
    """
    if not find_spec("sqlalchemy"):
        raise click.ClickException("this needs SQLAlchemy: pip install 'timerd[sqlalchemy]'")
    from timerd_client._relay import describe, stop_on_signals

    url, client = _read_url(database), daemon.client()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        with stop_on_signals() as stop:
            if url.get_dialect().is_async:
                asyncio.run(_run_async(url, client, stop))
            else:
                _run(url, client, stop)
    except ImportError as error:
        raise click.ClickException(f"the database's driver is missing: {error}") from None
    except Exception as error:  # asyncpg's own errors get past SQLAlchemy while it connects
        raise click.ClickException(f"cannot use the outbox: {describe(error)}") from None


def _read_url(text: str) -> "URL":
    """No message quotes it, as it can hold a password."""
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        url = None
    # After an @ in the password, its rest would be taken for the host, which errors quote.
    if url is None or re.search(r"://[^:/]*:.*@.*@", text):
        raise click.UsageError(
            "--database must be a URL like postgresql://USER:PASSWORD@HOST/DATABASE or "
            "sqlite:///PATH, with any of @:/?#% in the password percent-encoded."
        )
    if url.drivername in ("postgres", "postgresql"):
        driver = next(filter(find_spec, _POSTGRES_DRIVERS), _POSTGRES_DRIVERS[0])
        return url.set(drivername=f"postgresql+{driver}")
    is_path = url.get_backend_name() == "sqlite" and "uri" not in url.query
    if is_path and not (path := Path(url.database or "")).is_file():  # connecting would make one
        raise click.UsageError(f"--database: there is no file {path.absolute()}.")
    return url


def _run(url: "URL", client: "Client", stop: "Flag") -> None:
    from sqlalchemy import create_engine

    from timerd_client import outbox

    engine = create_engine(url)
    try:
        with engine.begin() as database:
            _prepare(database)
        outbox.relay(engine, client, stop=stop)
    finally:
        engine.dispose()


async def _run_async(url: "URL", client: "Client", stop: "Flag") -> None:
    from sqlalchemy.ext.asyncio import create_async_engine

    from timerd_client import outbox

    engine = create_async_engine(url)
    try:
        async with engine.begin() as database:
            await database.run_sync(_prepare)
        await outbox.relay(engine, client, stop=stop)
    finally:
        await engine.dispose()


def _prepare(database: "Database") -> None:
    from timerd_client._relay import prepare
    from timerd_client.outbox import _execute

    prepare(partial(_execute, database), database.dialect.name)
    print_note("Relaying the outbox.")
