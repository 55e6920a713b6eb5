"""Retrying and deleting dead letters."""

import pytest

from tests.helpers.grpc_calls import refusal


def test_dead_letters_are_retried_in_deadline_order_and_ties_as_stored(calls):
    events = calls.subscribe(max_in_flight=10_000)
    deadlines = [1_000_000 + n * 7 % 1_000 for n in range(5_000)]
    columns = {"ids": map(str, range(5_000)), "deadlines_us": deadlines}
    calls.Batch(operations=[{"schedule_columns": {**columns, "shared": [{"callback": "jobs"}]}}])
    calls.Ack(receipts=[event.receipt for event in events.take(5_000)], fail={"permanent": True})

    assert calls.RetryDeadLetters(filter={"all": True}).retried == 5_000

    retried = [int(event.timer_id) for event in events.take(5_000)]
    assert retried == sorted(range(5_000), key=deadlines.__getitem__)


@pytest.mark.parametrize("rpc", ["RetryDeadLetters", "DeleteDeadLetters"])
def test_a_dry_run_counts_dead_letters_and_changes_nothing(calls, rpc):
    events = calls.subscribe()
    calls.schedule_many(["cart-1", "cart-2", "order-1"])
    calls.Ack(receipts=[event.receipt for event in events.take(3)], fail={"permanent": True})
    call, carts = getattr(calls, rpc), {"id_prefix": "cart-"}

    counted = call(filter=carts, dry_run=True)

    assert [count for _, count in counted.ListFields()] == [2]
    assert (calls.Stats().dead_letters, calls.Stats().timers) == (3, 0)
    assert call(filter=carts) == counted
    assert refusal(call, dry_run=True)[0] == "INVALID_ARGUMENT"
