"""examples/node, installed as its README says and run against a real daemon."""

import shutil
import signal
import subprocess

import pytest

from tests.client.nginx import AS_IT_COMES, Nginx
from tests.harness import PATIENCE, clean_env, program, seconds
from tests.helpers.docs import ROOT
from timerd_client.v1 import timers_pb2 as pb


@pytest.fixture
def example(tmp_path):
    folder = tmp_path / "examples" / "node"
    shutil.copytree(ROOT / "protos", tmp_path / "protos")
    shutil.copytree(ROOT / "examples/node", folder, ignore=shutil.ignore_patterns("node_modules"))
    install = [program("npm"), "install", "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run([*install, "--prefer-offline"], cwd=folder, check=True, timeout=90)
    return folder


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("--manual-clock", "--token", "node-token")


@pytest.fixture(params=["direct", "nginx"])
def address(request, daemon, tmp_path):
    if request.param == "direct":
        return daemon.address
    nginx = Nginx(tmp_path, AS_IT_COMES, daemon)
    request.addfinalizer(nginx.close)
    return nginx.address


def test_the_worker_acks_fails_outlives_a_restart_and_drains(example, daemon, address):
    metadata = [("timerd-namespace", "shop"), ("authorization", "Bearer node-token")]
    env = clean_env(
        TIMERD_ADDRESS=address,
        TIMERD_NAMESPACE="shop",
        TIMERD_TOKEN="node-token",
        no_grpc_proxy="127.0.0.1",
    )
    options = {"cwd": example, "env": env, "text": True}
    node = program("node")

    with subprocess.Popen([node, "worker.js"], stdout=subprocess.PIPE, **options) as worker:
        try:
            produced = subprocess.check_output([node, "producer.js", "42", "90.5"], **options)
            assert produced.startswith("cart-42 is due at 20")
            assert worker.stdout.readline() == "listening\n"

            stub = daemon.restart().stub()
            assert worker.stdout.readline() == "listening\n"
            broken = pb.ScheduleRequest(id="bad", callback="carts", delay=seconds(1), payload=b"{")
            stub.Schedule(broken, metadata=metadata)
            stub.AdvanceClock(pb.AdvanceClockRequest(by=seconds(3600)), metadata=metadata)
            assert worker.stdout.readline() == "cart 42 expired (attempt 1)\n"

            worker.send_signal(signal.SIGTERM)
            assert worker.wait(PATIENCE) == 0
        finally:
            worker.kill()

    entries = stub.History(pb.HistoryRequest(), metadata=metadata).entries
    outcomes = {(entry.timer_id, entry.outcome) for entry in entries}
    assert outcomes == {("cart-42", pb.OUTCOME_DELIVERED), ("bad", pb.OUTCOME_DEAD)}
