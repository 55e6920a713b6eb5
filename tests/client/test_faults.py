"""The client on a bad network, and with a daemon that comes and goes."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import grpc
import pytest

from tests.client.proxy import free_address
from tests.harness import PATIENCE, seconds, until
from timerd_client import AsyncClient, Client, NewTimer, ScheduleManyError, Unavailable
from timerd_client.v1 import timers_pb2 as pb
from timerd_client.v1 import timers_pb2_grpc


@pytest.fixture
def nobody():
    address, holder = free_address()
    with holder:
        yield address


def test_a_lost_reply_is_resent_and_takes_effect_once(connect, proxy, direct, background):
    timers = connect(proxy.address)

    def with_lost_reply(call, took_effect):
        timers.cancel("opens the stream")
        proxy.lose_replies()
        answer = background.submit(call)
        until(took_effect)
        proxy.cut()
        return answer.result(PATIENCE)

    timer = with_lost_reply(lambda: timers.schedule("c", after=60), lambda: direct.stats().timers)
    assert [stored.id for stored in direct.list()] == [timer.id]
    outcome = with_lost_reply(lambda: timers.cancel(timer.id), lambda: not direct.stats().timers)
    assert outcome == "cancelled"

    many = (NewTimer("c", after=60) for _ in range(2500))
    stored = with_lost_reply(lambda: timers.schedule_many(many), lambda: direct.stats().timers)
    assert len(stored) == direct.stats().timers == 2500
    counts = with_lost_reply(
        lambda: timers.cancel_many(callback="c"), lambda: not direct.stats().timers
    )
    assert counts.cancelled == 2500


def test_a_call_with_no_reply_times_out_and_says_it_may_have_taken_effect(connect, proxy):
    timers = connect(proxy.address)
    timers.cancel("opens the stream")
    timers._connection.timeout = 0.2
    proxy.lose_replies()
    with pytest.raises(Unavailable, match="may have taken effect"):
        timers.schedule("c", after=60)


def test_a_call_that_timed_out_unsent_is_never_sent(connect, proxy, direct):
    proxy.refusing = True
    timers = connect(proxy.address)
    timers._connection.timeout = 0.1
    with pytest.raises(Unavailable, match="is `timerd serve` running"):
        timers.schedule("c", after=60, id="given-up")
    timers._connection.timeout = PATIENCE
    proxy.refusing = False
    timers.schedule("c", after=60, id="wanted")
    assert [timer.id for timer in direct.list()] == ["wanted"]


async def test_a_call_that_was_cancelled_unsent_is_never_sent(proxy, direct, namespace):
    proxy.refusing = True
    async with AsyncClient(proxy.address, namespace=namespace, timeout=PATIENCE) as timers:
        calls = [asyncio.create_task(timers.schedule("c", after=60, id=id)) for id in "abc"]
        await asyncio.sleep(0)
        calls.pop(1).cancel()
        proxy.refusing = False
        assert [timer.id for timer in await asyncio.gather(*calls)] == ["a", "c"]
    assert direct.stats().timers == 2


def test_with_no_daemon_each_call_says_where_it_looked(connect, nobody):
    for options in {"timeout": 0.05}, {"fail_fast": True, "timeout": 1000}:
        timers = connect(nobody, **options)
        endless = (NewTimer("c", after=1) for _ in count())
        for call, arguments in (
            (timers.cancel, "k"),
            (timers.get, "k"),
            (timers.subscribe, "c"),
            (timers.consume, {"c": id}),
            (timers.schedule_many, endless),
        ):
            with pytest.raises(Unavailable, match=f"no answer from timerd at {nobody}"):
                call(arguments)


def test_schedule_many_stops_reading_when_the_daemon_goes_away(proxy, direct, namespace):
    def endless():
        for n in count():
            if n == 6000:
                timers._connection.timeout = 0.2
                proxy.close()
            yield NewTimer("c", after=60)

    with (
        Client(proxy.address, namespace=namespace, timeout=PATIENCE) as timers,
        pytest.raises(ScheduleManyError, match="read no further") as caught,
    ):
        timers.schedule_many(endless())
    assert 0 < len(caught.value.scheduled) <= direct.stats().timers
    assert len(caught.value.failures) <= 10_000


def test_the_next_address_is_tried(connect, nobody, proxy, daemon):
    timers = connect(f"{nobody}, {proxy.address},{daemon.address}")
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    proxy.close()
    timers.schedule("c", after=0, id="k")
    assert next(events).timer_id == timers.get("k").id


def test_http_proxy_is_not_used(daemon, proxy, namespace, monkeypatch):
    proxy.refusing = True
    monkeypatch.setenv("grpc_proxy", f"http://{proxy.address}")
    for name in "no_proxy", "no_grpc_proxy":
        monkeypatch.delenv(name, raising=False)
    with Client(daemon.address, namespace=namespace, fail_fast=True) as timers:
        assert timers.stats().timers == 0


def test_subscribers_and_callers_ride_out_a_restart(start_daemon, connect, background):
    daemon = start_daemon()
    timers = connect(daemon.address)
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    timers.schedule_many(NewTimer("c", after=0, id=id) for id in ["acked", "held", "prefetched"])
    next(events).ack()
    held = next(events)
    assert timers.stats().in_flight == 2

    daemon.kill()
    until(lambda: events.id is None)
    meanwhile = background.submit(timers.schedule, "c", after=0, id="meanwhile")
    daemon.start()
    assert meanwhile.result(PATIENCE).outcome == "created"
    after = [next(events) for _ in range(3)]
    assert [event.timer_id for event in after] == ["held", "prefetched", "meanwhile"]
    assert after[0].id == held.id


def test_a_stopping_daemon_gets_its_acks_and_the_next_one_the_timers(start_daemon, background):
    daemon = start_daemon("--grace", "100s")
    with Client(daemon.address, timeout=PATIENCE) as timers:
        events = timers.subscribe("c", idle_timeout=PATIENCE)
        timers.schedule("c", after=0, id="before")
        held = next(events)
        stopping = background.submit(daemon.stop)
        daemon.wait_for_log("stopping")
        refused = background.submit(timers.schedule, "c", after=0, id="after")
        until(lambda: timers._connection._cooldown_until)
        held.ack()
        assert stopping.result(PATIENCE) == 0
        daemon.start()
        assert refused.result(PATIENCE).outcome == "created"
        assert next(events).timer_id == "after"


def test_keepalive_replaces_a_frozen_connection(proxy, namespace):
    with Client(proxy.address, namespace=namespace, timeout=45) as timers:
        timers.cancel("opens the stream")
        proxy.freeze()
        assert timers.schedule("c", after=60).outcome == "created"


class Node(timers_pb2_grpc.TimerServiceServicer):
    """Stands in for a daemon in the states that a real one cannot be put in at will."""

    def __init__(self):
        self.owner = None
        self.refusals = 0
        self.heartbeat = 60
        self.messages = []
        self.subscribed = threading.Semaphore(0)
        self._drained = threading.Event()
        self.server = grpc.server(ThreadPoolExecutor(8))
        timers_pb2_grpc.add_TimerServiceServicer_to_server(self, self.server)
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def Pipeline(self, requests, context):
        context.send_initial_metadata([("timerd-owner", self.owner or self.address)])
        for request in requests:
            if not request.operations:
                yield pb.PipelineResponse()
                continue
            self.messages.append(request)
            if len(self.messages) <= self.refusals:
                yield pb.PipelineResponse(error={"code": 14, "message": "starting"})
            else:
                rows = len(request.operations[0].cancel_columns.ids)
                yield pb.PipelineResponse(results=[{"columns": {"outcomes": b"\1" * rows}}])

    def Subscribe(self, request, context):
        context.send_initial_metadata([("timerd-owner", self.owner or self.address)])
        drained = self._drained = threading.Event()
        context.add_callback(drained.set)
        yield pb.SubscribeResponse(
            subscription_id=self.address,
            max_in_flight=1,
            ack_timeout=seconds(60),
            heartbeat=seconds(self.heartbeat),
        )
        self.subscribed.release()
        drained.wait(PATIENCE)

    def Drain(self, request, context):
        self._drained.set()
        return pb.DrainResponse()


@pytest.fixture
def nodes():
    nodes = Node(), Node()
    yield nodes
    for node in nodes:
        node.server.stop(0).wait()


def test_a_refused_message_is_resent_unchanged(nodes, connect):
    nodes[0].refusals = 2
    assert connect(nodes[0].address).cancel("k") == "cancelled"
    first, *others = nodes[0].messages
    assert first.request_id
    assert others == [first, first]


def test_a_stream_without_heartbeats_is_replaced(nodes, connect):
    nodes[0].heartbeat = 0.02
    events = connect(nodes[0].address).subscribe("c")
    assert all(nodes[0].subscribed.acquire(timeout=PATIENCE) for _ in range(2))
    events.close()


def test_streams_move_to_the_owner_if_its_address_was_given(nodes, connect):
    other, owner = nodes
    other.owner = owner.address
    both = [other.address, owner.address]
    connect(both).cancel("k")
    assert (len(other.messages), len(owner.messages)) == (0, 1)
    assert connect(both).subscribe("c").id == owner.address
    assert connect(other.address).subscribe("c").id == other.address

    owner.owner = other.address
    assert connect(both).cancel("k") == "cancelled"
