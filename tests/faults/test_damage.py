"""A damaged store is reported, nothing is deleted, and --salvage saves the rest."""

import os
from contextlib import closing, suppress
from random import Random

import pytest

from tests.faults.store_files import CURRENT, copy_of, rows_in, snapshot
from tests.harness import PATIENCE, Daemon
from tests.helpers.grpc_calls import Calls
from timerd.common.errors import StartupError
from timerd.store.base import Damaged
from timerd.store.salvage import salvage
from timerd.store.sqlite import FILE_NAME, SqliteStore

IDS = [f"timer-{n:03}" for n in range(100)]
PAGE = 4096


@pytest.fixture(scope="module")
def sound_store(tmp_path_factory):
    """A row for each timer, and a few rows to a page."""
    with closing(Daemon(tmp_path_factory.mktemp("sound"))) as daemon:
        calls = Calls(daemon.start())
        for key in IDS:
            calls.schedule(key, 3600, payload=key.encode() * 100)
        daemon.stop()
    return daemon.data / FILE_NAME


def change_a_row(data):
    return data.replace(b"timer-050" * 2, b"timer-050timer-O5O", 1)


def blank_a_page(data):
    start = data.index(b"timer-050") // PAGE * PAGE
    return data[:start] + bytes(PAGE) + data[start + PAGE :]


def cut_off_the_end(data):
    return data[: data.index(b"timer-080")]


async def read_all(folder):
    store = SqliteStore(folder)
    try:
        return [row for name in await store.namespaces() for row in await store.read(name, 0)]
    finally:
        await store.close()


@pytest.mark.parametrize(
    ("damage", "lost", "least_kept"),
    [(change_a_row, 50, 99), (blank_a_page, 50, 96), (cut_off_the_end, 99, 75)],
)
def test_damage_is_reported_in_one_line_and_salvage_keeps_the_rest(
    start_daemon, sound_store, tmp_path, damage, lost, least_kept
):
    (tmp_path / FILE_NAME).write_bytes(damage(sound_store.read_bytes()))
    before = snapshot(tmp_path)
    daemon = start_daemon(data=tmp_path, wait=False)
    daemon.process.wait(PATIENCE)
    assert daemon.stop() == 1
    (line,) = daemon.logs
    assert all(words in line["text"] for words in ("damaged", "Nothing was deleted", "--salvage"))
    assert snapshot(tmp_path) == before

    daemon.flags.append("--salvage")
    report = daemon.start().wait_for_log("salvaged")
    timers = Calls(daemon).listed()
    assert all(timer.payload == timer.id.encode() * 100 for timer in timers)
    assert IDS[lost] not in {timer.id for timer in timers}
    assert report["rows_kept"] == len(timers) >= least_kept
    assert report["rows_lost"] >= 1
    assert snapshot(tmp_path / report["original"]) == before


@pytest.mark.parametrize("size", [0, 50, PAGE])
async def test_a_file_cut_down_to_nearly_nothing_is_not_taken_for_a_new_store(tmp_path, size):
    os.truncate(copy_of(CURRENT, tmp_path), size)
    with pytest.raises(StartupError, match="is damaged"):
        await read_all(tmp_path)
    with pytest.raises(StartupError, match="move the file away to start empty"):
        salvage(tmp_path)
    assert (tmp_path / FILE_NAME).stat().st_size == size


def test_salvage_makes_no_store_where_there_was_none(tmp_path):
    with pytest.raises(StartupError, match="found no store"):
        salvage(tmp_path)
    assert not snapshot(tmp_path)


async def test_a_changed_byte_in_the_file_is_reported_or_harmless_and_salvage_invents_nothing(
    tmp_path, rounds=60
):
    sound, rows, random = CURRENT.read_bytes(), rows_in(CURRENT), Random(1)
    # The start of each page says where its rows are, and no checksum covers it.
    places = [at for at, byte in enumerate(sound) if byte or at % PAGE < 16]
    places += [at for at in places if at % PAGE < 100] * 10
    reported = 0
    for round_, at in enumerate(random.sample(places, rounds)):
        folder = tmp_path / str(round_)
        changed = bytes([sound[at] ^ 1 << random.randrange(8)])
        copy_of(CURRENT, folder).write_bytes(sound[:at] + changed + sound[at + 1 :])
        try:
            assert await read_all(folder) == rows, at
        except (StartupError, Damaged):
            reported += 1
            with suppress(StartupError):
                salvage(folder)
                assert {row.data for row in await read_all(folder)} <= {row.data for row in rows}
    assert reported > rounds / 3
