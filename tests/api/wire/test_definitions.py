"""A timer's definition is validated, and an error names the field."""

import pytest

from tests.harness import seconds
from tests.helpers.grpc_calls import refusal

KIB, YEAR = 1024, 365.25 * 86_400
GOOD = {"callback": "jobs", "delay": seconds(60)}
BAD = {
    "no target": ({"callback": ""}, "callback or webhook"),
    "two targets": ({"webhook": {"url": "http://127.0.0.1:9/"}}, "exactly one target"),
    "no time": ({"delay": None}, "delay or deadline is required"),
    "two times": ({"deadline": {"seconds": 1}}, "delay or deadline, not both"),
    "payload": (
        {"payload": b"x" * (256 * KIB + 1)},
        "payload has 262,145 bytes; the limit is 262,144",
    ),
    "id": ({"id": "é" * 128}, "id has 256 bytes; the limit is 255"),
    "long name": ({"callback": "c" * 129}, "callback must be 1 to 128"),
    "odd name": ({"callback": "two words"}, "callback must be"),
    "url as name": ({"callback": "http://127.0.0.1:9/secret"}, "webhook.url"),
    "url": ({"callback": "", "webhook": {"url": "ftp://127.0.0.1/"}}, "webhook.url"),
    "method": (
        {"callback": "", "webhook": {"url": "http://127.0.0.1:9/", "method": "X"}},
        "method",
    ),
    "year 9999": ({"delay": None, "deadline": {"seconds": 253_402_214_400}}, "100 years"),
    "long delay": ({"delay": {"seconds": int(100 * YEAR) + 1}}, "100 years"),
    "huge delay": ({"delay": {"seconds": 2**63 - 1}}, "100 years"),
    "huge negative delay": ({"delay": {"seconds": -(2**63)}}, "year 1"),
    "headers": ({"headers": {"a": "x" * 8 * KIB}}, "headers has 8,193 bytes; the limit is 8,192"),
    "header break": ({"headers": {"a": "1\r\nb: 2"}}, "headers['a']"),
    "request_id": ({"request_id": "r" * 129}, "request_id has 129 bytes"),
    "if_exists": ({"if_exists": 9}, "if_exists"),
    "retry": ({"retry": {"max_attempts": -2}}, "retry.max_attempts"),
    "max_wait": ({"max_wait": seconds(-1)}, "max_wait must be from 1 ms"),
    "jitter alone": ({"jitter": seconds(1)}, "jitter is for a series"),
}
JUST_WITHIN = {
    "payload": b"x" * 256 * KIB,
    "id": "é" * 127 + "x",
    "callback": "c" * 128,
    "delay": {"seconds": int(100 * YEAR)},
    "headers": {"a": "x" * (8 * KIB - 1)},
    "request_id": "r" * 128,
}


@pytest.mark.parametrize(("fields", "words"), BAD.values(), ids=BAD)
def test_a_bad_timer_is_refused_by_field_and_in_a_batch_fails_alone(calls, fields, words):
    code, message = refusal(calls.Schedule, **GOOD | fields)
    assert code == "INVALID_ARGUMENT"
    assert words in message
    results = calls.Batch(
        operations=[{"schedule": one} for one in (GOOD, GOOD | fields, GOOD)]
    ).results
    assert [result.WhichOneof("kind") for result in results] == ["schedule", "error", "schedule"]
    assert results[1].error.message == message
    assert calls.Stats().timers == 2


def test_a_timer_at_every_limit_is_taken(calls):
    timer = calls.Get(id=calls.Schedule(**JUST_WITHIN).id).timer
    assert (timer.payload, timer.callback) == (JUST_WITHIN["payload"], JUST_WITHIN["callback"])


def test_a_bad_replacement_leaves_the_stored_timer_and_a_near_one_still_fires(calls):
    calls.schedule("k", 0.05, payload=b"first")
    far = BAD["year 9999"][0] | {"id": "k", "if_exists": "IF_EXISTS_REPLACE"}
    assert refusal(calls.Schedule, **GOOD | far)[0] == "INVALID_ARGUMENT"
    assert calls.subscribe().take(1)[0].payload == b"first"


def test_a_payload_larger_than_a_batch_is_still_named(calls):
    assert "payload has 5,242,880" in refusal(calls.Schedule, **GOOD, payload=b"x" * 5 * KIB**2)[1]


def test_a_taken_id_names_the_other_choices(calls):
    calls.schedule("k", 60)
    code, message = refusal(calls.schedule, "k", 60)
    assert (code, "REPLACE" in message, "KEEP" in message) == ("ALREADY_EXISTS", True, True)
