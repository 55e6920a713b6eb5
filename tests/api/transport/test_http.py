"""POST /v1/<Rpc>, on a real daemon."""

import base64
import json
import socket

import pytest

from tests.harness import PATIENCE
from tests.helpers.http_calls import Api, request
from timerd.api.transport import http
from timerd.common.errors import Code
from timerd_client.v1 import timers_pb2 as pb

METHODS = pb.DESCRIPTOR.services_by_name["TimerService"].methods


def test_a_timer_scheduled_as_json_is_the_same_over_grpc(api, daemon, namespace):
    reply = api(
        "Schedule", id="é", callback="c", deadline="2100-01-01T01:00:00+01:00", payload="AP8="
    )
    assert reply == {
        "id": "é",
        "deadline": "2100-01-01T00:00:00Z",
        "outcome": "SCHEDULE_OUTCOME_CREATED",
    }
    got = daemon.stub().Get(pb.GetRequest(id="é"), metadata=[("timerd-namespace", namespace)])
    assert got.timer.payload == b"\0\xff"
    assert Api(daemon, f"{namespace}-other").timer_ids() == set()


def test_without_the_header_the_namespace_is_default(daemon, namespace):
    body = json.dumps({"id": namespace, "callback": "json-api", "delay": "3600s"})
    headers = {"Content-Type": "application/json; charset=utf-8"}
    assert request(daemon, "POST", "/v1/Schedule", body, headers).status == 200
    assert Api(daemon, "default")("Cancel", id=namespace)["outcome"] == "CANCEL_OUTCOME_CANCELLED"


def test_every_unary_rpc_is_served_and_streams_point_to_grpc(api):
    for method in METHODS:
        reply = api.post(method.name)
        if method.client_streaming or method.server_streaming:
            assert reply.refusal == (404, "UNIMPLEMENTED")
            assert "gRPC" in reply.json["message"]
        else:
            assert reply.json.get("code") not in ("UNIMPLEMENTED", "INTERNAL"), method.name


def test_errors_carry_the_grpc_code_under_the_usual_status(api, daemon):
    timer = {"id": "a", "callback": "c", "delay": "3600s"}
    api("Schedule", **timer)
    assert api.post("Schedule", timer).refusal == (409, "ALREADY_EXISTS")
    assert api.post("Get", {"id": "b"}).refusal == (404, "NOT_FOUND")
    assert api.post("Get", {"name": "a"}).refusal == (400, "INVALID_ARGUMENT")
    assert api.post("AdvanceClock", {"by": "1s"}).refusal == (400, "FAILED_PRECONDITION")
    assert Api(daemon, "no spaces \xff").post("Stats").refusal == (400, "INVALID_ARGUMENT")


def test_every_code_has_a_status():
    assert set(http._STATUSES) == set(Code)


def test_a_wrong_path_or_method_says_what_would_work(api, daemon):
    assert "Schedule, Cancel" in api.post("schedule").json["message"]
    assert "/v1/<Rpc>" in request(daemon, "GET", "/api").json["message"]
    reply = request(daemon, "GET", "/v1/Stats")
    assert (reply.status, reply.headers["Allow"]) == (405, "POST")


def test_a_batch_of_nearly_4_mib_is_taken_and_a_larger_one_is_not(api):
    payload = base64.b64encode(bytes(250 * 1024)).decode()
    operation = {"schedule": {"callback": "c", "delay": "3600s", "payload": payload}}
    assert api.post("Batch", {"operations": [operation] * 17}).refusal == (
        413,
        "RESOURCE_EXHAUSTED",
    )
    assert api.timer_ids() == set()
    api("Batch", operations=[operation] * 16)
    assert api("CancelMany", callback="c")["cancelled"] == "16"


def test_a_body_declared_too_large_is_refused_unread(api):
    reply = api.post("Batch", headers={"Content-Length": str(http.MAX_BODY_BYTES + 1)})
    assert reply.refusal == (413, "RESOURCE_EXHAUSTED")


def test_a_chunked_body_is_bounded_too(api):
    assert api.post("Batch", iter([b" " * 2**20] * 13)).refusal == (413, "RESOURCE_EXHAUSTED")


def test_probes_and_metrics(daemon):
    assert request(daemon, "GET", "/healthz").status == 200
    assert request(daemon, "GET", "/readyz").status == 200
    metrics = request(daemon, "GET", "/metrics")
    assert metrics.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert "timerd_ready 1" in metrics.text


@pytest.mark.parametrize("path", ["/console/../http.py", "/console/%2e%2e/http.py", "/console/"])
def test_only_the_consoles_own_files_are_served(daemon, path):
    assert request(daemon, "GET", path).status == 404


def test_broken_requests_are_not_logged_and_a_stalled_one_does_not_hold_up_a_stop(start_daemon):
    daemon = start_daemon("--memory", "--log-level", "debug")
    host, port = daemon.http_address.split(":")
    with (
        socket.create_connection((host, port), PATIENCE) as stalled,
        socket.create_connection((host, port), PATIENCE) as broken,
    ):
        stalled.sendall(
            b"POST /v1/Schedule HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b'Content-Length: 99\r\n\r\n{"payload": "hunter2'
        )
        broken.sendall(b"GET /?key=hunter2 HTTP/1.1\r\nAuthorization Bearer hunter2\r\n\r\n")
        assert b" 400 " in broken.recv(100)
        assert daemon.stop() == 0
    assert "hunter2" not in str(daemon.logs)


def test_a_query_is_refused_and_not_ignored(api):
    api("Schedule", id="a", callback="c", delay="3600s")
    reply = api.post("CancelMany?dry_run=true", {"callback": "c"})
    assert (reply.status, "query" in reply.json["message"]) == (400, True)
    assert api.timer_ids() == {"a"}


def test_two_namespaces_are_refused(api):
    reply = api.post("Stats", headers={"Timerd-Namespace": "other"})
    assert (reply.status, "timerd-namespace" in reply.json["message"]) == (400, True)
