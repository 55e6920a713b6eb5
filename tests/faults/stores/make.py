"""Makes the store that stands for the current format, and notes what a daemon finds in it.

Run `python -m tests.faults.stores.make` once for each new format. Never make one again that has
been released.
"""

import asyncio
import base64
import json
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from tests.faults.store_files import FOLDER, checkpoint
from tests.harness import Daemon, seconds
from tests.helpers.grpc_calls import Calls
from timerd.model.records import FORMAT
from timerd.store.sqlite.files import NAMES

NAMESPACES = ("default", "billing")
MADE, OPENED = "2030-01-01T00:00:00Z", "2030-01-01T00:01:10Z"
URL = "http://127.0.0.1:9/hook?key=value"  # its timers never fall due
DAY = 86_400


def flags(start):
    return ["--manual-clock", "--clock-start", start, "--webhook-allow", "127.0.0.1"]


def secret(name):
    return "whsec_" + base64.b64encode(f"only for tests: {name:16}".encode()).decode()


def remembered_calls(calls):
    """Each gives its first answer when it is made again."""
    many = [{"schedule": {"callback": "jobs", "delay": seconds(DAY)}}] * 12
    return [
        calls.schedule("", DAY, request_id="made-up-id"),
        calls.Cancel(id="cancelled", request_id="cancel"),
        calls.Batch(operations=many, request_id="long-answer"),
    ]


def contents(calls):
    items = [MessageToDict(item) for response in calls.Export() for item in response.items]
    return sorted(items, key=lambda item: json.dumps(item, sort_keys=True))


def _one_shot_timers(calls):
    calls.schedule("plain", DAY, payload=bytes(range(256)), headers={"trace": "é"})
    calls.schedule("Größe ☃", DAY, max_lateness=seconds(5), retry={"max_attempts": -1})
    calls.schedule("debounced", DAY, if_exists="IF_EXISTS_REPLACE", max_wait=seconds(2 * DAY))
    calls.Schedule(id="hook", webhook={"url": URL, "method": "PUT"}, delay=seconds(DAY))
    calls.schedule_many(["moved", "paused", "cancelled"], DAY)
    calls.Reschedule(id="moved", delay=seconds(2 * DAY))
    calls.Pause(id="paused")
    calls.schedule("once", DAY, request_id="lasting", dedupe_for=seconds(DAY))


def _failures(calls):
    for name in ("retrying", "dead", "revived", "acked"):
        calls.schedule(name, callback="failing", labels={"user": name})
    events = calls.subscribe("failing")
    retrying, dead, revived, acked = events.take(4)
    calls.Pause(callback="failing")
    calls.Ack(receipts=[retrying.receipt], fail={"reason": "busy", "retry_after": seconds(600)})
    calls.Ack(receipts=[dead.receipt, revived.receipt], fail={"reason": "no", "permanent": True})
    calls.Ack(receipts=[acked.receipt])
    calls.Purge(id="acked")
    calls.schedule("revived", DAY)
    calls.RetryDeadLetters(filter={"event_ids": [revived.id]})


def _callbacks(calls):
    calls.RotateSecret(secret=secret("namespace"), overlap=seconds(0))
    settings = {"timeout": seconds(3), "retry": {"max_attempts": 3}, "concurrency": 2, "rate": 0.5}
    calls.RegisterCallback(
        name="shop", webhook={"url": URL}, headers={"x-key": "k"}, secret=secret("old"), **settings
    )
    calls.RotateSecret(callback="shop", secret=secret("new"))
    calls.schedule("registered", DAY, callback="shop")


def _series(calls):
    rules = {
        "every": {"every": seconds(30), "jitter": seconds(1), "max_runs": 100},
        "gap": {"gap": seconds(50), "until": {"seconds": 2_000_000_000}},
        "cron": {"cron": "* * * * *", "timezone": "Europe/Berlin"},
        "catch-up": {"every": seconds(20), "catch_up": True, "max_concurrent": 3},
    }
    for name, rule in rules.items():
        calls.Schedule(id=name, callback="runs", payload=name.encode(), **rule)
    calls.Schedule(id="paused", callback="runs", cron="@daily")
    calls.Pause(id="paused")
    calls.AdvanceClock(by=seconds(65))
    events = calls.subscribe("runs")
    receipts = [event.receipt for event in events.take(6)]
    calls.Drain(subscription_id=events.opening.subscription_id)
    calls.Ack(receipts=receipts[:1], fail={"reason": "no", "permanent": True})
    calls.Ack(receipts=receipts[1:], fail={"reason": "busy", "retry_after": seconds(10)})


def _owners(calls):
    rule = {"rrule": "FREQ=MONTHLY;BYDAY=2TU", "timezone": "Europe/Berlin", "offset": seconds(-900)}
    over = {"every": seconds(60), "until": {"seconds": 1_000_000_000}}
    rows = [{"id": "declared", "key": "k", **rule}, {"id": "over", **over}]
    calls.Apply(owner="shop", version=7, timers=[{"callback": "jobs", **row} for row in rows])


def fill(daemon):
    """Has it write records of every kind."""
    _series(Calls(daemon, "billing"))
    for part in (_one_shot_timers, _failures, _callbacks, _owners):
        part(Calls(daemon))
    return list(map(MessageToDict, remembered_calls(Calls(daemon))))


def make(data):
    with closing(Daemon(data, *flags(MADE))) as daemon:
        found = {"answers": fill(daemon.start())}
        assert daemon.stop() == 0
    asyncio.run(checkpoint(data))
    with closing(Daemon(data, "--paused", *flags(OPENED))) as daemon:
        calls = Calls(daemon.start())
        calls.schedule("in-the-tail", DAY, payload=b"not checkpointed")
        calls.Reschedule(id="moved", delay=seconds(3 * DAY))
        calls.Cancel(id="debounced")
        Calls(daemon, "billing").Pause(id="cron")
        found["items"] = {name: contents(Calls(daemon, name)) for name in NAMESPACES}
        assert daemon.stop() == 0
    store = FOLDER / f"format-{FORMAT}"
    store.mkdir()
    store.with_suffix(".json").write_text(json.dumps(found, indent=1, sort_keys=True) + "\n")
    for name in NAMES:
        shutil.copyfile(data / name, store / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder))
