"""Headers that differ for each timer travel in columns, and arrive like any others."""

from itertools import islice

import pytest

from tests.harness import PATIENCE
from timerd_client import InvalidArgument, NewTimer, ScheduleManyError
from timerd_client._batch import Batch
from timerd_client._rows import schedule_row
from timerd_client.v1 import timers_pb2 as pb


def sent(all_headers):
    batch = Batch(bulk=True)
    for headers in all_headers:
        batch.add(schedule_row("c", 1, None, None, None, {"headers": headers}))
    assert len(batch.seal()) <= batch.max_size_bytes
    return pb.PipelineRequest.FromString(batch.seal()).operations[0].schedule_columns


def test_a_name_with_many_values_gets_a_column():
    sent({"x-order": str(n), "x-shop": "a"} for n in range(300))
    columns = sent({"x-order": f"o{n}", "x-shop": "a"} for n in range(3))
    assert [dict(shared.headers) for shared in columns.shared] == [{"x-shop": "a"}]
    assert [(it.name, it.values) for it in columns.headers] == [("x-order", ["o0", "o1", "o2"])]


def test_each_timer_gets_its_own(timers):
    wanted = [{"x-cart": f"c{n}", "Content-Type": f"text/{n}"} for n in range(600)]
    wanted += [{"x-cart": ""}, {"x-cart": "é"}, {}, {"x-cart": "1", "traceparent": "2"}]
    timers.schedule_many(NewTimer("c", after=0, headers=headers) for headers in wanted)
    events = islice(timers.subscribe("c", max_in_flight=1000, idle_timeout=PATIENCE), len(wanted))
    assert [event.headers for event in events] == wanted


def test_a_bad_value_fails_only_its_timer(direct):
    values = ["a", "line\nbreak", "x" * 8190, 7, "\ud800", "b"]
    with pytest.raises(ScheduleManyError) as caught:
        direct.schedule_many(NewTimer("c", after=60, headers={"tracestate": v}) for v in values)
    assert [failure.position for failure in caught.value.failures] == [1, 2, 3, 4]
    for failure in caught.value.failures:
        assert isinstance(failure.error, InvalidArgument)
        assert "headers" in str(failure.error)
