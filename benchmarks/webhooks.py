"""Signed, durable webhooks against a local nginx: `python -m benchmarks.webhooks`.

Rate: a backlog of timers falls due at one instant, and the clock runs until the daemon has
counted the last 2xx. Bare aiohttp posts the same bodies to the same nginx, in turns with it.

Lateness: nginx logs when each request came, while another origin hangs with a backlog.
"""

import asyncio
import json
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import click
import uvloop
from rich.console import Console
from rich.table import Table

from tests.harness import Daemon
from tests.helpers.ports import free_port
from timerd.bench.processes import wait_for
from timerd_client import Client, NewTimer, Webhook

CONCURRENCY = 64
PAYLOAD = b"x" * 64
POLL_S = 0.02

NGINX_CONF = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    access_log off;
    keepalive_requests 1000000;
    log_format arrival '$msec $http_timerd_deadline';
    server {{
        listen 127.0.0.1:{port};
        location / {{ return 200 ok; }}
        location /timed {{ access_log arrivals.log arrival; return 200 ok; }}
    }}
}}
"""


@contextmanager
def nginx(folder: Path) -> Iterator[str]:
    """Runs nginx in `folder`, and gives its origin."""
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if program is None:
        raise click.ClickException("this needs nginx: apt-get install nginx-light")
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX_CONF.format(port=port))
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for((folder / "nginx.pid").exists, "nginx", POLL_S)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


async def bare_rate(url: str, count: int) -> float:
    left = iter(range(count))

    async def post_all(session: aiohttp.ClientSession) -> None:
        for _ in left:
            async with session.post(url, data=PAYLOAD, raise_for_status=True) as response:
                await response.read()

    async with aiohttp.ClientSession() as session:
        started = time.perf_counter()
        await asyncio.gather(*(post_all(session) for _ in range(CONCURRENCY)))
        return count / (time.perf_counter() - started)


def daemon_rate(timers: Client, target: Callable[[int], str | Webhook], count: int) -> float:
    def delivered() -> int:
        return timers.stats().outcomes.get("delivered", 0)

    expected = delivered() + count
    due = time.time() + 1 + count / 15_000
    at = datetime.fromtimestamp(due, UTC)
    timers.schedule_many(NewTimer(target(n), at=at, payload=PAYLOAD) for n in range(count))
    if time.time() > due:
        raise click.ClickException("the timers fell due while they were still being stored")
    wait_for(lambda: delivered() >= expected, "the backlog", POLL_S)
    return count / (time.time() - due)


def rates(timers: Client, origin: str, count: int, rounds: int) -> dict[str, dict[str, float]]:
    """The median rate of each way of sending, and its median share of that round's bare rate."""
    timers.register_callback("nginx", webhook=Webhook(origin), concurrency=CONCURRENCY)
    ways: dict[str, Callable[[], float]] = {
        "bare_aiohttp": lambda: uvloop.run(bare_rate(origin, count)),
        "registered_callback": lambda: daemon_rate(timers, lambda _: "nginx", count),
        "url_in_each_timer": lambda: daemon_rate(timers, lambda n: Webhook(f"{origin}/{n}"), count),
    }
    results = [{name: way() for name, way in ways.items()} for _ in range(rounds)]
    return {
        name: {
            "per_second": statistics.median(result[name] for result in results),
            "of_bare": statistics.median(r[name] / r["bare_aiohttp"] for r in results),
        }
        for name in ways
    }


def lateness(timers: Client, origin: str, log: Path, rate: int, seconds: int) -> dict[str, float]:
    """From each deadline to nginx's log line, in milliseconds."""
    count, start = rate * seconds, time.time() + 1
    log.write_text("")
    timers.schedule_many(
        NewTimer(
            Webhook(f"{origin}/timed"),
            at=datetime.fromtimestamp(start + n / rate, UTC),
            payload=PAYLOAD,
        )
        for n in range(count)
    )
    time.sleep(max(0, start + seconds - time.time()))
    wait_for(lambda: log.read_text().count("\n") >= count, "the healthy origin's events", POLL_S)
    # nginx cuts its times down to a millisecond, so one is added: each figure is an upper
    # bound, and coarse enough that percentiles can coincide.
    late = sorted(
        (float(arrived) - datetime.fromisoformat(deadline).timestamp()) * 1000 + 1
        for arrived, deadline in map(str.split, log.read_text().splitlines())
    )
    return {"p50_ms": late[count // 2], "p99_ms": late[count * 99 // 100], "max_ms": late[-1]}


@contextmanager
def hung_origin(timers: Client, backlog: int) -> Iterator[None]:
    """The kernel accepts its connections, and nothing ever reads them."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        target = Webhook(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        timers.schedule_many(NewTimer(target, after=0, payload=PAYLOAD) for _ in range(backlog))
        yield
        if timers.stats().timers < backlog:
            raise click.ClickException("the backlog did not stay stuck")


def show(results: dict[str, dict[str, dict[str, float]]]) -> None:
    speed = Table("Sender", "Requests/s", "Of bare", title=f"{CONCURRENCY} requests at once")
    for name, row in results["rate"].items():
        speed.add_row(name.replace("_", " "), f"{row['per_second']:,.0f}", f"{row['of_bare']:.0%}")
    late = Table("Healthy origin", "p50", "p99", "max", title="Lateness at nginx, at most")
    for name, row in results["lateness"].items():
        late.add_row(name.replace("_", " "), *(f"{ms:.1f} ms" for ms in row.values()))
    Console().print(speed, late)


@click.command(help=__doc__)
@click.option("--count", default=20_000, show_default=True, help="Requests in each backlog.")
@click.option("--rounds", default=3, show_default=True, help="Times that each rate is measured.")
@click.option("--stuck", default=10_000, show_default=True, help="Events for the hung origin.")
@click.option("--rate", default=1_000, show_default=True, help="Healthy events a second.")
@click.option("--seconds", default=4, show_default=True, help="How long they keep coming.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
def main(count: int, rounds: int, stuck: int, rate: int, seconds: int, as_json: bool) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        origin, log = stack.enter_context(nginx(folder)), folder / "arrivals.log"
        daemon = Daemon(folder / "data", "--webhook-allow", "127.0.0.1")
        stack.callback(daemon.close)
        timers = stack.enter_context(Client(daemon.start().address))
        speed = rates(timers, origin, count, rounds)
        late = {"alone": lateness(timers, origin, log, rate, seconds)}
        with hung_origin(timers, stuck):
            late["beside_a_hung_origin"] = lateness(timers, origin, log, rate, seconds)
    results = {"rate": speed, "lateness": late}
    if as_json:
        click.echo(json.dumps(results))
    else:
        show(results)


if __name__ == "__main__":
    main()
