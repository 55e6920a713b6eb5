"""The limits that tests/daemon/test_bad_input.py leaves out, each just below and just above."""

import base64
from contextlib import closing

import pytest

from tests.harness import Daemon, seconds, until
from tests.helpers.grpc_calls import Calls, refusal
from tests.helpers.instrumented import QUICK_BACKGROUND_TASKS, instrumented
from tests.helpers.measurements import metric

KIB = 1024
YEAR_1, YEAR_10000 = -62_135_596_800, 253_402_300_800
LOWERED = 3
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


@pytest.fixture(scope="module")
def small_daemon():
    names = ("SUBSCRIBERS", "LANES", "NAMESPACES")
    constants = QUICK_BACKGROUND_TASKS | {f"timerd.common.limits:{name}": LOWERED for name in names}
    flags = ["--memory", "--manual-clock", "--webhook-allow", "127.0.0.1"]
    with closing(Daemon(None, *flags, command=instrumented(constants))) as daemon:
        yield daemon.start()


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


def test_the_shortest_ack_timeout_is_taken(calls):
    assert calls.subscribe(ack_timeout=seconds(0.01)).opening.ack_timeout == seconds(0.01)
    assert "10 ms" in refusal(calls.subscribe, ack_timeout=seconds(0.009999))[1]


@pytest.mark.parametrize("length", [1_000, 1_001])
def test_a_reason_is_cut_to_1000_characters(calls, length):
    calls.schedule("k")
    events = calls.subscribe()
    failure = {"reason": "é" * length, "retry_after": seconds(3600)}
    calls.Ack(receipts=[events.take(1)[0].receipt], fail=failure)
    assert calls.Get(id="k").timer.last_error == "é" * 1_000


def test_a_page_has_at_most_1000_however_many_are_asked_for(calls):
    ids = [str(n) for n in range(1_001)]
    calls.schedule_many(ids, 3600)
    assert [len(calls.List(page_size=size).timers) for size in (1_000, 1_001)] == [1_000] * 2
    calls.CancelMany(callback="jobs")
    assert [len(calls.History(limit=size).entries) for size in (1_000, 1_001)] == [1_000] * 2


def test_subscribers_are_limited_and_one_that_leaves_makes_room(small_daemon):
    calls = Calls(small_daemon)
    streams = [calls.subscribe().stream for _ in range(LOWERED)]
    assert refusal(calls.subscribe) == ("RESOURCE_EXHAUSTED", "a namespace takes 3 subscribers")
    for stream in streams:
        stream.cancel()
    until(lambda: calls.Stats().subscribers == 0)
    assert calls.subscribe().opening.subscription_id


def test_callbacks_and_origins_are_limited_together_however_they_come_about(small_daemon):
    calls = Calls(small_daemon, "queues")
    calls.schedule("k", 3600, callback="one")
    calls.RegisterCallback(name="two")
    calls.Schedule(**timer(callback="", webhook={"url": URL}))
    ways = [
        lambda: calls.schedule("", 3600, callback="four"),
        lambda: calls.Schedule(**timer(callback="", webhook={"url": "http://127.0.0.1:19/"})),
        lambda: calls.RegisterCallback(name="four"),
        lambda: calls.Pause(callback="four"),
        lambda: calls.subscribe("one", "four"),
    ]
    full = "RESOURCE_EXHAUSTED", "a namespace takes 3 callbacks and webhook origins"
    assert [refusal(way) for way in ways] == [full] * len(ways)
    assert calls.schedule_many(["column"], 3600, callback="four").errors[0].message == full[1]
    assert calls.schedule("more", 3600, callback="one").id == "more"
    calls.RemoveCallback(name="two")
    assert calls.schedule("room", 3600, callback="four").id == "room"


def test_namespaces_are_limited_and_an_empty_one_gives_way_in_time(small_daemon):
    for name in ("default", "queues"):
        Calls(small_daemon, name).GetSecret()
    calls = Calls(small_daemon)
    Calls(small_daemon, "only-looked-at").Stats()
    late = Calls(small_daemon, "late")
    assert refusal(late.Stats) == ("RESOURCE_EXHAUSTED", "a daemon takes 3 namespaces")

    def given_way():
        calls.AdvanceClock(by=seconds(61))
        return metric(small_daemon, "timerd_namespaces") < LOWERED

    until(given_way)
    assert late.schedule("k", 3600).id == "k"
