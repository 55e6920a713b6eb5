"""Batch and Pipeline: order, limits, and operations that fail alone."""

import pytest

from tests.harness import seconds
from tests.helpers.grpc_calls import refusal
from timerd_client.v1 import timers_pb2 as pb


def test_a_batch_applies_its_operations_in_order(calls):
    timer = {"id": "k", "callback": "jobs", "delay": seconds(60)}
    results = calls.Batch(
        operations=[
            {"cancel": {"id": "k"}},
            {"schedule": timer},
            {"schedule": timer | {"if_exists": "IF_EXISTS_KEEP"}},
            {"reschedule": {"id": "k", "deadline": {"seconds": 4_000_000_000}}},
            {"ack": {}},
            {"cancel": {"id": "k"}},
        ]
    ).results
    assert results[0].cancel.outcome == pb.CANCEL_OUTCOME_NOT_FOUND
    assert results[2].schedule.outcome == pb.SCHEDULE_OUTCOME_KEPT
    assert results[3].reschedule.deadline.seconds == 4_000_000_000
    assert results[4].HasField("ack")
    assert results[5].cancel.outcome == pb.CANCEL_OUTCOME_CANCELLED


KIB, YEAR = 1024, 365.25 * 86_400


def test_a_bad_row_of_columns_fails_alone(calls):
    columns = {
        "ids": ["a", "x" * 256, "a", "", "odd"],
        "delays_us": [10**8] * 5,
        "shared": [{"callback": "jobs"}, {"callback": "two words"}],
        "shared_indexes": [0, 0, 0, 0, 1],
    }
    result = calls.Batch(operations=[{"schedule_columns": columns}]).results[0].columns
    assert list(result.outcomes) == [1, 0, 0, 1, 0]
    assert {row: error.code for row, error in result.errors.items()} == {1: 3, 2: 6, 4: 3}
    assert {timer.id for timer in calls.listed()} == {"a", f"{result.id_prefix}3"}


@pytest.mark.parametrize(
    "operation",
    [
        {},
        {"schedule_columns": {"ids": ["a"], "delays_us": [1]}},
        {"schedule_columns": {"ids": ["a"], "delays_us": [1, 2], "shared": [{"callback": "c"}]}},
        {"schedule_columns": {"ids": ["a"], "shared": [{"callback": "c"}], "shared_indexes": [1]}},
        {"reschedule_columns": {"ids": ["a"]}},
        {"reschedule": {"id": "a"}},
        {"cancel": {}},
        {"ack": {"receipts": ["r"], "extend": seconds(0)}},
        {"ack": {"receipts": ["r"] * 10_001}},
    ],
)
def test_a_malformed_operation_is_invalid(calls, operation):
    assert calls.Batch(operations=[operation]).results[0].error.code == 3


def test_a_batch_is_taken_up_to_its_limits_and_refused_whole_past_them(calls):
    assert not calls.schedule_many([str(n) for n in range(10_000)], 60).errors
    code, message = refusal(calls.schedule_many, [f"more-{n}" for n in range(10_001)], 60)
    assert (code, "10,000" in message) == ("INVALID_ARGUMENT", True)
    large = [f"large-{n}" for n in range(16)]
    assert "4,194,304" in refusal(calls.schedule_many, large, 60, b"x" * 256 * KIB)[1]
    assert not calls.schedule_many(large, 60, b"x" * 255 * KIB).errors
    assert calls.Stats().timers == 10_016


def test_a_pipeline_goes_on_after_a_message_that_is_refused(calls):
    messages = [{"operations": [{"cancel": {"id": "k"}}] * count} for count in (1, 10_001, 2)]
    answers = calls.stub.Pipeline((pb.PipelineRequest(**one) for one in messages), **calls.options)
    assert [(len(one.results), one.error.code) for one in answers] == [(1, 0), (0, 3), (2, 0)]
