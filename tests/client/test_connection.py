"""Addresses, failover, TLS and tokens."""

import socket
from datetime import timedelta
from itertools import count

import pytest
import trustme

from tests.harness import PATIENCE, until
from timerd_client import (
    Client,
    InvalidArgument,
    NewTimer,
    PermissionDenied,
    Unauthenticated,
    Unavailable,
)

HOUR = timedelta(hours=1)


def free_address():
    """A loopback address that refuses connections, and the socket that keeps it ours."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{holder.getsockname()[1]}", holder


@pytest.fixture
def nobody():
    address, holder = free_address()
    with holder:
        yield address


def test_settings_come_from_the_environment(daemon, direct, namespace, monkeypatch):
    monkeypatch.setenv("TIMERD_ADDRESS", f" {daemon.address}, ")
    monkeypatch.setenv("TIMERD_NAMESPACE", namespace)
    with Client() as timers:
        assert direct.get(timers.schedule("c", after=HOUR).id).callback == "c"


def test_with_no_daemon_each_call_says_where_it_looked(connect, nobody):
    for options in {"timeout": 0.05}, {"fail_fast": True, "timeout": 1000}:
        timers = connect(nobody, **options)
        endless = (NewTimer("c", after=1) for _ in count())
        for call, arguments in (
            (timers.cancel, "k"),
            (timers.get, "k"),
            (timers.subscribe, "c"),
            (timers.consume, {"c": id}),
            (timers.schedule_many, endless),
        ):
            with pytest.raises(Unavailable, match=f"no answer from timerd at {nobody}"):
                call(arguments)


def test_the_next_address_is_tried(connect, nobody, proxy, daemon):
    timers = connect(f"{nobody}, {proxy.address},{daemon.address}")
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    proxy.close()
    timers.schedule("c", after=0, id="k")
    assert next(events).timer_id == timers.get("k").id


def test_http_proxy_is_not_used(daemon, proxy, namespace, monkeypatch):
    proxy.refusing = True
    monkeypatch.setenv("grpc_proxy", f"http://{proxy.address}")
    for name in "no_proxy", "no_grpc_proxy":
        monkeypatch.delenv(name, raising=False)
    with Client(daemon.address, namespace=namespace, fail_fast=True) as timers:
        assert timers.stats().timers == 0


def test_subscribers_and_callers_ride_out_a_restart(start_daemon, connect, background):
    daemon = start_daemon()
    timers = connect(daemon.address)
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    timers.schedule_many(NewTimer("c", after=0, id=id) for id in ["acked", "held", "prefetched"])
    next(events).ack()
    held = next(events)
    assert timers.stats().in_flight == 2

    daemon.kill()
    until(lambda: events.id is None)
    meanwhile = background.submit(timers.schedule, "c", after=0, id="meanwhile")
    daemon.start()
    assert meanwhile.result(PATIENCE).outcome == "created"
    after = [next(events) for _ in range(3)]
    assert [event.timer_id for event in after] == ["held", "prefetched", "meanwhile"]
    assert after[0].id == held.id


def test_keepalive_replaces_a_frozen_connection(proxy, namespace):
    with Client(proxy.address, namespace=namespace, timeout=45) as timers:
        timers.cancel("opens the stream")
        proxy.freeze()
        assert timers.schedule("c", after=60).outcome == "created"


def test_streams_move_to_the_owner_if_its_address_was_given(nodes, connect):
    other, owner = nodes
    other.owner = owner.address
    both = [other.address, owner.address]
    connect(both).cancel("k")
    assert (len(other.messages), len(owner.messages)) == (0, 1)
    assert connect(both).subscribe("c").id == owner.address
    assert connect(other.address).subscribe("c").id == other.address

    owner.owner = other.address
    assert connect(both).cancel("k") == "cancelled"


def test_mutual_tls_and_tokens(start_daemon, tmp_path):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    pem = tmp_path / "both.pem"
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    flags = ["--tls-cert", pem, "--tls-key", pem, "--tls-client-ca", tmp_path / "ca.pem"]
    token = "a-token-that-is-long-enough"
    address = start_daemon("--memory", "--token", token, *flags).address
    tls = {"tls_ca": ca.cert_pem.bytes(), "tls_cert": pem, "tls_key": str(pem)}

    with Client(address, token=f"{token}\n", **tls) as timers:
        timers.schedule("c", after=0, id="k")
        with next(timers.subscribe("c")) as event:
            assert event.timer_id == "k"
    with Client(address, token="wrong", **tls) as timers:
        for call in lambda: timers.cancel("k"), timers.stats, lambda: timers.subscribe("c"):
            with pytest.raises(Unauthenticated):
                call()
    for options in {}, {"tls_ca": tls["tls_ca"]}:
        with Client(address, fail_fast=True, **options) as timers, pytest.raises(Unavailable):
            timers.stats()
    with pytest.raises(InvalidArgument, match="cannot read tls_ca"):
        Client(address, tls_ca=tmp_path / "missing.pem")


def test_tokens_keep_to_their_roles_over_tls(start_daemon, connect, tmp_path):
    authority, pem, tokens = trustme.CA(), tmp_path / "server.pem", tmp_path / "tokens"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    tokens.write_text("reader read shop\nwriter write shop\n")
    daemon = start_daemon("--memory", "--tokens-file", tokens, "--tls-cert", pem, "--tls-key", pem)
    reader, writer, stranger = (
        connect(daemon.address, token=token, namespace="shop", tls_ca=authority.cert_pem.bytes())
        for token in ("reader", "writer", "other")
    )
    assert reader.get(writer.schedule("c", after=HOUR, id="k").id).callback == "c"
    for call in (
        lambda: reader.cancel("k"),
        lambda: reader.subscribe("c"),
        lambda: list(writer.export()),
        writer.secret,
    ):
        with pytest.raises(PermissionDenied):
            call()
    with pytest.raises(Unauthenticated):
        stranger.cancel("k")
    assert writer.cancel("k").name == "CANCELLED"
