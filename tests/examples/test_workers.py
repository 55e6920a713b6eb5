"""The producer and the worker of each language in examples/, run against a real daemon."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.client.nginx import AS_IT_COMES, Nginx
from tests.harness import PATIENCE, clean_env, program
from tests.helpers.docs import ROOT, blocks
from tests.helpers.grpc_calls import Calls
from timerd_client.v1 import timers_pb2 as pb

DEBIAN_GOPATH = Path("/usr/share/gocode")


def copy_example(language, root):
    shutil.copytree(ROOT / "protos", root / "protos")
    built = shutil.ignore_patterns("node_modules", "gen")
    return shutil.copytree(ROOT / "examples" / language, root / "src/carts", ignore=built)


def slow_down(worker, statement):
    """Adds a statement to the handler, after the line that prints."""
    lines = worker.read_text().splitlines()
    [at] = [n for n, line in enumerate(lines) if "expired (attempt" in line]
    lines.insert(at + 1, statement)
    worker.write_text("\n".join(lines))


def build_node(root):
    folder = copy_example("node", root)
    slow_down(folder / "worker.js", "if (cart === 7) for await (const _ of process.stdin);")
    install = [program("npm"), "install", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run([*install, "--prefer-offline"], cwd=folder, check=True, timeout=90)
    return {name: [program("node"), folder / f"{name}.js"] for name in ("producer", "worker")}


def build_go(root):
    """With Debian's grpc-go in place of `go mod tidy`, so that it needs no network."""
    go, _, _ = map(program, ("go", "protoc", "protoc-gen-go-grpc"))
    if not (os.environ.get("REQUIRE_PROGRAMS") or any(DEBIAN_GOPATH.glob("src/*/grpc"))):
        pytest.skip("needs golang-google-grpc-dev")
    folder = copy_example("go", root)
    slow_down(folder / "worker/main.go", "if payload.Cart == 7 { fmt.Scanln() }")
    generate, _ = blocks("examples/go/README.md", "sh")
    subprocess.run(["sh", "-ec", generate], cwd=folder, check=True)
    env = clean_env(GO111MODULE="off", GOPATH=f"{root}:{DEBIAN_GOPATH}", CGO_ENABLED="0")
    subprocess.run([go, "build", "-o", root, "./..."], cwd=folder, env=env, check=True)
    return {name: [root / name] for name in ("producer", "worker")}


@pytest.fixture(scope="module", params=[build_go, build_node], ids=["go", "node"])
def commands(request, tmp_path_factory):
    """The worker's handler for cart 7 runs until its standard input is closed."""
    return request.param(tmp_path_factory.mktemp("example"))


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("--manual-clock", "--token", "shop-token")


@pytest.fixture(params=["direct", "nginx"])
def address(request, daemon, tmp_path):
    if request.param == "direct":
        return daemon.address
    nginx = Nginx(tmp_path, AS_IT_COMES, daemon)
    request.addfinalizer(nginx.close)
    return nginx.address


@pytest.fixture
def start(commands, address):
    env = clean_env(TIMERD_ADDRESS=address, TIMERD_NAMESPACE="shop", TIMERD_TOKEN="shop-token")
    env |= {"no_grpc_proxy": "127.0.0.1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:

        def start(name, *arguments):
            process = subprocess.Popen([*commands[name], *arguments], env=env, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def assert_scheduled(producer, timer_id):
    assert producer.stdout.read().startswith(f"{timer_id} is due at 20")
    assert producer.wait(PATIENCE) == 0


def test_each_event_is_handled_once_through_a_restart_a_slow_handler_and_a_stop(start, daemon):
    assert_scheduled(start("producer", "41", "90.5"), "cart-41")
    daemon.kill()
    host, port = daemon.address.split(":")
    with socket.create_server((host, int(port))) as stand_in:  # fails the producer's first try
        stand_in.settimeout(PATIENCE)
        producer = start("producer", "42", "100")
        stand_in.accept()[0].close()
    daemon.start()
    assert_scheduled(producer, "cart-42")

    worker = start("worker")
    assert worker.stdout.readline() == "listening\n"
    calls = Calls(daemon.restart(), "shop", "shop-token")
    assert worker.stdout.readline() == "listening\n"

    calls.schedule("cart-7", callback="carts", payload=b'{"cart": 7}')
    assert worker.stdout.readline() == "cart 7 expired (attempt 1)\n"
    calls.schedule("bad", 1, callback="carts", payload=b"{")
    calls.advance(1800)  # thirty times ack_timeout
    handled = {worker.stdout.readline() for _ in range(2)}
    assert handled == {f"cart {cart} expired (attempt 1)\n" for cart in (41, 42)}

    worker.send_signal(signal.SIGTERM)
    assert worker.communicate(timeout=PATIENCE)[0] == ""
    assert worker.returncode == 0
    assert sorted((entry.timer_id, entry.outcome) for entry in calls.History().entries) == [
        ("bad", pb.OUTCOME_DEAD),
        *((f"cart-{cart}", pb.OUTCOME_DELIVERED) for cart in (41, 42, 7)),
    ]
