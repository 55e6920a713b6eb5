"""One subscription, one ack and one Pipeline for many namespaces, on a real daemon."""

import json
import signal

import pytest

from tests.harness import Daemon, seconds, until
from tests.helpers.grpc_calls import Calls, assert_refused
from tests.helpers.http_calls import request
from timerd_client.v1 import timers_pb2 as pb

TOKENS = "root admin *\nworker write tenant-* shop\nseven write tenant-7\n"


def serve(folder, *flags):
    (folder / "tokens").write_text(TOKENS)
    return Daemon(folder / "data", "--tokens-file", folder / "tokens", *flags).start()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    daemon = serve(tmp_path_factory.mktemp("many"), "--manual-clock")
    yield daemon
    daemon.close()


@pytest.fixture
def own_daemon(tmp_path):
    daemon = serve(tmp_path)
    yield daemon
    daemon.close()


@pytest.fixture
def root(daemon):
    stub = daemon.stub()
    return lambda name: Calls(stub, name, "root")


@pytest.fixture
def worker(daemon):
    """Its token has no right to the namespace that its calls name."""
    return Calls(daemon, "default", "worker")


@pytest.fixture
def job(namespace):
    return namespace


def receipts(events):
    return [event.receipt for event in events]


def test_a_prefix_covers_later_namespaces_and_only_those_of_the_token(root, worker, job):
    for name in ("bank", "tenant-1"):
        root(name).schedule("k", callback=job)
    events = worker.subscribe(job, namespaces=["*"])
    root(f"tenant-{job}").schedule("k", callback=job)
    got = events.take(2)
    assert {event.namespace for event in got} == {"tenant-1", f"tenant-{job}"}
    assert worker.Drain(subscription_id=events.opening.subscription_id).in_flight == 2
    assert not worker.Ack(receipts=receipts(got)).stale_receipts
    assert list(events) == []
    assert root("bank").Get(id="k").timer.state == pb.TIMER_STATE_DUE
    assert_refused("NOT_FOUND", root("tenant-1").Get, id="k")
    assert "bank" not in worker_view(root, worker)


def worker_view(root, worker):
    names = worker.ListNamespaces().namespaces
    assert "tenant-1" in names and "bank" in root("bank").ListNamespaces().namespaces
    return names


@pytest.mark.parametrize(
    ("patterns", "code", "cause"),
    [
        (["tenant-*", "bank"], "PERMISSION_DENIED", "bank"),
        (["bank-*"], "PERMISSION_DENIED", "bank-*"),
        (["shop", "a*b"], "INVALID_ARGUMENT", "namespaces[1]"),
        ([""], "INVALID_ARGUMENT", "namespaces[0]"),
        ([], "PERMISSION_DENIED", "default"),
    ],
)
def test_a_bad_or_forbidden_pattern_is_named(worker, patterns, code, cause):
    assert cause in assert_refused(code, worker.subscribe, namespaces=patterns)


def test_a_forwarded_subscription_has_a_limit_on_patterns_too(worker):
    worker.options["metadata"].append(("timerd-hops", "|"))
    patterns = [f"tenant-{n}" for n in range(10_003)]
    assert "10,002" in assert_refused("INVALID_ARGUMENT", worker.subscribe, namespaces=patterns)


def test_namespaces_share_one_window_and_take_turns(root, worker, job):
    root("tenant-big").schedule_many([f"t{n}" for n in range(500)], callback=job)
    events = worker.subscribe(job, namespaces=["tenant-*"], max_in_flight=4)
    held = events.take(4)
    root("tenant-small").schedule("k", callback=job)
    assert root("tenant-small").advance(0) == 0
    order = []
    for event in held[:2]:
        worker.Ack(receipts=[event.receipt])
        order += [event.namespace for event in events.take(1)]
    assert "tenant-small" in order
    window = {"subscription_id": events.opening.subscription_id, "max_in_flight": 10}
    worker.Ack(window=window)
    events.take(6)
    assert root("tenant-big").advance(0) == 11
    events.stream.cancel()
    root("tenant-big").settle()


def test_columns_say_whose_each_event_is(root, worker, job):
    names = [f"tenant-c{n}" for n in range(5)]
    for name in names:
        root(name).schedule_many([f"{name}/{n}" for n in range(3)], delay=1, callback=job)
    stream = worker.Subscribe(callbacks=[job], namespaces=names, columns=True, auto_ack=True)
    next(stream)
    root("shop").advance(1)
    seen = []
    while len(seen) < 15:
        columns = next(stream).columns
        for row, timer_id in enumerate(columns.timer_ids):
            shared = columns.shared[columns.shared_indexes[row] if columns.shared_indexes else 0]
            seen.append(timer_id.startswith(f"{shared.namespace}/"))
    assert all(seen) and [root(name).Stats().timers for name in names] == [0] * 5
    stream.cancel()


def test_an_unanswered_event_times_out_and_frees_its_room(root, worker, job):
    for name in ("tenant-a", "tenant-b"):
        root(name).schedule("slow", callback=job, retry={"max_attempts": 1})
    events = worker.subscribe(job, namespaces=["tenant-*"], max_in_flight=1, ack_timeout=seconds(5))
    (first,) = events.take(1)
    root("shop").advance(6)
    assert {first.namespace, events.take(1)[0].namespace} == {"tenant-a", "tenant-b"}
    events.stream.cancel()


def test_a_callback_with_a_webhook_is_passed_over(root, worker, job):
    root("tenant-hook").Pause(callback=job)
    root("tenant-hook").register(job, "https://example.com/hook")
    events = worker.subscribe(job, namespaces=["tenant-hook", "tenant-plain"])
    root("tenant-plain").schedule("k", callback=job)
    assert events.take(1)[0].namespace == "tenant-plain"
    events.stream.cancel()


@pytest.mark.parametrize("rpc", ["Ack", "JSON", "Batch", "Pipeline"])
def test_mixed_receipts_are_answered_once_and_only_where_the_token_may(
    daemon, root, worker, job, rpc
):
    names = ["tenant-m1", "bank", "tenant-m2"]
    streams = [root(name).subscribe(job) for name in names]
    for name in names:
        root(name).schedule(job, callback=job)
    held = [stream.take(1)[0].receipt for stream in streams]

    def send(request_id):
        ack = {"receipts": [*held, "made up"], "hand_back": True}
        if rpc == "JSON":
            body = json.dumps({**ack, "request_id": request_id}).encode()
            headers = {"Content-Type": "application/json", "Authorization": "Bearer worker"}
            (stale,) = json.loads(request(daemon, "POST", "/v1/Ack", body, headers).text).values()
            return set(stale)
        if rpc == "Ack":
            return set(worker.Ack(**ack, request_id=request_id).stale_receipts)
        reply = getattr(worker, rpc)(operations=[{"ack": ack}], request_id=request_id)
        return set((next(reply) if rpc == "Pipeline" else reply).results[0].ack.stale_receipts)

    assert send(job) == send(job) == {held[1], "made up"}
    assert send(f"{job}-again") == {*held, "made up"}
    assert root("bank").Get(id=job).timer.state == pb.TIMER_STATE_IN_FLIGHT
    assert_refused("PERMISSION_DENIED", worker.Ack, receipts=[held[1]])
    assert worker.Drain(subscription_id=streams[0].opening.subscription_id).in_flight == 1
    for stream in streams:
        stream.stream.cancel()


def test_a_narrower_token_cannot_reach_a_wide_subscription(daemon, root, worker, job):
    root("tenant-7").schedule("k", callback=job)
    events = worker.subscribe(job, namespaces=["tenant-*"])
    events.take(1)
    seven, own_id = Calls(daemon, "tenant-7", "seven"), events.opening.subscription_id
    for subscription_id in (own_id, f"ns=tenant-7:{own_id}"):
        assert_refused("NOT_FOUND", seven.Drain, subscription_id=subscription_id)
    events.stream.cancel()


def test_each_batch_of_a_pipeline_runs_in_its_own_namespace(root, worker, job):
    names = ["tenant-p", "bank", "no good", "shop"]
    schedule = {"id": job, "callback": job, "delay": seconds(3600)}
    batches = [pb.PipelineRequest(namespace=n, operations=[{"schedule": schedule}]) for n in names]
    replies = worker.stub.Pipeline(iter([pb.PipelineRequest(), *batches]), **worker.options)
    assert [reply.error.code for reply in replies] == [0, 0, 7, 3, 0]
    assert root("tenant-p").Get(id=job) and root("shop").Get(id=job)
    assert_refused("NOT_FOUND", root("bank").Get, id=job)


def test_a_pipeline_that_opened_says_in_its_reply_that_its_own_namespace_is_denied(worker):
    """A client takes the end of a stream that opened for a lost connection, and sends again."""
    cancel = [{"cancel": {"id": "k"}}]
    batches = [pb.PipelineRequest(namespace=name, operations=cancel) for name in ("", "shop")]
    replies = worker.stub.Pipeline(iter([pb.PipelineRequest(), *batches]), **worker.options)
    assert [reply.error.code for reply in replies] == [0, 7, 0]


def test_it_makes_no_namespace_and_keeps_none_in_use(own_daemon):
    worker = Calls(own_daemon, "default", "worker")
    events = worker.subscribe(namespaces=["tenant-*", "shop"])
    Calls(own_daemon, "tenant-1", "root").Stats()
    assert worker.ListNamespaces().namespaces == []
    tenant = Calls(own_daemon, "tenant-2", "root")
    tenant.schedule("k")
    worker.Ack(receipts=receipts(events.take(1)))
    until(lambda: not tenant.ListCallbacks().callbacks)
    assert "timerd_subscribers 1.0" in own_daemon.http_get("/metrics", "root")


def test_metrics_count_only_the_namespaces_of_the_token(own_daemon):
    for name in ("tenant-1", "tenant-2", "bank"):
        Calls(own_daemon, name, "root").schedule("k", delay=60)
    for token, count in (("root", 3), ("worker", 2), ("seven", 0)):
        lines = own_daemon.http_get("/metrics", token).splitlines()
        for name in ("scheduled_total", 'timers{state="waiting"}', "namespaces"):
            assert f"timerd_{name} {count}.0" in lines


def test_an_open_subscription_follows_the_tokens_file(own_daemon, tmp_path):
    def change(line, namespace, allowed):
        (tmp_path / "tokens").write_text(f"root admin *\n{line}\n")
        own_daemon.process.send_signal(signal.SIGHUP)
        until(lambda: allowed == (namespace in worker.ListNamespaces().namespaces))

    worker = Calls(own_daemon, "default", "worker")
    one, two, bank = (Calls(own_daemon, n, "root") for n in ("tenant-1", "tenant-2", "bank"))
    events = worker.subscribe(namespaces=["*"])
    for calls in (one, bank):
        calls.schedule("k")
    (held,) = events.take(1)
    change("worker write tenant-2 bank", "tenant-1", False)
    one.schedule("later")
    two.schedule("k")
    assert {event.namespace for event in events.take(2)} == {"bank", "tenant-2"}
    assert_refused("PERMISSION_DENIED", worker.Ack, receipts=[held.receipt])
    assert (one.Stats().timers, one.Stats().in_flight) == (2, 0)
    change("worker read tenant-1", "tenant-1", True)
    assert_refused("PERMISSION_DENIED", events.take, 1)


def test_a_stop_waits_for_the_events_that_it_holds(own_daemon):
    worker = Calls(own_daemon, "default", "worker")
    for name in ("tenant-1", "tenant-2"):
        Calls(own_daemon, name, "root").schedule("k")
    events = worker.subscribe(namespaces=["tenant-*"])
    held = events.take(2)
    own_daemon.process.terminate()
    own_daemon.wait_for_log("stopping")
    for event in held:
        assert not worker.Ack(receipts=[event.receipt]).stale_receipts
    assert_refused("UNAVAILABLE", events.take, 1)
    assert own_daemon.process.wait() == 0


def test_a_lost_stream_blames_an_event_only_if_it_held_no_other_anywhere(root, worker, job):
    tenants = [root("tenant-x"), root("tenant-y")]
    for tenant in tenants:
        tenant.schedule(job, callback=job, retry={"max_attempts": 1})
    for held, dead in ((2, 0), (1, 1)):  # both are suspects then, so they go out one at a time
        events = worker.subscribe(job, namespaces=["tenant-*"])
        tenants[0].advance(30)
        events.take(held)
        events.stream.cancel()
        for tenant in tenants:
            tenant.settle()
        assert sum(tenant.Stats().dead_letters for tenant in tenants) == dead


def test_workers_share_the_events_of_namespaces_that_have_one_each(root, worker, job):
    workers = [worker.subscribe(job, namespaces=["tenant-*"]) for _ in range(2)]
    for n in range(4):
        root(f"tenant-w{n}").schedule(job, callback=job)
        root(f"tenant-w{n}").advance(0)
    for events in workers:
        assert worker.Drain(subscription_id=events.opening.subscription_id).in_flight == 2
    for events in workers:
        events.stream.cancel()
