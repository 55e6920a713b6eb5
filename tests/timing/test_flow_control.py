"""Events fall due far faster than a subscriber can take messages."""

from collections import deque
from heapq import heappop, heappush

import pytest

from tests.core.rig import Rig

COUNT = 1500
TICK = 0.0001  # an event falls due in each


def loaded(reads_ahead, count=COUNT):
    rig = Rig()
    rig.subscribe(flow_control=True, reads_ahead=reads_ahead)
    for n in range(count):
        rig.schedule(f"t{n}", n * TICK)
    return rig


def lateness_of_one_that_acks_each_message_before_it_reads_on(reads_ahead, ticks_a_message):
    rig, unread, late = loaded(reads_ahead), deque(), []
    held, free_at = [], 0
    for tick in range(2 * COUNT):
        if message := rig.at(tick * TICK):
            unread.append(message)
        if tick >= free_at:
            rig.engine.ack([event.receipt for event in held])
            held = unread.popleft() if unread else []
            late += [rig.time - event.deadline for event in held]
            free_at = tick + ticks_a_message * bool(held)
    return late


@pytest.mark.parametrize("ticks_a_message", [4, 8, 12])
def test_a_subscriber_that_reads_slowly_gets_fuller_messages_and_keeps_up(ticks_a_message):
    measure = lateness_of_one_that_acks_each_message_before_it_reads_on
    late = measure(False, ticks_a_message)
    assert len(late) == COUNT
    assert max(late[-500:]) < 6 * ticks_a_message * TICK
    assert max(measure(True, ticks_a_message)) > 0.02  # so it is the flow control


def lateness_of_handlers_side_by_side(reads_ahead, handler_ticks, count=COUNT):
    rig, running, late = loaded(reads_ahead, count), [], []
    for tick in range(count + 300):
        while running and running[0][0] <= tick:
            rig.engine.ack([heappop(running)[2]])
        for event in rig.at(tick * TICK):
            heappush(running, (tick + handler_ticks(len(late)), len(late), event.receipt))
            late.append(rig.time - event.deadline)
    assert len(late) == count
    return late


@pytest.mark.parametrize(
    ("reads_ahead", "handler_ticks"),
    [
        (False, lambda n: 100),
        (False, lambda n: n * 37 % 100),
        (True, lambda n: 100 if n else 1),
    ],
)
def test_slow_handlers_that_run_side_by_side_hold_back_no_event(reads_ahead, handler_ticks):
    late = lateness_of_handlers_side_by_side(reads_ahead, handler_ticks)
    assert max(late) < 0.0005


def test_one_quick_ack_does_not_mark_slow_handlers_as_behind_for_ever():
    late = lateness_of_handlers_side_by_side(False, lambda n: 100 if n else 1, 6_000)
    assert max(late[:1_000]) > 0.002
    assert max(late[-1_000:]) < 0.0005
