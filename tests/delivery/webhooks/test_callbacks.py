"""Registered callbacks, and the secrets that sign their requests."""

import pytest

from tests.harness import seconds
from tests.helpers.grpc_calls import Calls, assert_refused
from tests.helpers.webhook_receiver import Request, hold
from timerd.delivery.webhooks.signatures import new_secret
from timerd_client.v1 import timers_pb2 as pb


def test_a_producer_says_only_the_name(timers, receiver):
    secret = new_secret()
    timers.register("hook", receiver.url + "/in", headers={"X-Key": "ours"}, secret=secret)
    timers.schedule_to("hook", payload=b"hello", headers={"x-key": "theirs", "x-trace": "1"})
    request = receiver.next()
    assert (request.target, request.body, request.headers["x-trace"]) == ("/in", b"hello", "1")
    assert request.headers.get_all("x-key") == ["ours"]
    assert request.is_signed_with(secret)
    assert not request.is_signed_with(timers.GetSecret().secret.current)


def test_a_new_registration_applies_to_waiting_timers_and_retries(timers, start_receiver):
    old, new = start_receiver(lambda request: request.answer(500)), start_receiver()
    timers.register("hook", old.url)
    timers.schedule_to("hook", "retrying")
    timers.schedule_to("hook", "waiting", delay=60)
    timers.wait_for(failed=1)
    timers.register("hook", new.url, headers={"x-version": "2"})
    timers.advance(60)
    arrived = {(r.timer_id, r.attempt, r.headers["x-version"]) for r in new.take(2)}
    assert arrived == {("retrying", 2, "2"), ("waiting", 1, "2")}
    assert len(old.requests) == 1


def test_timers_go_from_no_receiver_to_a_webhook_to_a_subscriber(timers, receiver):
    timers.schedule_to("hook", "first")
    timers.schedule_to("hook", "second", delay=60)
    timers.register("hook", receiver.url)
    assert receiver.next().timer_id == "first"
    assert_refused("FAILED_PRECONDITION", timers.RegisterCallback, name="hook", rate=5)
    assert_refused("FAILED_PRECONDITION", next, timers.Subscribe(callbacks=["hook"]))

    timers.RemoveCallback(name="hook")
    assert_refused("NOT_FOUND", timers.RemoveCallback, name="hook")
    timers.advance(60)
    stream = timers.Subscribe(callbacks=["hook"], auto_ack=True)
    assert next(event for response in stream for event in response.events).timer_id == "second"
    stream.cancel()


def test_headers_meant_for_a_subscriber_cannot_forge_a_later_webhooks(timers, receiver):
    timers.schedule_to("hook", headers={"Host": "other", "Content-Length": "9", "webhook-id": "x"})
    timers.register("hook", receiver.url)
    headers = receiver.next().headers
    assert headers.get_all("Host") == [f"127.0.0.1:{receiver.port}"]
    assert headers.get_all("Content-Length") == ["0"]
    assert "x" not in headers.get_all("webhook-id")


def test_a_callbacks_retry_policy_holds_unless_the_timer_has_its_own(timers, start_receiver):
    receiver = start_receiver(lambda request: request.answer(500))
    timers.register("hook", receiver.url, retry={"max_attempts": 1})
    timers.schedule_to("hook", "plain")
    timers.schedule_to("hook", "own", retry={"max_attempts": 2})
    timers.wait_for(dead=1, failed=1)
    timers.advance(2)
    timers.wait_for(dead=2)
    attempts = {dead.timer_id: dead.attempts for dead in timers.ListDeadLetters().dead_letters}
    assert attempts == {"plain": 1, "own": 2}


def test_concurrency_bounds_the_requests_in_flight(timers, start_receiver):
    receiver = start_receiver(hold)
    timers.register("hook", receiver.url, concurrency=3)
    timers.schedule_many_to("hook", 10)
    out = receiver.take(3)
    assert timers.advance(0) == 3
    out[0].answer()
    assert receiver.next().timer_id == "t3"
    assert timers.advance(0) == 4
    timers.register("hook", receiver.url, concurrency=5)
    receiver.take(2)
    assert timers.advance(0) == 6


def test_rate_spreads_a_backlog_and_idle_time_saves_up_no_flood(timers, receiver):
    timers.register("hook", receiver.url, rate=2)
    timers.advance(3600)
    timers.schedule_many_to("hook", 100)
    for step in range(1, 21):
        timers.settle()
        assert step <= timers.advance(0.5) <= step + 2


def test_a_paused_callback_holds_its_timers_until_it_is_resumed(timers, receiver):
    timers.register("hook", receiver.url, concurrency=1)
    timers.schedule_to("hook", "late", delay=20)
    timers.Pause(callback="hook")
    timers.schedule_to("hook", "early", delay=10)
    assert timers.advance(60) == 0
    (listed,) = timers.ListCallbacks().callbacks
    assert (listed.paused, listed.waiting) == (True, 2)
    timers.Resume(callback="hook")
    assert [request.timer_id for request in receiver.take(2)] == ["early", "late"]


def test_cancelling_by_callback_or_prefix_spares_the_rest(timers, receiver):
    for name in ("one", "two"):
        timers.register(name, receiver.url)
        timers.schedule_many_to(name, 3, f"a-{name}", delay=60)
        timers.schedule_to(name, f"b-{name}", delay=60)
    assert timers.CancelMany(callback="one").cancelled == 4
    assert timers.CancelMany(id_prefix="a-").cancelled == 3
    assert timers.advance(60) == 1
    assert receiver.next().timer_id == "b-two"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("secret", "password"),
        ("timeout", seconds(3601)),
        ("rate", -1),
        ("rate", float("nan")),
        ("headers", {"x": "a\r\nb: c"}),
    ],
)
def test_a_bad_registration_is_refused_and_the_old_one_stays(timers, receiver, field, value):
    before = timers.register("hook", receiver.url, concurrency=2)
    message = assert_refused(
        "INVALID_ARGUMENT", timers.register, "hook", receiver.url, **{field: value}
    )
    assert field in message
    assert list(timers.ListCallbacks().callbacks) == [before]


@pytest.mark.parametrize("callback", ["", "hook"])
def test_both_secrets_sign_until_a_rotation_ends(timers, receiver, callback):
    timers.register("hook", receiver.url, secret=new_secret() if callback else "")
    old = timers.GetSecret(callback="hook").secret.current
    rotated = timers.RotateSecret(callback=callback, overlap=seconds(100)).secret
    assert rotated.previous == old != rotated.current
    signed = []
    for _ in range(2):
        timers.schedule_to("hook", delay=60)
        timers.advance(60)
        request = receiver.next()
        signed.append((request.is_signed_with(old), request.is_signed_with(rotated.current)))
    assert signed == [(True, True), (False, True)]


def test_each_namespace_has_a_secret_of_its_own(timers, manual_daemon, namespace):
    other = Calls(manual_daemon, f"{namespace}-other")
    assert timers.GetSecret().secret == timers.GetSecret().secret != other.GetSecret().secret


def test_https_delivery_and_all_its_settings_survive_a_crash(
    start_daemon, start_receiver, ca, ca_file
):
    receiver = start_receiver(hold, ca.issue_cert("127.0.0.1"))
    daemon = start_daemon("--webhook-allow", "127.0.0.1", "--webhook-ca", ca_file)
    timers = Calls(daemon)
    timers.register("hook", receiver.url + "/in", headers={"x-key": "1"})
    timers.register("held", receiver.url)
    timers.Pause(callback="held")
    timers.schedule_to("held", "held")
    timers.schedule_to("hook", "k")
    before = receiver.next()

    receiver.respond = Request.answer
    timers = Calls(daemon.restart())
    after = receiver.next()
    assert (after.target, after.headers["x-key"]) == ("/in", "1")
    assert after.headers["webhook-id"] == before.headers["webhook-id"]
    secret = timers.GetSecret().secret.current
    assert before.is_signed_with(secret) and after.is_signed_with(secret)
    assert timers.Cancel(id="held").outcome != pb.CANCEL_OUTCOME_NOT_FOUND
    assert timers.Stats().sent == 1


def test_a_misspelt_callback_does_not_get_the_namespaces_secret(timers):
    assert "typo" in assert_refused("NOT_FOUND", timers.GetSecret, callback="typo")
