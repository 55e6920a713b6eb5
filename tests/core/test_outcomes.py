"""What the end of an attempt means for its timer."""

import pytest

from tests.core.rig import START_US, ids, us
from timerd.model.attempt import Again
from timerd.model.callback import Callback
from timerd.model.retry import UNLIMITED, RetryPolicy
from timerd.model.webhook_result import Contact, WebhookResult


def test_an_event_keeps_its_id_through_25_attempts_and_then_is_a_dead_letter(rig):
    rig.subscribe()
    rig.schedule("k", 0, payload=b"kept")
    attempts, waits = [], []
    for _ in range(25):
        before = rig.time
        (event,) = rig.next_events()
        attempts.append((event.id, event.attempt))
        waits.append(rig.time - before)
        rig.fail(event)
    assert attempts == [(event.id, n) for n in range(1, 26)]
    assert all(2**n <= wait <= 1.5 * 2**n for n, wait in enumerate(waits[1:12]))
    assert waits[-1] == pytest.approx(3600)
    (letter,) = rig.dead_letters()
    assert (letter.payload, letter.run.last_error) == (b"kept", "boom")


def test_the_delay_after_attempt_5000_is_the_cap(rig):
    policy = RetryPolicy(UNLIMITED, us(1), us(3600))
    assert policy.backoff_us(5_000, rig.shared.random) == us(3600)
    assert not policy.is_spent(5_000)


def test_a_timer_overrides_the_policy_of_its_callback_field_by_field(rig):
    rig.engine.register_callback(Callback("jobs", retry=RetryPolicy(9, us(100), us(100))))
    rig.subscribe()
    rig.schedule("k", 0, retry=RetryPolicy(max_attempts=2))
    rig.fail(*rig.fire())
    rig.fail(*rig.next_events())
    assert (rig.time, len(rig.dead_letters())) == (100, 1)


def test_the_retries_of_500_events_that_fail_together_spread_out(rig):
    rig.subscribe(limit=500)
    for n in range(500):
        rig.schedule(str(n), 0)
    rig.fail(*rig.fire())
    per_50_ms = [len(rig.at(1 + step * 0.05)) for step in range(1, 11)]
    assert sum(per_50_ms) == 500
    assert max(per_50_ms) < 80


@pytest.mark.parametrize("meanwhile", ["waiting", "sent again", "dead", "restarted"])
def test_a_late_success_still_finishes_its_event(rig, meanwhile):
    rig.subscribe(timeout=2)
    rig.schedule("k", 0, retry=RetryPolicy(max_attempts=1 if meanwhile == "dead" else 9))
    (first,) = rig.fire()
    rig.at(2)
    if meanwhile == "sent again":
        assert ids(rig.at(3.9)) == ["k"]
    elif meanwhile == "restarted":
        rig.restart()
        rig.subscribe()
    assert rig.fail(first) == [first.receipt]
    assert rig.ack(first) == []
    assert rig.at(10_000) == rig.dead_letters() == []


def test_after_a_lost_stream_events_go_at_once_the_first_time_and_then_with_backoff(rig):
    rig.schedule("k", 0)
    times = []
    for _ in range(3):
        subscriber = rig.subscribe()
        rig.next_events()
        times.append(rig.time)
        rig.engine.unsubscribe(subscriber)
    assert times[:2] == [0, 0]
    assert 1 <= times[2] <= 1.5


def test_an_event_that_kills_its_worker_drags_no_other_into_the_dead_letters(rig):
    policy = RetryPolicy(max_attempts=3, min_backoff_us=us(1), max_backoff_us=us(1))
    for timer_id in ["poison", *map(str, range(30))]:
        rig.schedule(timer_id, 0, retry=policy)
    done = set()
    while rig.engine.gauges().timers:
        worker = rig.subscribe()
        events = rig.at(rig.time + 10)  # it takes a while to come back, so all are due together
        if "poison" not in ids(events):
            done.update(ids(events))
            rig.ack(*events)
        rig.engine.unsubscribe(worker)
        rig.fire()
        assert rig.time < 1_000
    assert [letter.timer_id for letter in rig.dead_letters()] == ["poison"]
    assert len(done) == 30


def test_a_retry_is_not_early_after_the_clock_steps_back(rig):
    rig.subscribe()
    rig.schedule("k", 100)
    (event,) = rig.at(100)
    rig.step_to(0)
    rig.fail(event)
    assert rig.at(99) == []
    assert ids(rig.at(100)) == ["k"]


@pytest.mark.parametrize("answer", ["ack", "fail", "200"])
def test_the_answer_to_a_replaced_run_leaves_the_new_timer_alone(rig, answer):
    to = "https://shop.example" if answer == "200" else "jobs"
    rig.subscribe()
    rig.schedule("k", 0, to=to)
    (old,) = rig.fire()
    rig.schedule("k", 100, to=to, if_exists="REPLACE")
    if answer == "200":
        rig.engine.webhooks_ended([(old.receipt, WebhookResult(Contact.ANSWERED, 200))])
    else:
        getattr(rig, answer)(old)
    assert rig.ack(old) == [old.receipt]
    assert rig.at(99) == []
    (new,) = rig.at(100)
    assert (new.attempt, new.id != old.id) == (1, True)


def test_again_finishes_and_sets_the_timer_unless_it_was_cancelled(rig):
    rig.subscribe()
    rig.schedule("kept", 0)
    rig.schedule("cancelled", 0)
    events = rig.fire()
    rig.cancel("cancelled")
    rig.ack(*events, again=Again(START_US + us(60), b"next"))
    assert [(event.timer_id, event.payload) for event in rig.at(60)] == [("kept", b"next")]
