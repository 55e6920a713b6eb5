"""Filters by label and key, Purge and DeleteNamespace, on real daemons and their files."""

import pytest

from tests.harness import seconds, until
from tests.helpers.cluster import resend, within
from tests.helpers.grpc_calls import Calls, assert_refused
from tests.helpers.instrumented import NO_CHECKPOINTS, TINY_WINDOW, instrumented
from timerd_client.v1 import timers_pb2 as pb

ANN, BOB = {"user": "ann@example.test"}, {"user": "ann@example.test.uk"}
INVALID = "INVALID_ARGUMENT"
QUICK = TINY_WINDOW | {
    "timerd.runtime.checkpointer:_ERASE_S": 0,
    "timerd.store.sqlite.store:_BETWEEN_WIPES_S": 0,
}
PRELUDE = f"from tests.helpers.instrumented import _set; _set({QUICK!r})"


def fill(calls, name, labels):
    """Five timers, a dead letter and four entries. Returns the event that is in flight."""

    def schedule(what, delay=0, **fields):
        own = {"labels": labels | {"plan": "free"}, "headers": {"x-to": f"{name}-header"}}
        payload = f"{name}-payload-{what} ".encode() * (700 if what in ("later", "fired") else 1)
        calls.schedule(f"{name}.{what}", delay, name, payload=payload, **own, **fields)

    schedule("later", 3600)
    schedule("later", 7200, if_exists=pb.IF_EXISTS_REPLACE)
    schedule("series", 3600, every=seconds(3600))
    for what in ("fired", "dead", "retrying", "cancelled"):
        schedule(what)
    schedule("flying", key=f"{name}-key")
    schedule("blocked", key=f"{name}-key")
    events = calls.subscribe(name)
    fired, dead, retrying, _, flying = events.take(5)
    calls.Ack(receipts=[fired.receipt])
    calls.Ack(receipts=[dead.receipt], fail={"reason": f"{name}-error", "permanent": True})
    calls.Ack(
        receipts=[retrying.receipt], fail={"reason": f"{name}-error", "retry_after": seconds(999)}
    )
    calls.Cancel(id=f"{name}.cancelled")
    return events, flying


def held(calls, **wanted):
    letters = calls.ListDeadLetters(filter=wanted).dead_letters
    return (
        len(calls.listed(page_size=2, **wanted)),
        len(letters),
        len(calls.History(**wanted).entries),
    )


def counts(reply):
    return reply.timers, reply.dead_letters, reply.history


def stored(daemon):
    return b"".join(file.read_bytes() for file in daemon.data.iterdir())


def checkpointed(daemon, text):
    until(lambda: text in (daemon.data / "tables.db").read_bytes())


@pytest.fixture(params=["memory", "window", "tables", "postgres"])
def place(request, start_daemon):
    """Calls, and a function that waits until what they have done is in that place."""
    if request.param == "postgres":
        cluster = request.getfixturevalue("cluster")
        (node,) = cluster.start(1, prelude=PRELUDE)
        no_journal = "SELECT FROM timerd_journal"
        return Calls(node.rpc, "shop"), lambda: until(lambda: not cluster.sql(no_journal))
    if request.param == "tables":
        daemon = start_daemon(command=instrumented(QUICK))
        return Calls(daemon, "shop"), lambda: checkpointed(daemon, b"bob.cancelled")
    flags = ["--memory"] if request.param == "memory" else []
    return Calls(start_daemon(*flags), "shop"), lambda: None


def test_filters_and_a_purge_take_exactly_what_matches(place):
    calls, settle = place
    events, flying = fill(calls, "ann", ANN)
    _others = fill(calls, "bob", BOB)
    settle()
    assert held(calls, labels=ANN) == held(calls, labels=ANN | {"plan": "free"}) == (5, 1, 4)
    assert held(calls, labels={"plan": "free"}) == (10, 2, 8)
    assert held(calls, labels={"plan": "free"}, id_prefix="bob.") == (5, 1, 4)
    assert held(calls, labels=ANN | {"plan": "paid"}) == (0, 0, 0)
    assert held(calls, key="ann-key") == (2, 0, 0)
    assert calls.CancelMany(key="ann-key", dry_run=True).too_late == 1
    assert calls.RetryDeadLetters(filter={"labels": ANN}, dry_run=True).retried == 1
    assert calls.DeleteDeadLetters(filter={"key": "none"}).deleted == 0

    assert counts(calls.Purge(labels=ANN, dry_run=True)) == (5, 1, 4)
    for _ in range(2):
        assert counts(calls.Purge(labels=ANN, request_id="once")) == (5, 1, 4)
    calls.Ack(receipts=[flying.receipt], fail={"reason": "too late"})
    events.stream.cancel()  # which ends the attempt of the timer that was cancelled
    until(lambda: calls.Stats().subscribers == 1 and calls.Stats().in_flight == 2)
    assert held(calls, id_prefix="ann") == counts(calls.Purge(labels=ANN)) == (0, 0, 0)
    assert held(calls) == (5, 1, 4)

    assert counts(calls.Purge(id="bob.")) == counts(calls.Purge(id="bob.dead", labels=ANN))
    assert counts(calls.Purge(id="bob.dead")) == (0, 1, 1)
    calls.schedule("bob.flying", 60, "bob", if_exists=pb.IF_EXISTS_KEEP)  # detaches the event
    assert counts(calls.Purge(id="bob.flying")) == (2, 0, 0)
    cancelled = calls.CancelMany(labels=BOB)
    assert cancelled.cancelled + cancelled.too_late == 4
    assert not calls.listed()


def test_a_deleted_namespace_is_gone_and_can_be_used_again(place):
    calls, settle = place
    _events = fill(calls, "bob", BOB)
    calls.RegisterCallback(name="jobs", concurrency=2)
    secret = calls.GetSecret()
    Calls(calls.stub, "other").schedule("kept", 3600)
    settle()
    assert_refused(INVALID, calls.DeleteNamespace, name="other")
    assert_refused(INVALID, calls.DeleteNamespace)
    assert counts(calls.DeleteNamespace(name="shop", request_id="once")) == (5, 1, 4)
    assert calls.ListNamespaces().namespaces == ["other"]
    until(lambda: resend(calls.stub.Stats, pb.StatsRequest(), **within("shop")))
    assert held(calls) == (0, 0, 0)
    assert not calls.ListCallbacks().callbacks
    assert calls.GetSecret() != secret
    _events = fill(calls, "bob", BOB)
    assert held(calls) == (5, 1, 4)


@pytest.mark.parametrize("labels", [{"": "x"}, {"user": ""}, {"a b": "x"}, {"user": "x" * 256}])
def test_a_bad_label_is_refused(calls, labels):
    for call in (calls.List, calls.History, calls.CancelMany, calls.Purge):
        assert_refused(INVALID, call, labels=labels)
    for call in (calls.ListDeadLetters, calls.RetryDeadLetters, calls.DeleteDeadLetters):
        assert_refused(INVALID, call, filter={"labels": labels, "all": True})
    assert_refused(INVALID, calls.Purge)


@pytest.mark.parametrize("crash", ["never", "before the checkpoint", "before the wipe"])
def test_no_file_holds_what_was_purged(start_daemon, crash):
    daemon = start_daemon(command=instrumented(QUICK))
    calls = Calls(daemon)
    _events = fill(calls, "ann", {"user": "ann-label"}), fill(calls, "bob", BOB)
    checkpointed(daemon, b"bob.cancelled")
    calls.Pause(callback="ann")
    if crash != "never":
        late = {"timerd.store.sqlite.store:_BETWEEN_WIPES_S": 3600}
        daemon.command = instrumented(QUICK | (late if "wipe" in crash else NO_CHECKPOINTS))
        daemon.restart()
    if "wipe" in crash:
        calls.Purge(id="another")
        daemon.wait_for_log("store_wiped")
    calls.schedule("ann.new", 60, labels={"user": "ann-label"}, payload=b"ann-payload-new")
    assert calls.Purge(labels={"user": "ann-label"}).timers == 6
    if "wipe" in crash:
        until(lambda: b"ann-error" not in (daemon.data / "tables.db").read_bytes())
    if crash != "never":
        assert b"ann-payload" in stored(daemon)
        daemon.command = instrumented(QUICK)
        daemon.restart()
    assert held(calls, id_prefix="ann") == (0, 0, 0)
    daemon.wait_for_log("store_wiped")
    until(lambda: b"ann-" not in stored(daemon))
    for kept in (b"bob-payload-later", b"bob-header", b"bob-error"):
        assert kept in stored(daemon)
    assert BOB["user"] not in str(daemon.logs) + str(daemon.http_get("/metrics"))
    daemon.restart()  # which checks every row and index
    assert held(calls, id_prefix="ann") == (0, 0, 0)
    assert held(calls, labels=BOB) == (5, 1, 4)


def test_no_file_holds_a_deleted_namespace(start_daemon):
    daemon = start_daemon(command=instrumented(QUICK))
    calls = Calls(daemon, "shop")
    _events = fill(calls, "bob", BOB)
    calls.RotateSecret(request_id="cached")
    checkpointed(daemon, b"whsec_")
    calls.DeleteNamespace(name="shop")
    until(lambda: b"bob" not in stored(daemon) and b"whsec_" not in stored(daemon))
    until(lambda: not calls.ListNamespaces().namespaces)
    daemon.restart()
    assert not calls.ListNamespaces().namespaces


def test_the_next_owner_finishes_a_purge_and_a_deletion_frees_the_lease(cluster):
    slow = f"{PRELUDE}; _set({{'timerd.runtime.checkpointer:_ERASE_S': 3600}})"
    (owner,) = cluster.start(1, prelude=slow)
    calls = Calls(owner.rpc, "shop")
    _events = fill(calls, "ann", ANN), fill(calls, "bob", BOB)
    until(lambda: not cluster.sql("SELECT FROM timerd_journal"))
    (other,) = cluster.start(1, prelude=PRELUDE)
    assert counts(calls.Purge(labels=ANN)) == (5, 1, 4)
    owner.kill()
    calls = Calls(cluster.await_takeover("shop", other_than=owner).rpc, "shop")
    assert held(calls, id_prefix="ann") == (0, 0, 0)
    until(lambda: b"ann-".hex() not in cluster.postgres.dump(cluster.user))
    assert b"bob-error".hex() in cluster.postgres.dump(cluster.user)
    calls.DeleteNamespace(name="shop")
    until(lambda: "shop" not in cluster.places())
    assert not Calls(other.rpc).ListNamespaces().namespaces


def test_a_worker_for_many_namespaces_outlives_the_deletion_of_one(start_daemon):
    daemon = start_daemon()
    one, two = Calls(daemon, "tenant-1"), Calls(daemon, "tenant-2")
    events = two.subscribe(namespaces=["tenant-*"], max_in_flight=1)
    one.schedule("first")
    events.take(1)
    assert one.DeleteNamespace(name="tenant-1").timers == 1
    until(lambda: "tenant-1" not in two.ListNamespaces().namespaces)
    one.schedule("second")
    assert next(iter(events)).timer_id == "second"
