"""Failures and large payloads that must not take a daemon past --max-memory, or stop it.

Each case is given a daemon and the share of its full size to run at, and raises if it goes wrong.
"""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.harness import seconds, until
from tests.helpers.grpc_calls import Calls
from tests.helpers.measurements import disk_bytes, peak_bytes
from timerd.common.units import KIB, MIB

HOUR = 3600


def _schedule(calls, count, size, delay=0):
    rows = min(5_000, 3 * MIB // (size + 50))
    for start in range(0, count, rows):
        ids = [f"t{n}" for n in range(start, min(start + rows, count))]
        assert not calls.schedule_many(ids, delay, b"x" * size).errors


def _answer(calls, count, in_flight=4_000, **action):
    """Answers this many events, each delivery as it comes."""
    calls.options["timeout"] += count / 1_000  # it covers the whole stream
    stream = calls.Subscribe(callbacks=["jobs"], max_in_flight=in_flight)
    for response in stream:
        if receipts := [event.receipt for event in response.events]:
            calls.Ack(receipts=receipts, **action)
            if (count := count - len(receipts)) <= 0:
                break
    stream.cancel()


def _restart(daemon):
    """Returns the peak before it, and calls for after."""
    return peak_bytes(daemon), Calls(daemon.restart())


def large_dead_letters_are_retried(daemon, share):
    calls, count = Calls(daemon), int(5_400 * share)
    _schedule(calls, count, 256 * KIB)
    _answer(calls, count, fail={"permanent": True})
    assert calls.RetryDeadLetters(filter={"all": True}).retried == count
    _answer(calls, count, again={"delay": seconds(HOUR)})
    peak, calls = _restart(daemon)
    assert (calls.Stats().timers, calls.Stats().dead_letters) == (count, 0)
    return peak


def each_event_fails_once(daemon, share):
    calls, count = Calls(daemon), int(700_000 * share)
    _schedule(calls, count, 100)
    _answer(calls, count, fail={"reason": "e" * 1_000, "retry_after": seconds(HOUR)})
    peak, calls = _restart(daemon)
    assert calls.Stats().timers == count
    assert calls.Get(id="t0").timer.last_error == "e" * 1_000
    return peak


def series_that_catch_up_fail(daemon, share):
    calls, count = Calls(daemon), int(10_000 * share)
    series = {"every": seconds(1), "catch_up": True, "payload": b"x" * 100 * KIB}
    for n in range(10):
        calls.schedule(f"s{n}", -count // 10 * 2, max_concurrent=100, **series)
    _answer(calls, count, fail={"permanent": True})
    peak, calls = _restart(daemon)
    assert calls.Stats().dead_letters >= count
    return peak


def large_webhooks_get_no_reply(daemon, share):
    calls, count = Calls(daemon), int(3_000 * share)
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(50)]
        for n in range(count):
            url = f"http://127.0.0.1:{servers[n % 50].getsockname()[1]}/"
            calls.schedule_to(url, payload=b"x" * 200 * KIB)
        peak, calls = _restart(daemon)
        until(lambda: calls.Stats().in_flight >= 25)
        assert calls.Stats().timers == count
    return peak


def writers_replace_large_payloads(daemon, share):
    sizes = []

    def write(writer):
        calls, ids = Calls(daemon), [f"w{writer}-{n}" for n in range(100)]
        shared = [{"callback": "jobs", "if_exists": "IF_EXISTS_REPLACE"}]
        columns = {"ids": ids, "delays_us": [HOUR * 10**6] * 100, "shared": shared}
        columns["payloads"] = [b"x" * 20_000] * 100
        for _ in range(int(400 * share)):
            [result] = calls.Batch(operations=[{"schedule_columns": columns}]).results
            assert list(result.columns.errors) == []
            sizes.append(disk_bytes(daemon.data))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert max(sizes) < 250 * MIB, max(sizes)
    return peak_bytes(daemon)


CASES = [
    large_dead_letters_are_retried,
    each_event_fails_once,
    series_that_catch_up_fail,
    large_webhooks_get_no_reply,
    writers_replace_large_payloads,
]
