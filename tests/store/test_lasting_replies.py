"""The table of lasting replies in each database, and what damage to it costs."""

import pytest
from msgspec import msgpack

from tests.faults.store_files import checkpoint as checkpoint_folder
from tests.faults.store_files import query
from tests.harness import seconds
from tests.helpers.grpc_calls import Calls
from tests.helpers.postgres_store import checkpoint
from tests.store.test_tables import place, tables  # noqa: F401
from timerd.common.errors import StartupError
from timerd.model.lasting_reply import LastingReply
from timerd.model.records import Erasure
from timerd.store.base import Damaged, JournalEntry
from timerd.store.sqlite.files import TABLES_FILE
from timerd.store.sqlite.salvage import salvage
from timerd.store.tables import erasure, retention
from timerd.store.tables.reader import TableReader


async def test_they_are_replaced_expired_and_erased_in_steps(tables, monkeypatch):  # noqa: F811
    monkeypatch.setattr(retention, "REPLIES_IN_A_STEP", 4)
    monkeypatch.setattr(erasure, "_STEPS_AT_ONCE", 1)
    replies = [LastingReply(100 + n // 10, f"é{n:02}", n, b"reply", n) for n in range(30)]
    reused = LastingReply(200, "é00", 0, b"another", 30)
    for position, some in enumerate([replies, [replies[0], reused]], 1):
        data = msgpack.encode(some)
        await checkpoint(tables, *([JournalEntry(name, position, data)] for name in ("a", "B")))
    a, b = TableReader(tables, "a"), TableReader(tables, "B")
    assert sorted(await a.find_replies(["é00", "é07", "none"])) == [replies[7], reused]
    assert await a.scan_replies("é03", 2) == replies[4:6]

    assert [await retention.expire_replies(tables, 101) for _ in range(5)] == [True] * 4 + [False]
    assert await a.scan_replies("", 99) == [reused, *replies[10:]]
    deletion = Erasure(20, [], replies_too=True)
    assert [await erasure.erase(tables, "a", deletion) for _ in range(3)] == [False, False, True]
    assert await a.scan_replies("", 99) == [reused, *replies[20:]]
    assert await b.scan_replies("", 99) == [reused, *replies[10:]]


async def test_a_damaged_one_is_noticed_and_a_salvage_keeps_the_others(start_daemon):
    daemon = start_daemon()
    for name in ("sound", "harmed"):
        Calls(daemon).Cancel(id="k", request_id=name, dedupe_for=seconds(3600))
    daemon.stop()
    await checkpoint_folder(daemon.data)
    file = daemon.data / TABLES_FILE
    file.write_bytes(file.read_bytes().replace(b"\xa6harmed", b"\xa6Harmed"))
    with pytest.raises((StartupError, Damaged)):
        await checkpoint_folder(daemon.data)
    assert salvage(daemon.data).lost == {"request_ids": 1}
    assert query(file, "SELECT request_id FROM timerd_replies") == [("sound",)]
