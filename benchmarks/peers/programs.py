"""Finds the peers' servers, and ports for them."""

import shutil
import socket

from timerd.bench.processes import BenchError

LOOPBACK = "127.0.0.1"
_HOW_TO_GET = {
    "redis-server": "conda install -c conda-forge redis-server",
    "beanstalkd": "apt-get install beanstalkd",
    "cc": "apt-get install gcc",
}


def program(name: str) -> str:
    if (path := shutil.which(name)) is None:
        raise BenchError(f"{name} is not on PATH; get it with: {_HOW_TO_GET[name]}")
    return path


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as spare:
        return spare.getsockname()[1]
