"""Webhook requests share one limit, in number and bytes, across namespaces."""

from collections import Counter
from random import Random

import pytest

from tests.core.rig import Rig, ids
from timerd.common.units import KIB, MIB
from timerd.core.engine import WebhookCapacity
from timerd.model.callback import Callback
from timerd.model.options import Webhook
from timerd.model.webhook_result import Contact, WebhookResult

WELL = "https://well.example"
OK = WebhookResult(Contact.ANSWERED, 200)
SILENT = WebhookResult(Contact.SILENT, error="silent")


def namespaces(count, descriptors=1024, memory=256 * MIB):
    capacity = WebhookCapacity(descriptors, memory)
    return [Rig(webhook_capacity=capacity) for _ in range(count)]


def flood(rig, origins, each, payload=b"", name="hung"):
    for origin in range(origins):
        for n in range(each):
            to = f"https://{name}-{origin}.example"
            rig.schedule(f"{name}-{origin}-{n}", rig.time, to=to, payload=payload)
    return rig.fire()


def answer(rig, events, reply):
    for event in events:
        rig.engine.webhooks_ended([(event.receipt, reply)])


def test_350_silent_origins_leave_room_in_their_own_namespace_and_in_others():
    noisy, other = namespaces(2)
    hung = flood(noisy, 350, 8)
    assert len(hung) < 512
    assert len({event.receiver for event in hung}) == 350
    for rig in (noisy, other):
        rig.schedule("healthy", 0, to=WELL)
        assert ids(rig.fire()) == ["healthy"]


def test_an_origin_that_answers_gets_many_requests_at_once_beside_silent_ones():
    noisy, other = namespaces(2)
    flood(noisy, 1_000, 2)
    answer(other, flood(other, 1, 100, name="well"), OK)
    assert len(other.fire()) >= 16


def test_room_is_kept_for_an_origin_that_has_answered_however_many_namespaces_hang():
    quiet, *noisy = namespaces(30, descriptors=256)
    quiet.schedule("before", 0, to=WELL)
    answer(quiet, quiet.fire(), OK)
    quiet.fire()
    assert not quiet.engine.queue_names()
    assert sum(len(flood(rig, 50, 1)) for rig in noisy) < 128
    quiet.schedule("healthy", 0, to=WELL)
    assert ids(quiet.fire()) == ["healthy"]


def test_origins_that_answered_and_then_hang_leave_room_for_another_namespace():
    noisy, other = namespaces(2, descriptors=256)
    answer(noisy, flood(noisy, 100, 8), OK)
    noisy.fire()
    other.schedule("healthy", 0, to=WELL)
    assert ids(other.fire()) == ["healthy"]


def test_origins_that_have_hung_take_turns_with_half_the_slots():
    (rig,) = namespaces(1, descriptors=128)
    events, rounds = flood(rig, 200, 10), []
    for _ in range(20):
        events += rig.at(rig.time + 20)
        answer(rig, events, SILENT)
        events = rig.fire()
        rounds.append([event.receiver for event in events])
    assert {len(names) for names in rounds[6:]} == {32}
    assert len({name for names in rounds[13:] for name in names}) == 200
    rig.schedule("healthy", rig.time, to=WELL)
    assert ids(rig.fire()) == ["healthy"]


def test_a_stuck_callback_leaves_room_for_another_at_its_origin_when_slots_are_few():
    (rig,) = namespaces(1, descriptors=512)
    for name in ("stuck", "well"):
        rig.engine.register_callback(Callback(name, webhook=Webhook(WELL, "POST", WELL)))
    for n in range(100):
        rig.schedule(f"stuck-{n}", 0, to="stuck")
        rig.schedule(f"well-{n}", 1, to="well")
    assert len(rig.fire()) == 32
    first = rig.at(1)
    assert ids(first) == ["well-0"]
    answer(rig, first, OK)
    assert len(rig.fire()) == 32


def test_large_payloads_are_limited_by_their_bytes():
    noisy, other = namespaces(2, descriptors=1_000_000)
    payload = b"x" * 200 * KIB
    assert 8 * MIB < len(flood(noisy, 100, 10, payload)) * len(payload) <= 16 * MIB
    other.schedule("healthy", 0, to=WELL, payload=payload)
    assert ids(other.fire()) == ["healthy"]


@pytest.mark.parametrize("how", ["answered", "moved"])
def test_a_freed_slot_goes_to_the_namespace_that_waits_and_wakes_it(how):
    *holders, waiter = namespaces(3, descriptors=4)
    held = [flood(rig, 1, 5) for rig in holders]
    waiter.woken = False
    waiter.schedule("waits", 0, to=WELL)
    assert waiter.fire() == []
    if how == "answered":
        answer(holders[0], held[0], OK)
        assert holders[0].fire() == []
    else:
        list(holders[0].engine.clear())
    assert waiter.woken
    assert ids(waiter.fire()) == ["waits"]


@pytest.mark.parametrize("how", ["answered", "moved"])
def test_an_origin_with_a_long_request_in_flight_gets_the_slots_that_others_free(how):
    *holders, waiter = namespaces(3)
    held = [flood(rig, 1, 64) for rig in holders]
    assert len(flood(waiter, 1, 64, name="slow")) == 1
    waiter.woken = False
    if how == "answered":
        answer(holders[0], held[0], OK)
    else:
        list(holders[0].engine.clear())
    assert waiter.woken
    assert len(waiter.fire()) == 63


def test_a_timer_that_waits_for_a_slot_can_be_cancelled_and_the_slot_goes_on():
    (rig,) = namespaces(1, descriptors=2)
    for name in "abc":
        rig.schedule(name, 0, to=f"https://{name}.example")
    answer(rig, rig.fire(), OK)
    assert rig.cancel("b") == "CANCELLED"
    assert ids(rig.fire()) == ["c"]


@pytest.mark.parametrize("seed", range(10))
def test_any_mixture_stays_within_the_limit_and_delivers_everything(seed):
    random = Random(seed)
    rigs = namespaces(3, descriptors=random.choice([2, 8, 32]), memory=0)
    capacity = rigs[0].shared.webhook_capacity
    capacity.slot_bytes = 100 * KIB
    origins = [f"https://{n}.example" for n in range(12)]
    replies = [
        OK,
        OK,
        SILENT,
        WebhookResult(Contact.ANSWERED, 429, "busy"),
        WebhookResult(Contact.NOT_TRIED, 0, "x"),
    ]
    held, delivered, wanted = [], Counter(), set()

    def end(rig, event, reply):
        answer(rig, [event], reply)
        delivered[event.timer_id] += reply is OK

    for step in range(600):
        rig, move = random.choice(rigs), random.random()
        if move < 0.35:
            payload = b"x" * random.choice([0, 256 * KIB])
            rig.schedule(str(step), rig.time, to=random.choice([*origins, "jobs"]), payload=payload)
            wanted.add(str(step))
        elif move < 0.45:
            if rig.cancel(timer_id := str(random.randrange(step + 1))) != "NOT_FOUND":
                wanted.remove(timer_id)
        elif move < 0.5:
            webhook = Webhook(origin := random.choice(origins), "POST", origin)
            rig.engine.register_callback(Callback("jobs", webhook=webhook))
            rig.engine.set_callback_paused("jobs", random.random() < 0.5)
        elif move < 0.75 and held:
            end(*held.pop(random.randrange(len(held))), random.choice(replies))
        else:
            held += [(rig, event) for event in rig.at(rig.time + random.choice([0, 0, 2]))]
        assert len(held) <= capacity.slots
    for rig in rigs:
        rig.engine.register_callback(Callback("jobs", webhook=Webhook(WELL, "POST", WELL)))
        rig.engine.set_callback_paused("jobs", False)
    for _ in range(300):
        for rig, event in held:
            end(rig, event, OK)
        held = [(rig, event) for rig in rigs for event in rig.at(rig.time + 60)]
    assert {delivered[timer_id] for timer_id in wanted} == {1}
    assert (capacity.free, any(capacity.waiting)) == (capacity.slots, False)
