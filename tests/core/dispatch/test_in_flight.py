"""Attempts that time out, are extended or are abandoned."""

from collections import Counter

from tests.core.rig import ids, us
from timerd.model.timer import State


def test_a_step_of_the_clock_moves_deadlines_but_not_ack_timeouts(rig):
    rig.subscribe(timeout=60)
    rig.schedule("out", 0)
    rig.schedule("ten", 3600)
    assert ids(rig.fire()) == ["out"]
    assert ids(rig.step_to(7200)) == ["ten"]
    assert rig.engine.get("out").state is State.IN_FLIGHT


def test_a_delay_longer_than_the_ack_timeout_gives_one_delivery(rig):
    rig.subscribe(timeout=2)
    rig.subscribe(timeout=2)
    rig.schedule("k", 30)
    sent = []
    for time in range(1, 100):
        sent += rig.at(time)
        rig.ack(*sent)
    assert len(sent) == 1


def test_extending_holds_off_the_timeout_and_handing_back_uses_no_attempt(rig):
    rig.subscribe(timeout=2)
    rig.schedule("k", 0)
    (event,) = rig.fire()
    assert rig.engine.extend([event.receipt], us(100)) == []
    assert rig.at(99) == []
    assert rig.engine.hand_back([event.receipt]) == []
    assert [(again.id, again.attempt) for again in rig.fire()] == [(event.id, 1)]


def test_a_subscriber_that_never_answers_stops_getting_its_share(rig):
    frozen, _ = rig.subscribe(timeout=5), rig.subscribe(timeout=5)
    for n in range(100):
        rig.schedule(str(n), 0)
    rig.ack(*[event for event in rig.fire() if event.receiver != frozen])
    rig.at(5)
    assert Counter(event.receiver == frozen for event in rig.at(7)) == {False: 49, True: 1}


def test_a_hand_over_repeats_nothing_that_is_acked_soon_after(rig):
    rig.subscribe(timeout=60)
    rig.schedule("acked", 0)
    rig.schedule("lost", 0)
    acked, lost = rig.fire()
    list(rig.engine.abandon_attempts(us(20)))
    rig.commit()
    rig.restart()
    rig.subscribe()
    assert rig.at(19) == rig.ack(acked) == []
    assert [event.id for event in rig.at(20)] == [lost.id]
