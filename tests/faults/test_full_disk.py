"""A small real file system that fills, and is then freed."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.faults.test_syncs import is_ready
from tests.harness import program, until
from tests.helpers.grpc_calls import Calls, refusal
from tests.helpers.instrumented import TINY_WINDOW, instrumented
from timerd_client.v1 import timers_pb2 as pb

PAYLOAD = b"x" * 64 * 1024
NO_CHECKPOINT = TINY_WINDOW | {"timerd.runtime.checkpointer:_TICK_S": 3600}


class Disk:
    """A tmpfs that only its holder, and the daemons that join its mount namespace, can see."""

    def __init__(self, folder, holder):
        self.data = folder / "data"
        enter = [program("nsenter"), f"--target={holder.pid}", "--user", "--mount"]
        self.command = [*enter, "--preserve-credentials", *instrumented(TINY_WINDOW)]
        self.with_no_checkpoint = [*enter, "--preserve-credentials", *instrumented(NO_CHECKPOINT)]
        self._filler = Path(f"/proc/{holder.pid}/root{folder}/filler")

    def fill(self, leaving=0):
        with suppress(OSError), self._filler.open("ab", buffering=0) as file:
            while True:
                file.write(PAYLOAD)
        assert not os.statvfs(self._filler).f_bavail
        os.truncate(self._filler, self._filler.stat().st_size - leaving)

    def free(self):
        self._filler.unlink()


@pytest.fixture
def disk(tmp_path):
    script = 'mount -t tmpfs -o size=48m tmpfs "$0" && echo mounted && exec cat'
    command = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            give_up = pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip
            give_up("needs the right to mount a tmpfs in a user namespace")
        yield Disk(tmp_path, holder)


def test_new_timers_are_refused_while_there_is_still_room_for_acks_and_cancels(start_daemon, disk):
    daemon = start_daemon(data=disk.data, command=disk.command)
    calls = Calls(daemon)
    calls.schedule("due")
    batches = ([f"big-{batch}-{n}" for n in range(4)] for batch in range(1_000))
    results = (calls.schedule_many(ids, 3600, PAYLOAD) for ids in batches)
    error = next(result for result in results if result.errors).errors[0]
    assert (error.code, "the disk is nearly full" in error.message) == (8, True)

    (event,) = calls.subscribe().take(1)
    assert not calls.Ack(receipts=[event.receipt]).stale_receipts
    assert calls.CancelMany(id_prefix="big").cancelled > 100
    until(lambda: not calls.schedule_many(["again"], 3600, PAYLOAD).errors)
    assert not any(line["event"] == "store_failing" for line in daemon.logs)


def test_a_disk_that_another_file_fills_loses_nothing_and_all_resumes_once_freed(
    start_daemon, disk
):
    daemon = start_daemon(data=disk.data, command=disk.command)
    calls = Calls(daemon)
    calls.schedule_many(["acked", "due"])
    calls.schedule_many(["kept", "cancelled"], 3600)
    daemon.wait_for_log("checkpoint_ended")
    daemon.stop()
    daemon.command = disk.with_no_checkpoint  # which would leave room in the WAL to use again
    daemon.start()
    events = calls.subscribe(max_in_flight=1)
    (event,) = events.take(1)
    disk.fill()
    assert refusal(calls.Cancel, id="cancelled", request_id="once")[0] == "UNAVAILABLE"
    assert refusal(calls.Ack, receipts=[event.receipt])[0] == "UNAVAILABLE"
    assert "disk is full" in daemon.wait_for_log("store_failing")["error"]
    assert not is_ready(daemon)

    disk.free()
    assert [(event.timer_id, event.attempt) for event in events.take(1)] == [("due", 1)]
    assert calls.Cancel(id="cancelled", request_id="once").outcome == pb.CANCEL_OUTCOME_CANCELLED
    until(lambda: not calls.schedule_many(["new"], 3600).errors)

    until(lambda: is_ready(daemon))

    daemon.command = disk.command
    for stop in (daemon.kill, daemon.stop):
        stop()
        disk.fill()
        daemon.start()
        assert {timer.id for timer in calls.listed()} == {"due", "kept", "new"}
        assert refusal(calls.schedule, "more")[0] in ("RESOURCE_EXHAUSTED", "UNAVAILABLE")
        disk.free()


def test_with_room_for_commits_but_not_for_a_checkpoint_timers_fire_and_none_is_lost(
    start_daemon, disk
):
    daemon = start_daemon("--manual-clock", data=disk.data, command=disk.command)
    calls = Calls(daemon)
    calls.schedule_many(["due", "cancelled"], 3600)
    daemon.wait_for_log("checkpoint_ended")
    daemon.stop()
    daemon.command = disk.with_no_checkpoint
    calls = Calls(daemon.start())
    large = {f"large-{n}" for n in range(40)}
    calls.schedule_many(large, 9000, PAYLOAD)
    daemon.stop()

    disk.fill(leaving=1024 * 1024)
    daemon.command = disk.command
    assert "disk is full" in daemon.start().wait_for_log("checkpoint_failing")["error"]
    assert not is_ready(daemon)
    assert refusal(calls.schedule, "new")[0] == "RESOURCE_EXHAUSTED"
    assert calls.Cancel(id="cancelled").outcome == pb.CANCEL_OUTCOME_CANCELLED
    events = calls.subscribe()
    calls.advance(3600)
    assert not calls.Ack(receipts=[events.take(1)[0].receipt]).stale_receipts

    disk.free()
    until(lambda: is_ready(daemon))
    assert {timer.id for timer in Calls(daemon.restart()).listed()} == large
