"""Single attempts against real receivers on loopback."""

import asyncio
import errno
import gzip
import socket
import time
from datetime import datetime
from email.utils import formatdate
from urllib.parse import unquote

import pytest
import trustme
import uvloop

from tests.harness import PATIENCE, until
from tests.helpers.webhook_receiver import hold
from timerd.common.errors import StartupError
from timerd.common.units import SECOND
from timerd.delivery.webhooks import connections, exchange
from timerd.delivery.webhooks import sender as sending
from timerd.delivery.webhooks.addresses import AddressPolicy
from timerd.delivery.webhooks.sender import Sender, WebhookRequest
from timerd.delivery.webhooks.signatures import new_secret
from timerd.model.webhook_result import Contact, WebhookResult

SECRET = new_secret()
DELIVERED = WebhookResult(Contact.ANSWERED, 200)
CHUNKED = b"HTTP/1.1 500 Oops\r\nTransfer-Encoding: chunked\r\n\r\n"


def post(url, **fields):
    defaults = {
        "namespace": "shop",
        "origin": AddressPolicy(["localhost"]).check("shop", url),
        "method": "POST",
        "headers": (),
        "body": b"payload",
        "event_id": "event-1",
        "timer_id": "cart-42",
        "deadline_us": 1_800_000_000_250_000,
        "attempt": 1,
        "missed": 0,
        "secrets": (SECRET,),
        "timeout_us": PATIENCE * SECOND,
    }
    return WebhookRequest(url=url, **defaults | fields)


class Running:
    """A sender on uvloop, as in the daemon, for tests that are not coroutines."""

    def __init__(self, ca_file, descriptors=1_000):
        self.policy = AddressPolicy(["shop=127.0.0.1", "blog=named.test"])
        self.runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self.run = self.runner.run

        async def build():
            return Sender(self.policy, ca_file, descriptors)

        self.sender = self.run(build())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run(self.sender.close())
        self.runner.close()

    def __call__(self, url, **fields):
        return self.run(self.sender.send(post(url, **fields)))


@pytest.fixture(scope="module")
def send(ca_file):
    with Running(ca_file) as running:
        yield running


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "GET"])
def test_a_request_carries_the_payload_the_headers_and_a_signature(send, receiver, method):
    body, headers = bytes(range(256)) * 1024, (("X-Shop", "7"), ("user-agent", "mine"))
    assert send(receiver.url, method=method, body=body, headers=headers, attempt=3) == DELIVERED
    request = receiver.next()
    assert (request.method, request.target, request.body) == (method, "/", body)
    assert (request.timer_id, request.attempt) == ("cart-42", 3)
    assert request.headers["X-Shop"] == "7"
    assert request.headers.get_all("User-Agent") == ["mine"]
    assert request.headers["webhook-id"] == "event-1"
    assert request.headers["timerd-deadline"] == "2027-01-15T08:00:00.250000Z"
    assert "timerd-missed" not in request.headers
    assert request.is_signed_with(SECRET)
    assert not request.is_signed_with(new_secret())


def test_odd_ids_old_deadlines_and_missed_runs_arrive_intact(send, receiver):
    timer_id, year_one_us = " größe/100% ⏰:a+b ", -62_135_596_800 * SECOND
    send(receiver.url, timer_id=timer_id, deadline_us=year_one_us, missed=9, body=b"")
    request = receiver.next()
    assert unquote(request.timer_id) == timer_id
    assert datetime.fromisoformat(request.headers["timerd-deadline"]).year == 1
    assert request.headers["timerd-missed"] == "9"
    assert request.is_signed_with(SECRET)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("/a%2fb/../c%3A?sig=x%2By%3d&e=+#top", "/a%2fb/../c%3A?sig=x%2By%3d&e=+"),
        ("/größe", "/gr%C3%B6%C3%9Fe"),
        ("?only=query", "/?only=query"),
        ("//twice", "//twice"),
    ],
)
def test_the_path_and_query_go_out_as_given(send, receiver, given, sent):
    send(receiver.url + given)
    assert receiver.next().target == sent


def test_a_urls_user_and_password_become_basic_auth_unless_a_header_is_given(send, receiver):
    url = receiver.url.replace("//", "//me:p%40ss@")
    send(url)
    send(url, headers=(("authorization", "Bearer x"),))
    sent = [request.headers.get_all("Authorization") for request in receiver.take(2)]
    assert sent == [["Basic bWU6cEBzcw=="], ["Bearer x"]]


def test_redirects_are_not_followed_and_cookies_are_not_kept(send, start_receiver, dns):
    headers = {"Location": "/elsewhere", "Set-Cookie": "session=1"}
    receiver = start_receiver(lambda request: request.answer(307, headers=headers))
    origin = f"http://shop.test:{receiver.port}"
    assert send(origin).error == send(origin).error == f"{origin} answered 307 Temporary Redirect"
    assert [(r.target, r.headers["Cookie"]) for r in receiver.requests] == [("/", None)] * 2


def test_proxies_in_the_environment_are_ignored(ca_file, receiver, start_receiver, monkeypatch):
    proxy = start_receiver()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    with Running(ca_file) as send:
        send(receiver.url)
    assert (len(receiver.requests), len(proxy.requests)) == (1, 0)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("0.5", 0.5),
        ("9" * 400, 36_500 * 86_400),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        ("Sun Nov  6 08:49:37 1994", 0),
        ("-1", None),
        ("nan", None),
        ("soon", None),
        ("Sun, 06 Nov 99999999999 08:49:37 GMT", None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_retry_after_is_read_or_ignored(send, receiver, value, seconds):
    receiver.respond = lambda request: request.answer(429, headers={"Retry-After": value})
    reply = send(receiver.url)
    assert (reply.status, reply.retry_after_us) == (429, seconds and seconds * SECOND)


def test_retry_after_can_be_a_date(send, receiver):
    date = formatdate(time.time() + 3600, usegmt=True)
    receiver.respond = lambda request: request.answer(503, headers={"Retry-After": date})
    assert send(receiver.url).retry_after_us / SECOND == pytest.approx(3600, abs=PATIENCE)


def test_a_receiver_that_hangs_is_given_up_on(send, start_receiver):
    receiver = start_receiver(hold)
    assert send(receiver.url + "/hush", timeout_us=SECOND // 2) == WebhookResult(
        Contact.SILENT, error=f"{receiver.url} did not answer within 0.5 s"
    )


@pytest.mark.parametrize("status", [200, 500])
def test_the_status_counts_however_slow_the_body(send, receiver, status, monkeypatch):
    monkeypatch.setattr(exchange, "BODY_WAIT_SECONDS", 0.05)
    receiver.respond = lambda request: request.answer(status, b"slow", {"Content-Length": 99})
    for _ in range(2):
        reply = send(receiver.url)
        assert (reply.status, reply.excerpt) == (status, "" if status == 200 else "slow")
    assert len(receiver.connections) == 2


def test_a_compressed_reply_is_not_unpacked(send, receiver):
    packed = gzip.compress(b"unpacked " * 100_000)
    receiver.respond = lambda request: request.answer(500, packed, {"Content-Encoding": "gzip"})
    assert "unpacked" not in send(receiver.url).excerpt
    assert receiver.next().headers["Accept-Encoding"] == "identity"


@pytest.mark.parametrize("junk", [b"SSH-2.0\r\n\r\n", b"\x15\x03\x03", b"HTTP/" + b"1" * 99_999])
def test_a_reply_that_is_not_http_fails(send, receiver, junk):
    receiver.respond = lambda request: request.write(junk)
    assert send(receiver.url + "/hush").error == (
        f"{receiver.url} sent a reply that is not valid HTTP"
    )


@pytest.mark.parametrize(
    ("raw", "status", "text", "connections"),
    [
        (b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204 None\r\n\r\n", 204, "", 1),
        (b"HTTP/1.1 200 OK\nContent-Length: 0\n\n", 200, "", 1),
        (CHUNKED + b"2\r\nno\r\n2\r\npe\r\n0\r\n\r\n", 500, "nope", 1),
        (CHUNKED + b"2\r\nno\r\nbroken", 500, "no", 2),
        (b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", 200, "", 2),
        (b"HTTP/1.1 204 None\r\nConnection: close\r\n\r\n", 204, "", 2),
        (b"HTTP/1.1 304 Same\r\n\r\nHTTP/1.1 204 Unasked\r\n\r\n", 304, "", 2),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\ntoo long", 200, "", 2),
        (b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n", 0, "", 2),
    ],
)
def test_a_connection_is_reused_only_after_a_clean_reply(
    send, receiver, raw, status, text, connections
):
    receiver.respond = lambda request: request.write(raw)
    for _ in range(2):
        reply = send(receiver.url)
        assert (reply.status, reply.excerpt) == (status, text)
    assert len(receiver.connections) == connections


def test_a_reply_that_no_request_asked_for_is_not_taken_for_the_next(send, receiver):
    send(receiver.url)
    idle = receiver.next()
    idle.answer(408)
    send.run(asyncio.to_thread(until, lambda: idle.connection.fileno() == -1))
    assert send(receiver.url) == DELIVERED


def test_a_late_reply_is_not_taken_for_the_next(send, receiver):
    send(receiver.url)
    used = receiver.next().connection
    receiver.respond = lambda r: hold(r) if r.connection is used else r.answer()
    assert send(receiver.url, timeout_us=10_000).contact == Contact.SILENT
    assert send(receiver.url) == DELIVERED


def test_users_text_cannot_add_a_header(send, receiver):
    assert send(receiver.url, headers=(("x", "a\r\nadded: 1"),)).error
    assert send(receiver.url, event_id="a\r\nadded: 1") == DELIVERED
    (request,) = receiver.requests
    assert "added" not in request.headers
    assert request.is_signed_with(SECRET)


@pytest.mark.parametrize("limit", ["IDLE_SECONDS", "MAX_IDLE_CONNECTIONS"])
def test_idle_connections_are_bounded_in_time_and_number(receiver, monkeypatch, limit):
    monkeypatch.setattr(connections, limit, 0.01)
    with Running(None) as send:
        send(receiver.url)
        used = receiver.next().connection
        send.run(asyncio.to_thread(until, lambda: used.fileno() == -1))
        assert send(receiver.url) == DELIVERED


def test_one_connection_serves_many_requests_whatever_their_status(send, receiver):
    receiver.respond = lambda request: request.answer(int(request.body), b"x" * 40_000)
    statuses = [200, 500, 201, 404, 200]
    assert [send(receiver.url, body=b"%d" % status).status for status in statuses] == statuses
    assert len(receiver.connections) == 1


@pytest.mark.parametrize("method", ["POST", "PUT"])
def test_a_connection_that_the_server_closed_costs_no_attempt(send, receiver, method, monkeypatch):
    monkeypatch.setattr(sending, "STALE_WITHIN_SECONDS", PATIENCE)
    send(receiver.url)
    used = receiver.next().connection
    receiver.respond = lambda r: r.hang_up() if r.connection is used else r.answer()
    assert send(receiver.url, method=method) == DELIVERED


@pytest.mark.parametrize("method", ["POST", "PUT"])
@pytest.mark.parametrize(
    ("pooled", "stale_within", "copies"), [(0, PATIENCE, 1), (4, PATIENCE, 2), (4, 0, 1)]
)
def test_a_request_that_crashes_its_handler_is_resent_once_at_most(
    send, receiver, monkeypatch, method, pooled, stale_within, copies
):
    async def fill_pool():
        await asyncio.gather(*(send.sender.send(post(receiver.url)) for _ in range(pooled)))

    send.run(fill_pool())
    monkeypatch.setattr(sending, "STALE_WITHIN_SECONDS", stale_within - 1e-9)
    receiver.respond = lambda request: request.hang_up()
    assert "closed the connection" in send(receiver.url, method=method).error
    assert len(receiver.requests) == pooled + copies


def test_origins_share_no_limit_on_connections(send, receiver, start_receiver):
    hung = start_receiver(hold)

    async def while_many_hang():
        stuck = [asyncio.create_task(send.sender.send(post(hung.url))) for _ in range(110)]
        await asyncio.to_thread(hung.take, len(stuck))
        assert await send.sender.send(post(receiver.url)) == DELIVERED
        assert all(task.cancel() for task in stuck)
        await asyncio.wait(stuck)
        assert all(task.cancelled() for task in stuck)

    send.run(while_many_hang())


def test_slow_dns_for_some_hosts_holds_up_no_other(send, receiver, dns):
    def to(host):
        return asyncio.create_task(send.sender.send(post(f"http://{host}.test:{receiver.port}")))

    async def while_many_wait():
        slow = [to(f"slow-{n}") for n in range(40)]
        assert await to("quick") == DELIVERED
        assert not any(task.done() for task in slow)
        dns.set()
        assert await asyncio.gather(*slow) == [DELIVERED] * 40

    send.run(while_many_wait())


def test_an_unknown_host_and_a_closed_port_are_unreachable(send, closed_port, dns):
    unknown, closed = send("http://nowhere.invalid/hush"), send(f"http://127.0.0.1:{closed_port}/a")
    assert unknown.contact == closed.contact == Contact.UNREACHABLE
    assert unknown.error.startswith("http://nowhere.invalid was not found in DNS")
    assert closed.error.endswith(f":{closed_port} could not be reached (Connection refused)")


def test_running_out_of_descriptors_is_no_fault_of_the_event(send, receiver, monkeypatch):
    def no_socket(*_, **__):
        raise OSError(errno.EMFILE, "Too many open files")

    async def without_descriptors():
        with monkeypatch.context() as patch:
            patch.setattr(socket, "socket", no_socket)
            return await send.sender.send(post(receiver.url))

    assert send.run(without_descriptors()).contact == Contact.NOT_TRIED


@pytest.mark.parametrize("host", ["127.0.0.1", "rebound.test"])
def test_a_namespace_cannot_use_the_connection_that_another_was_allowed(send, receiver, dns, host):
    url = f"http://{host}:{receiver.port}"
    assert send(url, namespace="shop") == DELIVERED
    for namespace in ("blog", "other"):
        reply = send(url, namespace=namespace)
        assert reply.contact == Contact.UNREACHABLE
        assert "--webhook-allow" in reply.error
    assert len(receiver.requests) == len(receiver.connections) == 1


def test_an_allowed_name_is_open_but_not_at_the_daemons_own_port(start_receiver, dns):
    other, own = start_receiver(), start_receiver()
    with Running(None) as send:
        send.policy.forbid_own("0.0.0.0", own.port)
        assert send(f"http://named.test:{other.port}", namespace="blog") == DELIVERED
        assert "own port" in send(f"http://named.test:{own.port}", namespace="blog").error
        assert not own.connections


def test_https_needs_a_trusted_certificate_for_that_host(send, start_receiver, ca):
    assert send(start_receiver(certificate=ca.issue_cert("127.0.0.1")).url) == DELIVERED
    for certificate in (ca.issue_cert("other.test"), trustme.CA().issue_cert("127.0.0.1")):
        receiver = start_receiver(certificate=certificate)
        reply = send(receiver.url)
        assert reply.contact == Contact.UNREACHABLE
        assert "certificate that is not trusted" in reply.error
        assert not receiver.requests


def test_a_private_ca_adds_to_those_of_the_system(ca_file, start_receiver, tmp_path, monkeypatch):
    system = trustme.CA()
    system.cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    with Running(ca_file) as send:
        assert send(start_receiver(certificate=system.issue_cert("127.0.0.1")).url) == DELIVERED


@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), ("junk", "PEM")])
async def test_a_bad_ca_file_stops_the_start(tmp_path, name, cause):
    (tmp_path / "junk").write_text("junk")
    with pytest.raises(StartupError, match=f"--webhook-ca.*{cause}"):
        Sender(AddressPolicy([]), tmp_path / name)
