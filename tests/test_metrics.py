"""What /metrics says of a real daemon."""

import asyncio

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.faults.store_files import change, checkpoint
from tests.harness import seconds, until
from tests.helpers.grpc_calls import Calls
from tests.helpers.instrumented import instrumented
from timerd.store.sqlite.files import TABLES_FILE


def samples(daemon):
    families = text_string_to_metric_families(daemon.http_get("/metrics"))
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_name_the_stuck_callback_among_thousands_in_a_bounded_number_of_series(
    start_daemon,
):
    daemon = start_daemon("--memory", "--manual-clock")
    calls = Calls(daemon)
    assert samples(daemon)["timerd_lateness_seconds_count", "subscriber"] == 0
    timers = [{"callback": f"name-{n}", "delay": seconds(3600)} for n in range(3_000)]
    calls.Batch(operations=[{"schedule": timer} for timer in timers])
    stuck = calls.schedule("stuck", 1, callback="stuck")
    calls.schedule("late", 1)
    calls.AdvanceClock(by=seconds(4))
    calls.schedule("past", -3600)
    calls.subscribe().take(2)
    found = samples(daemon)
    assert len(found) < 600
    oldest = found["timerd_callback_oldest_due_timestamp_seconds", "stuck", "default"]
    assert oldest == pytest.approx(stuck.deadline.ToMicroseconds() / 1e6, abs=1e-3)
    assert found["timerd_lateness_seconds_sum", "subscriber"] == 3
    assert found["timerd_lateness_seconds_bucket", "subscriber", "0.0001"] == 1


def test_a_callback_that_waits_for_the_store_is_told_from_one_that_has_no_subscriber(start_daemon):
    daemon = start_daemon("--manual-clock", "--clock-start", "2030-01-01T00:00:00Z")
    calls, names = Calls(daemon), ("damaged", "unheard", "sound")
    for name in names:
        calls.schedule(name, 3600, callback=name)
    daemon.stop()
    asyncio.run(checkpoint(daemon.data))
    damage = "UPDATE timerd_timers SET content = x'00' WHERE id = 'damaged'"
    change(daemon.data / TABLES_FILE, damage)
    daemon.command = instrumented(
        {
            "timerd.store.sqlite.verify:SMALL_BYTES": 0,
            "timerd.runtime.checkpointer:RESIDENT_BYTES": 0,
        }
    )
    daemon.start()
    events = calls.subscribe("damaged", "sound")
    calls.advance(3600)
    assert events.take(1)[0].timer_id == "sound"
    until(lambda: samples(daemon)["timerd_callback_stalled", "damaged", "default"])
    found = samples(daemon)
    assert [found["timerd_callback_stalled", name, "default"] for name in names] == [1, 0, 0]
    overdue = {key[1] for key in found if key[0] == "timerd_callback_oldest_due_timestamp_seconds"}
    assert overdue == {"damaged", "unheard"}
