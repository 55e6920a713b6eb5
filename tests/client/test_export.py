"""`export` and `import_items`."""

from datetime import timedelta

from tests.harness import PATIENCE
from timerd_client import NewTimer
from timerd_client.v1 import timers_pb2 as pb

HOUR = timedelta(hours=1)
SECRET = "whsec_" + "A" * 32


def test_an_export_imports_once(timers, daemon, connect, namespace):
    timers.schedule_many(NewTimer("c", after=HOUR, id=str(n)) for n in range(1100))
    items = [item for item in timers.export() if item.HasField("timer")]
    huge = pb.Item(timer={"definition": {"payload": bytes(5_000_000)}})
    copy = connect(daemon.address, namespace=f"{namespace}-copy")
    first = copy.import_items([*items, huge, pb.Item()])
    assert (first.imported, list(first.errors)) == (1100, [1100, 1101])
    assert copy.import_items(items) == (0, 1100, {})


def test_an_export_restores_callbacks_series_and_dead_letters(timers, daemon, connect, namespace):
    timers.register_callback("hook", "http://127.0.0.1:9/", secret=SECRET, concurrency=3)
    timers.schedule("c", after=0, id="dead", payload="text")
    next(timers.subscribe("c", idle_timeout=PATIENCE)).fail("no stock", permanent=True)
    timers.schedule("c", cron="0 9 1 1 *", timezone="Europe/Berlin", id="yearly")
    timers.pause("yearly")

    copy = connect(daemon.address, namespace=f"{namespace}-copy")
    assert copy.import_items(list(timers.export())).errors == {}
    assert copy.get("yearly") == timers.get("yearly")
    assert list(copy.list_dead_letters()) == list(timers.list_dead_letters()) != []
    assert {callback.name: callback.concurrency for callback in copy.list_callbacks()}["hook"] == 3
    assert copy.secret("hook").current == SECRET
