"""Who the HTTP port answers: tokens, client certificates, and no web page from elsewhere."""

import re
import ssl
from collections import Counter

import pytest
import trustme

from tests.harness import Daemon
from tests.helpers.http_calls import Api, request
from timerd.api.access import Authenticator
from timerd.api.transport import http

TIMER = {"id": "a", "callback": "c", "delay": "3600s"}
DENIED = (403, "PERMISSION_DENIED")
UNKNOWN = (401, "UNAUTHENTICATED")


@pytest.mark.parametrize(
    "content_type",
    [
        "text/plain",
        "text/plain; application/json",
        "application/x-www-form-urlencoded",
        "multipart/form-data",
        "",
    ],
)
def test_what_a_form_can_send_is_refused(api, content_type):
    assert api.post("Schedule", TIMER, {"Content-Type": content_type}).status == 415
    assert api.timer_ids() == set()


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1", ""])
def test_a_foreign_origin_is_refused(api, daemon, origin):
    assert api.post("Schedule", TIMER, {"Origin": origin}).refusal == DENIED
    assert request(daemon, "GET", "/metrics", headers={"Origin": origin}).refusal == DENIED
    preflight = request(daemon, "OPTIONS", "/v1/Schedule", headers={"Origin": origin})
    assert preflight.refusal == DENIED
    assert "Access-Control-Allow-Origin" not in preflight.headers
    assert api.timer_ids() == set()


@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", "timerd"]
)
def test_without_tokens_a_foreign_host_gets_only_the_probes(api, daemon, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Authorization": "Bearer made-up"}
    reply = api.post("Schedule", TIMER, headers)
    assert reply.refusal == DENIED
    assert "--token" in reply.json["message"]
    for path, status in {"/": 403, "/metrics": 403, "/healthz": 200, "/readyz": 200}.items():
        assert request(daemon, "GET", path, headers=headers).status == status


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9000", "[::1]:8051", "127.0.0.2:8051"])
def test_localhost_and_ip_addresses_are_not_foreign(api, host):
    assert api.post("Stats", headers={"Host": host, "Origin": f"http://{host}"}).status == 200


def test_beyond_loopback_a_service_name_may_scrape_and_no_more():
    guard = http._Guard(Authenticator(None, None), None, loopback_only=False)
    assert not guard._may_be_dns_rebinding("timerd:8051", "/metrics")
    assert guard._may_be_dns_rebinding("timerd:8051", "/v1/List")
    assert guard._may_be_dns_rebinding("other.example:8051", "/metrics")


@pytest.mark.parametrize("path", ["/", "/console/main.js", "/metrics", "/missing"])
def test_nothing_can_be_framed_or_embedded(daemon, path):
    headers = request(daemon, "GET", path).headers
    assert headers["X-Frame-Options"] == "DENY"
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert headers["Cross-Origin-Resource-Policy"] == "same-origin"
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    tokens = tmp_path_factory.mktemp("tokens") / "tokens"
    tokens.write_text("scraper metrics *\nreader read shop\nwriter write shop\n")
    daemon = Daemon(None, "--memory", "--tokens-file", tokens)
    try:
        yield daemon.start()
    finally:
        daemon.close()


def test_roles_and_namespaces_apply_as_over_grpc(guarded):
    reply = Api(guarded, "shop").post("List")
    assert (reply.refusal, reply.headers["WWW-Authenticate"]) == (UNKNOWN, "Bearer")
    assert Api(guarded, "shop", "wr\xf6ng").post("List").refusal == UNKNOWN
    assert Api(guarded, "shop", "reader").post("Schedule", TIMER).refusal == DENIED
    assert Api(guarded, "bank", "writer").post("Schedule", TIMER).refusal == DENIED
    Api(guarded, "shop", "writer")("Schedule", **TIMER)
    assert Api(guarded, "shop", "reader").timer_ids() == {"a"}


def test_each_refusal_is_counted_once(guarded):
    def counts():
        text = request(guarded, "GET", "/metrics", headers={"Authorization": "Bearer scraper"}).text
        found = re.findall(r'timerd_refusals_total{code="(\w+)"} (.+)', text)
        return Counter({code: float(count) for code, count in found})

    before = counts()
    reader = Api(guarded, "shop", "reader")
    replies = [
        Api(guarded, "shop").post("List"),
        reader.post("Schedule", TIMER),
        reader.post("List", headers={"Origin": "null"}),
        reader.post("List", b"{"),
        reader.post("List", headers={"Content-Type": "text/plain"}),
        reader.post("List", headers={"Content-Length": str(http.MAX_BODY_BYTES + 1)}),
        reader.post("Get", {"id": "missing"}),
    ]
    assert [reply.status for reply in replies] == [401, 403, 403, 400, 415, 413, 404]
    assert counts() - before == Counter(reply.json["code"] for reply in replies)


def test_a_caller_with_no_token_is_refused_before_its_body_is_read(guarded):
    assert Api(guarded, "shop").post("Batch", headers={"Content-Length": "99"}).refusal == UNKNOWN


def test_with_tokens_any_host_gets_the_console_and_a_token_gets_the_rest(guarded):
    host = {"Host": "timers.example"}
    for path, status in {
        "/": 200,
        "/console/main.js": 200,
        "/readyz": 200,
        "/metrics": 401,
    }.items():
        assert request(guarded, "GET", path, headers=host).status == status
    scraper = host | {"Authorization": "Bearer scraper"}
    assert request(guarded, "GET", "/metrics", headers=scraper).status == 200
    assert Api(guarded, "shop").post("Stats", headers=host).refusal == UNKNOWN
    reader = Api(guarded, "shop", "reader")
    assert reader.post("Stats", headers=host | {"Origin": "https://timers.example"}).status == 200
    assert (
        reader.post("Stats", headers=host | {"Origin": "https://other.example"}).refusal == DENIED
    )


def test_under_mutual_tls_only_the_probes_need_no_certificate(start_daemon, tmp_path):
    authority = trustme.CA()
    server, clients = tmp_path / "server.pem", tmp_path / "clients.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(server)
    authority.cert_pem.write_to_path(clients)
    flags = ["--tls-cert", server, "--tls-key", server, "--tls-client-ca", clients]
    daemon = start_daemon("--memory", *flags)
    context = ssl.create_default_context(cafile=clients)

    for path, status in {"/healthz": 200, "/readyz": 200, "/": 401, "/metrics": 401}.items():
        assert request(daemon, "GET", path, tls=context).status == status
    authority.issue_cert("worker.example").configure_cert(context)
    for path in "/", "/metrics":
        reply = request(daemon, "GET", path, headers={"Host": "timers.example"}, tls=context)
        assert reply.status == 200
