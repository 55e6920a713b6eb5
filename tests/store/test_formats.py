"""Stores of every format so far open whole, and others are left alone."""

import json
import signal
import sqlite3
from contextlib import closing

import pytest
from google.protobuf.json_format import MessageToDict

from tests.faults.store_files import (
    CURRENT,
    FOLDER,
    checkpoint,
    copy_of,
    dying_at,
    query,
    rows_in,
    snapshot,
    write_rows,
)
from tests.faults.stores import make
from tests.harness import PATIENCE, seconds
from tests.helpers.grpc_calls import Calls
from timerd.common.errors import StartupError
from timerd.model.records import FORMAT
from timerd.store.sqlite.files import JOURNAL_FILE, NAMES, TABLES_FILE
from timerd.store.sqlite.salvage import salvage
from timerd.store.sqlite.store import SqliteStore
from timerd_client.v1 import timers_pb2 as pb


def assert_whole(daemon, version):
    expected = json.loads((FOLDER / f"format-{version}.json").read_text())
    assert list(map(MessageToDict, make.remembered_calls(Calls(daemon)))) == expected["answers"]
    names = Calls(daemon).ListNamespaces().namespaces
    assert {name: make.contents(Calls(daemon, name)) for name in names} == expected["items"]


@pytest.mark.parametrize("way", ["as it is", "from the tables", "salvaged"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
async def test_a_store_of_each_format_opens_whole(start_daemon, tmp_path, version, way):
    data = copy_of(FOLDER / f"format-{version}", tmp_path)
    if way == "from the tables":
        await checkpoint(data)
    elif way == "salvaged":
        assert salvage(data)[1:3] == ({}, [])
    assert_whole(start_daemon("--paused", *make.flags(make.OPENED), data=data), version)
    # Which is what makes the daemons of older formats refuse it.
    assert query(data / JOURNAL_FILE, "PRAGMA user_version") == [(FORMAT,)]


async def test_the_store_of_this_format_has_its_schema_a_row_in_every_table_and_a_tail(tmp_path):
    await SqliteStore(tmp_path).close()
    schema = "SELECT type, name, sql FROM sqlite_master"
    for name in NAMES:
        assert query(CURRENT / name, schema) == query(tmp_path / name, schema)
    for kind, name, _ in query(CURRENT / TABLES_FILE, schema):
        may_be_empty = kind == "index" or name == "wipes_owed"
        assert may_be_empty or query(CURRENT / TABLES_FILE, f"SELECT 1 FROM {name}"), name
    assert {bool(row.data) for row in rows_in(CURRENT / JOURNAL_FILE)} == {False, True}


def test_a_migration_goes_on_after_a_kill_at_each_of_its_steps(start_daemon, tmp_path):
    data = copy_of(FOLDER / "format-1", tmp_path)
    flags = "--paused", "--max-memory", "1MiB", *make.flags(make.OPENED)
    small_steps = "import timerd.runtime.loader as it; it._LEAST_TAIL_BYTES = 1; it.TAIL_BYTES = 1"
    for moment, call in [
        ("pathlib:Path.replace", 1),
        ("timerd.store.sqlite.store:SqliteStore._accept", 1),
        ("timerd.store.sqlite.tables:_merge", 1),
        ("timerd.store.sqlite.store:SqliteStore._trim", 1),
        ("timerd.store.sqlite.store:insert", 2),
    ]:
        command = dying_at(moment, call, small_steps)
        daemon = start_daemon(*flags, data=data, command=command, wait=False)
        assert daemon.process.wait(PATIENCE) == -signal.SIGKILL, moment
    daemon.wait_for_log("indexing_journal")
    assert_whole(start_daemon("--paused", *make.flags(make.OPENED), data=data), 1)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("opener", [SqliteStore, salvage])
def test_a_newer_format_is_refused_and_untouched_even_after_a_crash(tmp_path, opener, name):
    file = copy_of(CURRENT, tmp_path / "running") / name
    with closing(sqlite3.connect(file, isolation_level=None)) as newer:
        newer.executescript(f"""
            PRAGMA user_version = {FORMAT + 1};
            PRAGMA wal_checkpoint;
            CREATE TABLE only_in_the_log (anything);
        """)
        crashed = copy_of(file.parent, tmp_path / "crashed")
    before = snapshot(crashed)
    assert before[f"{name}-wal"]
    with pytest.raises(StartupError, match=f"format {FORMAT + 1}, from a newer timerd"):
        opener(crashed)
    assert snapshot(crashed) == before


def test_the_database_of_another_program_is_refused_and_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / JOURNAL_FILE)) as other:
        other.execute("CREATE TABLE customers (name)")
    before = snapshot(tmp_path)
    with pytest.raises(StartupError, match="is not a timerd store"):
        SqliteStore(tmp_path)
    assert snapshot(tmp_path) == before


def test_a_series_whose_zone_is_gone_is_set_aside_and_ten_good_timers_fire(start_daemon, tmp_path):
    daemon = start_daemon(*make.flags(make.MADE))
    calls = Calls(daemon)
    good = [str(n) for n in range(10)]
    calls.schedule_many(good[:5], 3600)
    calls.Schedule(id="lost", callback="jobs", cron="* * * * *", timezone="Europe/Berlin")
    calls.schedule_many(good[5:], 3600)
    daemon.stop()
    file = daemon.data / JOURNAL_FILE
    gone = b"Europe/Berlin", b"Europe/Lutece"
    write_rows(file, [row._replace(data=row.data.replace(*gone)) for row in rows_in(file)])

    assert daemon.start().wait_for_log("series_set_aside")["count"] == 1
    events = calls.subscribe()
    calls.AdvanceClock(by=seconds(3600))
    assert [event.timer_id for event in events.take(10)] == good
    assert calls.Stats().sent == 10
    lost = calls.Get(id="lost").timer
    assert (lost.state, "Europe/Lutece" in lost.last_error) == (pb.TIMER_STATE_PAUSED, True)
    assert sum("Europe/Lutece" in str(item) for item in make.contents(calls)) == 1

    fixed = {"cron": "* * * * *", "timezone": "Europe/Paris", "if_exists": "IF_EXISTS_REPLACE"}
    calls.Schedule(id="lost", callback="jobs", **fixed)
    calls.AdvanceClock(by=seconds(60))
    assert events.take(1)[0].timer_id == "lost"


def test_a_series_of_format_1_keeps_its_place_under_its_own_start_but_not_under_another(
    start_daemon, tmp_path
):
    """That format has no record of the start that a series was declared with."""
    data = copy_of(FOLDER / "format-1", tmp_path)
    calls = Calls(start_daemon("--paused", *make.flags(make.OPENED), data=data), "billing")
    rule = {"every": seconds(20), "catch_up": True, "max_concurrent": 3, "payload": b"catch-up"}
    before = calls.Get(id="catch-up").timer
    first = before.deadline.seconds - 20 * before.runs

    def declare(start):
        when = {"deadline": {"seconds": start}, "if_exists": "IF_EXISTS_REPLACE"}
        calls.Schedule(id="catch-up", callback="runs", **rule, **when)
        return calls.Get(id="catch-up").timer

    assert declare(first) == before
    moved = declare(first + 86_400)
    assert (moved.deadline.seconds, moved.attempts) == (first + 86_400, before.attempts)


def test_a_sqlite_that_is_too_old_leaves_a_store_as_it_was(tmp_path, monkeypatch):
    data, connect = copy_of(FOLDER / "format-1", tmp_path), sqlite3.connect
    before = snapshot(data)

    def connect_as_before_3_32(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_as_before_3_32)
    with pytest.raises(StartupError, match=r"only 999 values.*SQLite 3\.32 or later"):
        SqliteStore(data)
    assert snapshot(data) == before
