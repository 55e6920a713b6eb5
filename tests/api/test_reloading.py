"""Tokens and certificates change under a running daemon."""

import http.client
import queue
import ssl

import grpc
import trustme

from tests.harness import PATIENCE, until
from tests.helpers.certificates import Certificates, channel, client_context
from tests.helpers.grpc_calls import Calls, assert_refused
from tests.helpers.instrumented import instrumented
from timerd_client.v1 import timers_pb2 as pb
from timerd_client.v1.timers_pb2_grpc import TimerServiceStub


def test_a_changed_tokens_file_ends_the_streams_that_it_no_longer_allows(start_daemon, tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text("kept write *\nrevoked write *\ndemoted write *\n")
    stub = start_daemon("--memory", "--tokens-file", tokens, command=instrumented()).stub()
    kept, revoked, demoted, added = (
        Calls(stub, token=token) for token in ("kept", "revoked", "demoted", "added")
    )
    held, lowered = revoked.Subscribe(callbacks=["a"]), demoted.Subscribe(callbacks=["b"])
    kept.schedule_to("a", "k")
    event = next(event for response in held for event in response.events)
    next(lowered)
    staying = kept.Subscribe(callbacks=["a"])
    batches = queue.Queue()
    pipeline = stub.Pipeline(iter(batches.get, None), **revoked.options)
    batches.put(pb.PipelineRequest())
    next(pipeline)

    tokens.write_text("kept write *\ndemoted read *\nadded read *\n")
    assert_refused("UNAUTHENTICATED", list, held)
    batches.put(pb.PipelineRequest(operations=[{"cancel": {"id": "k"}}]))
    assert_refused("UNAUTHENTICATED", next, pipeline)
    assert_refused("PERMISSION_DENIED", list, lowered)
    assert_refused("UNAUTHENTICATED", revoked.Stats)
    batches.put(None)
    assert next(e for response in staying for e in response.events).id == event.id
    assert added.Get(id="k").timer.id == "k"


def answers_grpc(daemon, authority, client=None):
    with channel(daemon.address, authority, client) as connection:
        try:
            Calls(TimerServiceStub(connection), wait=False).Stats()
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.UNAVAILABLE
            return False
    return True


def https_status(daemon, path, authority, client=None):
    context = client_context(authority, client)
    connection = http.client.HTTPSConnection(daemon.http_address, timeout=PATIENCE, context=context)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    except (ssl.SSLError, ConnectionError):
        return None
    finally:
        connection.close()


def test_a_renewed_certificate_is_served_on_both_ports(start_daemon, tmp_path):
    files = Certificates(tmp_path)
    daemon = start_daemon(
        "--memory", "--tls-cert", files.cert, "--tls-key", files.key, command=instrumented()
    )
    old = files.authority
    assert_refused("UNAVAILABLE", Calls(daemon, wait=False).Stats)
    with channel(daemon.address, old) as connection:
        timers = Calls(TimerServiceStub(connection))
        stream = timers.Subscribe(callbacks=["a"])
        next(stream)

        files.key.write_bytes(files.key.read_bytes()[:100])
        daemon.wait_for_log("reload_failed")
        assert answers_grpc(daemon, old)
        assert https_status(daemon, "/metrics", old) == 200

        files.renew(key_type=trustme.KeyType.RSA)
        daemon.wait_for_log("reloaded")
        for _ in range(2):
            assert answers_grpc(daemon, files.authority)
            assert https_status(daemon, "/metrics", files.authority) == 200
        assert not answers_grpc(daemon, old)

        timers.schedule_to("a", "k")
        assert next(event for response in stream for event in response.events).timer_id == "k"


def test_mutual_tls_admits_the_current_cas_clients_and_probes(start_daemon, tmp_path):
    files = Certificates(tmp_path)
    pair = ["--tls-cert", files.cert, "--tls-key", files.key]
    daemon = start_daemon(
        "--memory", *pair, "--tls-client-ca", files.client_ca, command=instrumented()
    )

    def admitted(client):
        return (
            answers_grpc(daemon, files.authority, client),
            https_status(daemon, "/metrics", files.authority, client) == 200,
        )

    old = files.client
    assert admitted(old) == (True, True)
    assert admitted(None) == admitted(trustme.CA().issue_cert("worker.test")) == (False, False)
    assert https_status(daemon, "/readyz", files.authority) == 200

    files.renew_client_ca()
    until(lambda: admitted(files.client) == (True, True))
    assert admitted(old) == (False, False)
