"""Each field of a request, just within its limit and just past it."""

import base64

import pytest

from tests.harness import seconds
from tests.helpers.grpc_calls import refusal

KIB = 1024
YEAR_1, YEAR_10000 = -62_135_596_800, 253_402_300_800
URL = "http://127.0.0.1:9/"  # its timers never fall due


def timer(**fields):
    return {"callback": "jobs", "delay": seconds(10**8)} | fields


def hook(**fields):
    return {"name": "hook", "webhook": {"url": URL}} | fields


def secret(size):
    return {"secret": "whsec_" + base64.b64encode(bytes(size)).decode()}


def imported(count, size=0):
    item = {"timer": {"definition": timer(id="k", payload=bytes(size))}}
    return {"items": [item] * count, "validate_only": True}


def again(size, count=1):
    return {"receipts": ["r"] * count, "again": {"delay": seconds(1), "payload": bytes(size)}}


# The call, its fields for a value, the last value taken, the first refused, words of the refusal.
EDGES = {
    "url": (
        "Schedule",
        lambda n: timer(callback="", webhook={"url": URL.ljust(n, "x")}),
        2048,
        2049,
        "2,048",
    ),
    "earliest deadline": (
        "Schedule",
        lambda s: timer(delay=None, deadline={"seconds": s}),
        YEAR_1,
        YEAR_1 - 1,
        "year 1",
    ),
    "until": (
        "Schedule",
        lambda s: timer(cron="@daily", until={"seconds": s}),
        YEAR_10000 - 1,
        YEAR_10000,
        "9999",
    ),
    "every": ("Schedule", lambda s: timer(every=seconds(s)), 0.01, 0.009999, "10 ms"),
    "gap": ("Schedule", lambda s: timer(gap=seconds(s)), 0.01, 0.009999, "10 ms"),
    "max_concurrent": (
        "Schedule",
        lambda n: timer(cron="@daily", max_concurrent=n),
        1_000,
        1_001,
        "1,000",
    ),
    "min_backoff": (
        "Schedule",
        lambda s: timer(retry={"min_backoff": seconds(s)}),
        0.001,
        0.000999,
        "1 ms",
    ),
    "max_lateness": ("Schedule", lambda s: timer(max_lateness=seconds(s)), 0.001, 0.000999, "1 ms"),
    "receipts": ("Ack", lambda n: {"receipts": ["r"] * n}, 10_000, 10_001, "10,000"),
    "extend": ("Ack", lambda s: {"extend": seconds(s)}, 0.01, 0.009999, "10 ms"),
    "again.payload": ("Ack", again, 256 * KIB, 256 * KIB + 1, "262,144"),
    "again.payload in all": ("Ack", lambda n: again(256 * KIB, n), 16, 17, "4,194,304"),
    "preview": ("Preview", lambda n: {"cron": "@daily", "count": n}, 1_000, 1_001, "1,000"),
    "timeout": ("RegisterCallback", lambda s: hook(timeout=seconds(s)), 3600, 3600.001, "3600 s"),
    "fastest rate": ("RegisterCallback", lambda n: hook(rate=n), 1e6, 1e6 + 1, "1,000,000"),
    "slowest rate": ("RegisterCallback", lambda n: hook(rate=n), 1e-5, 9e-6, "0.00001"),
    "shortest secret": ("RotateSecret", secret, 24, 23, "24 to 64"),
    "longest secret": ("RotateSecret", secret, 64, 65, "24 to 64"),
    "event_ids": (
        "ListDeadLetters",
        lambda n: {"filter": {"event_ids": ["e"] * n}},
        10_000,
        10_001,
        "10,000",
    ),
    "imported items": ("Import", imported, 10_000, 10_001, "10,000"),
    "imported bytes": ("Import", lambda n: imported(16, n), 255 * KIB, 256 * KIB, "4,194,304"),
}


@pytest.mark.parametrize(("rpc", "fields", "within", "past", "words"), EDGES.values(), ids=EDGES)
def test_a_value_is_taken_at_its_limit_and_refused_past_it(calls, rpc, fields, within, past, words):
    assert not getattr(getattr(calls, rpc)(**fields(within)), "errors", None)
    code, message = refusal(getattr(calls, rpc), **fields(past))
    assert code == "INVALID_ARGUMENT"
    assert words in message


@pytest.mark.parametrize(
    "fields",
    [
        {"headers": {"%" * 8_000: "\n"}},
        {"cron": "é" * 50_000},
        {"cron": "é" * 200 + " * * * *"},
        {"cron": "0 6 " + "31," * 20_000 + "31 11 *"},
        {"cron": "@daily", "timezone": "é" * 50_000},
        {"callback": "", "webhook": {"url": URL, "method": "é" * 50_000}},
    ],
)
def test_a_refusal_that_quotes_long_input_still_fits_in_what_grpc_lets_a_status_have(calls, fields):
    assert refusal(calls.Schedule, **timer(**fields))[0] == "INVALID_ARGUMENT"
