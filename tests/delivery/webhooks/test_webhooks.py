"""Timers with a URL of their own, from Schedule to the receiver."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest

from tests.harness import seconds, until
from tests.helpers.grpc_calls import Calls, assert_refused
from tests.helpers.webhook_receiver import Request, hold
from timerd_client.v1 import timers_pb2 as pb


def failing(status=500, body=b"", **headers):
    return lambda request: request.answer(status, body, headers)


def test_a_timer_fires_once_at_its_deadline_with_a_valid_signature(timers, receiver):
    timer = timers.Schedule(
        id="cart-42",
        webhook={"url": receiver.url + "/due?shop=7", "method": "PUT"},
        delay=seconds(60),
        payload=b"\xff\x00",
        headers={"X-Trace": "abc"},
    )
    assert timers.advance(59.999) == 0
    assert timers.advance(0.001) == 1
    request = receiver.next()
    assert (request.method, request.target, request.body) == ("PUT", "/due?shop=7", b"\xff\x00")
    assert (request.timer_id, request.attempt, request.headers["X-Trace"]) == ("cart-42", 1, "abc")
    deadline = datetime.fromisoformat(request.headers["timerd-deadline"])
    assert deadline == timer.deadline.ToDatetime(UTC)
    assert request.is_signed_with(timers.GetSecret().secret.current)
    timers.wait_for(delivered=1)
    assert timers.advance(7200) == 1
    assert_refused("NOT_FOUND", timers.Get, id="cart-42")


def test_a_retry_keeps_the_event_id_and_history_tells_the_story(timers, start_receiver):
    receiver = start_receiver(failing(503, b"back at noon"))
    timers.schedule_to(receiver.url + "/due", "k")
    timers.wait_for(failed=1)
    timer = timers.Get(id="k").timer
    assert (timer.state, timer.attempts) == (pb.TIMER_STATE_RETRYING, 1)
    assert "503" in timer.last_error

    receiver.respond = Request.answer
    timers.advance(2)
    timers.wait_for(delivered=1)
    first, second = receiver.take(2)
    assert (first.attempt, second.attempt) == (1, 2)
    entries = timers.History(id="k").entries
    assert [(e.outcome, e.attempt, e.http_status, e.reply) for e in entries] == [
        (pb.OUTCOME_DELIVERED, 2, 200, ""),
        (pb.OUTCOME_FAILED, 1, 503, "back at noon"),
    ]
    assert {e.event_id for e in entries} == {r.headers["webhook-id"] for r in (first, second)}
    assert entries[0].event_id == entries[1].event_id
    assert entries[0].webhook_origin == receiver.url
    assert entries[0].sent.ToMicroseconds() - entries[1].sent.ToMicroseconds() == 2_000_000


@pytest.mark.parametrize(("asked", "waited"), [(90, 90), (86_400, 600)])
def test_retry_after_is_honoured_up_to_the_cap(timers, start_receiver, asked, waited):
    receiver = start_receiver(failing(429, **{"Retry-After": asked}))
    timers.schedule_to(receiver.url, retry={"max_backoff": seconds(600)})
    timers.wait_for(failed=1)
    assert timers.advance(waited * 0.99) == 1
    assert timers.advance(waited * 0.3) == 2


def test_a_series_reports_the_runs_that_it_missed(timers, receiver):
    timers.Schedule(webhook={"url": receiver.url}, every=seconds(10))
    timers.advance(45)
    assert receiver.next().headers["timerd-missed"] == "3"


def test_a_due_timer_that_waits_for_the_one_slot_can_be_cancelled(timers, start_receiver):
    receiver = start_receiver(hold)
    timers.register("hook", receiver.url, concurrency=1)
    for id in "ABC":
        timers.schedule_to("hook", id)
    busy = receiver.next()
    assert timers.Cancel(id="B").outcome == pb.CANCEL_OUTCOME_CANCELLED
    busy.answer()
    assert (busy.timer_id, receiver.next().timer_id) == ("A", "C")


def test_an_attempt_in_flight_is_too_late_to_cancel_and_is_not_retried(timers, start_receiver):
    receiver = start_receiver(hold)
    timers.schedule_to(receiver.url, "k")
    out = receiver.next()
    assert timers.Cancel(id="k").outcome == pb.CANCEL_OUTCOME_TOO_LATE
    out.answer(500)
    timers.settle()
    assert timers.advance(7200) == 1


@pytest.mark.parametrize("status", [200, 410, 500])
def test_the_answer_to_a_replaced_timer_leaves_the_new_one_alone(timers, start_receiver, status):
    receiver = start_receiver(hold)
    timers.schedule_to(receiver.url, "k", payload=b"old")
    old = receiver.next()
    timers.schedule_to(receiver.url, "k", delay=60, payload=b"new", if_exists=pb.IF_EXISTS_REPLACE)
    receiver.respond = Request.answer
    old.answer(status)
    timers.settle()
    assert timers.advance(59) == 1
    assert timers.advance(1) == 2
    new = receiver.next()
    assert (new.body, new.attempt) == (b"new", 1)
    assert new.headers["webhook-id"] != old.headers["webhook-id"]
    until(lambda: not timers.List().timers)
    assert timers.advance(7200) == 2


def test_a_bad_or_closed_url_is_refused_and_nothing_is_stored(timers, manual_daemon, closed_port):
    assert "webhook.url" in assert_refused(
        "INVALID_ARGUMENT", timers.schedule_to, "ftp://127.0.0.1/"
    )
    for url in (f"http://{manual_daemon.address}", f"http://{manual_daemon.http_address}/v1/List"):
        assert "own port" in assert_refused("PERMISSION_DENIED", timers.schedule_to, url, delay=1e9)
        assert "own port" in assert_refused("PERMISSION_DENIED", timers.register, "hook", url)
    assert not timers.List().timers
    assert not timers.ListCallbacks().callbacks


@pytest.mark.parametrize(
    "name",
    ["Host", "content-length", "Transfer-Encoding", "Expect", "webhook-id", "Timerd-Attempt"],
)
def test_a_timer_cannot_set_the_headers_that_timerd_owns(timers, receiver, name):
    message = assert_refused(
        "INVALID_ARGUMENT", timers.schedule_to, receiver.url, headers={name: "1"}
    )
    assert "headers" in message


def test_allow_lists_apply_by_namespace_and_again_after_a_restart(start_daemon, receiver):
    daemon = start_daemon("--webhook-allow", "shop=127.0.0.1")
    shop, blog = (Calls(daemon, namespace) for namespace in ("shop", "blog"))
    by_name = f"http://localhost:{urlsplit(receiver.url).port}"
    for url in (receiver.url, by_name):
        assert "--webhook-allow" in assert_refused("PERMISSION_DENIED", blog.schedule_to, url)
        shop.schedule_to(url)
    shop.wait_for(delivered=2)
    shop.schedule_to(receiver.url, "stored", delay=3600)

    daemon.flags = []
    shop = Calls(daemon.restart(), "shop")
    shop.RunNow(id="stored")
    assert "--webhook-allow" in until(lambda: shop.Get(id="stored").timer.last_error)
    assert "stored" not in {request.timer_id for request in receiver.requests}
