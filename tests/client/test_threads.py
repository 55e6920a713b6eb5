"""A fault in one of the client's threads reaches whoever depends on it."""

import threading

import pytest

from tests.client.support import broken, raises_the_fault
from tests.harness import PATIENCE
from timerd_client import Client
from timerd_client.v1 import timers_pb2 as pb


@pytest.mark.parametrize(
    "place",
    [
        "_connection.Connection.follow_owner",
        "_batch.Batch.seal",
        "_batch.Batch.results",
        "_pipeline.pb.PipelineResponse.FromString",
    ],
)
def test_a_fault_fails_the_call_that_waits_and_no_later_one(timers, monkeypatch, place):
    with monkeypatch.context() as patch:
        patch.setattr(f"timerd_client.{place}", broken)
        raises_the_fault(timers.cancel, "k")
    assert timers.cancel("k") == "not_found"


@pytest.mark.parametrize(
    "place",
    ["_subscriber.Subscriber._receive", "_subscriber.Subscriber.tick", "_pipeline.Pipeline.tick"],
)
def test_a_fault_ends_a_loop_and_loses_no_event(timers, direct, monkeypatch, place):
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    with monkeypatch.context() as patch:
        patch.setattr(f"timerd_client.{place}", broken)
        direct.call("Schedule", pb.ScheduleRequest(id="k", callback="c", delay={}))
        raises_the_fault(list, events)
        timers.close()
    assert next(direct.subscribe("c", idle_timeout=PATIENCE)).timer_id == "k"


@pytest.mark.parametrize("name", ["pipeline", "clock", "subscriber"])
def test_a_thread_that_cannot_start_is_tried_again(daemon, namespace, monkeypatch, name):
    start = threading.Thread.start
    with Client(daemon.address, namespace=namespace, timeout=PATIENCE) as timers:
        with monkeypatch.context() as patch:
            patch.setattr(
                threading.Thread,
                "start",
                lambda thread: broken() if thread.name == f"timerd-{name}" else start(thread),
            )
            raises_the_fault(timers.consume, {"c": id})
        timers.schedule("c", after=0, id="k")
        assert next(timers.subscribe("c", idle_timeout=PATIENCE)).timer_id == "k"
