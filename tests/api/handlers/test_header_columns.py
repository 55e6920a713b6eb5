"""Columns with headers for each row."""

import pytest

from timerd.api.wire.options import with_headers
from timerd.model.options import ScheduleOptions, TimerOptions, Webhook


def schedule(calls, shared, **named):
    rows = len(next(iter(named.values())))
    columns = {
        "ids": [f"t{n}" for n in range(rows)],
        "delays_us": [60_000_000] * rows,
        "shared": [shared],
        "headers": [{"name": name, "values": values} for name, values in named.items()],
    }
    return calls.Batch(operations=[{"schedule_columns": columns}]).results[0]


def test_a_rows_value_takes_the_place_of_the_shared_one(calls):
    shared = {"callback": "c", "key": "k", "headers": {"a": "all", "b": "all"}}
    schedule(calls, shared, a=["1", "1", "", "2"], c=["", "", "", "é"])
    items = [item for response in calls.Export() for item in response.items]
    timers = [item.timer.definition for item in items if item.HasField("timer")]
    assert {timer.id: (timer.key, dict(timer.headers)) for timer in timers} == {
        "t0": ("k", {"a": "1", "b": "all"}),
        "t1": ("k", {"a": "1", "b": "all"}),
        "t2": ("k", {"a": "all", "b": "all"}),
        "t3": ("k", {"a": "2", "b": "all", "c": "é"}),
    }


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("a b", "1", "a name that is not"),
        ("A", "1", "differ only in letter case"),
        ("host", "1", "set by timerd itself"),
        ("b", "1\r\nc: 2", "line break"),
        ("b", "é", "not ASCII"),
        ("b", "x" * 8190, "8,193 bytes"),
    ],
)
def test_they_are_checked_like_any_headers(calls, receiver, name, value, cause):
    shared = {"webhook": {"url": receiver.url}, "headers": {"a": "1"}}
    errors = schedule(calls, shared, **{name: ["", value, value]}).columns.errors
    calls.Cancel(id="t0")
    assert {row: cause in error.message for row, error in errors.items()} == {1: True, 2: True}


def test_a_column_needs_a_value_for_each_row(calls):
    assert (
        "1 items for 2 ids"
        in schedule(calls, {"callback": "c"}, a=["1", "2"], b=["1"]).error.message
    )


@pytest.mark.parametrize("field", [{"request_id": "r"}, {"dedupe_for": {"seconds": 90}}])
def test_a_request_id_cannot_be_shared(calls, field):
    errors = schedule(calls, {"callback": "c", **field}, a=["1"]).columns.errors
    assert errors[0].message == f"shared.{min(field)} cannot be shared among rows"


@pytest.mark.parametrize(
    "more", [{}, {"headers": (("a", "1"),)}, {"key": "k"}, {"webhook": Webhook("u", "GET", "o")}]
)
def test_a_timer_is_charged_what_it_will_be_after_a_restart(more):
    shared = ScheduleOptions(TimerOptions("c", **more).interned())
    for options in with_headers(shared, {"b": ["22", "1"], "a": ["é", "333"]}):
        assert options.timer == options.timer.interned()
