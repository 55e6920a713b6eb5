"""No reply passes the 4 MiB that a gRPC client takes by default."""

import pytest

from tests.helpers.grpc_calls import Calls, refusal
from timerd_client.v1 import timers_pb2 as pb

IDS = [f"{n:04}" + "x" * 251 for n in range(9_999)]
REASON = "🕐" * 1_000
BAD_HEADER = {"callback": "jobs", "headers": {"h" * 8_000: "\n"}}


@pytest.fixture
def calls(manual_daemon, namespace):
    return Calls(manual_daemon, namespace)


def test_a_batch_of_long_ids_that_all_fail(calls):
    assert not calls.schedule_many(IDS, delay=1e8).errors
    again = [{"schedule": {"id": id, "callback": "jobs", "delay": {}}} for id in IDS]
    results = calls.Batch(operations=[*again, {"schedule": {"callback": "j", "delay": {}}}]).results
    assert {result.error.code for result in results[:-1]} == {6}
    assert results[-1].schedule.outcome == pb.SCHEDULE_OUTCOME_CREATED

    escaped = [id.replace("x", "\1") for id in IDS]  # a message spells each out in four bytes
    assert not calls.schedule_many(escaped, delay=1e8).errors
    assert len(calls.schedule_many(escaped, delay=1e8).errors) == len(IDS)


def test_errors_that_are_longer_than_their_rows(calls):
    rows = {"ids": IDS, "delays_us": [1] * len(IDS)}
    operation = {"schedule_columns": {**rows, "shared": [BAD_HEADER]}}
    requests = iter([pb.PipelineRequest(operations=[operation])])
    [response] = calls.stub.Pipeline(requests, **calls.options)
    errors = response.results[0].columns.errors
    assert len(errors) == len(IDS)
    assert errors[9_000].message.startswith("headers['hh")
    assert errors[9_000].message.endswith("control character")


def test_errors_of_an_import(calls):
    definition = {"id": "k", "callback": "jobs", "delay": {}, "headers": {"h" * 370: "\n"}}
    errors = calls.Import(items=[{"timer": {"definition": definition}}] * 10_000).errors
    assert len(errors) == 10_000


def test_stale_receipts_that_leave_no_room_are_refused_before_any_change(calls):
    ack = {"ack": {"receipts": [f"{n:0400}" for n in range(9_900)]}}
    assert len(calls.Batch(operations=[ack] + [{}] * 10).results[0].ack.stale_receipts) == 9_900
    new = [{"schedule": {"callback": "j", "delay": {}}}] * 9_000
    code, message = refusal(calls.Batch, operations=[ack, *new])
    assert (code, calls.Stats().timers) == ("INVALID_ARGUMENT", 0)
    assert "smaller batches" in message


def fail_all(calls, count, **failure):
    events = calls.subscribe(max_in_flight=count)
    receipts = [event.receipt for event in events.take(count)]
    calls.Ack(receipts=receipts, fail={"reason": REASON, **failure})
    events.stream.cancel()


def test_a_listing_of_series_with_long_errors(calls):
    shared = {"callback": "jobs", "cron": "0 0 1 1 " + ",".join("1" * 490)}
    ids = [f"{n:040}" for n in range(1_000)]
    calls.Batch(operations=[{"schedule_columns": {"ids": ids, "shared": [shared]}}])
    for id in ids:
        calls.RunNow(id=id)
    fail_all(calls, 1_000)
    timers = calls.listed(page_size=1_000)
    assert sorted(timer.id for timer in timers) == ids
    assert {timer.last_error for timer in timers} == {REASON}


def test_an_export_of_a_series_with_many_failing_runs(calls, manual_daemon, namespace):
    series = {"every": {"nanos": 10**7}, "catch_up": True, "max_concurrent": 1_000}
    calls.schedule("k", payload=bytes(256 * 1024), **series)
    calls.AdvanceClock(by={"seconds": 10})
    fail_all(calls, 1_000, retry_after={"seconds": 10**6})
    [item] = [item for reply in calls.Export() for item in reply.items if item.HasField("timer")]
    calls.Cancel(id="k")
    assert len(item.timer.runs) == 1_000
    assert item.ByteSize() < 512 * 1024
    assert Calls(manual_daemon, f"{namespace}-copy").Import(items=[item]).imported == 1


def test_events_and_dead_letters_with_long_texts(calls):
    shared = [{"callback": "jobs", "headers": {"h": f"{n}{REASON * 2}"}} for n in range(400)]
    for start in 0, 400, 800:
        columns = {"ids": IDS[start : start + 400], "delays_us": [0] * 400, "shared": shared}
        calls.Batch(operations=[{"schedule_columns": {**columns, "shared_indexes": range(400)}}])
    fail_all(calls, 1_200, permanent=True)
    count, token = 0, None
    while token != "":
        page = calls.ListDeadLetters(page_size=1_000, page_token=token)
        count, token = count + len(page.dead_letters), page.next_page_token
    assert count == 1_200
    history = calls.History(limit=1_000)
    assert len(history.entries) < 1_000
    assert history.reaches_back_to == history.entries[-1].time


def test_large_payloads_fit_what_a_default_client_takes(calls):
    payload = b"x" * 256 * 1024
    for batch in range(3):
        calls.schedule_many([f"{batch}-{n}" for n in range(12)], payload=payload)
    assert [timer.payload for timer in calls.listed(page_size=1000)] == [payload] * 36
    assert [event.payload for event in calls.subscribe().take(36)] == [payload] * 36
