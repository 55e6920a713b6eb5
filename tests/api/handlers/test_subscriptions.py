"""Subscribe, Ack and Drain."""

import pytest

from tests.harness import seconds
from tests.helpers.grpc_calls import refusal
from timerd_client.v1 import timers_pb2 as pb


def test_a_failure_shows_in_get_with_its_reason(calls):
    calls.schedule("k")
    events = calls.subscribe()
    (event,) = events.take(1)
    calls.Ack(receipts=[event.receipt], fail={"reason": "no stock", "retry_after": seconds(3600)})
    timer = calls.Get(id="k").timer
    assert (timer.state, timer.attempts, timer.last_error) == (
        pb.TIMER_STATE_RETRYING,
        1,
        "no stock",
    )
    assert timer.next_attempt.seconds >= timer.deadline.seconds + 3600


def test_auto_ack_finishes_events_as_they_are_sent(calls):
    calls.schedule_many([str(n) for n in range(1_000)])
    assert len(calls.subscribe(auto_ack=True).take(1_000)) == 1_000
    assert calls.Stats().timers == 0


def test_a_drained_subscription_gets_no_more_and_ends_once_it_holds_nothing(calls):
    events = calls.subscribe()
    calls.schedule("held")
    (held,) = events.take(1)
    assert calls.Drain(subscription_id=events.opening.subscription_id).in_flight == 1
    calls.schedule("next")
    calls.Ack(receipts=[held.receipt])
    assert list(events) == []
    assert [(e.timer_id, e.attempt) for e in calls.subscribe().take(1)] == [("next", 1)]


@pytest.mark.parametrize(
    "fields",
    [
        {"callbacks": []},
        {"callbacks": ["two words"]},
        {"callbacks": [str(n) for n in range(10_001)]},
        {"callbacks": ["jobs"], "max_in_flight": 100_001},
        {"callbacks": ["jobs"], "ack_timeout": seconds(0.001)},
    ],
)
def test_a_bad_subscription_is_invalid(calls, fields):
    assert refusal(lambda: next(calls.Subscribe(**fields)))[0] == "INVALID_ARGUMENT"


def test_a_subscription_at_its_limits_is_taken(calls):
    events = calls.subscribe(*map(str, range(10_000)), max_in_flight=100_000)
    calls.schedule("k", callback="9999")
    assert events.take(1)[0].callback == "9999"
    events.stream.cancel()


def test_made_up_receipts_and_page_tokens_harm_nothing(calls):
    calls.schedule("k", 60)
    receipts = ["", "nonsense", "..k", "a.b.k"]
    assert calls.Ack(receipts=receipts).stale_receipts == receipts
    assert refusal(calls.List, page_token="é!")[0] == "INVALID_ARGUMENT"
    assert calls.Get(id="k").timer.state == pb.TIMER_STATE_WAITING


def test_the_shortest_ack_timeout_is_taken(calls):
    assert calls.subscribe(ack_timeout=seconds(0.01)).opening.ack_timeout == seconds(0.01)
    assert "10 ms" in refusal(calls.subscribe, ack_timeout=seconds(0.009999))[1]


@pytest.mark.parametrize("length", [1_000, 1_001])
def test_a_reason_is_cut_to_1000_characters(calls, length):
    calls.schedule("k")
    events = calls.subscribe()
    failure = {"reason": "é" * length, "retry_after": seconds(3600)}
    calls.Ack(receipts=[events.take(1)[0].receipt], fail=failure)
    assert calls.Get(id="k").timer.last_error == "é" * 1_000
