import tracemalloc

import pytest

from tests.core.rig import START_US, Rig, ids, us
from timerd.common.errors import ApiError, Code
from timerd.common.limits import Budget
from timerd.core.outcomes import Again
from timerd.model.retry import RetryPolicy
from timerd.model.timer import State
from timerd.model.webhook_result import Contact, WebhookResult


@pytest.fixture
def rig():
    return Rig()


def test_an_early_alarm_sends_nothing_until_the_deadline(rig):
    rig.subscribe()
    rig.schedule("hourly", every_us=us(3600))
    assert rig.at(3599.99) == rig.at(3599.999999) == []
    assert ids(rig.at(3600)) == ["hourly"]


def test_the_earliest_goes_first_across_callbacks_and_ties_go_as_stored(rig):
    rig.subscribe("a", "b", limit=2)
    for timer_id, to, at in [
        ("3", "a", 2),
        ("4", "b", 2),
        ("5", "a", 2),
        ("2", "b", 1),
        ("1", "a", 0),
    ]:
        rig.schedule(timer_id, at, to=to)
    order = []
    events = rig.at(5)
    while events:
        order += ids(events)
        rig.ack(*events)
        events = rig.fire()
    assert order == ["1", "2", "3", "4", "5"]


def test_order_across_callbacks_holds_after_a_jump_over_full_wheels(rig):
    rig.subscribe("a", "b", limit=10_000)
    for n in range(3_000):
        rig.schedule(str(n), 10_000 + n, to="b" if n % 50 == 49 else "a")
    assert ids(rig.at(100_000)) == [str(n) for n in range(3_000)]


def test_an_earlier_deadline_cuts_the_wait_short(rig):
    rig.subscribe()
    rig.schedule("far", 3600)
    rig.fire()
    rig.schedule("near", 0.05)
    rig.fire()
    assert rig.engine.wait_us() == us(0.05)


def test_an_event_waits_for_its_timer_to_be_stored(rig):
    rig.subscribe()
    rig.schedule("now", 0)
    assert rig.engine.fire() == []
    assert ids(rig.fire()) == ["now"]


def test_a_delay_is_not_counted_again_after_a_slow_restart(rig):
    rig.schedule("k", 60)
    rig.at(20)
    rig.restart(loading=15)
    rig.subscribe()
    assert ids(rig.next_events()) == ["k"]
    assert rig.time == 60


def test_a_step_of_the_clock_moves_deadlines_but_not_ack_timeouts(rig):
    rig.subscribe(timeout=60)
    rig.schedule("out", 0)
    rig.schedule("ten", 3600)
    assert ids(rig.fire()) == ["out"]
    assert ids(rig.step_to(7200)) == ["ten"]
    assert rig.engine.timers.get("out").state(rig.now.wall_us) is State.IN_FLIGHT


def test_no_run_repeats_after_the_clock_steps_back(rig):
    rig.subscribe()
    rig.schedule("tick", every_us=us(5))
    seen = []
    for time in [*range(1, 21), *range(-580, 31)]:
        events = rig.step_to(time)
        seen += [event.deadline for event in events]
        rig.ack(*events)
    assert seen == [5, 10, 15, 20, 25, 30]


def test_a_retry_is_not_early_after_the_clock_steps_back(rig):
    rig.subscribe()
    rig.schedule("k", 100)
    (event,) = rig.at(100)
    rig.step_to(0)
    rig.fail(event)
    assert rig.at(99) == []
    assert ids(rig.at(100)) == ["k"]


def test_with_no_subscriber_an_event_waits_and_uses_no_attempts(rig):
    rig.schedule("k", 1, retry=RetryPolicy(max_attempts=1))
    rig.at(86_400)
    assert rig.engine.wait_us() > us(86_400)
    rig.subscribe()
    assert [event.attempt for event in rig.fire()] == [1]


def test_a_delay_longer_than_the_ack_timeout_gives_one_delivery(rig):
    rig.subscribe(timeout=2)
    rig.subscribe(timeout=2)
    rig.schedule("k", 30)
    sent = []
    for time in range(1, 100):
        sent += rig.at(time)
        rig.ack(*sent)
    assert len(sent) == 1


def test_cancel_tells_the_truth_up_to_the_moment_of_sending(rig):
    rig.subscribe(limit=1)
    for timer_id in ("sent", "due", "waiting"):
        rig.schedule(timer_id, 10 if timer_id == "waiting" else 1)
    (event,) = rig.at(1)
    outcomes = [rig.cancel(key) for key in ("sent", "due", "waiting", "due")]
    assert outcomes == ["TOO_LATE", "CANCELLED", "CANCELLED", "NOT_FOUND"]
    assert rig.fail(event) == []
    assert rig.at(10_000) == []
    assert rig.engine.timers.count == 0


def test_what_was_due_at_the_start_up_may_have_been_sent(rig):
    rig.schedule("due", 1)
    rig.schedule("later", 5)
    rig.at(2)
    rig.restart()
    rig.at(6)
    assert [rig.cancel("due"), rig.cancel("later")] == ["TOO_LATE", "CANCELLED"]


def test_a_replaced_timer_fires_once_with_the_new_payload(rig):
    rig.subscribe()
    rig.schedule("k", 1, payload=b"A")
    assert rig.schedule("k", 3, payload=b"B", if_exists="REPLACE") == "REPLACED"
    assert [(event.payload, event.deadline) for event in rig.next_events()] == [(b"B", 3)]
    assert rig.time == 3


@pytest.mark.parametrize("answer", ["ack", "fail", "200"])
def test_the_answer_to_a_replaced_run_leaves_the_new_timer_alone(rig, answer):
    to = "https://shop.example" if answer == "200" else "jobs"
    rig.subscribe()
    rig.schedule("k", 0, to=to)
    (old,) = rig.fire()
    rig.schedule("k", 100, to=to, if_exists="REPLACE")
    if answer == "200":
        rig.engine.attempts.replied(old.receipt, WebhookResult(Contact.ANSWERED, 200))
    else:
        getattr(rig, answer)(old)
    assert rig.ack(old) == [old.receipt]
    assert rig.at(99) == []
    (new,) = rig.at(100)
    assert (new.attempt, new.id != old.id) == (1, True)


def test_a_debounce_fires_by_max_wait_and_then_starts_a_new_burst(rig):
    rig.subscribe()
    fired = []
    for time in range(70):
        events = rig.at(time)
        fired += [event.deadline for event in events]
        rig.schedule("doc", time + 2, if_exists="REPLACE", max_wait_us=us(30))
        rig.ack(*events)
    assert fired == [30, 60]


def test_keep_throttles_but_loses_no_trigger_that_comes_during_a_run(rig):
    rig.subscribe()
    assert [rig.schedule("k", at, if_exists="KEEP") for at in (5, 9)] == ["CREATED", "KEPT"]
    (event,) = rig.at(5)
    assert rig.schedule("k", 12, if_exists="KEEP") == "REPLACED"
    rig.ack(event)
    assert [event.deadline for event in rig.at(20)] == [12]


def test_again_finishes_and_sets_the_timer_unless_it_was_cancelled(rig):
    rig.subscribe()
    rig.schedule("kept", 0)
    rig.schedule("cancelled", 0)
    events = rig.fire()
    rig.cancel("cancelled")
    rig.ack(*events, again=Again(START_US + us(60), b"next"))
    assert [(event.timer_id, event.payload) for event in rig.at(60)] == [("kept", b"next")]


def test_a_run_past_max_lateness_is_dropped_and_counted_with_no_subscriber(rig):
    rig.schedule("late", 10, max_lateness_us=us(5))
    rig.schedule("just", 11, max_lateness_us=us(5))
    rig.at(16)
    rig.subscribe()
    assert ids(rig.fire()) == ["just"]
    assert {o.name: n for o, n in rig.shared.counters.outcomes.items() if n} == {"DROPPED": 1}


def test_memory_follows_the_one_live_timer_through_100000_resets(rig):
    for n in range(200):
        rig.schedule(f"other-{n}", 86_400 + n)
    rig.schedule("k", 86_400, payload=b"x" * 1_000)

    def reset(times):
        for n in range(times // 1_000):
            rig.engine.scheduling.reschedule(["k"] * 1_000, [START_US + us(86_400 + n)] * 1_000)
            rig.fire()
            rig.rows.clear()

    reset(90_000)
    tracemalloc.start()
    reset(10_000)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 100_000
    assert len(rig.engine.queues.get("jobs").timers) == 201


def test_past_the_memory_limit_new_timers_are_refused_and_stored_ones_go_on():
    rig = Rig(budget=Budget(100_000))
    with pytest.raises(ApiError, match="--max-memory") as refusal:
        for n in range(100):
            rig.schedule(str(n), 1, payload=b"x" * 10_000)
    assert (refusal.value.code, n) == (Code.RESOURCE_EXHAUSTED, 9)
    assert rig.schedule("0", 1, payload=b"y" * 10_000, if_exists="REPLACE") == "REPLACED"
    rig.subscribe()
    events = rig.at(1)
    assert len(events) == 9
    rig.ack(*events)
    assert rig.schedule("9", 1, payload=b"x" * 10_000) == "CREATED"
