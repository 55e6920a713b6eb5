"""A tiny version of each long run, and proof that their judges can fail."""

import pytest

from tests.faults import crashes, memory_loads, overload, soak
from tests.faults.history_checker import HistoryChecker, payload_of
from timerd.common.units import MIB
from timerd.process import max_memory_within
from timerd_client.v1 import timers_pb2 as pb


def test_kills_under_load_in_compaction_and_in_start_up_break_no_promise(tmp_path):
    assert crashes.run(tmp_path, rounds=3, seed=1) == []


def test_a_short_soak_grows_nothing(tmp_path):
    assert soak.run(tmp_path, duration_s=1, tick_s=0.05, cached=1) == []


@pytest.mark.parametrize("way", overload.WAYS)
def test_ten_times_what_fits_is_refused_clearly_and_the_daemon_recovers(tmp_path, way):
    assert overload.flood(tmp_path, way, overload.Bounds(2 * MIB, 256 * MIB, 30, 30)) == []


def test_what_is_counted_bounds_the_real_memory(tmp_path):
    bounds = overload.Bounds(16 * MIB, 128 * MIB)
    assert overload.measure_memory(tmp_path, memory_loads.one_shot_timers, bounds) == []


def test_the_default_memory_limit_leaves_a_small_container_room_for_the_process():
    limits = [max_memory_within(size * MIB) // MIB for size in (128, 512, 1_000)]
    assert limits == [32, 256, 700]


def test_the_soak_finds_a_leak():
    samples = [
        {("daemon", "descriptors"): 20 + n // 4, ("client", "threads"): 9} for n in range(99)
    ]
    assert soak.growth(samples) == ["daemon descriptors grew from 32 to 44"]


def test_the_checker_finds_each_broken_promise():
    def event(timer_id, event_id):
        payload = payload_of(timer_id)
        return pb.Event(id=event_id, timer_id=timer_id, deadline={"seconds": 1}, payload=payload)

    checker = HistoryChecker()
    request = pb.BatchRequest(operations=[{"schedule": {}}, {"cancel": {"id": "cancelled"}}])
    results = [{"schedule": {"id": "lost"}}, {"cancel": {"outcome": pb.CANCEL_OUTCOME_CANCELLED}}]
    checker.answered(request, pb.BatchResponse(results=results))
    checker.restarted({"cancelled": 0})
    checker.received(event("k", "1"), now_us=999_999)
    checker.acknowledged(event("k", "1"))
    for late in (event("k", "1"), event("k", "2"), event("cancelled", "2")):
        checker.received(late, now_us=1_000_000)
    assert checker.faults == [
        "lost was lost",
        "cancelled came back",
        "k came early",
        "k came after its ack",
        "k came again with another id",
        "cancelled came after its cancel",
        "cancelled has the id of another run",
    ]
