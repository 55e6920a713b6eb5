"""The commands that register callbacks and manage the secrets that sign webhooks."""

from datetime import timedelta
from operator import itemgetter
from typing import IO, Any

import click

from timerd.cli import options, output
from timerd.cli.command import client_command, client_group
from timerd.cli.completion import callback_names
from timerd.cli.connection import PAGE_SIZE, Connection
from timerd.cli.parsing.click_types import COUNT, DURATION, NAME
from timerd.cli.proto_json import Record, to_record
from timerd.cli.schedule_request import given, nest_retry
from timerd_client import Secret
from timerd_client.v1 import timers_pb2 as pb

# Not a plain option: other users of the machine can read a command line.
_secret_file = click.option(
    "--secret-file",
    type=click.File("r", encoding="utf-8-sig", errors="replace"),
    metavar="FILE",
    help="Take the signing secret (whsec_...) from a file. - is standard input.",
)

_FLAGS = {
    "paused": "paused",
    "origin_down": "webhook down",  # also set when the rest of its origin is well
    "registered": "registered",
    "own_secret": "own secret",
}


@client_command("list", "timerd callbacks\ntimerd callbacks --json")
def list_callbacks(daemon: Connection) -> None:
    """Show each callback that is registered, or has timers or subscribers."""
    request = pb.ListCallbacksRequest(page_size=PAGE_SIZE)
    columns: output.Columns = {
        "NAME": itemgetter("name"),
        "WEBHOOK": itemgetter("webhook_origin"),
        **{
            name.upper(): itemgetter(name)
            for name in ("subscribers", "waiting", "due", "blocked", "in_flight")
        },
        "DEAD": itemgetter("dead_letters"),
        "DETAILS": _details,
    }
    found = daemon.pages("ListCallbacks", request, "callbacks")
    daemon.show_all(map(to_record, found), columns, "No callbacks found.")


def _details(callback: Record) -> str:
    notes = [words for flag, words in _FLAGS.items() if callback[flag]]
    notes += [f"{it} {callback[it]:g}" for it in ("concurrency", "rate") if callback[it]]
    if callback["key_concurrency"] > 1:
        notes.append(f"key concurrency {callback['key_concurrency']}")
    if callback["key_rate"]:
        notes.append(f"key rate {callback['key_rate']:g}")
    if callback["oldest_due"]:
        notes.append(f"due since {output.format_time(callback['oldest_due'])}")
    return ", ".join(notes)


@client_command(
    "register",
    """
    timerd callbacks register invoices --url https://shop.example/invoices --rate 20
    timerd callbacks register emails --max-attempts 5 --concurrency 10
    timerd callbacks register exports --key-concurrency 5 --key-rate 10
    """,
)
@click.argument("name", type=NAME, shell_complete=callback_names)
@click.option("--url", type=NAME, metavar="URL", help="Without it, events go to subscribers.")
@options.method_option
@options.header_option
@_secret_file
@click.option("--timeout", type=DURATION, help="For a whole webhook attempt. Default 20s.")
@options.retry_options
@click.option("--concurrency", type=COUNT, help="Events that may be in flight at once.")
@click.option("--rate", type=float, metavar="N", help="Attempts a second. Default no limit.")
@click.option("--key-concurrency", type=COUNT, help="Events of one key at once. Default 1.")
@click.option("--key-rate", type=float, metavar="N", help="Attempts a second for each key.")
def register(
    daemon: Connection,
    url: str | None,
    method: str | None,
    headers: tuple[tuple[str, str], ...],
    secret_file: IO[str] | None,
    **fields: Any,
) -> None:
    """Set how a callback is delivered, for waiting timers too.

    This replaces the whole of an earlier registration, but for its secret. If that has a URL,
    give one again, or remove the callback first.
    """
    if method and not url:
        raise click.UsageError("--method needs --url.")
    fields = given(fields)
    nest_retry(fields)
    request = pb.RegisterCallbackRequest(
        webhook=pb.Webhook(url=url, method=method) if url else None,
        headers=dict(headers),
        secret=_read_secret(secret_file),
        **fields,
    )
    callback = daemon.call("RegisterCallback", request).callback
    receiver = callback.webhook_origin or "subscribers"
    daemon.show(to_record(callback), f"Registered {callback.name}, delivered to {receiver}")


@client_command("remove", "timerd callbacks remove invoices")
@click.argument("name", type=NAME, shell_complete=callback_names)
def remove(daemon: Connection, name: str) -> None:
    """Remove a registration. Its timers stay, and wait for subscribers."""
    daemon.client().remove_callback(name)
    daemon.show({"name": name, "registered": False}, f"Removed the registration of {name}")


_secret_callback = options.callback_option("This callback's secret, instead of the namespace's.")


@client_command("show", "timerd secret\ntimerd secret --callback invoices")
@_secret_callback
def show_secret(daemon: Connection, callback: str | None) -> None:
    """Print the secret that signs webhooks."""
    _print_secret(daemon, daemon.client().secret(callback))


@client_command("rotate", "timerd secret rotate --overlap 48h")
@_secret_callback
@click.option("--overlap", type=DURATION, help="How long the old secret signs too. Default 24h.")
@_secret_file
def rotate(
    daemon: Connection, callback: str | None, overlap: timedelta | None, secret_file: IO[str] | None
) -> None:
    """Change the secret, and print the new one."""
    new = _read_secret(secret_file)
    _print_secret(daemon, daemon.client().rotate_secret(callback, secret=new, overlap=overlap))


def _read_secret(file: IO[str] | None) -> str | None:
    if file is None:
        return None
    if not (text := file.read(1000).strip()):
        raise click.BadParameter("it is empty", param_hint="'--secret-file'")
    return text


def _print_secret(daemon: Connection, secret: Secret) -> None:
    daemon.show(secret._asdict(), secret.current)
    if secret.previous and not daemon.as_json:
        until = output.format_time(secret.previous_until)
        output.print_note(f"The previous secret signs too, until {until}.")


callbacks = client_group(
    "callbacks", "List, register and remove callbacks.", list_callbacks, register, remove
)
secret = client_group(
    "secret", "Show or rotate the secret that signs webhooks.", show_secret, rotate
)
