"""Webhooks, steering, roles and restores, from end to end through each client."""

from contextlib import closing
from datetime import timedelta

import pytest
import trustme

from tests.harness import PATIENCE, until
from tests.helpers.webhook_receiver import Receiver
from timerd_client import NewTimer, PermissionDenied, RetryPolicy, Unauthenticated, Webhook

HOUR = timedelta(hours=1)
SECRET = "whsec_" + "A" * 32


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


def test_a_paused_callback_moves_to_a_new_url_and_rotates_its_secret(timers, receiver):
    timers.register_callback("c", f"{receiver.url}/old", secret=SECRET)
    timers.pause(callback="c")
    timers.schedule("c", after=0, payload={"cart": 42})
    timers.register_callback("c", Webhook(f"{receiver.url}/new", "PUT"), headers={"key": "k"})
    rotated = timers.rotate_secret("c", overlap=HOUR)
    assert timers.secret("c") == rotated
    assert [(callback.paused, callback.due) for callback in timers.list_callbacks()] == [(True, 1)]

    timers.resume(callback="c")
    request = receiver.next()
    assert (request.method, request.target, request.body) == ("PUT", "/new", b'{"cart":42}')
    assert (request.headers["key"], request.headers["content-type"]) == ("k", "application/json")
    secrets = SECRET, rotated.current, timers.secret().current
    assert [request.is_signed_with(secret) for secret in secrets] == [True, True, False]


def test_a_failing_webhook_leaves_a_history_and_a_dead_letter(timers, receiver):
    receiver.respond = lambda request: request.answer(500)
    timers.register_callback("c", receiver.url, retry=RetryPolicy(2, 0.01, 0.01))
    timers.schedule("c", after=0, id="cart-1", payload="text")
    [letter] = until(lambda: list(timers.list_dead_letters(id_prefix="cart-")))
    assert (letter.timer_id, letter.payload, letter.attempts) == ("cart-1", b"text", 2)

    receiver.respond = lambda request: request.answer(204)
    assert timers.retry_dead_letters(timer_id="cart-1") == 1
    assert {request.headers["webhook-id"] for request in receiver.take(3)} == {letter.event_id}
    until(lambda: timers.stats().timers == 0)
    assert [
        (entry.outcome.name, entry.attempt, entry.http_status)
        for entry in timers.history(callback="c").entries
    ] == [("DELIVERED", 1, 204), ("DEAD", 2, 500), ("FAILED", 1, 500)]


def test_timers_are_cancelled_by_callback_or_prefix(timers):
    ids = "a-1", "a-2", "a-3", "b-1", "b-2", "c-1"
    timers.schedule_many(NewTimer(f"c{id[-1]}", after=HOUR, id=id) for id in ids)
    assert timers.cancel_many(callback="c2", id_prefix="b-") == (1, 0)
    timers.run_now("a-3")
    next(events := timers.subscribe("c3", idle_timeout=PATIENCE))
    assert timers.cancel_many(id_prefix="a-") == (2, 1)
    assert timers.cancel_many(callback="c1") == (2, 0)
    events.close()


def test_an_export_restores_callbacks_series_and_dead_letters(timers, daemon, connect, namespace):
    timers.register_callback("hook", "http://127.0.0.1:9/", secret=SECRET, concurrency=3)
    timers.schedule("c", after=0, id="dead", payload="text")
    next(timers.subscribe("c", idle_timeout=PATIENCE)).fail("no stock", permanent=True)
    timers.schedule("c", cron="0 9 1 1 *", timezone="Europe/Berlin", id="yearly")
    timers.pause("yearly")

    copy = connect(daemon.address, namespace=f"{namespace}-copy")
    assert copy.import_items(list(timers.export())).errors == {}
    assert copy.get("yearly") == timers.get("yearly")
    assert list(copy.list_dead_letters()) == list(timers.list_dead_letters()) != []
    assert {callback.name: callback.concurrency for callback in copy.list_callbacks()}["hook"] == 3
    assert copy.secret("hook").current == SECRET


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
