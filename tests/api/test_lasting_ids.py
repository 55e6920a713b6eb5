"""Request ids with `dedupe_for`, on real daemons."""

import pytest

from tests.faults.store_files import query
from tests.harness import seconds, until
from tests.helpers.grpc_calls import Calls, assert_refused
from tests.helpers.http_calls import Api
from tests.helpers.instrumented import TINY_WINDOW, instrumented
from tests.helpers.measurements import metric
from timerd.store.sqlite.files import TABLES_FILE

HOUR, DAY = 3600, 86_400
SMALL_STEPS = {
    "timerd.runtime.checkpointer:_EXPIRE_S": 0.05,
    "timerd.runtime.checkpointer:_ERASE_S": 0.05,
    "timerd.store.tables.retention:REPLIES_IN_A_STEP": 20,
    "timerd.store.tables.erasure:_STEPS_AT_ONCE": 2,
}


def lasting(request_id, duration=DAY):
    return {"request_id": request_id, "dedupe_for": seconds(duration)}


def rows(count, duration=DAY):
    timer = {"callback": "jobs", "delay": seconds(60 * DAY)}
    return [{"schedule": timer | lasting(f"row-{n}", duration)} for n in range(count)]


def checkpointed(daemon):
    until(lambda: metric(daemon, "timerd_memory_used_bytes") < 20_000)


def exported(calls):
    return [item for response in calls.Export() for item in response.items]


@pytest.fixture(params=["memory", "journal", "tables"])
def kept(request, start_daemon):
    """A daemon, and what to call so that its request ids are only in that place."""
    flags = ["--manual-clock", "--clock-start", "2030-01-01T00:00:00Z"]
    if request.param == "memory":
        return start_daemon(*flags, "--memory"), lambda: None
    if request.param == "journal":
        daemon = start_daemon(*flags)
        return daemon, daemon.restart
    daemon = start_daemon(*flags, command=instrumented(TINY_WINDOW))
    return daemon, lambda: checkpointed(daemon)


def test_each_form_of_call_gets_its_first_answer_until_its_id_expires(kept):
    daemon, settle = kept

    def send(calls):
        assert_refused("NOT_FOUND", calls.Reschedule, id="late", delay=seconds(0), **lasting("e"))
        return [
            calls.schedule("fired", 0, **lasting("s")),
            calls.schedule("", 60 * DAY, **lasting("Größe\0☃")),
            calls.Reschedule(id="moved", delay=seconds(50 * DAY), **lasting("r")),
            calls.Cancel(id="late", **lasting("c")),
            calls.Batch(operations=rows(3)),
            calls.Batch(operations=rows(1_200)),
        ]

    calls = Calls(daemon)
    calls.schedule("moved", 60 * DAY)
    first = send(calls)
    assert first[-1].results[:3] == first[-2].results[:]
    calls.Ack(receipts=[calls.subscribe().take(1)[0].receipt])
    calls.schedule("late", 60 * DAY)
    settle()
    calls = Calls(daemon)
    calls.advance(DAY)
    assert send(calls) == first
    assert calls.Stats().timers == 1_203
    assert "different request" in assert_refused(
        "INVALID_ARGUMENT", calls.Cancel, id="moved", **lasting("c")
    )
    calls.advance(1)
    assert calls.Cancel(id="late", **lasting("c")).outcome == 1
    assert calls.Cancel(id="late", **lasting("c")).outcome == 1


def test_an_export_carries_them_to_another_namespace_and_a_deletion_ends_them(kept):
    daemon, settle = kept
    calls, operations = Calls(daemon), [*rows(1_100), {"cancel": {"id": "k", **lasting("c")}}]
    operations.append({"reschedule": {"id": "k", "delay": seconds(1), **lasting("r", HOUR)}})
    first = calls.Batch(operations=operations)
    settle()
    calls, copy, late = (Calls(daemon, name) for name in ("default", "copy", "late"))
    items = exported(calls)
    assert [item.WhichOneof("kind") for item in items] == ["request"] * 1_102 + ["timer"] * 1_100
    assert copy.Import(items=items, validate_only=True).imported == 2_202
    assert copy.Import(items=items).imported == 2_202
    settle()
    calls, copy, late = (Calls(daemon, name) for name in ("default", "copy", "late"))
    assert copy.Import(items=items).kept == 2_202
    copy.schedule("k", DAY)
    assert copy.Batch(operations=operations) == first
    calls.advance(2 * HOUR)
    reply = late.Import(items=items[:1_102])
    assert (reply.imported, reply.kept, len(reply.errors)) == (1_101, 0, 0)

    calls.DeleteNamespace(name="default")
    assert not exported(calls)
    assert calls.Batch(operations=rows(1)).results[0] != first.results[0]
    assert copy.Batch(operations=rows(1)).results[0] == first.results[0]


def test_they_leave_the_table_in_steps_when_they_expire_or_their_namespace_goes(start_daemon):
    daemon = start_daemon("--manual-clock", command=instrumented(TINY_WINDOW | SMALL_STEPS))
    brief, deleted = Calls(daemon, "brief"), Calls(daemon, "deleted")
    brief.Batch(operations=rows(150, HOUR))
    brief.Cancel(id="k", **lasting("stays"))
    deleted.Batch(operations=rows(150))
    checkpointed(daemon)
    deleted.DeleteNamespace(name="deleted")
    again = deleted.Batch(operations=rows(150)[99:100])  # whose old row is among the last to go
    assert deleted.Stats().timers == 1
    brief.advance(HOUR + 1)
    left = "SELECT namespace, request_id FROM timerd_replies ORDER BY 1"
    wanted = [("brief", "stays"), ("deleted", "row-99")]
    until(lambda: query(daemon.data / TABLES_FILE, left) == wanted)
    assert Calls(daemon.restart(), "deleted").Batch(operations=rows(150)[99:100]) == again


def test_an_idle_namespace_keeps_them_and_is_still_listed(start_daemon):
    daemon = start_daemon(command=instrumented({"timerd.common.limits:NAMESPACES": 1}))
    calls = Calls(daemon, "idle")
    calls.Cancel(id="k", **lasting("c"))
    Calls(daemon, "other").Stats()
    assert "idle" in calls.ListNamespaces().namespaces
    calls.schedule("k", HOUR)
    calls.Cancel(id="k", **lasting("c"))
    assert calls.Stats().timers == 1


def test_with_no_store_they_count_against_the_limit_until_they_expire(start_daemon):
    daemon = start_daemon("--memory", "--manual-clock", "--max-memory", "16MiB")
    calls = Calls(daemon)
    calls.schedule_many([""] * 15, DAY, bytes(250_000))
    while not calls.schedule_many([""] * 4, DAY, bytes(250_000)).errors:
        pass
    before = metric(daemon, "timerd_memory_used_bytes")
    cancels = [{"cancel": {"id": "k", **lasting(f"c{n}", HOUR)}} for n in range(1_000)]
    results = calls.Batch(operations=cancels).results
    assert results[0].HasField("cancel") and "--max-memory" in results[-1].error.message
    assert calls.Batch(operations=cancels).results == results
    calls.advance(2 * HOUR)
    until(lambda: metric(daemon, "timerd_memory_used_bytes") == before)


def test_the_first_duration_stands_and_a_short_one_gets_the_usual_window(manual_daemon, namespace):
    calls = Calls(manual_daemon, namespace)
    first = calls.schedule("", DAY, **lasting("a", 0))
    assert calls.schedule("", DAY, request_id="a") == first
    plain = calls.schedule("", DAY, request_id="b")
    assert calls.schedule("", DAY, **lasting("b")) == plain
    calls.advance(60)
    assert calls.schedule("", DAY, **lasting("a", 30 * DAY)) == first
    calls.advance(60)
    assert calls.schedule("", DAY, **lasting("a")) != first
    assert calls.schedule("", DAY, **lasting("b")) == plain


def test_a_purged_timer_is_not_set_again_and_a_bad_request_is_judged_afresh(calls):
    assert_refused("INVALID_ARGUMENT", calls.schedule, "k", HOUR, callback="", **lasting("s"))
    first = calls.schedule("k", HOUR, **lasting("s"))
    assert_refused("ALREADY_EXISTS", calls.schedule, "k", HOUR, **lasting("taken"))
    calls.Purge(id="k")
    assert calls.schedule("k", HOUR, **lasting("s")) == first
    assert_refused("ALREADY_EXISTS", calls.schedule, "k", HOUR, **lasting("taken"))
    assert calls.Stats().timers == 0


def test_a_batch_a_pipeline_and_json_share_them(daemon, namespace, calls):
    first, second = calls.Batch(operations=rows(1) * 2).results
    assert next(calls.Pipeline(operations=rows(1))).results[0] == first == second
    body = {"callback": "jobs", "delay": f"{60 * DAY}s", "request_id": "row-0", "dedupe_for": "9s"}
    assert Api(daemon, namespace)("Schedule", **body)["id"] == first.schedule.id


def test_it_is_refused_where_it_cannot_work(calls):
    for fields, cause in [
        (lasting(""), "needs a request_id"),
        (lasting("r", -1), "0 to 30 days"),
        (lasting("r", 30 * DAY + 1), "0 to 30 days"),
        (lasting("é" * 65), "limit is 128"),
    ]:
        assert cause in assert_refused("INVALID_ARGUMENT", calls.schedule, "k", **fields)
        results = calls.Batch(operations=[{"cancel": {"id": "k", **fields}}] * 2).results
        assert all(cause in result.error.message for result in results)
    series = {"callback": "jobs", "every": seconds(60), "dedupe_for": seconds(DAY)}
    columns = {"schedule_columns": {"ids": ["k"], "shared": [series]}}
    series = series | {"id": "k"}
    messages = [
        calls.Batch(operations=[columns]).results[0].columns.errors[0].message,
        assert_refused("INVALID_ARGUMENT", calls.Apply, owner="o", timers=[series]),
        calls.Import(items=[{"timer": {"definition": series}}]).errors[0].message,
    ]
    assert all("dedupe_for" in message for message in messages)
    assert calls.Stats().timers == 0
    good = {"request_id": "r", "answer": {"cancel": {}}, "expires": {"seconds": 2**33}}
    faults = {"request_id": ""}, {"expires": None}, {"answer": {"error": {"code": 99}}}, {}
    reply = calls.Import(items=[{"request": good | fault} for fault in faults])
    assert (sorted(reply.errors), reply.imported) == ([0, 1, 2], 1)
