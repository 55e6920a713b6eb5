"""The command that runs the workloads of `timerd.bench` and prints their figures."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from timerd.bench import figures, load
from timerd.bench.figures import Figure
from timerd.bench.processes import BenchError, prepare_process
from timerd.bench.subject import RunningTimerd, Timerd
from timerd.bench.workloads import WORKLOADS
from timerd.cli.parsing.click_types import NAME, PEM
from timerd_client import TimerdError

_NEEDS_OWN_DAEMON = "million"


@click.command(
    epilog="""\b
Examples:
  timerd bench
  timerd bench --quick
  timerd bench bulk burst --json
  timerd bench --dir /var/lib
  timerd bench --address 127.0.0.1:50051"""
)
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)), metavar="[WORKLOAD]...")
@click.option("--quick", is_flag=True, help="Small sizes: rough figures in a few seconds.")
@click.option(
    "--dir",
    "parent",
    type=click.Path(exists=True, file_okay=False, writable=True, path_type=Path),
    help="Make the temporary data folder here, to measure this disk.",
)
@click.option(
    "--address",
    type=NAME,
    metavar="HOST:PORT",
    help="Load this running daemon instead, in a new namespace. TIMERD_ADDRESS is not read.",
)
@click.option("--token", envvar="TIMERD_TOKEN", help="Its token, which must cover all namespaces.")
@click.option("--tls", is_flag=True, envvar="TIMERD_TLS", help="Use TLS. The next three imply it.")
@click.option("--tls-ca", envvar="TIMERD_TLS_CA", **PEM, help="Trust this certificate authority.")
@click.option(
    "--tls-client-cert", "tls_cert", envvar="TIMERD_TLS_CLIENT_CERT", **PEM, help="For mutual TLS."
)
@click.option("--tls-client-key", "tls_key", envvar="TIMERD_TLS_CLIENT_KEY", **PEM, help="Its key.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON lines.")
def bench(
    names: tuple[str, ...],
    quick: bool,
    parent: Path | None,
    address: str | None,
    as_json: bool,
    **access: Any,
) -> None:
    """Measure speed and punctuality, on a daemon of its own with default, durable settings.

    The workloads are sequence, concurrent, bulk, lateness-1k, lateness-10k, burst and million
    (memory and restart). By default all run, which takes under a minute.
    """
    if sys.platform == "win32":
        raise click.ClickException("bench does not run on Windows: run it beside the daemon.")
    if address and _NEEDS_OWN_DAEMON in names:
        raise click.UsageError(f"{_NEEDS_OWN_DAEMON} kills its daemon, so it takes no --address.")
    if address and parent:
        raise click.UsageError("Give --dir or --address, not both.")
    if not address and figures.file_system(parent) == "tmpfs":
        click.echo("The data folder is in memory, so syncs cost nothing: see --dir.", err=True)
    prepare_process()
    names = names or tuple(it for it in WORKLOADS if not (address and it == _NEEDS_OWN_DAEMON))
    system = (
        partial(RunningTimerd, address=address, **access) if address else partial(Timerd, parent)
    )
    for name in names:
        try:
            with system() as timerd:
                measured = WORKLOADS[name](timerd, load.QUICK if quick else load.FULL)
        except (BenchError, TimerdError) as error:
            raise click.ClickException(f"{name}: {error}") from None
        for figure in measured:
            click.echo(json.dumps(figure._asdict()) if as_json else _row(figure))


def _row(figure: Figure) -> str:
    return f"{figure.label:<42}{figures.number(figure.value):>10} {figure.unit}"
