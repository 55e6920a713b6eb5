import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.client.fake_node import FakeNode
from tests.client.support import Blocking
from tests.harness import PATIENCE, clean_env
from tests.helpers.proxy import Proxy
from tests.helpers.webhook_receiver import Receiver
from timerd_client import Client


@pytest.fixture
def background():
    pool = ThreadPoolExecutor(32)
    yield pool
    pool.shutdown(wait=False)


@pytest.fixture(params=["sync", "async"])
def connect(request, namespace):
    """Makes clients of each kind in turn. Both are called without `await`."""
    clients = []

    def connect(address, **options):
        make = Client if request.param == "sync" else Blocking.client
        clients.append(make(address, **{"namespace": namespace, "timeout": PATIENCE} | options))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()
        if isinstance(client, Blocking):
            client.stop_loop()


@pytest.fixture
def timers(daemon, connect):
    return connect(daemon.address)


@pytest.fixture
def manual(manual_daemon, connect):
    return connect(manual_daemon.address)


@pytest.fixture
def direct(daemon, namespace):
    """A blocking client, to look at what another has done."""
    with Client(daemon.address, namespace=namespace, timeout=PATIENCE) as client:
        yield client


@pytest.fixture
def proxy(daemon):
    proxy = Proxy(daemon.address)
    yield proxy
    proxy.close()


@pytest.fixture
def nodes():
    nodes = FakeNode(), FakeNode()
    yield nodes
    for node in nodes:
        node.server.stop(0).wait()


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def python(daemon, namespace):
    processes = []

    def start(code, *arguments):
        env = clean_env(TIMERD_ADDRESS=daemon.address, TIMERD_NAMESPACE=namespace)
        command = [sys.executable, "-c", code, *arguments]
        processes.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
        process.stdout.close()
