"""Request ids with `dedupe_for` through a failover, in PostgreSQL's table and in its journal."""

import signal

from tests.api.test_lasting_ids import exported, lasting, rows
from tests.cluster.test_on_disk import SMALL, count, expel, served
from tests.harness import PATIENCE, until


def test_the_next_owner_gives_the_first_answers(cluster):
    cluster.start(2, *SMALL, lease_s=PATIENCE)
    owner, other = cluster.roles("a")
    calls = served(other, "a")
    first = calls.Batch(operations=rows(1_500))
    until(lambda: count(cluster, "timerd_replies") == 1_500)
    last = calls.schedule("", 3600, **lasting("Größe\0☃"))

    owner.stop(signal.SIGKILL)
    expel(cluster, owner)
    cluster.await_takeover("a", other_than=owner)
    calls = served(other, "a")
    assert calls.Batch(operations=rows(1_500)) == first
    assert calls.schedule("", 3600, **lasting("Größe\0☃")) == last
    assert calls.Stats().timers == 1_501
    assert sum(item.HasField("request") for item in exported(calls)) == 1_501
    calls.DeleteNamespace(name="a")
    assert count(cluster, "timerd_replies") == 0
