"""Damage in a WAL is told from a write that a power cut tore."""

import json
import os
from contextlib import closing
from random import Random

import pytest

from tests.faults.store_files import PAGE, copy_of, flip, opened, snapshot, write_tables
from tests.faults.test_damage import assert_refused_untouched, ids_in, put
from tests.harness import until
from tests.helpers.grpc_calls import Calls
from timerd.common.errors import StartupError
from timerd.store.base import Damaged, Statement
from timerd.store.sqlite import files, store, wal
from timerd.store.sqlite.salvage import salvage

HEADER, FRAME, SECTOR = 32, 24 + PAGE, 512
WAL = "timerd.db-wal"


def test_a_flipped_bit_after_a_kill_is_refused_and_salvage_says_what_is_lost(start_daemon):
    daemon = start_daemon()
    calls, ids = Calls(daemon), {f"timer-{n:03}" for n in range(300)}
    for key in sorted(ids):
        calls.schedule(key, 3600, payload=key.encode() * 10)
    daemon.kill()
    # The last version of its page: any earlier one is replaced by that, and nothing is lost.
    flip(daemon.data / WAL, (daemon.data / WAL).read_bytes().rindex(b"timer-002" * 10))
    before = snapshot(daemon.data)
    assert f"{WAL} is damaged" in assert_refused_untouched(daemon)

    daemon.flags.append("--salvage")
    report = daemon.start().wait_for_log("salvaged")
    assert ({timer.id for timer in calls.listed()}, report["rows_lost"]) == (ids, 0)
    assert snapshot(daemon.data / report["original"]) == before


@pytest.fixture
async def crashed(tmp_path):
    """Makes a folder as a crash leaves it, and also returns its WAL before the last commit.

    The WAL has begun again, so frames of an older generation follow the live ones.
    """
    running = tmp_path / "running"
    await store.SqliteStore(running).close()

    def crash(count, last_bytes=20_000):
        folder = copy_of(running, tmp_path / f"writing-{count}")
        with closing(files.connect(folder / files.JOURNAL_FILE, "")) as connection:
            for _ in range(50):
                connection.execute("PRAGMA user_version = 2")
            connection.executescript("PRAGMA wal_checkpoint")
            for n in range(1, count + 1):
                before = (folder / WAL).read_bytes()
                store.insert(connection, [put(n, b"x" * (last_bytes if n == count else 2000))])
            return copy_of(folder, tmp_path / f"crashed-{count}"), before

    return crash


def is_damaged(folder):
    with wal.read(folder / files.JOURNAL_FILE) as frames:
        return frames.is_damaged()


@pytest.mark.parametrize("count", [2, 4, 5, 6])
async def test_whichever_sectors_of_the_last_commit_reach_the_disk_it_starts(
    crashed, tmp_path, count
):
    folder, old = crashed(count)
    new, random = (folder / WAL).read_bytes(), Random(count)
    starts = range(0, len(new), SECTOR)
    written = [at for at in starts if old[at : at + SECTOR] != new[at : at + SECTOR]]
    for missing in [[at] for at in written] + [random.sample(written, 20) for _ in range(20)]:
        torn = bytearray(new)
        for at in missing:
            torn[at : at + SECTOR] = old[at : at + SECTOR]
        (folder / WAL).write_bytes(torn)
        assert not is_damaged(folder), missing
    assert await ids_in(folder) == {f"t{n}" for n in range(1, count)}


async def test_a_bit_anywhere_before_the_last_commit_is_refused_and_costs_at_most_its_entry(
    crashed, tmp_path
):
    sound, old = crashed(3, 10)
    new = (sound / WAL).read_bytes()
    frames = (next(at for at, byte in enumerate(old) if byte != new[at]) - HEADER) // FRAME
    places = [*range(0, HEADER, 5)]
    places += [HEADER + n * FRAME + at for n in (0, frames - 1) for at in (3, 9, 19, 30, 4000)]
    for at in places:
        folder = copy_of(sound, tmp_path / str(at))
        flip(folder / WAL, at, 2)
        before = snapshot(folder)
        with pytest.raises(StartupError, match=f"{WAL} is damaged"):
            store.SqliteStore(folder)
        assert snapshot(folder) == before
        report = salvage(folder)
        assert 3 - len(await ids_in(folder)) == sum(report.lost.values()) <= 1, at


@pytest.mark.parametrize("left", [None, HEADER + 3 * FRAME])
def test_a_wal_that_is_deleted_or_cut_short_after_a_kill_is_refused(start_daemon, left):
    daemon = start_daemon()
    for key in "abcde":
        Calls(daemon).schedule(key, 3600)
    until(lambda: b" 5 default" in (daemon.data / "timerd.lock").read_bytes())
    daemon.kill()
    (daemon.data / WAL).unlink() if left is None else os.truncate(daemon.data / WAL, left)
    assert "has lost commits" in assert_refused_untouched(daemon)
    report = salvage(daemon.data)
    lost = json.loads((report.original / "lost.jsonl").read_text())
    assert (lost["last"], report.lost) == (5, {"commits": 6 - lost["first"]})


@pytest.mark.parametrize("trimmed", [False, True])
async def test_a_checkpoint_lost_from_the_wal_matters_only_once_the_journal_is_trimmed(
    tmp_path, monkeypatch, trimmed
):
    monkeypatch.setattr("timerd.store.sqlite.tables._empty_wal", lambda _: None)
    entries = [put(n) for n in (1, 2, 3)]
    async with opened(tmp_path / "running") as (running, _):
        await running.append(entries)
        await write_tables(running, entries)
        if trimmed:
            await running.trim("default", 3)
        await running.tables.execute([Statement("PRAGMA user_version = 2")])
        folder = copy_of(tmp_path / "running", tmp_path / "crashed")
    monkeypatch.undo()
    flip(folder / "tables.db-wal", HEADER + 20)
    if trimmed:
        before = snapshot(folder)
        with pytest.raises(Damaged, match=r"tables\.db is an older copy, or has lost commits"):
            await ids_in(folder)
        assert snapshot(folder) == before
        assert not salvage(folder).lost
    assert await ids_in(folder) == {"t1", "t2", "t3"}
