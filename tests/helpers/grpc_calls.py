"""Short ways to call a daemon with raw stubs."""

import grpc
import pytest

from tests.harness import PATIENCE, seconds, until
from timerd_client.v1 import timers_pb2 as pb


class Calls:
    """Calls RPCs in one namespace: `calls.Get(id="k")` builds the request and sends it.

    `server` is a Daemon or a stub. With `wait`, calls wait for the connection to be ready.
    """

    def __init__(self, server, namespace="default", token=None, wait=True):
        self.stub = server.stub() if hasattr(server, "stub") else server
        metadata = [("timerd-namespace", namespace)]
        if token is not None:
            metadata.append(("authorization", f"Bearer {token}"))
        self.options = {"metadata": metadata, "timeout": 3 * PATIENCE}
        self._wait = wait

    def __getattr__(self, rpc):
        request_type, method = getattr(pb, f"{rpc}Request"), getattr(self.stub, rpc)

        def call(**fields):
            request = request_type(**fields)
            argument = iter([request]) if rpc == "Pipeline" else request
            return method(argument, wait_for_ready=self._wait, **self.options)

        return call

    def schedule(self, timer_id, delay=0, callback="jobs", **fields):
        return self.Schedule(id=timer_id, delay=seconds(delay), callback=callback, **fields)

    def schedule_many(self, ids, delay=0, payload=b"", callback="jobs"):
        columns = pb.Columns(ids=ids, shared=[{"callback": callback}])
        columns.delays_us.extend([round(delay * 1e6)] * len(ids))
        columns.payloads.extend([payload] * len(ids))
        return self.Batch(operations=[{"schedule_columns": columns}]).results[0].columns

    def schedule_to(self, target, id="", delay=0, **fields):
        """Schedules a timer for `target`, which is a callback's name or a webhook's URL."""
        return self.Schedule(id=id, delay=seconds(delay), **_target_fields(target), **fields)

    def schedule_many_to(self, target, count, prefix="t", delay=0, **fields):
        shared = pb.ScheduleRequest(**_target_fields(target), **fields)
        ids = [f"{prefix}{n}" for n in range(count)]
        columns = pb.Columns(ids=ids, delays_us=[delay * 1_000_000] * count, shared=[shared])
        (result,) = self.Batch(operations=[pb.Operation(schedule_columns=columns)]).results
        assert list(result.columns.outcomes) == [pb.SCHEDULE_OUTCOME_CREATED] * count

    def register(self, name, url, **fields):
        return self.RegisterCallback(name=name, webhook=pb.Webhook(url=url), **fields).callback

    def advance(self, by):
        """Moves the manual clock, and returns the number of attempts sent so far."""
        self.AdvanceClock(by=seconds(by))
        return self.Stats().sent

    def wait_for(self, **outcomes):
        """Waits until the namespace has seen this many of each outcome."""
        until(lambda: all(self.Stats().outcomes[name] >= n for name, n in outcomes.items()))

    def settle(self):
        """Waits until no attempt is in flight."""
        until(lambda: self.Stats().in_flight == 0)

    def subscribe(self, *callbacks, **fields):
        return Events(self.Subscribe(callbacks=callbacks or ["jobs"], **fields))

    def listed(self, **fields):
        timers, token = [], ""
        while True:
            page = self.List(page_token=token, **fields)
            timers += page.timers
            if not (token := page.next_page_token):
                return timers


class Events:
    """Reads the events of a Subscribe stream one by one."""

    def __init__(self, stream):
        self.stream = stream
        self.opening = next(stream)
        self._events = (event for response in stream for event in response.events)

    def __iter__(self):
        return self._events

    def take(self, count):
        return [next(self._events) for _ in range(count)]


def refusal(call, *arguments, **fields):
    """The status code's name and the message of a call that must fail."""
    with pytest.raises(grpc.RpcError) as error:
        call(*arguments, **fields)
    return error.value.code().name, error.value.details()


def assert_refused(code, call, *arguments, **fields):
    """Checks that a call fails with this status code, and returns the message."""
    found, message = refusal(call, *arguments, **fields)
    assert found == code, message
    return message


def _target_fields(target):
    return {"webhook": pb.Webhook(url=target)} if "://" in target else {"callback": target}
