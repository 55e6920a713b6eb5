"""A damaged store is reported, nothing is deleted, and --salvage saves the rest."""

import asyncio
import json
import os
import shutil
from contextlib import closing
from itertools import count
from pathlib import Path
from random import Random

import pytest

from tests.faults.store_files import (
    CURRENT,
    FOLDER,
    PAGE,
    change,
    checkpoint,
    copy_of,
    flip,
    opened,
    query,
    snapshot,
)
from tests.harness import PATIENCE, Daemon
from tests.helpers.grpc_calls import Calls, refusal
from tests.helpers.instrumented import NO_CHECKPOINTS, instrumented
from tests.helpers.measurements import metric
from timerd.common.errors import StartupError
from timerd.model.options import TimerOptions
from timerd.model.records import PutTimers
from timerd.model.timer import Timer
from timerd.store.base import Damaged, JournalEntry
from timerd.store.changes import BY_TERM
from timerd.store.sqlite import verify
from timerd.store.sqlite.files import JOURNAL_FILE, NAMES, TABLES_FILE
from timerd.store.sqlite.salvage import salvage
from timerd.store.tables.rows import encode

IDS = [f"timer-{n:03}" for n in range(100)]
AS_IF_LARGE = {"timerd.store.sqlite.verify:SMALL_BYTES": 0}
BLOBS = """
    SELECT namespace, CAST(state || content AS BLOB) FROM timerd_timers
    UNION SELECT namespace, data FROM timerd_letters
    UNION SELECT namespace, data FROM timerd_records
    UNION SELECT namespace, data FROM timerd_replies
    UNION SELECT namespace, data FROM timerd_history
"""


def put(number, payload=b""):
    timer = Timer.new(f"t{number}", payload, TimerOptions("jobs"), 2**60, number, 0)
    return JournalEntry("default", number, encode([PutTimers.of([timer])]))


async def ids_in(folder):
    await checkpoint(folder)
    return {key for (key,) in query(folder / TABLES_FILE, "SELECT id FROM ids")}


def assert_refused_untouched(daemon):
    """Returns the message."""
    before = snapshot(daemon.data)
    daemon.start(wait=False).process.wait(PATIENCE)
    assert daemon.stop() == 1
    (line,) = daemon.logs
    assert all(words in line["text"] for words in ("Nothing was deleted", "--salvage"))
    assert snapshot(daemon.data) == before
    return line["text"]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """For each file, a store with a row in it for each timer, and a few rows to a page."""
    command = instrumented(NO_CHECKPOINTS)
    with closing(Daemon(tmp_path_factory.mktemp("journal"), command=command)) as daemon:
        calls = Calls(daemon.start())
        for key in IDS:
            calls.schedule(key, 3600, payload=key.encode() * 100)
        daemon.stop()
    folded = copy_of(daemon.data, tmp_path_factory.mktemp("tables"))
    asyncio.run(checkpoint(folded))
    return {JOURNAL_FILE: daemon.data, TABLES_FILE: folded}


def change_a_row(data):
    return data.replace(b"timer-050" * 2, b"timer-050timer-O5O", 1)


def blank_pages(data):
    for key in (b"timer-030", b"timer-070"):
        start = data.index(key * 100) // PAGE * PAGE
        data = data[:start] + bytes(PAGE) + data[start + PAGE :]
    return data


def blank_the_first_page(data):
    return bytes(PAGE) + data[PAGE:]


def cut_off_the_end(data):
    return data[: -5 * PAGE - 100]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("damage", "most_lost"),
    [(change_a_row, 1), (blank_pages, 8), (blank_the_first_page, 0), (cut_off_the_end, 24)],
)
async def test_damage_is_refused_and_salvage_keeps_the_rest_and_counts_the_loss(
    sound, tmp_path, name, damage, most_lost
):
    file = copy_of(sound[name], tmp_path) / name
    file.write_bytes(damage(file.read_bytes()))
    before = snapshot(tmp_path)
    with pytest.raises((StartupError, Damaged)):
        await ids_in(tmp_path)
    assert snapshot(tmp_path) == before

    report = salvage(tmp_path)
    missing = set(IDS) - await ids_in(tmp_path)
    assert bool(most_lost) <= len(missing) <= most_lost
    assert sum(report.lost.values()) == len(missing)
    assert snapshot(report.original) == before
    if name == TABLES_FILE:
        lines = (report.original / "lost.jsonl").read_text().splitlines()
        assert {json.loads(line)["key"] for line in lines} == missing


def test_the_daemon_says_so_in_one_line_and_runs_on_what_is_salvaged(start_daemon, sound, tmp_path):
    file = copy_of(sound[TABLES_FILE], tmp_path) / TABLES_FILE
    file.write_bytes(change_a_row(file.read_bytes()))
    assert "damaged: in tables.db" in assert_refused_untouched(Daemon(tmp_path))
    daemon = start_daemon("--salvage", data=tmp_path)
    report = daemon.wait_for_log("salvaged")
    assert (report["rows_lost"], report["lost"], report["uncounted"]) == (1, {"timers": 1}, [])
    kept = {timer.id: timer.payload for timer in Calls(daemon).listed()}
    assert kept == {key: key.encode() * 100 for key in IDS if key != "timer-050"}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("size", [None, 0, 50, PAGE])
async def test_a_file_that_is_gone_or_nearly_is_refused_and_the_other_salvaged(
    tmp_path, name, size
):
    file = copy_of(CURRENT, tmp_path) / name
    file.unlink() if size is None else os.truncate(file, size)
    before = snapshot(tmp_path)
    with pytest.raises((StartupError, Damaged)):
        await ids_in(tmp_path)
    assert snapshot(tmp_path) == before
    assert salvage(tmp_path).uncounted
    kept = await ids_in(tmp_path)
    assert ("plain" in kept, "in-the-tail" in kept) == (name != TABLES_FILE, name == TABLES_FILE)


@pytest.mark.parametrize(
    ("name", "checkpointed"), [(JOURNAL_FILE, False), (JOURNAL_FILE, True), (TABLES_FILE, True)]
)
async def test_an_older_copy_of_one_file_is_refused(tmp_path, name, checkpointed):
    folder, older = tmp_path / "data", tmp_path / "older"
    for number in (1, 2):
        async with opened(folder) as (store, _):
            await store.append([put(number)])
        if checkpointed:
            await checkpoint(folder)
            (folder / "timerd.lock").unlink()
        if number == 1:
            copy_of(folder, older)
    shutil.copy(older / name, folder)
    with pytest.raises(Damaged, match=f"{name} is an older copy"):
        await ids_in(folder)
    report = salvage(folder)
    assert report.lost or report.uncounted
    assert await ids_in(folder) == (
        {"t1", "t2"} if checkpointed and name == JOURNAL_FILE else {"t1"}
    )


async def test_a_journal_of_format_1_beside_used_tables_is_refused(tmp_path):
    await checkpoint(copy_of(FOLDER / "format-1", tmp_path))
    copy_of(FOLDER / "format-1", tmp_path)
    before = snapshot(tmp_path)
    with pytest.raises(Damaged, match="is an older copy"):
        await ids_in(tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("view", BY_TERM)
@pytest.mark.parametrize("damage", ["DELETE FROM {}", "UPDATE {} SET term = term + 1"])
async def test_a_wrong_index_of_labels_is_reported_and_salvaged(tmp_path, view, damage):
    folder, keys = copy_of(CURRENT, tmp_path), f"SELECT namespace, term FROM {view}"
    sound = query(folder / TABLES_FILE, keys)
    change(folder / TABLES_FILE, damage.format(f"{view}_index"))
    with pytest.raises(Damaged, match="does not match its indexes"):
        await ids_in(folder)
    salvage(folder)
    assert query(folder / TABLES_FILE, keys) == sound


def test_salvage_makes_no_store_where_there_was_none_or_nothing_can_be_read(tmp_path):
    with pytest.raises(StartupError, match="found no store"):
        salvage(tmp_path)
    assert not snapshot(tmp_path)
    (tmp_path / JOURNAL_FILE).touch()
    with pytest.raises(StartupError, match="move the folder away to start empty"):
        salvage(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {JOURNAL_FILE, "timerd.lock"}


async def test_a_salvage_that_is_cut_short_at_any_move_leaves_a_whole_store(tmp_path, monkeypatch):
    expected, rename = await ids_in(copy_of(CURRENT, tmp_path / "sound")), Path.rename
    for last in count():
        folder, moves = copy_of(CURRENT, tmp_path / str(last)), iter(range(last))

        def move(*paths, moves=moves):
            if next(moves, None) is None:
                raise KeyboardInterrupt
            return rename(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", move)
            try:
                salvage(folder)
                break
            except KeyboardInterrupt:
                pass
        assert await ids_in(folder) == expected, last
    assert last > 4


async def contents(folder, *, scrub=False):
    """Each table as its own pages have it and as each index does."""
    if scrub:
        async with opened(folder) as (store, _):
            await store.tables.scrub()
    await checkpoint(folder)
    tables = query(CURRENT / TABLES_FILE, "SELECT name FROM sqlite_master WHERE type <> 'index'")
    return {name: query(folder / TABLES_FILE, f"SELECT * FROM {name}") for (name,) in tables}


@pytest.mark.parametrize(("name", "large"), [(JOURNAL_FILE, 0), (TABLES_FILE, 0), (TABLES_FILE, 1)])
async def test_a_changed_bit_is_reported_or_harmless_and_salvage_invents_nothing(
    tmp_path, monkeypatch, name, large
):
    monkeypatch.setattr("timerd.store.sqlite.tables._SCRUB_PAUSES", 0)
    if large:
        monkeypatch.setattr(verify, "SMALL_BYTES", 0)
    expected = await contents(copy_of(CURRENT, tmp_path / "sound"))
    blobs = {*query(CURRENT / TABLES_FILE, BLOBS), *query(tmp_path / "sound" / TABLES_FILE, BLOBS)}
    rounds, random = int(os.environ.get("DAMAGE_ROUNDS", "15")), Random(large)
    # The start of each page says where its rows are, and no checksum covers it.
    data = (CURRENT / name).read_bytes()
    places = [at for at, byte in enumerate(data) if byte or at % PAGE < 16]
    places += [at for at in places if at % PAGE < 40] * 3
    reported = 0
    for at in random.sample(places, rounds):
        folder = copy_of(CURRENT, tmp_path / "changed")
        flip(folder / name, at, random.randrange(8))
        try:
            assert await contents(folder, scrub=large) == expected, at
        except (StartupError, Damaged) as error:
            reported += 1
            if "newer timerd" not in str(error):
                report = salvage(folder)
                await checkpoint(folder)
                kept = set(query(folder / TABLES_FILE, BLOBS))
                all_kept = kept == set(query(tmp_path / "sound" / TABLES_FILE, BLOBS))
                assert kept <= blobs, at
                assert all_kept or report.lost or report.uncounted, at
        shutil.rmtree(folder)
    assert reported > rounds / 3


def test_in_large_tables_damage_fails_only_what_needs_it_and_the_scrub_finds_the_rest(start_daemon):
    daemon = start_daemon("--manual-clock", "--clock-start", "2030-01-01T00:00:00Z")
    calls = Calls(daemon)
    calls.schedule_many(["first", "broken", "crossed"], 3600, callback="hurt")
    calls.schedule_many(["fine", "other"], 3600)
    assert metric(daemon, "timerd_store_damaged") == 0
    daemon.stop()
    asyncio.run(checkpoint(daemon.data))
    change(
        daemon.data / TABLES_FILE,
        """UPDATE timerd_timers SET content = x'00' WHERE id = 'broken';
        UPDATE ids SET row = (SELECT row FROM ids WHERE id = 'fine') WHERE id = 'crossed'""",
    )
    on_disk = {"timerd.runtime.checkpointer:RESIDENT_BYTES": 0}
    scrub_at_once = {"timerd.store.sqlite.store:_FIRST_SCRUB_S": 0}
    daemon.command = instrumented(AS_IF_LARGE | on_disk | scrub_at_once)
    assert "--salvage" in daemon.start().wait_for_log("store_damaged")["remedy"]
    assert metric(daemon, "timerd_store_damaged") == 1
    for key in ("broken", "crossed"):
        code, message = refusal(calls.Get, id=key)
        assert (code, "damaged" in message) == ("UNAVAILABLE", True)
    assert "--salvage" in daemon.wait_for_log("store_unreadable")["remedy"]
    events = calls.subscribe("hurt", "jobs")
    assert calls.advance(3600) == 2
    assert [event.timer_id for event in events.take(2)] == ["fine", "other"]
    calls.schedule("later", 60)
    assert (calls.advance(60), events.take(1)[0].timer_id) == (3, "later")


def test_a_listing_of_namespaces_that_meets_damage_says_so(start_daemon):
    daemon = start_daemon()
    calls, tables = Calls(daemon), daemon.data / TABLES_FILE
    calls.schedule("gone", 3600)
    calls.Cancel(id="gone")
    daemon.stop()
    asyncio.run(checkpoint(daemon.data))
    for (page,) in query(tables, "SELECT rootpage FROM sqlite_master WHERE name LIKE '%history%'"):
        flip(tables, (page - 1) * PAGE, 7)
    daemon.command = instrumented(AS_IF_LARGE)
    daemon.start()
    code, message = refusal(Calls(daemon).ListNamespaces)
    assert (code, "damaged" in message) == ("UNAVAILABLE", True)
    assert "--salvage" in daemon.wait_for_log("store_unreadable")["remedy"]
    assert metric(daemon, "timerd_store_damaged") == 1
