"""What a header that differs for each timer costs: `python -m benchmarks.tracing`."""

import secrets
import time
from collections.abc import Callable
from itertools import islice

import click

from timerd.bench.subject import CALLBACK, Timerd
from timerd_client import NewTimer


def _traceparent() -> str:
    return f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"


_ONE = {"traceparent": _traceparent()}
_HEADERS: dict[str, Callable[[], dict[str, str]]] = {
    "no header": dict,
    "one traceparent for all": lambda: _ONE,
    "a traceparent for each": lambda: {"traceparent": _traceparent()},
    "another header for each": lambda: {"x-request-id": secrets.token_hex(16)},
}


def measure(count: int, headers: Callable[[], dict[str, str]]) -> tuple[float, float]:
    """Timers scheduled a second, and events read and acked a second, on a new daemon."""
    timers = [
        NewTimer(CALLBACK, after=0, headers=own)
        if (own := headers())
        else NewTimer(CALLBACK, after=0)
        for _ in range(count)
    ]
    with Timerd() as timerd:
        began = time.perf_counter()
        timerd.client.schedule_many(timers)
        stored = time.perf_counter()
        with timerd.client.subscribe(CALLBACK) as events:
            for timer, event in zip(timers, islice(events, count), strict=True):
                if event.headers != timer.options.get("headers", {}):
                    raise click.ClickException(f"{event!r} has the wrong headers")
                event.ack()
        timerd.client.stats()  # waits for the acks
        return count / (stored - began), count / (time.perf_counter() - stored)


@click.command(help=__doc__)
@click.option("--count", type=click.IntRange(1), default=100_000, show_default=True)
def main(count: int) -> None:
    click.echo("| Timers with | Scheduled | Delivered |\n|---|---:|---:|")
    for name, headers in _HEADERS.items():
        scheduled, delivered = measure(count, headers)
        click.echo(f"| {name} | {scheduled:,.0f}/s | {delivered:,.0f}/s |")


if __name__ == "__main__":
    main()
