"""Times every feature through every interface: python -m benchmarks.wide."""

import json
import time
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import grpc

from benchmarks import results
from benchmarks.wide import changes, deliveries, transfers
from benchmarks.wide.context import Context
from timerd.bench import load
from timerd.bench.figures import number
from timerd.bench.processes import BenchError, child, prepare_process
from timerd.bench.subject import Timerd
from timerd_client import TimerdError

TLS = "tls-"
CASES = changes.CASES | transfers.CASES | deliveries.CASES
CASES |= {
    TLS + name: CASES[name]
    for name in ("schedule/sync", "schedule/async", "deliver/sync", "deliver-256KiB/sync")
}
FLAGS = ("--webhook-allow", "127.0.0.1")


def with_tls(folder: Path) -> Timerd:
    import trustme

    authority, pair = trustme.CA(), folder / "pair.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    flags = (*FLAGS, "--tls-cert", pair, "--tls-key", pair)
    return Timerd(flags=flags, tls_ca=authority.cert_pem.bytes())


@click.command(
    help=f"{__doc__}\n\nA case is named FEATURE/INTERFACE. A PATTERN is a feature, an interface, "
    "or a name with wildcards, such as 'deliver*/sync'. Figures are timers a second."
)
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@click.option("--list", "only_list", is_flag=True, help="Name the cases, and run none.")
@click.option("--quick", is_flag=True, help="Tiny sizes, to see that the cases work.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def main(patterns: tuple[str, ...], only_list: bool, quick: bool, as_json: bool) -> None:
    names: list[str] = []
    for pattern in patterns or ["*"]:
        found = [it for it in CASES if fnmatchcase(it, pattern) or pattern in it.split("/")]
        if not found:
            raise click.UsageError(f"no case matches {pattern!r}; see --list")
        names += found
    if only_list:
        click.echo("\n".join(names))
        return
    prepare_process()
    rates: dict[str, dict[str, float]] = {}
    failures = []
    with ExitStack() as stack:
        url = stack.enter_context(child(deliveries.serve_webhooks)).receive("the webhook receiver")
        folder = Path(stack.enter_context(TemporaryDirectory()))

        @cache
        def daemon(tls: bool) -> Timerd:
            return stack.enter_context(with_tls(folder) if tls else Timerd(flags=FLAGS))

        for place, name in enumerate(dict.fromkeys(names)):
            began, size = time.monotonic(), load.QUICK if quick else load.FULL
            try:
                with Context(daemon(name.startswith(TLS)), f"case-{place}", size, url) as context:
                    rate = CASES[name](context)
            except (BenchError, TimerdError, grpc.RpcError, TimeoutError) as error:
                failures.append(name)
                click.echo(f"FAILED {name}: {error!r}", err=True)
                continue
            feature, interface = name.split("/")
            rates.setdefault(feature, {})[interface] = rate
            click.echo(
                f"{time.monotonic() - began:5.1f} s  {name:<34}{number(rate):>10}/s", err=True
            )
    if as_json:
        click.echo(json.dumps(rates))
    else:
        results.show(results.grid("Timers a second", rates))
    if failures:
        raise click.ClickException(f"these failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
