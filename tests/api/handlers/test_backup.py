"""Export and Import."""

from tests.helpers.grpc_calls import Calls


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
