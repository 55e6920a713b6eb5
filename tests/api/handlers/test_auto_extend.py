"""`auto_extend`: the daemon holds a subscriber's events while its stream is alive."""

from functools import partial

import pytest

from tests.harness import PATIENCE, seconds
from tests.helpers.grpc_calls import Calls, assert_refused, refusal
from timerd_client.v1 import timers_pb2 as pb

HOUR = 3600


@pytest.fixture
def calls(manual_daemon, namespace):
    return Calls(manual_daemon, namespace)


@pytest.fixture(params=["one namespace", "wide"])
def subscribe(request, calls, namespace):
    scope = [namespace] if request.param == "wide" else []
    return partial(calls.subscribe, namespaces=scope, auto_extend=True, ack_timeout=seconds(10))


def timed_out_after(calls, by):
    calls.advance(by)
    return calls.Stats().outcomes["timed_out"]


def drain(calls, events):
    return calls.Drain(subscription_id=events.opening.subscription_id).in_flight


def test_a_slow_handler_keeps_its_event_and_its_key(calls, subscribe):
    events = subscribe()
    for name in ("slow", "next"):
        calls.schedule(name, key="k")
    (slow,) = events.take(1)
    assert calls.advance(HOUR - 1) == 1
    assert calls.Get(id="slow").timer.state == pb.TIMER_STATE_IN_FLIGHT
    assert calls.Get(id="next").timer.state == pb.TIMER_STATE_BLOCKED
    calls.Ack(receipts=[slow.receipt])
    assert events.take(1)[0].timer_id == "next"


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({}, HOUR),
        ({"ack_timeout": None}, HOUR),
        ({"ack_timeout": seconds(2 * HOUR)}, 2 * HOUR),
        ({"max_hold": seconds(5)}, 5),
        ({"max_hold": seconds(24 * HOUR)}, 24 * HOUR),
    ],
)
def test_a_stuck_handler_loses_its_event_at_max_hold(calls, subscribe, fields, limit):
    events = subscribe(**fields)
    calls.schedule("stuck")
    events.take(1)
    assert timed_out_after(calls, limit - 1) == 0
    assert timed_out_after(calls, 1) == 1
    assert calls.Get(id="stuck").timer.last_error == "no ack within max_hold"
    calls.advance(2)
    assert events.take(1)[0].attempt == 2


def test_other_subscribers_of_the_callback_still_time_out(calls, subscribe):
    holding, plain = subscribe(max_in_flight=1), calls.subscribe(max_in_flight=1)
    calls.schedule_many(["a", "b"])
    (held,), (lost,) = holding.take(1), plain.take(1)
    assert timed_out_after(calls, 60) == 1
    assert calls.Get(id=held.timer_id).timer.state == pb.TIMER_STATE_IN_FLIGHT
    assert calls.Get(id=lost.timer_id).timer.last_error == "no ack within ack_timeout"


def test_the_events_of_a_stream_that_ends_go_out_again_at_once(calls, subscribe):
    events = subscribe()
    calls.schedule("k")
    (first,) = events.take(1)
    events.stream.cancel()
    assert subscribe().take(1)[0].id == first.id


def test_ack_timeout_counts_from_the_first_drain(calls, subscribe):
    events = subscribe()
    calls.schedule_many(["slow", "stuck"])
    slow, _ = events.take(2)
    calls.advance(600)
    assert drain(calls, events) == 2
    assert timed_out_after(calls, 9) == 0
    calls.Ack(receipts=[slow.receipt])
    assert drain(calls, events) == 1
    assert timed_out_after(calls, 1) == 1
    assert list(events) == []


def test_a_drain_frees_the_events_of_a_subscriber_that_has_stopped_reading(calls, subscribe):
    events = subscribe()
    for batch in range(4):
        calls.schedule_many([f"{batch}-{n}" for n in range(15)], payload=b"x" * 250_000)
    held = drain(calls, events)
    assert timed_out_after(calls, 10) == held > 0
    events.stream.cancel()


def test_a_drain_reaches_each_of_many_namespaces(calls, namespace):
    tenants = [Calls(calls.stub, f"{namespace}.{n}") for n in range(130)]
    events = calls.subscribe(namespaces=[f"{namespace}.*"], auto_extend=True)
    for tenant in tenants:
        tenant.schedule("stuck")
    events.take(len(tenants))
    drain(calls, events)
    calls.advance(60)
    assert list(events) == []


def test_a_drain_gives_no_time_beyond_max_hold(calls, subscribe):
    events = subscribe(max_hold=seconds(100))
    calls.schedule("stuck")
    events.take(1)
    calls.advance(99)
    drain(calls, events)
    assert timed_out_after(calls, 1) == 1


def test_extend_sets_the_time_of_one_event_whatever_max_hold_and_drain_say(calls, subscribe):
    events = subscribe(max_hold=seconds(100))
    calls.schedule_many(["shorter", "longer"])
    for event, by in zip(events.take(2), (20, 200), strict=True):
        calls.Ack(receipts=[event.receipt], extend=seconds(by))
    drain(calls, events)
    assert [timed_out_after(calls, by) for by in (19, 1, 179, 1)] == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"auto_ack": True}, "auto_extend or auto_ack"),
        ({"auto_extend": False, "max_hold": seconds(60)}, "max_hold needs auto_extend"),
        ({"max_hold": seconds(0)}, "max_hold must be from 10 ms"),
    ],
)
def test_what_makes_no_sense_is_refused(subscribe, fields, words):
    assert words in assert_refused("INVALID_ARGUMENT", subscribe, **fields)


@pytest.mark.parametrize("scope", [[], ["*"]])
def test_a_stop_waits_no_longer_than_its_grace_period(start_daemon, scope):
    daemon = start_daemon("--manual-clock", "--grace", "0.2s")
    calls = Calls(daemon)
    events = calls.subscribe(namespaces=scope, auto_extend=True)
    calls.schedule("stuck")
    (first,) = events.take(1)
    daemon.process.terminate()
    assert refusal(events.take, 1)[0] == "UNAVAILABLE"
    assert daemon.process.wait(PATIENCE) == 0
    assert Calls(daemon.start()).subscribe().take(1)[0].id == first.id
