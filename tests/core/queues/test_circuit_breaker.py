"""A webhook origin that is down."""

from timerd.model.webhook_result import Contact, WebhookResult

HUNG = "https://hung.example"
OK = WebhookResult(Contact.ANSWERED, 200)
REFUSED = WebhookResult(Contact.UNREACHABLE, error="refused")


def test_a_dead_origin_gets_single_probes_and_then_its_backlog_by_degrees(rig):
    for n in range(1_000):
        rig.schedule(str(n), 0, to=HUNG)
    rounds = []
    for reply in [REFUSED] * 7 + [OK] * 8:
        events = rig.next_events()
        rounds.append((round(rig.time), len(events)))
        for event in events:
            rig.engine.webhooks_ended([(event.receipt, reply)])
    assert rounds[:8] == [(0, 64), (1, 1), (3, 1), (7, 1), (15, 1), (31, 1), (61, 1), (91, 1)]
    assert [count for _, count in rounds[8:]] == [2, 4, 8, 16, 32, 64, 64]


def test_results_that_come_together_each_end_their_own_attempt(rig):
    for id in "abc":
        rig.schedule(id, 0, to=HUNG)
    replies = {"a": OK, "b": REFUSED, "c": WebhookResult(Contact.ANSWERED, 204)}
    rig.engine.webhooks_ended([(it.receipt, replies[it.timer_id]) for it in rig.next_events()])
    assert [it.timer_id for it in rig.next_events()] == ["b"]
    assert rig.engine.gauges().timers == 1
