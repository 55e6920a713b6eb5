"""Stubs that users generate from the proto, by the commands in docs/api.md."""

import os
import shutil
import site
import subprocess
import sys

import pytest

from tests.harness import clean_env, program
from tests.helpers.docs import ROOT, blocks

USE = """
import grpc, os, sys

for module in sys.argv[1:]:
    __import__(module)
import orders_pb2
from timerd.v1 import timers_pb2
from timerd.v1 import timers_pb2_grpc
from timerd_client import Client

metadata = [("timerd-namespace", os.environ["TIMERD_NAMESPACE"])]
with grpc.insecure_channel(os.environ["TIMERD_ADDRESS"], [("grpc.enable_http_proxy", 0)]) as to:
    order = orders_pb2.Order(timer=timers_pb2.ScheduleRequest(callback="c", delay={"seconds": 60}))
    id = timers_pb2_grpc.TimerServiceStub(to).Schedule(order.timer, metadata=metadata).id
with Client() as timers:
    assert timers.call("Get", timers_pb2.GetRequest(id=id)).timer.id == timers.get(id).id
print(timers_pb2.__file__)
"""
ORDERS = """
syntax = "proto3";
import "timerd/v1/timers.proto";
message Order { timerd.v1.ScheduleRequest timer = 1; }
"""


@pytest.fixture
def project(tmp_path):
    shutil.copytree(ROOT / "protos", tmp_path / "protos")
    (tmp_path / "gen").mkdir()
    return tmp_path


def generate(project, language, more=""):
    [command] = [b for b in blocks("docs/api.md", "shell") if f"--{language}_out" in b]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    env = clean_env(PATH=path)
    subprocess.run(f"{command.strip()} {more}", shell=True, cwd=project, env=env, check=True)


@pytest.mark.parametrize("installed", ["timerd", "the client alone"])
def test_python(project, daemon, namespace, installed):
    (project / "protos/orders.proto").write_text(ORDERS)
    generate(project, "python", "orders.proto")
    paths = [project / "gen", ROOT / "clients/python", *site.getsitepackages()]
    paths += [ROOT] if installed == "timerd" else []
    env = clean_env(TIMERD_ADDRESS=daemon.address, TIMERD_NAMESPACE=namespace)
    env["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    for first in "timerd.v1.timers_pb2", "timerd_client.v1.timers_pb2":
        command = [sys.executable, "-S", "-c", USE, first]
        used = subprocess.check_output(command, cwd=project, env=env, text=True)
        assert used.startswith(str(ROOT if installed == "timerd" else project))


def test_go(project):
    for name in "protoc", "protoc-gen-go", "protoc-gen-go-grpc":
        program(name)
    generate(project, "go")
    for name in "timers.pb.go", "timers_grpc.pb.go":
        assert "\npackage timerdv1\n" in (project / "gen/timerd/v1" / name).read_text()


def test_java(project):
    program("protoc")
    generate(project, "java")
    assert "\npackage timerd.v1;\n" in (project / "gen/timerd/v1/ScheduleRequest.java").read_text()
