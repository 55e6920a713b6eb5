"""The command that runs the daemon: turns flags and variables into its `Settings`."""

import gc
import os
import re
import signal
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from timerd.cli.parsing.click_types import DURATION, SIZE, Parsed
from timerd.common.errors import StartupError
from timerd.common.units import MIB
from timerd.settings import Address, Settings

ADDRESS = Parsed("host:port", Address.parse)
FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
_CLIENT_VARIABLES = {"TLS_CA", "TLS_CLIENT_CERT", "TLS_CLIENT_KEY"}


def _instant_us(text: str) -> int:
    instant = datetime.fromisoformat(text)
    if instant.tzinfo is None or not 1970 <= instant.year < 9000:
        raise ValueError("give a time from 1970 on with its zone, such as 2030-01-01T00:00:00Z")
    if re.search(r"[+-]\d\d:?[6-9]\d$", text):  # Python reads +00:99 as +01:39
        raise ValueError("the minutes of an offset go up to 59")
    return (instant - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)


def _flag(name: str, text: str, **details: Any) -> Callable[[Any], Any]:
    variable = f"TIMERD_{name.removeprefix('--').replace('-', '_').upper()}"
    return click.option(
        name, help=text, envvar=variable, show_envvar=True, show_default=True, **details
    )


def _misspelt_variables() -> dict[str, str]:
    """Likely typos, to warn of. Not errors: clients and Kubernetes use the prefix too."""
    known = {str(flag.envvar).removeprefix("TIMERD_") for flag in serve.params}
    given = {name.removeprefix("TIMERD_") for name in os.environ if name.startswith("TIMERD_")}
    return {
        f"TIMERD_{name}": f"TIMERD_{meant}"
        for name in sorted(given - known - _CLIENT_VARIABLES)
        for meant in get_close_matches(name.upper(), known, n=1, cutoff=0.8)
    }


@click.command(
    epilog="""\b
Examples:
  timerd serve
  timerd serve --memory --manual-clock
  timerd serve --listen 0.0.0.0:50051 --http 0.0.0.0:8051 --tokens-file tokens.txt
  timerd serve --webhook-allow 127.0.0.1
  timerd serve --store postgresql://timerd@localhost/timerd"""
)
@_flag("--listen", "Where to serve gRPC.", type=ADDRESS, default="127.0.0.1:50051")
@_flag(
    "--http",
    "Where to serve metrics, JSON and the console.",
    type=ADDRESS,
    default="127.0.0.1:8051",
)
@_flag(
    "--data",
    "The folder to keep timers in; by default timerd in your state folder.",
    type=click.Path(readable=False, path_type=Path),
    metavar="DIR",
)
@_flag("--memory", "Keep nothing: timers are lost when the daemon stops.", is_flag=True)
@_flag("--store", "Join the cluster on this PostgreSQL database.", metavar="URL")
@_flag(
    "--advertise",
    "Where other nodes and clients reach this node's gRPC; by default --listen.",
    type=ADDRESS,
)
@_flag(
    "--lease",
    "How long a node may be silent before others take over from it.",
    type=DURATION,
    default="3s",
)
@_flag("--peer-ca", "Trust this authority for other nodes; by default the public ones.", type=FILE)
@_flag(
    "--peer-name",
    "The name in other nodes' certificates; by default the host that they advertise.",
    metavar="HOST",
)
@_flag("--salvage", "Set a damaged store aside, and keep all that can be read.", is_flag=True)
@_flag("--paused", "Fire nothing, for restores.", is_flag=True)
@_flag("--grace", "How long a stop waits for attempts in flight.", type=DURATION, default="25s")
@_flag(
    "--max-memory",
    "The ceiling on memory; by default up to 70% of what the container or machine allows. "
    "Only with --memory does it limit the number of timers.",
    type=SIZE,
)
@_flag(
    "--history",
    "The most outcomes to keep; by default 10,000,000, or 100,000 with --memory.",
    type=click.IntRange(0, 1_000_000_000),
    metavar="COUNT",
)
@_flag("--history-retention", "How long outcomes are kept.", type=DURATION, default="7d")
@_flag("--token", "Ask callers for this token, which may do everything.")
@_flag("--tokens-file", "Ask callers for one of these: TOKEN ROLE NAMESPACE... a line.", type=FILE)
@_flag("--allow-anonymous", "Listen beyond loopback with no token.", is_flag=True)
@_flag("--tls-cert", "Serve TLS on both ports with this certificate.", type=FILE)
@_flag("--tls-key", "The certificate's private key.", type=FILE)
@_flag("--tls-client-ca", "Ask callers for a certificate from this authority.", type=FILE)
@_flag(
    "--webhook-allow",
    "Let webhooks go to addresses that are not public. Repeat it for more.",
    multiple=True,
    metavar="[NAMESPACE=]HOST_OR_CIDR",
)
@_flag("--webhook-ca", "Also trust this authority for HTTPS webhooks.", type=FILE)
@_flag(
    "--webhook-concurrency",
    "Requests that a namespace may have out to one origin.",
    type=click.IntRange(1, 10_000),
    default=64,
    metavar="COUNT",
)
@_flag("--manual-clock", "For tests: time stands still until advance-clock moves it.", is_flag=True)
@_flag(
    "--clock-start",
    "Where the manual clock starts; by default now.",
    type=Parsed("time", _instant_us),
)
@_flag(
    "--log-level",
    "The least that is logged.",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
)
def serve(
    grace: timedelta,
    lease: timedelta,
    history_retention: timedelta,
    clock_start: int | None,
    **flags: Any,
) -> None:
    """Run the daemon, until SIGTERM or Ctrl-C. SIGHUP has it reread tokens and certificates."""
    if sys.platform == "win32":
        raise click.ClickException(
            "the daemon does not run on Windows: start it on Linux, such as in WSL or a "
            "container, and give the other commands its --address"
        )
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the files are yet to be read
    if grace < timedelta(0):
        raise click.ClickException("--grace must not be negative")
    if flags["max_memory"] is not None and flags["max_memory"] < MIB:
        raise click.ClickException("--max-memory must be 1MiB or more, such as 512MiB")
    try:
        settings = Settings(
            grace_s=grace.total_seconds(),
            lease_s=lease.total_seconds(),
            history_retention_s=history_retention.total_seconds(),
            clock_start_us=clock_start,
            **flags,
        )
        # Imported here, so that help and bad settings are answered at once. Imports leave little
        # garbage, and looking for it would slow the start by a tenth.
        gc.disable()
        import uvloop

        from timerd import daemon

        gc.freeze()
        gc.enable()
        uvloop.run(daemon.serve(settings, _misspelt_variables()))
    except StartupError as error:
        raise click.ClickException(str(error)) from None
