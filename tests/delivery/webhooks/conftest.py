"""Fixtures for webhooks: a closed port, fake DNS, a CA and a namespace."""

import socket
import threading

import pytest
import trustme

from tests.harness import PATIENCE
from tests.helpers.grpc_calls import Calls


@pytest.fixture
def closed_port():
    """Bound, so that nothing else can take it, but not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def dns(monkeypatch):
    """Names under .test are loopback; "slow" ones wait for the event, and others are unknown."""
    answer = threading.Event()

    real = socket.getaddrinfo

    def getaddrinfo(host, port, family, kind, protocol=0, flags=0):
        if flags & socket.AI_NUMERICHOST:
            return real(host, port, family, kind, protocol, flags)
        if host.startswith("slow"):
            answer.wait(PATIENCE)
        if not host.endswith(".test"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    yield answer
    answer.set()


@pytest.fixture(scope="session")
def ca():
    return trustme.CA()


@pytest.fixture(scope="session")
def ca_file(ca, tmp_path_factory):
    path = tmp_path_factory.mktemp("ca") / "ca.pem"
    ca.cert_pem.write_to_path(path)
    return path


@pytest.fixture
def timers(manual_daemon, namespace, start_receiver):
    """A namespace on the manual clock. It is emptied while the receivers still hold their ports."""
    caller = Calls(manual_daemon, namespace)
    yield caller
    while left := caller.List(page_size=1000, omit_payloads=True).timers:
        caller.Batch(operations=[{"cancel": {"id": timer.id}} for timer in left])
