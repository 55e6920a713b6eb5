from collections import Counter

import pytest

from tests.core.rig import Rig, ids, us
from timerd.core.dispatch.receivers import Receiver
from timerd.core.journal.records import Callback
from timerd.model.retry import UNLIMITED, RetryPolicy
from timerd.model.timer import Webhook
from timerd.model.webhook_result import Contact, WebhookResult

HUNG, WELL = "https://hung.example", "https://well.example"
OK = WebhookResult(Contact.ANSWERED, 200)
REFUSED = WebhookResult(Contact.UNREACHABLE, error="refused")


@pytest.fixture
def rig():
    return Rig()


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
    rig.engine.callbacks.register(Callback("jobs", retry=RetryPolicy(9, us(100), us(100))))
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


def test_a_dead_letter_frees_its_id_and_a_retry_leaves_the_new_timer_alone(rig):
    rig.subscribe()
    rig.schedule("k", 0, payload=b"old")
    (dead,) = rig.fire()
    rig.fail(dead, permanent=True)
    assert rig.schedule("k", 100, payload=b"new") == "CREATED"
    (letter,) = rig.dead_letters()
    rig.engine.dead_letters.retry(letter)
    rig.compact()
    rig.restart()
    rig.subscribe()
    assert [(e.id, e.timer_id, e.payload) for e in rig.fire()] == [(dead.id, "k", b"old")]
    assert [event.payload for event in rig.at(100)] == [b"new"]
    assert rig.dead_letters() == []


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


def test_extending_holds_off_the_timeout_and_handing_back_uses_no_attempt(rig):
    rig.subscribe(timeout=2)
    rig.schedule("k", 0)
    (event,) = rig.fire()
    assert rig.engine.attempts.extend([event.receipt], us(100)) == []
    assert rig.at(99) == []
    assert rig.engine.attempts.hand_back([event.receipt]) == []
    assert [(again.id, again.attempt) for again in rig.fire()] == [(event.id, 1)]


def test_subscribers_share_events_and_the_least_loaded_gets_the_next(rig):
    busy = rig.subscribe()
    for n in range(4):
        rig.schedule(f"first-{n}", 0)
    rig.fire()
    idle = rig.subscribe("jobs", "other")
    for n in range(8):
        rig.schedule(f"second-{n}", 0)
    assert Counter(event.receiver for event in rig.fire()) == {idle: 6, busy: 2}


def test_one_that_has_just_made_room_shares_a_backlog_with_one_that_has_just_come(rig):
    old = rig.subscribe(limit=10)
    for n in range(20):
        rig.schedule(str(n), 0)
    rig.ack(*rig.fire())
    new = rig.subscribe()
    assert Counter(event.receiver for event in rig.fire()) == {old: 5, new: 5}


def test_idle_subscribers_take_turns(rig):
    subscribers = [rig.subscribe() for _ in range(3)]
    served = []
    for n in range(6):
        rig.schedule(str(n), 0)
        (event,) = rig.fire()
        rig.ack(event)
        served.append(event.receiver)
    assert served == subscribers * 2


@pytest.mark.parametrize("backlog", [0, 1_000])
def test_an_event_costs_no_look_at_each_of_a_thousand_subscribers(rig, monkeypatch, backlog):
    subscribers = [rig.subscribe(limit=1) for _ in range(1_000)]
    for n in range(backlog + 1):
        rig.schedule(f"old-{n}", 0)
    held = rig.fire()
    looks, room = [], Receiver.room
    monkeypatch.setattr(Receiver, "room", lambda self: looks.append(self) or room(self))
    for n in range(999):
        rig.schedule(f"new-{n}", 0)
        rig.ack(held[n])
        held += rig.fire()
    assert len(held) == 999 + max(backlog, 1)
    assert [event.receiver for event in held[:1_000]] == subscribers
    assert len(looks) < 20 * len(held)


def test_a_subscriber_that_never_answers_stops_getting_its_share(rig):
    frozen, _ = rig.subscribe(timeout=5), rig.subscribe(timeout=5)
    for n in range(100):
        rig.schedule(str(n), 0)
    rig.ack(*[event for event in rig.fire() if event.receiver is not frozen])
    rig.at(5)
    assert Counter(event.receiver is frozen for event in rig.at(7)) == {False: 49, True: 1}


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
    while rig.engine.timers.count:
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


def test_2000_events_on_a_hung_origin_do_not_delay_a_healthy_one(rig):
    for n in range(2_000):
        rig.schedule(str(n), 0, to=HUNG)
    rig.schedule("healthy", 1, to=WELL)
    assert len(rig.fire()) == 64
    assert ids(rig.next_events()) == ["healthy"]
    assert rig.time == 1


def test_an_event_that_waits_for_the_only_webhook_slot_can_be_cancelled():
    rig = Rig(origin_concurrency=1)
    rig.schedule("A", 0, to=WELL)
    rig.schedule("B", 0, to=WELL)
    (event,) = rig.fire()
    assert rig.cancel("B") == "CANCELLED"
    rig.engine.attempts.replied(event.receipt, OK)
    assert rig.at(1_000) == []


def test_a_dead_origin_gets_single_probes_and_then_its_backlog_by_degrees(rig):
    for n in range(1_000):
        rig.schedule(str(n), 0, to=HUNG)
    rounds = []
    for reply in [REFUSED] * 7 + [OK] * 8:
        events = rig.next_events()
        rounds.append((round(rig.time), len(events)))
        for event in events:
            rig.engine.attempts.replied(event.receipt, reply)
    assert rounds[:8] == [(0, 64), (1, 1), (3, 1), (7, 1), (15, 1), (31, 1), (61, 1), (91, 1)]
    assert [count for _, count in rounds[8:]] == [2, 4, 8, 16, 32, 64, 64]


def test_a_rate_is_kept_however_late_the_alarm_is_by_a_little(rig):
    webhook = Webhook(f"{WELL}/x", "POST", WELL)
    rig.engine.callbacks.register(Callback("jobs", webhook=webhook, rate=500.0))
    for n in range(2_000):
        rig.schedule(str(n), 0)
    sent = 0
    for step in range(334):
        for event in rig.at(step * 0.003):
            rig.engine.attempts.replied(event.receipt, OK)
            sent += 1
    assert sent == 500


def test_a_hand_over_repeats_nothing_that_is_acked_soon_after(rig):
    rig.subscribe(timeout=60)
    rig.schedule("acked", 0)
    rig.schedule("lost", 0)
    acked, lost = rig.fire()
    list(rig.engine.attempts.put_off(us(20)))
    rig.commit()
    rig.restart()
    rig.subscribe()
    assert rig.at(19) == rig.ack(acked) == []
    assert [event.id for event in rig.at(20)] == [lost.id]
