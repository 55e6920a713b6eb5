"""What /metrics says of a real daemon."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import seconds
from tests.helpers.grpc_calls import Calls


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
    assert len(found) < 500
    oldest = found["timerd_callback_oldest_due_timestamp_seconds", "stuck", "default"]
    assert oldest == pytest.approx(stuck.deadline.ToMicroseconds() / 1e6, abs=1e-3)
    assert found["timerd_lateness_seconds_sum", "subscriber"] == 3
    assert found["timerd_lateness_seconds_bucket", "subscriber", "0.0001"] == 1
