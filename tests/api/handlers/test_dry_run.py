"""A dry run gives the answer of the real call, and changes nothing."""

import pytest

from tests.helpers.grpc_calls import refusal


def test_cancel_many(calls):
    events = calls.subscribe()
    calls.schedule("cart-1")
    events.take(1)
    calls.schedule_many(["cart-2", "cart-3", "order-1"], delay=3600)

    counted = calls.CancelMany(id_prefix="cart-", dry_run=True)

    assert (counted.cancelled, counted.too_late) == (2, 1)
    assert len(calls.listed()) == 4
    assert not calls.History().entries
    assert calls.CancelMany(id_prefix="cart-") == counted


@pytest.mark.parametrize("rpc", ["RetryDeadLetters", "DeleteDeadLetters"])
def test_dead_letters(calls, rpc):
    events = calls.subscribe()
    calls.schedule_many(["cart-1", "cart-2", "order-1"])
    calls.Ack(receipts=[event.receipt for event in events.take(3)], fail={"permanent": True})
    call, carts = getattr(calls, rpc), {"id_prefix": "cart-"}

    counted = call(filter=carts, dry_run=True)

    assert [count for _, count in counted.ListFields()] == [2]
    assert (calls.Stats().dead_letters, calls.Stats().timers) == (3, 0)
    assert call(filter=carts) == counted
    assert refusal(call, dry_run=True)[0] == "INVALID_ARGUMENT"
