"""The daemon's real memory and disk use stay bounded."""

from tests.faults import memory_loads, overload
from tests.faults.report import logged_faults
from tests.harness import until
from tests.helpers.grpc_calls import Calls
from tests.helpers.instrumented import instrumented
from tests.helpers.measurements import disk_bytes, resident_bytes
from timerd.common.units import KIB, MIB
from timerd.process import max_memory_within

HOUR = 3600


def test_memory_and_disk_come_back_after_1000_large_timers_are_cancelled(start_daemon):
    daemon = start_daemon(command=instrumented())
    calls = Calls(daemon)
    calls.schedule("small", HOUR)
    idle = resident_bytes(daemon)
    for batch in range(50):
        calls.schedule_many([f"big-{batch}-{n}" for n in range(20)], HOUR, b"x" * 64 * KIB)
    assert min(resident_bytes(daemon) - idle, disk_bytes(daemon.data)) > 60 * MIB
    assert calls.CancelMany(id_prefix="big").cancelled == 1_000
    until(lambda: disk_bytes(daemon.data) < 10 * MIB)
    until(lambda: resident_bytes(daemon) - idle < 25 * MIB)
    assert not logged_faults(daemon)


def test_what_is_counted_bounds_the_real_memory(tmp_path):
    bounds = overload.Bounds(16 * MIB, 128 * MIB)
    assert overload.measure_memory(tmp_path, memory_loads.one_shot_timers, bounds) == []


def test_the_default_memory_limit_leaves_a_small_container_room_for_the_process():
    limits = [max_memory_within(size * MIB) // MIB for size in (128, 512, 1_000)]
    assert limits == [32, 256, 700]
