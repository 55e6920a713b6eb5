"""A 429 slows a whole callback or origin."""

from collections import Counter

import pytest

from tests.core.rig import Rig, ids, us
from timerd.model.callback import Callback
from timerd.model.options import Webhook
from timerd.model.retry import RetryPolicy
from timerd.model.webhook_result import Contact, WebhookResult

BUSY = "https://busy.example"
OK = WebhookResult(Contact.ANSWERED, 200)


def refusal(seconds=None, status=429):
    return WebhookResult(
        Contact.ANSWERED, status, "slow down", retry_after_us=seconds and us(seconds)
    )


def backlog(count, to=BUSY, **options):
    rig = Rig()
    for name in ("jobs", "mail"):
        rig.engine.register_callback(Callback(name, webhook=Webhook(BUSY, "POST", BUSY)))
    for n in range(count):
        rig.schedule(str(n), 0, to=to, **options)
    return rig


def answer(rig, events, reply):
    for event in events:
        rig.engine.webhooks_ended([(event.receipt, reply)])


@pytest.mark.parametrize("to", [BUSY, "jobs"])
@pytest.mark.parametrize(
    ("reply", "within"), [(refusal(60), 160), (refusal(1, 503), 60), (refusal(), 60)]
)
def test_a_receiver_that_takes_100_a_second_has_few_to_refuse(to, reply, within):
    rig = backlog(3_000, to, retry=RetryPolicy(max_attempts=3))
    taken, refused = Counter(), 0
    while rig.engine.gauges().timers:
        for event in rig.next_events():
            has_room = taken[int(rig.time)] < 100
            taken[int(rig.time)] += has_room
            refused += not has_room
            answer(rig, [event], OK if has_room else reply)
    assert taken.total() == 3_000
    assert refused < 64
    assert rig.time < within


def test_a_storm_of_refusals_uses_one_attempt_and_keeps_the_order():
    rig = backlog(200)
    answer(rig, rig.fire(), refusal(60))
    assert sum(timer.run.attempts for timer in rig.timers() if timer.run) == 1
    assert rig.at(59.9) == []
    rounds = []
    for _ in range(4):
        rounds.append(rig.next_events())
        answer(rig, rounds[-1], OK)
    assert [len(events) for events in rounds] == [1, 2, 4, 8]
    assert (ids(rounds[0] + rounds[1]), rig.time) == (["1", "2", "3"], 60)


def test_successes_that_were_in_flight_do_not_end_the_wait():
    rig = backlog(200)
    events = rig.fire()
    answer(rig, events[:1], refusal(60))
    answer(rig, events[1:40], WebhookResult(Contact.SILENT, error="silent"))
    answer(rig, events[40:], OK)
    assert rig.at(59.9) == []
    assert rig.at(60)


def test_another_callback_at_the_origin_is_not_slowed():
    rig = backlog(200, "jobs")
    answer(rig, rig.fire(), refusal(60))
    for n in range(32):
        rig.schedule(f"mail-{n}", 0, to="mail")
    assert len(rig.fire()) == 32


def test_full_speed_comes_back():
    rig = backlog(1_000)
    events = rig.fire()
    answer(rig, events[1:], OK)
    answer(rig, events[:1], refusal(1))
    while rig.time < 13 and rig.engine.gauges().timers:
        answer(rig, rig.next_events(), OK)
    rig.at(13)
    for n in range(100):
        rig.schedule(f"later-{n}", 13, to=BUSY)
    assert len(rig.fire()) == 64


@pytest.mark.parametrize(("max_backoff", "waited"), [(0, 300), (2, 2)])
def test_one_answer_cannot_silence_a_callback_for_long(max_backoff, waited):
    rig = backlog(1, retry=RetryPolicy(max_backoff_us=us(max_backoff)))
    answer(rig, rig.fire(), refusal(86_400))
    rig.schedule("other", 0, to=BUSY)
    assert (ids(rig.next_events()), rig.time) == (["other"], waited)


def test_an_event_that_is_always_refused_still_runs_out_of_attempts():
    rig = backlog(1)
    for _ in range(25):
        answer(rig, rig.next_events(), refusal())
    assert len(rig.dead_letters()) == 1


def test_the_wait_outlasts_the_timers_and_then_leaves_nothing_behind():
    rig = backlog(1)
    answer(rig, rig.fire(), refusal(60))
    rig.cancel("0")
    rig.fire()
    rig.schedule("next", 0, to=BUSY)
    assert rig.at(59) == []
    rig.cancel("next")
    rig.at(60)
    assert BUSY not in rig.engine.queue_names()


def test_a_503_without_retry_after_delays_only_its_event():
    rig = backlog(1)
    answer(rig, rig.fire(), refusal(status=503))
    rig.schedule("other", 0, to=BUSY)
    assert ids(rig.fire()) == ["other"]


def test_an_event_that_alone_is_refused_holds_up_the_others_only_once():
    rig, lateness = backlog(1), []
    for n in range(1, 600):
        rig.schedule(str(n), n, to=BUSY)
    while len(lateness) < 599:
        for event in rig.next_events():
            answer(rig, [event], refusal(60) if event.timer_id == "0" else OK)
            lateness += [rig.time - event.deadline] * (event.timer_id != "0")
    assert set(lateness[60:]) == {0}


def test_retries_that_are_refused_in_a_row_slow_the_callback():
    rig = backlog(0)
    for n in range(3):
        rig.schedule(str(n), rig.time, to=BUSY, retry=RetryPolicy(min_backoff_us=us(1_000)))
        answer(rig, rig.next_events(), refusal(1))
    for n in range(10):
        rig.schedule(f"taken-{n}", rig.time, to=BUSY)
        answer(rig, rig.next_events(), OK)
    retries = rig.at(2_000)
    assert sorted(ids(retries)) == ["0", "1", "2"]
    answer(rig, retries, refusal(60))
    rig.schedule("next", rig.time, to=BUSY)
    assert rig.at(2_059) == []


def test_a_rate_is_kept_however_late_the_alarm_is_by_a_little(rig):
    webhook = Webhook(f"{BUSY}/x", "POST", BUSY)
    rig.engine.register_callback(Callback("jobs", webhook=webhook, rate=500.0))
    for n in range(2_000):
        rig.schedule(str(n), 0)
    sent = 0
    for step in range(334):
        for event in rig.at(step * 0.003):
            rig.engine.webhooks_ended([(event.receipt, OK)])
            sent += 1
    assert sent == 500
