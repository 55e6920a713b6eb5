"""Servers that answer before they have read the request, or when none has come."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.delivery.webhooks.test_sender import DELIVERED, Running
from tests.harness import PATIENCE
from timerd.common.units import MIB, SECOND
from timerd.delivery.webhooks import sender as sending

# More than loopback takes at once. Over a real network, any large payload is.
BODY = b"x" * (12 * MIB)


@pytest.fixture
def send(ca_file):
    with Running(ca_file) as running:
        yield running


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(PATIENCE)
        yield listening


def answer_early(listener, reply, tls=None):
    connection, _ = listener.accept()
    connection.settimeout(PATIENCE)
    if tls:
        connection = tls.wrap_socket(connection, server_side=True)
    with connection:
        stream = connection.makefile("rb")
        while stream.readline().strip():
            pass
        connection.sendall(reply)
    return stream


@pytest.mark.parametrize(
    ("scheme", "keep"), [("http", b"keep-alive"), ("http", b"close"), ("https", b"close")]
)
def test_a_receiver_that_says_yes_early_still_gets_the_whole_body(send, listener, ca, scheme, keep):
    tls = None
    if scheme == "https":
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ca.issue_cert("127.0.0.1").configure_cert(tls)

    def serve():
        reply = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: %s\r\n\r\n" % keep
        with answer_early(listener, reply, tls) as stream:
            return len(stream.read(len(BODY)))

    with ThreadPoolExecutor() as pool:
        received = pool.submit(serve)
        assert send(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}", body=BODY) == DELIVERED
        assert received.result() == len(BODY)


@pytest.mark.parametrize(("status", "timeout"), [(200, 3), (413, 10 * PATIENCE)])
def test_a_receiver_that_answers_and_never_reads_is_left(send, listener, status, timeout):
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    reply = b"HTTP/1.1 %d Early\r\nContent-Length: 0\r\n\r\n" % status
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(answer_early, listener, reply)
        assert send(url, body=BODY, timeout_us=timeout * SECOND).status == status
        with stream.result() as unread:
            assert len(unread.read()) < len(BODY)


def test_the_408_that_ends_an_idle_connection_costs_no_attempt(send, receiver, monkeypatch):
    monkeypatch.setattr(sending, "STALE_WITHIN_SECONDS", PATIENCE)
    send(receiver.url)
    used = receiver.next().connection
    receiver.respond = lambda request: request.answer(408 if request.connection is used else 200)
    assert send(receiver.url) == DELIVERED
