"""Faults of the machine and the network round a real daemon."""

import resource
import signal
import socket
import stat
import subprocess
from contextlib import ExitStack, closing

import psutil

from tests.faults.report import logged_faults
from tests.harness import TIMERD, Daemon, clean_env, seconds, until
from tests.helpers.grpc_calls import Calls
from tests.helpers.instrumented import instrumented
from tests.helpers.measurements import disk_bytes, metric, resident_bytes
from tests.helpers.proxy import Proxy
from timerd.common.units import KIB, MIB

HOUR = 3600
YEAR = 365 * 24 * HOUR
QUICK_PINGS = {
    "timerd.api.transport.grpc_server:_OPTIONS": {
        "grpc.keepalive_time_ms": 200,
        "grpc.keepalive_timeout_ms": 1_500,
        "grpc.http2.ping_timeout_ms": 1_500,
    }
}


def test_deadlines_follow_a_step_of_the_clock_and_no_run_repeats(start_daemon, wall):
    daemon = start_daemon(command=instrumented({}, wall.file))
    calls = Calls(daemon)
    calls.schedule("once", HOUR)
    first = calls.Schedule(id="series", callback="jobs", every=seconds(1.5 * HOUR)).deadline
    events = calls.subscribe(auto_ack=True)

    wall.shift(2 * HOUR)
    once, run = events.take(2)
    assert (once.timer_id, run.deadline) == ("once", first)
    # Other work may have sent them before the daemon next looked for a step.
    until(lambda: metric(daemon, "timerd_clock_steps_total") == 1)

    wall.shift(0)
    until(lambda: metric(daemon, "timerd_clock_steps_total") == 2)
    calls.schedule("after the step back", 0.01)
    assert events.take(1)[0].timer_id == "after the step back"

    wall.shift(3 * HOUR)
    (run,) = events.take(1)
    assert (run.deadline.seconds - first.seconds, run.missed) == (1.5 * HOUR, 0)


def test_a_clock_that_is_years_ahead_for_a_moment_fires_nothing(start_daemon, wall):
    daemon = start_daemon(
        command=instrumented({"timerd.runtime.alarm:_STEP_CHECK_S": 0.02}, wall.file)
    )
    calls = Calls(daemon)
    calls.schedule("far", HOUR)
    calls.Schedule(id="series", callback="jobs", every=seconds(HOUR))
    events = calls.subscribe()

    wall.shift(3 * YEAR)
    calls.schedule("meanwhile")
    assert abs(daemon.wait_for_log("clock_held")["seconds"] - 3 * YEAR) <= 1
    assert (metric(daemon, "timerd_clock_held"), calls.Stats().sent) == (1, 0)
    assert calls.Stats().clock_held

    wall.shift(0)
    assert events.take(1)[0].timer_id == "meanwhile"
    assert daemon.wait_for_log("clock_hold_ended")["step"] == "undone"
    assert (metric(daemon, "timerd_clock_held"), calls.Stats().sent) == (0, 1)


def test_a_step_of_years_that_stands_is_followed_and_so_is_the_step_back(start_daemon, wall):
    constants = {
        "timerd.runtime.alarm:_STEP_CHECK_S": 0.02,
        "timerd.runtime.clock:HOLD_US": 100_000,
    }
    calls = Calls(start_daemon(command=instrumented(constants, wall.file)))
    first = calls.Schedule(id="series", callback="jobs", every=seconds(HOUR)).deadline
    events = calls.subscribe(auto_ack=True)
    wall.shift(3 * YEAR)
    assert events.take(1)[0].missed == 3 * YEAR // HOUR - 1
    wall.shift(0)
    until(lambda: calls.Get(id="series").timer.deadline == first)


def test_the_events_of_a_frozen_subscriber_and_a_half_open_one_go_to_another(start_daemon):
    daemon = start_daemon("--memory", command=instrumented(QUICK_PINGS))
    calls = Calls(daemon)
    command = [*TIMERD, "subscribe", "frozen", "--address", daemon.address]
    with ExitStack() as stack:
        worker = stack.enter_context(subprocess.Popen(command, env=clean_env()))
        stack.callback(worker.kill)
        proxy, far_side = stack.enter_context(closing(Proxy(daemon.address))), Daemon(None)
        far_side.address = proxy.address
        stack.callback(far_side.close)
        half_open = Calls(far_side).subscribe("half-open", ack_timeout=seconds(HOUR))
        until(lambda: calls.Stats().subscribers == 2)
        worker.send_signal(signal.SIGSTOP)
        proxy.freeze()
        for name in ("frozen", "half-open"):
            calls.schedule(name, callback=name)
        events = calls.subscribe("frozen", "half-open")
        assert {event.timer_id for event in events.take(2)} == {"frozen", "half-open"}
        assert calls.Stats().outcomes["disconnected"] == 2
        half_open.stream.cancel()


def test_with_no_descriptor_left_it_stores_and_fires_and_later_accepts_again(
    start_daemon, receiver
):
    daemon = start_daemon("--webhook-allow", "127.0.0.1", command=instrumented())
    calls = Calls(daemon)
    events = calls.subscribe()
    process = psutil.Process(daemon.process.pid)
    limit = process.num_fds() + 10
    process.rlimit(resource.RLIMIT_NOFILE, (limit, limit))
    with ExitStack() as crowd:
        for address in [daemon.address, daemon.http_address] * 20:
            crowd.enter_context(socket.create_connection(tuple(address.split(":"))))
        until(lambda: process.num_fds() >= limit)
        once = {"delay": seconds(0), "retry": {"max_attempts": 1}}
        calls.Schedule(id="hook", webhook={"url": receiver.url}, **once)
        calls.schedule_many([f"big-{n}" for n in range(16)], HOUR, b"x" * 64 * KIB)
        calls.CancelMany(id_prefix="big")
        daemon.wait_for_log("compaction_ended")
        calls.schedule("k")
        assert events.take(1)[0].timer_id == "k"
    assert receiver.next().attempt == 1
    assert Calls(daemon).Get(id="k").timer.id == "k"
    assert daemon.http_get("/readyz")
    assert not any("traceback" in line for line in daemon.logs)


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


def test_the_data_folder_and_its_files_are_private_whatever_the_umask(start_daemon):
    daemon = start_daemon(command=["sh", "-c", 'umask 0 && exec "$@"', "sh", *TIMERD])
    Calls(daemon).schedule("k", HOUR)
    daemon.flags.append("--salvage")
    assert Calls(daemon.restart()).Stats().timers == 1  # which was only in SQLite's log
    paths = [daemon.data, *daemon.data.rglob("*")]
    assert {"timerd.db", "timerd.db-wal"} <= {path.name for path in paths}
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600, 0o700}
