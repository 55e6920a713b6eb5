"""What a program with nothing but generated stubs can do."""

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import seconds
from tests.helpers.grpc_calls import Calls, refusal
from timerd.core.commands import Cancelled, IfExists, Scheduled
from timerd.model.history import Outcome
from timerd.model.timer import State
from timerd_client.v1 import timers_pb2 as pb


def samples(daemon):
    families = text_string_to_metric_families(daemon.http_get("/metrics"))
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Outcome, pb.Outcome),
        (Cancelled, pb.CancelOutcome),
        (IfExists, pb.IfExists),
        (Scheduled, pb.ScheduleOutcome),
        (State, pb.TimerState),
    ],
)
def test_the_numbers_of_the_core_are_those_of_the_proto(ours, theirs):
    assert len(ours) == len(theirs.keys()) - 1
    assert all(theirs.Name(member).endswith(f"_{member.name}") for member in ours)


def test_health_and_reflection_are_on(daemon):
    with grpc.insecure_channel(daemon.address, [("grpc.enable_http_proxy", 0)]) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        reflection = ProtoReflectionDescriptorDatabase(channel)
        assert answer.status == answer.SERVING
        assert "timerd.v1.TimerService" in reflection.get_services()
        assert reflection.FindFileContainingSymbol("timerd.v1.TimerService").package == "timerd.v1"


def test_a_timer_goes_from_schedule_to_ack(calls):
    events = calls.subscribe()
    opening = events.opening
    assert (opening.max_in_flight, opening.ack_timeout.seconds, len(opening.events)) == (256, 60, 0)
    stored = calls.schedule("k", -5, payload=b"\x00\xff", headers={"trace": "7"})
    (event,) = events.take(1)
    assert (event.timer_id, event.payload, event.headers) == ("k", b"\x00\xff", {"trace": "7"})
    assert (event.deadline, event.attempt, event.missed) == (stored.deadline, 1, 0)
    assert calls.Get(id="k").timer.state == pb.TIMER_STATE_IN_FLIGHT
    assert calls.Ack(receipts=[event.receipt]).stale_receipts == []
    assert refusal(calls.Get, id="k")[0] == "NOT_FOUND"
    assert refusal(calls.Reschedule, id="k", delay=seconds(1))[0] == "NOT_FOUND"
    (entry,) = calls.History(id="k").entries
    assert (entry.event_id, entry.outcome) == (event.id, pb.OUTCOME_DELIVERED)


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


def test_a_batch_applies_its_operations_in_order(calls):
    timer = {"id": "k", "callback": "jobs", "delay": seconds(60)}
    results = calls.Batch(
        operations=[
            {"cancel": {"id": "k"}},
            {"schedule": timer},
            {"schedule": timer | {"if_exists": "IF_EXISTS_KEEP"}},
            {"reschedule": {"id": "k", "deadline": {"seconds": 4_000_000_000}}},
            {"ack": {}},
            {"cancel": {"id": "k"}},
        ]
    ).results
    assert results[0].cancel.outcome == pb.CANCEL_OUTCOME_NOT_FOUND
    assert results[2].schedule.outcome == pb.SCHEDULE_OUTCOME_KEPT
    assert results[3].reschedule.deadline.seconds == 4_000_000_000
    assert results[4].HasField("ack")
    assert results[5].cancel.outcome == pb.CANCEL_OUTCOME_CANCELLED


def test_auto_ack_finishes_events_as_they_are_sent(calls):
    calls.schedule_many([str(n) for n in range(1_000)])
    assert len(calls.subscribe(auto_ack=True).take(1_000)) == 1_000
    assert calls.Stats().timers == 0


def test_large_payloads_fit_what_a_default_client_takes(calls):
    payload = b"x" * 256 * 1024
    for batch in range(3):
        calls.schedule_many([f"{batch}-{n}" for n in range(12)], payload=payload)
    assert [timer.payload for timer in calls.listed(page_size=1000)] == [payload] * 36
    assert [event.payload for event in calls.subscribe().take(36)] == [payload] * 36


def test_a_drained_subscription_gets_no_more_and_ends_once_it_holds_nothing(calls):
    events = calls.subscribe()
    calls.schedule("held")
    (held,) = events.take(1)
    assert calls.Drain(subscription_id=events.opening.subscription_id).in_flight == 1
    calls.schedule("next")
    calls.Ack(receipts=[held.receipt])
    assert list(events) == []
    assert [(e.timer_id, e.attempt) for e in calls.subscribe().take(1)] == [("next", 1)]


def test_list_filters_and_shows_each_timer_once_while_others_come_and_go(calls):
    calls.schedule_many([f"cart-{n}" for n in range(700)], 3600, callback="carts")
    calls.schedule_many([f"due-{n}" for n in range(5)], -1)
    seen, token = [], ""
    for page in range(1_000):
        response = calls.List(page_size=64, page_token=token, callback="carts")
        seen += [timer.id for timer in response.timers if timer.id.startswith("cart-")]
        calls.schedule_many([f"new-{page}-{n}" for n in range(20)], 7200, callback="carts")
        if not (token := response.next_page_token):
            break
    assert sorted(seen) == sorted(f"cart-{n}" for n in range(700))
    assert len(calls.listed(id_prefix="cart-69")) == 11
    assert len(calls.listed(state="TIMER_STATE_DUE")) == 5
    hour = calls.Get(id="cart-0").timer.deadline
    assert len(calls.listed(deadline_before=hour)) == 5
    assert (
        len(calls.listed(deadline_from=hour, deadline_before={"seconds": hour.seconds + 1})) == 700
    )
    deadlines = [t.deadline.ToMicroseconds() for t in calls.listed(soonest_first=True)]
    assert (deadlines, len(deadlines)) == (sorted(deadlines), calls.Stats().timers)
    assert calls.CancelMany(id_prefix="cart-").cancelled == 700
    assert [(one.name, one.due) for one in calls.ListCallbacks().callbacks] == [
        ("carts", 0),
        ("jobs", 5),
    ]


def test_metrics_name_the_stuck_callback_among_thousands_in_a_bounded_number_of_series(
    start_daemon,
):
    daemon = start_daemon("--memory", "--manual-clock")
    calls = Calls(daemon)
    assert samples(daemon)["timerd_lateness_seconds_count", "subscriber"] == 0
    timers = [{"callback": f"name-{n}", "delay": seconds(3600)} for n in range(3_000)]
    calls.Batch(operations=[{"schedule": timer} for timer in timers])
    stuck = calls.schedule("stuck", 1, callback="stuck")
    calls.schedule("late", 1)
    calls.AdvanceClock(by=seconds(4))
    calls.schedule("past", -3600)
    calls.subscribe().take(2)
    found = samples(daemon)
    assert len(found) < 500
    oldest = found["timerd_callback_oldest_due_timestamp_seconds", "stuck", "default"]
    assert oldest == pytest.approx(stuck.deadline.ToMicroseconds() / 1e6, abs=1e-3)
    assert found["timerd_lateness_seconds_sum", "subscriber"] == 3
    assert found["timerd_lateness_seconds_bucket", "subscriber", "0.0001"] == 1


def test_the_clock_of_a_normal_daemon_cannot_be_moved(calls):
    assert refusal(calls.AdvanceClock, by=seconds(1))[0] == "FAILED_PRECONDITION"
