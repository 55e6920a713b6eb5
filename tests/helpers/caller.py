"""Raw stubs with their metadata, and the few steps that most webhook tests take."""

import urllib.request

import grpc
import pytest

from tests.harness import PATIENCE, seconds, until
from timerd_client.v1 import timers_pb2 as pb


class Caller:
    """`caller.Get(id="a")` makes the request message and the call."""

    def __init__(self, stub, namespace="default", token=None):
        self.stub = stub
        self.metadata = [("timerd-namespace", namespace)]
        if token is not None:
            self.metadata.append(("authorization", f"Bearer {token}"))

    def __getattr__(self, rpc):
        def call(**fields):
            request = getattr(pb, f"{rpc}Request")(**fields)
            argument = iter([request]) if rpc == "Pipeline" else request
            return getattr(self.stub, rpc)(argument, metadata=self.metadata, timeout=PATIENCE)

        return call

    def schedule(self, target, id="", after=0, **fields):
        return self.Schedule(id=id, delay=seconds(after), **_aim(target), **fields)

    def schedule_many(self, target, count, prefix="t", after=0, **fields):
        shared = pb.ScheduleRequest(**_aim(target), **fields)
        ids = [f"{prefix}{n}" for n in range(count)]
        columns = pb.Columns(ids=ids, delays_us=[after * 1_000_000] * count, shared=[shared])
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
        """Waits until no attempt is out."""
        until(lambda: self.Stats().in_flight == 0)


def _aim(target):
    return {"webhook": pb.Webhook(url=target)} if "://" in target else {"callback": target}


def fetch(daemon, path, token=None, body=None, headers=None):
    headers = {**(headers or {}), **({"Authorization": f"Bearer {token}"} if token else {})}
    request = urllib.request.Request(f"http://{daemon.http_address}{path}", body, headers)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=PATIENCE) as response:
        return response.read().decode()


def refusal(code, call, *args, **fields):
    """The message of a call that must fail with this status code."""
    with pytest.raises(grpc.RpcError) as failed:
        call(*args, **fields)
    assert failed.value.code().name == code, failed.value
    return failed.value.details()
