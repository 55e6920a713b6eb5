"""Shell completion of timer ids and callback names, which asks the daemon."""

import re
from collections.abc import Callable
from contextlib import closing
from datetime import timedelta

import click

from timerd.cli.connection import PAGE_SIZE, Connection
from timerd_client import errors
from timerd_client.v1 import timers_pb2 as pb


def timer_ids(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    request = pb.ListRequest(id_prefix=start, omit_payloads=True)
    return _complete(
        ctx, start, lambda daemon: [it.id for it in daemon.call("List", request).timers]
    )


def callback_names(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    request = pb.ListCallbacksRequest(page_size=PAGE_SIZE)
    return _complete(
        ctx,
        start,
        lambda daemon: [it.name for it in daemon.call("ListCallbacks", request).callbacks],
    )


def _complete(ctx: click.Context, start: str, ask: Callable[[Connection], list[str]]) -> list[str]:
    """The names that match and need no quoting, since bash inserts them unquoted."""
    values = ctx.params | {"rpc_timeout": timedelta(seconds=1)}
    try:
        with closing(Connection(values)) as daemon:
            names = ask(daemon)
    except (errors.TimerdError, click.ClickException):
        return []
    return [it for it in names if it.startswith(start) and re.fullmatch(r"\w[\w.:/@+-]*", it)]
