"""What a page asks of the daemon does not grow with the number of timers on disk."""

import json
from contextlib import closing
from pathlib import Path

from tests.api.console.gateway import Gateway
from tests.api.console.timers import make_dead
from tests.harness import until
from tests.helpers.grpc_calls import Calls
from tests.helpers.http_calls import Api
from tests.helpers.instrumented import TINY_WINDOW, instrumented
from tests.helpers.measurements import metric

QUICK = {"timerd.core.queries:_QUICK_TIMERS": 500, "timerd.core.queries:_QUICK_ROWS": 100}
SIZES = {"few": 1_000, "many": 10_000}
ROUTES = [
    "overview?",
    "timers?",
    "timers?prefix=late-",
    "timers?callback=jobs",
    "timers?state=TIMER_STATE_DUE",
    "timers?state=TIMER_STATE_WAITING",
    "timers?state=TIMER_STATE_PAUSED",
    "timers?labels=user=42",
    "timer?id=late-1",
    "timer?id=gone",
    "callbacks?",
    "dead-letters?",
    "history?",
    "namespaces?",
]


def test_no_page_reads_more_for_ten_times_the_timers(page, start_daemon, tmp_path):
    steps, (python, *command) = tmp_path / "steps", instrumented(TINY_WINDOW | QUICK)
    counting = [python, Path(__file__).with_name("counting.py"), steps, *command]
    daemon = start_daemon("--manual-clock", command=counting)
    for name, size in SIZES.items():
        make_dead(Api(daemon, name), "gone")
        for prefix, delay in ("late", 60), ("far", 86_400):
            Calls(daemon, name).schedule_many([f"{prefix}-{n}" for n in range(size)], delay)
    until(lambda: metric(daemon, "timerd_memory_used_bytes") < 100_000)
    Api(daemon, "few")("AdvanceClock", by="120s")

    with closing(Gateway(daemon)) as gateway:
        page.open(gateway, "cluster?namespace=many")
        for route in ROUTES:
            page.go(f"{route}&namespace=many")
            page.loaded()
        page.browser.get("about:blank")

    page.open(daemon, "callbacks?namespace=many")
    page.says("td .warn", "+")
    page.click("Count all")
    page.says("dialog", "has a backlog of about 10,000 events.")
    page.browser.get("about:blank")

    def cost(namespace, rpc, body):
        before = steps.stat().st_size
        Api(daemon, namespace).post(rpc, body)
        return steps.stat().st_size - before

    def grows(rpc, body):
        few, many = (min(cost(name, rpc, body) for _ in range(2)) for name in SIZES)
        return many > 2 * few + 10

    calls = {(rpc, json.dumps(body)) for rpc, body in gateway.calls}
    assert [call for call in calls if grows(*call)] == []
    assert grows("ListCallbacks", {})  # which counts the whole backlog, and so shows up here
