"""The promises, on a real daemon and the real clock."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import grpc

from tests.harness import PATIENCE, seconds
from tests.helpers.grpc_calls import Calls, refusal
from timerd_client import Client
from timerd_client.v1 import timers_pb2 as pb


def test_nothing_is_early_and_order_is_kept_under_concurrent_callers(daemon, namespace, calls):
    events = calls.subscribe(max_in_flight=10_000)

    def produce(seed):
        random = Random(seed)
        return [
            (client.schedule("jobs", after=random.uniform(0, 0.6)), time.time_ns() // 1000)
            for _ in range(125)
        ]

    with Client(daemon.address, namespace=namespace) as client, ThreadPoolExecutor(16) as pool:
        producers = [pool.submit(produce, seed) for seed in range(16)]
        received = [(event, time.time_ns() // 1000) for event in itertools.islice(events, 2_000)]
        confirmed_us = {timer.id: at for done in producers for timer, at in done.result()}

    assert sorted(event.timer_id for event, _ in received) == sorted(confirmed_us)
    latest_us = 0
    for event, at_us in received:
        deadline_us = event.deadline.ToMicroseconds()
        assert at_us >= deadline_us
        # It may follow a later deadline only if it was not yet stored when that fell due.
        assert deadline_us >= latest_us or confirmed_us[event.timer_id] > latest_us
        latest_us = max(latest_us, deadline_us)


def test_a_deadline_that_loses_precision_is_rounded_up(calls):
    response = calls.Schedule(callback="jobs", deadline={"seconds": 4_000_000_000, "nanos": 1})
    assert (response.deadline.seconds, response.deadline.nanos) == (4_000_000_000, 1_000)


def test_thousands_of_cancels_racing_their_deadlines_each_tell_the_truth(daemon, namespace, calls):
    events = calls.subscribe(max_in_flight=10_000)

    def race(worker):
        random, answers = Random(worker), {}
        for _ in range(250):
            timer = client.schedule(
                "jobs", after=random.choice([0, 0.0005, 0.001, 0.004, 0.02, 60])
            )
            answers[timer.id] = client.cancel(timer.id).name
        return answers

    with Client(daemon.address, namespace=namespace) as client, ThreadPoolExecutor(16) as pool:
        answers = {key: name for part in pool.map(race, range(16)) for key, name in part.items()}
    calls.schedule("last", 0.05)
    sent = [event.timer_id for event in itertools.takewhile(lambda e: e.timer_id != "last", events)]

    assert set(answers.values()) == {"CANCELLED", "TOO_LATE"}
    assert sorted(sent) == sorted(key for key, name in answers.items() if name == "TOO_LATE")


def test_kill_9_under_load_loses_no_confirmed_timer_and_brings_back_no_cancelled(start_daemon):
    daemon = start_daemon()
    kept, cancelled, under_way = set(), set(), threading.Event()

    def produce(stub, worker):
        try:
            for batch in itertools.count():
                ids = [f"{worker}-{batch}-{n}" for n in range(40)]
                timer = {"callback": "jobs", "delay": seconds(3600), "payload": b"x" * 200}
                stub.Batch(
                    pb.BatchRequest(operations=[{"schedule": {"id": key, **timer}} for key in ids])
                )
                kept.update(ids[:20])
                stub.Batch(
                    pb.BatchRequest(operations=[{"cancel": {"id": key}} for key in ids[20:]])
                )
                cancelled.update(ids[20:])
                if batch == 12:
                    under_way.set()
        except grpc.RpcError:
            return

    for round_ in range(3):
        under_way.clear()
        with ThreadPoolExecutor(4) as pool:
            for worker in range(4):
                pool.submit(produce, daemon.stub(), f"{round_}-{worker}")
            assert under_way.wait(PATIENCE)
            daemon.kill()
        stored = {timer.id for timer in Calls(daemon.start()).listed(page_size=1000)}
        assert kept <= stored
        assert not cancelled & stored


def test_a_resent_call_takes_effect_once_and_gets_its_first_answer_after_a_restart(start_daemon):
    daemon = start_daemon()
    calls = Calls(daemon)
    calls.schedule("doomed", 3600)
    calls.schedule("taken", 3600)

    def send_all():
        operations = [{"schedule": {"callback": "jobs", "delay": seconds(60)}}] * 30
        return (
            calls.schedule("", 3600, request_id="one"),
            calls.Cancel(id="doomed", request_id="two"),
            calls.Batch(operations=operations, request_id="three"),
            refusal(calls.schedule, "taken", request_id="four"),
            calls.CancelMany(id_prefix="tak", request_id="five"),
        )

    first = send_all()
    daemon.restart()
    assert send_all() == first
    assert calls.Stats().timers == 31
    code, message = refusal(calls.schedule, "another", request_id="one")
    assert (code, "request_id" in message) == ("INVALID_ARGUMENT", True)


def test_an_event_in_flight_at_kill_9_comes_again_with_its_id_and_what_fell_due_fires(start_daemon):
    daemon = start_daemon("--manual-clock", "--clock-start", "2030-01-01T00:00:00Z")
    calls = Calls(daemon)
    calls.schedule("out")
    calls.schedule("meanwhile", 60)
    events = calls.subscribe()
    (before,) = events.take(1)
    daemon.flags[-1] = "2030-01-01T01:00:00Z"
    daemon.restart()
    after, meanwhile = calls.subscribe().take(2)
    assert (after.id, meanwhile.timer_id) == (before.id, "meanwhile")
    assert after.receipt != before.receipt


def test_namespaces_keep_ids_and_callbacks_apart(daemon, namespace, calls):
    other = Calls(daemon, f"{namespace}.other")
    calls.schedule("k", payload=b"mine")
    other.schedule("k", payload=b"theirs")
    assert [one.subscribe().take(1)[0].payload for one in (calls, other)] == [b"mine", b"theirs"]
    assert {namespace, f"{namespace}.other"} <= set(calls.ListNamespaces().namespaces)


def test_dead_letters_are_retried_in_deadline_order_and_ties_as_stored(calls):
    events = calls.subscribe(max_in_flight=10_000)
    deadlines = [1_000_000 + n * 7 % 1_000 for n in range(5_000)]
    columns = {"ids": map(str, range(5_000)), "deadlines_us": deadlines}
    calls.Batch(operations=[{"schedule_columns": {**columns, "shared": [{"callback": "jobs"}]}}])
    calls.Ack(receipts=[event.receipt for event in events.take(5_000)], fail={"permanent": True})

    assert calls.RetryDeadLetters(filter={"all": True}).retried == 5_000

    retried = [int(event.timer_id) for event in events.take(5_000)]
    assert retried == sorted(range(5_000), key=deadlines.__getitem__)


def test_an_export_and_import_keeps_the_order_of_ties(calls, daemon, namespace):
    ids = [str(n) for n in range(5_000)]
    calls.schedule_many(ids)
    copy = Calls(daemon, f"{namespace}-copy")
    events = copy.subscribe(auto_ack=True)
    for response in calls.Export():
        copy.Import(items=response.items)
    assert [event.timer_id for event in events.take(5_000)] == ids


def test_an_export_keeps_the_timer_id_of_a_retried_dead_letter_that_was_moved(calls):
    calls.schedule("k")
    events = calls.subscribe()
    [event] = events.take(1)
    calls.Ack(receipts=[event.receipt], fail={"permanent": True})
    calls.Pause(callback="jobs")
    calls.schedule("k", 3600)
    calls.RetryDeadLetters(filter={"all": True})
    calls.Reschedule(id=event.id, delay={"seconds": 60})
    timers = [item.timer for response in calls.Export() for item in response.items]
    assert [t.runs[0].timer_id for t in timers if t.definition.id == event.id] == ["k"]
