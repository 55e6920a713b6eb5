"""Which event goes to which receiver, and in what order."""

from collections import Counter

import pytest

from tests.core.rig import Rig, ids, us
from timerd.core.queues.receivers import Receiver
from timerd.model.retry import RetryPolicy
from timerd.model.webhook_result import Contact, WebhookResult

HUNG = "https://hung.example"
WELL = "https://well.example"
OK = WebhookResult(Contact.ANSWERED, 200)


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


def test_with_no_subscriber_an_event_waits_and_uses_no_attempts(rig):
    rig.schedule("k", 1, retry=RetryPolicy(max_attempts=1))
    rig.at(86_400)
    assert rig.engine.wait_us() > us(86_400)
    rig.subscribe()
    assert [event.attempt for event in rig.fire()] == [1]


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
    rig.engine.webhooks_ended([(event.receipt, OK)])
    assert rig.at(1_000) == []


def test_under_backpressure_a_backlog_waits_with_its_receiver_and_other_events_go(rig):
    rig.subscribe("old", "behind")
    rig.subscribe("fresh")
    for name, at in (("old", -100), ("behind", 0), ("fresh", 0)):
        rig.schedule(name, at, to=name)
    rig.engine.fire()
    rig.commit()
    [delivery] = rig.engine.fire(held_before_us=rig.now.wall_us - 1_000_000)
    assert [attempt.timer_id for attempt in delivery.attempts] == ["fresh"]
    assert ids(rig.at(0.01)) == ["old", "behind"]
