"""`auto_extend` for events that another node sends. A cluster has no manual clock."""

import pytest

from tests.harness import seconds
from tests.helpers.grpc_calls import Calls


@pytest.mark.parametrize("scope", [[], ["*"]])
def test_events_are_held_until_the_stream_ends_or_is_drained(cluster, scope):
    cluster.start(2, lease_s=10)
    _, entry = cluster.roles("shop")
    calls = Calls(entry, "shop")
    options = {"namespaces": scope, "auto_extend": True, "ack_timeout": seconds(0.01)}
    events = calls.subscribe(**options)
    calls.schedule("slow")
    (slow,) = events.take(1)

    # Its event comes at the same node, well after that timeout.
    calls.schedule("later", 0.1)
    calls.Ack(receipts=[events.take(1)[0].receipt])
    assert calls.Stats().outcomes["timed_out"] == 0

    events.stream.cancel()
    events = calls.subscribe(**options)
    assert events.take(1)[0].id == slow.id

    calls.Drain(subscription_id=events.opening.subscription_id)
    assert list(events) == []
    assert calls.Stats().outcomes["timed_out"] == 1
