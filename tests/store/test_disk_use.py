"""What an operator sees of the store's size, the room that is left for it, and its checkpoints."""

import asyncio
import os
import shutil

import pytest

from tests.harness import PATIENCE, until
from tests.helpers.grpc_calls import Calls
from tests.helpers.instrumented import NO_CHECKPOINTS, instrumented
from tests.helpers.measurements import metric
from timerd.common.units import KIB, MIB
from timerd.store.base import Statement
from timerd.store.sqlite.files import TABLES_FILE
from timerd.store.sqlite.store import SqliteStore
from timerd_client import Client


def test_stats_follow_the_files_and_the_disk(start_daemon, tmp_path):
    daemon = start_daemon(data=tmp_path / "data")
    with Client(daemon.address) as client:
        assert 0 < client.stats().store_bytes < MIB
        Calls(daemon).schedule_many(list("abcdefghijklmnopqrst"), 3600, b"x" * 64 * KIB)
        until(lambda: client.stats().store_bytes > MIB)
        free = shutil.disk_usage(tmp_path).free
        assert client.stats().disk_room_bytes == pytest.approx(free, rel=0.5)


async def test_the_file_shrinks_after_a_large_delete_and_writes_do_not_wait(tmp_path, monkeypatch):
    monkeypatch.setattr("timerd.store.sqlite.tables._VACUUM_PAGES", 16)
    store, path = SqliteStore(tmp_path), tmp_path / TABLES_FILE
    fill = Statement("INSERT INTO timerd_records (data) VALUES (zeroblob(?))", [4 * MIB])
    delete = Statement("DELETE FROM timerd_records", [])
    try:
        for statement in (fill, delete, delete):
            await store.tables.execute([statement])
        assert path.stat().st_size > 4 * MIB
        await asyncio.to_thread(until, lambda: path.stat().st_size < MIB)
    finally:
        await store.close()


def test_memory_has_no_size_and_no_room(start_daemon):
    with Client(start_daemon("--memory").address) as client:
        assert (client.stats().store_bytes, client.stats().disk_room_bytes) == (0, None)


def test_a_node_measures_its_tables_and_cannot_know_the_room(cluster):
    often = "import timerd.store.postgres.store as it; it._MEASURE_S = 0"
    (node,) = cluster.start(1, lease_s=PATIENCE, prelude=often)
    with Client(node.address) as client:
        before = client.stats().store_bytes
        for _ in range(20):
            client.schedule("jobs", after=3600, payload=os.urandom(64 * KIB))
        until(lambda: client.stats().store_bytes > before + MIB)
        assert client.stats().disk_room_bytes is None
        assert node.metric("journal_limit_bytes") == 128 * MIB
        assert "timerd_disk_room_bytes" not in node.http_get("/metrics")


def test_the_lag_rises_until_a_checkpoint_has_taken_the_oldest_commit(start_daemon):
    daemon = start_daemon(command=instrumented(NO_CHECKPOINTS))
    assert metric(daemon, "timerd_checkpoint_lag_seconds") == 0
    Calls(daemon).schedule("first", 3600)
    until(lambda: metric(daemon, "timerd_checkpoint_lag_seconds") > 0.3)
    Calls(daemon).schedule("second", 3600)
    assert metric(daemon, "timerd_checkpoint_lag_seconds") > 0.3

    daemon.kill()
    daemon.command = instrumented()
    daemon.start()
    until(lambda: metric(daemon, "timerd_checkpoint_seconds_count"))
    until(lambda: metric(daemon, "timerd_checkpoint_lag_seconds") == 0)
