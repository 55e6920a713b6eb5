"""Short ways to call a daemon with raw stubs."""

import grpc
import pytest

from tests.harness import PATIENCE, seconds
from timerd_client.v1 import timers_pb2 as pb


class Calls:
    """`calls.Schedule(id="k", ...)` makes the request too, in one namespace."""

    def __init__(self, daemon, namespace="default"):
        self.stub = daemon.stub()
        self.options = {"metadata": [("timerd-namespace", namespace)], "timeout": 3 * PATIENCE}

    def __getattr__(self, name):
        request_type, method = getattr(pb, f"{name}Request"), getattr(self.stub, name)
        return lambda **fields: method(request_type(**fields), wait_for_ready=True, **self.options)

    def schedule(self, timer_id, delay=0, callback="jobs", **fields):
        return self.Schedule(id=timer_id, delay=seconds(delay), callback=callback, **fields)

    def schedule_many(self, ids, delay=0, payload=b"", callback="jobs"):
        columns = pb.Columns(ids=ids, shared=[{"callback": callback}])
        columns.delays_us.extend([round(delay * 1e6)] * len(ids))
        columns.payloads.extend([payload] * len(ids))
        return self.Batch(operations=[{"schedule_columns": columns}]).results[0].columns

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
    def __init__(self, stream):
        self.stream = stream
        self.opening = next(stream)
        self._events = (event for response in stream for event in response.events)

    def __iter__(self):
        return self._events

    def take(self, count):
        return [next(self._events) for _ in range(count)]


def refusal(call, *arguments, **fields):
    with pytest.raises(grpc.RpcError) as error:
        call(*arguments, **fields)
    return error.value.code().name, error.value.details()
