"""Replies that real servers send and a strict parser refuses: the status line decides."""

import asyncio
from unittest.mock import Mock

import pytest

from tests.delivery.webhooks.test_sender import DELIVERED, Running
from tests.harness import PATIENCE
from timerd.common.units import SECOND
from timerd.delivery.webhooks import exchange
from timerd.delivery.webhooks.exchange import EndReason, Exchange

OK = b"HTTP/1.1 200 OK\r\n"
EMPTY = b"Content-Length: 0\r\n\r\n"
ODD = {
    "length twice": OK + b"Content-Length: 0\r\n" + EMPTY,
    "two lengths": OK + b"Content-Length: 2\r\n" + EMPTY,
    "a list of lengths": OK + b"Content-Length: 2, 2\r\n\r\nok",
    "a negative length": OK + b"Content-Length: -1\r\n\r\n",
    "an empty length": OK + b"Content-Length:\r\n\r\n",
    "length and chunks": OK + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "a space after a name": OK + b"Server : mine\r\n" + EMPTY,
    "a space after the length's name": OK + b"Content-Length : 0\r\n\r\n",
    "a space in a name": OK + b"Powered By: me\r\n" + EMPTY,
    "no colon": OK + b"a warning from the script\r\n" + EMPTY,
    "no name": OK + b": x\r\n" + EMPTY,
    "a folded line": OK + b"X: a\r\n b\r\n" + EMPTY,
    "a control character": OK + b"X: a\x00b\r\n" + EMPTY,
    "a name in UTF-8": OK + "Größe: 1\r\n".encode() + EMPTY,
    "two spaces": b"HTTP/1.1  200  OK\r\n" + EMPTY,
    "lower case": b"http/1.1 200 ok\r\n" + EMPTY,
    "version 2": b"HTTP/2 200\r\n" + EMPTY,
    "version 1.2": b"HTTP/1.2 200 OK\r\n" + EMPTY,
    "a space first": b" \r\n" + OK + EMPTY,
    "after an odd interim": b"HTTP/1.1 100 Continue\r\nA : b\r\n\r\n" + OK + EMPTY,
    "odd after an interim": b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"A : b\r\n" + EMPTY,
}


@pytest.fixture(scope="module")
def send():
    with Running(None) as running:
        yield running


@pytest.mark.parametrize("name", ODD)
def test_an_odd_200_is_delivered_and_its_connection_is_not_reused(send, receiver, name):
    receiver.respond = lambda request: request.write(ODD[name])
    assert [send(receiver.url), send(receiver.url)] == [DELIVERED] * 2
    assert len(receiver.requests) == len(receiver.connections) == 2


@pytest.mark.parametrize("name", ODD)
async def test_an_odd_reply_may_come_a_byte_at_a_time(name):
    loop = asyncio.get_running_loop()
    reading = Exchange(b"", loop, loop.time() + PATIENCE)
    reading.start(Mock())
    for byte in ODD[name]:
        reading.feed(bytes([byte]))
    assert (reading.status, reading.ended.result()) == (200, EndReason.MALFORMED)


def test_an_odd_failure_keeps_its_status_its_retry_after_and_its_text(send, receiver):
    raw = b"HTTP/1.1 429 Slow\r\nA b: c\r\nRetry-After : 7\r\n\r\nlater\nRetry-After: 9\n"
    receiver.respond = lambda request: request.write(raw)
    reply = send(receiver.url)
    assert (reply.status, reply.retry_after_us) == (429, 7 * SECOND)
    assert reply.excerpt.startswith("later")


@pytest.mark.parametrize("hang_up", [False, True])
@pytest.mark.parametrize("rest", [b"", b"Set-Cookie: " + b"x" * 99_999], ids=["none", "huge"])
def test_a_head_need_not_end(send, receiver, monkeypatch, rest, hang_up):
    monkeypatch.setattr(exchange, "BODY_WAIT_SECONDS", 0.01)
    receiver.respond = lambda request: (request.write(OK + rest), hang_up and request.hang_up())
    assert send(receiver.url) == DELIVERED


@pytest.mark.parametrize("header", [b"Content-Length: 2", b"Transfer-Encoding: chunked"])
def test_the_body_of_a_204_cannot_spoil_the_next_reply(send, receiver, header):
    receiver.respond = lambda request: request.write(b"HTTP/1.1 204 None\r\n%s\r\n\r\n" % header)
    assert [send(receiver.url).status for _ in range(2)] == [204] * 2
    assert len(receiver.connections) == 2


@pytest.mark.parametrize(
    "raw",
    [
        b"HTTP/1.1 2000 OK\r\n\r\n",
        b"HTTP/1.1 20",
        b"HTTP/1.1 OK\r\n\r\n",
        b"200 OK\r\n\r\n",
        b"<html>\r\n" + OK + EMPTY,
        b"HTTP/1.1 100 Continue\r\nA : b\r\n\r\n",
        b"HTTP/1.1 500 Oops\r\nA : b\r\n\r\n" + OK + EMPTY,
    ],
)
def test_nothing_but_a_2xx_status_line_is_a_success(send, receiver, raw):
    receiver.respond = lambda request: (request.write(raw), request.hang_up())
    assert send(receiver.url).error
