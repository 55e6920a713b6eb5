"""What a daemon still has after `kill -9`."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from tests.harness import PATIENCE, seconds
from tests.helpers.grpc_calls import Calls, refusal
from timerd_client.v1 import timers_pb2 as pb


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
