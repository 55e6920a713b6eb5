"""A slow, stuck or absent receiver delays only its own events."""

import signal
import threading

import pytest

from tests.harness import Daemon, seconds, until
from tests.helpers.grpc_calls import Calls
from tests.helpers.webhook_receiver import hold
from timerd_client.v1 import timers_pb2 as pb

ORIGIN_LIMIT = 8


@pytest.fixture(scope="module")
def manual_daemon(tmp_path_factory, ca_file):
    flags = ["--manual-clock", "--webhook-allow", "127.0.0.1", "--webhook-ca", ca_file]
    daemon = Daemon(tmp_path_factory.mktemp("data"), *flags, "--webhook-concurrency", ORIGIN_LIMIT)
    yield daemon.start()
    daemon.close()


@pytest.fixture(params=["http", "https"])
def certificate(request, ca):
    return ca.issue_cert("127.0.0.1") if request.param == "https" else None


def test_a_backlog_for_a_hung_receiver_delays_no_other(timers, start_receiver, certificate):
    hung, healthy = start_receiver(hold, certificate), start_receiver(certificate=certificate)
    timers.schedule_many_to(hung.url, 2000)
    timers.schedule_to(healthy.url, "healthy", delay=1)
    hung.take(ORIGIN_LIMIT)
    assert timers.advance(1) == ORIGIN_LIMIT + 1
    (entry,) = until(lambda: timers.History(id="healthy").entries)
    assert (entry.outcome, entry.sent) == (pb.OUTCOME_DELIVERED, entry.deadline)


def test_one_stuck_callback_leaves_room_for_another_at_its_origin(timers, start_receiver):
    receiver = start_receiver(lambda r: r.answer() if r.target == "/healthy" else hold(r))
    for name in ("stuck", "healthy"):
        timers.register(name, f"{receiver.url}/{name}")
    timers.schedule_many_to("stuck", 100)
    timers.schedule_to("healthy")
    timers.wait_for(delivered=1)


@pytest.mark.parametrize("fail", [lambda r: r.answer(503), lambda r: r.hang_up()])
def test_one_failing_callback_does_not_stop_another_at_its_origin(timers, start_receiver, fail):
    receiver = start_receiver(lambda r: r.answer() if r.target == "/healthy" else fail(r))
    for name in ("failing", "healthy"):
        timers.register(name, f"{receiver.url}/{name}")
    timers.schedule_many_to("failing", 200)
    timers.wait_for(failed=32)
    timers.settle()
    timers.schedule_to("healthy", "healthy")
    timers.advance(1)
    timers.settle()
    assert timers.History(id="healthy").entries


def test_callbacks_and_urls_share_their_origins_limit(timers, start_receiver):
    receiver = start_receiver(hold)
    for name in "abc":
        timers.register(name, receiver.url)
        timers.schedule_many_to(name, 20, name)
    timers.schedule_many_to(receiver.url, 20)
    receiver.take(ORIGIN_LIMIT)
    assert timers.advance(0) == ORIGIN_LIMIT


def drip_status_line(request):
    request.write(b"HTTP/1.1 ")
    while not threading.Event().wait(0.02):
        request.write(b" ")


def drip_body(request):
    request.write(b"HTTP/1.1 200 OK\r\n\r\n")
    while not threading.Event().wait(0.02):
        request.write(b"x")


def flood(request):
    request.write(b"HTTP/1.1 500 Oops\r\n\r\n")
    while True:
        request.write(b"x" * 65_536)


@pytest.mark.parametrize(
    ("respond", "timeout", "outcome", "status"),
    [
        (drip_status_line, 0.2, pb.OUTCOME_FAILED, 0),
        (drip_body, 3600, pb.OUTCOME_DELIVERED, 200),
        (flood, 3600, pb.OUTCOME_FAILED, 500),
    ],
)
def test_a_reply_that_never_ends_is_cut_off(
    timers, start_receiver, certificate, respond, timeout, outcome, status
):
    timers.register("hook", start_receiver(respond, certificate).url, timeout=seconds(timeout))
    timers.schedule_to("hook")
    (entry,) = until(lambda: timers.History().entries)
    assert (entry.outcome, entry.http_status) == (outcome, status)


def test_events_that_fail_together_are_not_retried_together(timers, start_receiver):
    receiver = start_receiver(lambda request: request.answer(500))
    timers.schedule_many_to(receiver.url, 500)
    timers.wait_for(failed=500)
    retries = [timer.next_attempt.ToMilliseconds() for timer in timers.List(page_size=500).timers]
    assert len(set(retries)) > 100


def test_a_dead_origin_gets_only_probes_and_then_all_its_events(timers, start_receiver):
    receiver = start_receiver(lambda request: request.hang_up())
    timers.schedule_many_to(receiver.url, 300)
    until(lambda: timers.ListCallbacks().callbacks[0].origin_down)
    for _ in range(10):
        timers.settle()
        timers.advance(60)
    timers.settle()
    assert 32 + 9 <= len(receiver.requests) <= 32 + 2 * ORIGIN_LIMIT + 10

    receiver.respond = lambda request: request.answer()
    timers.advance(3600)
    timers.wait_for(delivered=300)
    assert not timers.ListDeadLetters().dead_letters


def test_a_stop_waits_for_attempts_up_to_the_grace_and_keeps_the_rest(start_daemon, start_receiver):
    receiver = start_receiver(hold)
    daemon = start_daemon("--webhook-allow", "127.0.0.1", "--grace", "2s")
    timers = Calls(daemon)
    for id in ("answered", "hung"):
        timers.schedule_to(receiver.url, id)
    out = {request.timer_id: request for request in receiver.take(2)}
    daemon.process.send_signal(signal.SIGTERM)
    daemon.wait_for_log("stopping")
    out["answered"].answer()
    assert daemon.stop(0) == 0

    timers = Calls(daemon.start())
    assert [timer.id for timer in timers.List().timers] == ["hung"]
    assert receiver.next().headers["webhook-id"] == out["hung"].headers["webhook-id"]
