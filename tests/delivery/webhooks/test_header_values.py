"""A header's value arrives as it was given, or is refused."""

import pytest

from tests.harness import seconds
from tests.helpers.grpc_calls import assert_refused
from timerd_client.v1 import timers_pb2 as pb

NAMED = {"x-name": "Zoë"}


@pytest.mark.parametrize(
    ("value", "cause"),
    [("Zoë", "ASCII"), ("予約", "ASCII"), ("a\u00a0", "ASCII"), (" a", "space"), ("a\t", "space")],
)
def test_what_http_would_change_is_refused_for_a_webhook(timers, receiver, value, cause):
    headers = {"x-name": value}
    timers.register("hook", receiver.url)
    messages = [
        assert_refused("INVALID_ARGUMENT", timers.register, "new", receiver.url, headers=headers)
    ]
    for target in ({"webhook": {"url": receiver.url}}, {"callback": "hook"}):
        shared = {**target, "headers": headers}
        timer = {**shared, "id": "k", "delay": seconds(0)}
        messages.append(assert_refused("INVALID_ARGUMENT", timers.Schedule, **timer))
        columns = {"ids": ["k"], "delays_us": [0], "shared": [shared]}
        (result,) = timers.Batch(operations=[{"schedule_columns": columns}]).results
        messages.append(result.columns.errors[0].message)
        messages.append(timers.Import(items=[{"timer": {"definition": timer}}]).errors[0].message)
    assert all("x-name" in message and cause in message for message in messages)
    assert timers.advance(1) == 0


def test_all_other_values_arrive_intact(timers, receiver):
    headers = {"x-all": "".join(map(chr, range(33, 127))), "x-inner": "a \t b", "x-empty": ""}
    timers.schedule_to(receiver.url, headers=headers)
    arrived = receiver.next().headers
    assert {name: arrived[name] for name in headers} == headers


def test_a_subscriber_gets_any_text(timers):
    headers = {"x-name": " Zoë "}
    timers.schedule_to("jobs", headers=headers)
    stream = timers.Subscribe(callbacks=["jobs"])
    event = next(event for message in stream for event in message.events)
    stream.cancel()
    assert dict(event.headers) == headers


def test_what_was_exported_with_such_values_is_imported_and_sent(timers, receiver):
    timers.schedule_to("hook", "once", delay=5, headers=NAMED)
    timers.Schedule(id="series", callback="hook", every=seconds(5), max_runs=1, headers=NAMED)
    items = [item for message in timers.Export() for item in message.items]
    timers.CancelMany(callback="hook")
    definition = {"name": "hook", "webhook": {"url": receiver.url}, "headers": {"x-own": "Zoë"}}
    callback = pb.Item(callback={"definition": definition, "registered": True})
    assert not timers.Import(items=[callback, *items]).errors
    timers.advance(5)
    for request in receiver.take(2):
        values = [request.headers[name].encode("latin-1").decode() for name in ("x-name", "x-own")]
        assert values == ["Zoë", "Zoë"]
