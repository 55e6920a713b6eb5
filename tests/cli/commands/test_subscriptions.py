"""subscribe, ack and drain."""

from tests.cli.shell import holding, ids
from tests.harness import PATIENCE
from timerd_client.v1 import timers_pb2 as pb


def test_subscribe_with_a_count_acks_only_what_it_printed(cli):
    cli.fill(40, "jobs,0")
    printed = [it["timer_id"] for it in cli.json("subscribe jobs --count 3 --max-in-flight 20")]
    left = cli.json("list")
    assert printed == ["t0", "t1", "t2"]
    assert {it["id"] for it in left} == {f"t{number}" for number in range(3, 40)}
    assert {(it["state"], it["attempts"]) for it in left} == {("DUE", 0)}


def test_subscribe_fails_if_it_falls_idle_before_its_count(cli):
    assert "0 of 1 event" in cli.fails("subscribe jobs --count 1 --idle-timeout 10ms")
    assert cli("subscribe jobs --idle-timeout 10ms") == ""


def test_subscribe_can_leave_the_ack_to_another_command(cli):
    cli("schedule jobs --id a --in 0")
    receipt = cli.one("subscribe jobs --count 1 --no-ack")["receipt"]
    assert ids(cli) == ["a"]
    cli("ack", receipt)
    assert ids(cli) == []


def test_each_answer_that_ack_can_give(cli):
    cli.fill(5, "jobs,0")
    with holding(cli, "jobs", 5) as events:
        cli("pause --callback jobs")
        receipts = [event.receipt for event in events]
        assert cli("ack -", input=receipts[0]) == "Answered 1 event\n"
        assert cli.one("ack --extend 1m", *receipts[:2])["stale_receipts"] == receipts[:1]
        cli("ack --fail oops --retry-after 1h", receipts[1])
        cli("ack --hand-back", receipts[2])
        cli("ack --again --at 2070-01-01T00:00Z --payload new", receipts[3])
        cli("ack --fail never --permanent", receipts[4])
    timers = {it["id"]: it for it in cli.json("list")}
    assert sorted(timers) == ["t1", "t2", "t3"]
    assert (timers["t1"]["last_error"], timers["t2"]["attempts"]) == ("oops", 0)
    assert (timers["t3"]["payload"], timers["t3"]["deadline"]) == ("new", "2070-01-01T00:00:00Z")
    assert cli.one("dead-letters")["timer_id"] == "t4"


def test_drain_ends_a_subscription(cli, daemon, namespace):
    stream = daemon.stub().Subscribe(
        pb.SubscribeRequest(callbacks=["jobs"]),
        metadata=[("timerd-namespace", namespace)],
        timeout=PATIENCE,
    )
    assert cli.one("drain", next(stream).subscription_id) == {"in_flight": 0}
    assert not any(response.events for response in stream)
