"""cancel, pause, resume and run-now."""

from collections.abc import Iterator
from itertools import islice
from operator import itemgetter

import click

from timerd.cli.command import callback_names, client_command, timer_ids
from timerd.cli.connection import Connection
from timerd.cli.options import NAME, choose, dry_run_option, several, words_or_lines
from timerd.cli.output import counted
from timerd.cli.records import Record, short_names, to_record
from timerd.cli.text import quoted
from timerd_client.v1 import timers_pb2 as pb

_IDS_AT_ONCE = 5000

_timer_or_callback = several(
    click.argument("id", type=NAME, required=False, shell_complete=timer_ids),
    click.option(
        "--callback", type=NAME, shell_complete=callback_names, help="All timers of this callback."
    ),
)


@client_command(
    "cancel",
    """
    timerd cancel cart-42 cart-43
    timerd cancel --callback carts --prefix cart-4 --dry-run
    timerd list --state retrying --ids | timerd cancel -
    """,
)
@click.argument("ids", metavar="[ID]...", type=NAME, nargs=-1, shell_complete=timer_ids)
@click.option(
    "--callback", type=NAME, shell_complete=callback_names, help="All timers of this callback."
)
@click.option("--prefix", type=NAME, metavar="TEXT", help="All timers whose id starts with this.")
@dry_run_option
def cancel(
    daemon: Connection,
    ids: tuple[str, ...],
    callback: str | None,
    prefix: str | None,
    dry_run: bool,
) -> None:
    """Cancel timers. The ID - reads ids from standard input, one to a line.

    \b
    CANCELLED  The coming run was never sent, and never will be.
    TOO_LATE   The run has been sent, or may have been. No retry or later run follows.
    NOT_FOUND  There is no such timer.
    """
    choose({"ID": ids or None, "--callback or --prefix": callback or prefix})
    if ids and dry_run:
        raise click.UsageError("--dry-run needs --callback or --prefix. For an ID, see timerd get.")
    if ids:
        columns = {"ID": itemgetter("id"), "OUTCOME": itemgetter("outcome")}
        daemon.show_all(_cancel_each(daemon, words_or_lines(ids)), columns, "No ids were given.")
        return
    request = pb.CancelManyRequest(callback=callback, id_prefix=prefix, dry_run=dry_run)
    reply = daemon.call("CancelMany", request)
    did = "Would cancel" if dry_run else "Cancelled"
    late = f"; too late for {reply.too_late:,} more, already sent" if reply.too_late else ""
    daemon.show(to_record(reply), f"{did} {counted(reply.cancelled, 'timer')}{late}")


def _cancel_each(daemon: Connection, ids: Iterator[str]) -> Iterator[Record]:
    outcomes = short_names(pb.CancelOutcome.DESCRIPTOR)
    refusals = []
    while batch := list(islice(ids, _IDS_AT_ONCE)):
        operation = pb.Operation(cancel_columns=pb.Columns(ids=batch))
        (result,) = daemon.call("Batch", pb.BatchRequest(operations=[operation])).results
        if result.HasField("error"):
            raise click.ClickException(result.error.message)
        for row, (id, outcome) in enumerate(zip(batch, result.columns.outcomes, strict=True)):
            if outcome:
                yield {"id": id, "outcome": outcomes[outcome]}
            else:
                refusals.append(f"{quoted(id)}: {result.columns.errors[row].message}")
    if refusals:
        raise click.ClickException(f"{counted(len(refusals), 'id')} refused; {refusals[0]}")


@client_command(
    "pause",
    """
    timerd pause weekly
    timerd pause --callback invoices
    """,
)
@_timer_or_callback
def pause(daemon: Connection, id: str | None, callback: str | None) -> None:
    """Hold back a timer, or all timers of a callback. Attempts that are out can finish."""
    record, name = _subject(id, callback)
    daemon.call("Pause", pb.PauseRequest(**record))
    daemon.show(record | {"paused": True}, f"Paused {name}")


@client_command(
    "resume",
    """
    timerd resume weekly
    timerd resume --callback invoices
    """,
)
@_timer_or_callback
def resume(daemon: Connection, id: str | None, callback: str | None) -> None:
    """Undo a pause. What fell due meanwhile fires, as it would after downtime."""
    record, name = _subject(id, callback)
    daemon.call("Resume", pb.ResumeRequest(**record))
    daemon.show(record | {"paused": False}, f"Resumed {name}")


def _subject(id: str | None, callback: str | None) -> tuple[Record, str]:
    choose({"ID": id, "--callback": callback})
    return ({"id": id}, id) if id else ({"callback": callback}, f"the callback {callback}")


@client_command("run-now", "timerd run-now weekly")
@click.argument("id", type=NAME, shell_complete=timer_ids)
def run_now(daemon: Connection, id: str) -> None:
    """Make a one-shot timer due now, or give a series one extra run."""
    daemon.call("RunNow", pb.RunNowRequest(id=id))
    daemon.show({"id": id}, f"{id} is due now")
