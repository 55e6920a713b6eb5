"""Who may read and checkpoint a namespace's tables, and what a checkpoint that goes wrong does."""

import asyncio
from contextlib import closing

import pytest

from tests.harness import until
from tests.helpers.postgres import Session
from tests.helpers.postgres_store import checkpoint, entry, open_store
from tests.store.postgres.test_going_back import back_up
from timerd.cluster.registry import Registry, Transfer
from timerd.common.units import KIB, MIB
from timerd.store.base import StoreError
from timerd.store.tables.reader import TableReader

ONE, TWO = entry("a", 1, "one"), entry("a", 2, "two")
WAITING = "SELECT FROM pg_stat_activity WHERE usename = user AND wait_event_type = 'Lock'"


@pytest.fixture
async def store(cluster):
    """It has committed two entries of `a`, and checkpointed the first."""
    store = await open_store(cluster.url, "a", "b")
    store.lost = []
    store.fences.on_lost = store.lost.append
    for each in (ONE, TWO):
        await store.append([each])
    await checkpoint(store.tables, [ONE])
    yield store
    await store.close()


@pytest.fixture
def blocker(cluster):
    with closing(Session(cluster.url)) as session:
        yield session


def stored(cluster):
    ids = sorted(key.decode() for (key,) in cluster.sql("SELECT id FROM timerd_timers"))
    assert cluster.sql("SELECT sum(rows_held) FROM timerd_counts") == [(len(ids),)]
    return ids


async def take_over(store):
    await Registry(store.database).transfer([Transfer("a", store.fences["a"].epoch, "other")])


async def blocked(cluster, work):
    task = asyncio.create_task(work)
    await asyncio.to_thread(until, lambda: cluster.sql(WAITING))
    return task


async def assert_fenced(store):
    reader = TableReader(store.tables, "a")
    for work in (
        reader.summary(),
        reader.find_timers(["one"], aliases=True),
        reader.count_due("c", (0, 0), 0),
        checkpoint(store.tables, [entry("b", 1, "other")], [TWO]),
    ):
        with pytest.raises(StoreError, match="does not hold the namespace 'a'"):
            await work
    assert not await store.trim("a", 2)
    assert len(await store.read("a", 0)) == 2


async def test_a_former_owner_can_neither_read_nor_checkpoint(cluster, store):
    await take_over(store)
    await assert_fenced(store)
    assert set(store.lost) == {"a"}
    assert stored(cluster) == ["one"]


async def test_a_namespace_that_is_not_held_cannot_be_read(store):
    del store.fences["a"]
    await assert_fenced(store)


@pytest.mark.parametrize("lost", ["commit", "checkpoint"])
async def test_an_owner_that_is_ahead_of_the_database_is_refused(cluster, store, lost):
    restore = back_up(cluster)
    await (
        store.append([entry("a", 3, "3")]) if lost == "commit" else checkpoint(store.tables, [TWO])
    )
    restore()
    await assert_fenced(store)
    assert set(store.lost) == {"a"}


async def test_a_checkpoint_holds_up_no_commit_or_takeover_and_then_fails(cluster, store, blocker):
    blocker.sql("BEGIN; SELECT FROM timerd_counts FOR UPDATE")
    slow = await blocked(cluster, checkpoint(store.tables, [TWO]))
    assert not await store.append([entry("a", 3, "three")])
    assert (await TableReader(store.tables, "a").summary()).position == 1
    await take_over(store)
    blocker.sql("ROLLBACK")
    with pytest.raises(StoreError):
        await slow
    assert stored(cluster) == ["one"]


async def test_an_older_checkpoint_that_lands_late_changes_nothing(cluster, store):
    await checkpoint(store.tables, [entry("a", 2, "one", payload=b"newer")])
    await checkpoint(store.tables, [ONE], [entry("b", 1, "other")])
    reader = TableReader(store.tables, "a")
    (timer,) = await reader.find_timers(["one"], aliases=False)
    assert (timer.payload, (await reader.summary()).position) == (b"newer", 2)
    assert stored(cluster) == ["one", "other"]


async def test_a_large_entry_is_read_and_checkpointed_in_parts_all_or_nothing(cluster, store):
    ids = [f"big-{number:02}" for number in range(40)]
    halves = [entry("a", 3, *ids[:20], payload=bytes(256 * KIB))]
    halves.append(entry("a", 4, *ids[20:], payload=bytes(256 * KIB)))
    for half in halves:
        await store.append([half])
    assert await store.read("a", 2) == halves[:1]
    # As a crash of the database would, which empties that table.
    cluster.sql("""
        CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER lose BEFORE INSERT ON timerd_staged
        FOR EACH ROW WHEN (NEW.number = 1) EXECUTE FUNCTION lose()
    """)
    with pytest.raises(StoreError, match="a part of the checkpoint is missing"):
        await checkpoint(store.tables, [TWO, *halves])
    assert stored(cluster) == ["one"]
    ((largest,),) = cluster.sql("SELECT max(pg_column_size(columns)) FROM timerd_staged")
    assert largest < 4 * MIB
    cluster.sql("DROP TRIGGER lose ON timerd_staged")
    await checkpoint(store.tables, [TWO, *halves])
    assert stored(cluster) == [*ids, "one", "two"]
    assert cluster.sql("SELECT FROM timerd_staged") == []


async def test_a_caller_that_leaves_costs_no_connection(cluster, store, blocker):
    reader = TableReader(store.tables, "a")
    before = await store.tables.reader.fetch("SELECT pg_backend_pid()")
    blocker.sql("BEGIN; LOCK timerd_timers")
    read = await blocked(cluster, reader.find_timers(["one"], aliases=False))
    read.cancel()
    await asyncio.wait([read])
    blocker.sql("ROLLBACK")
    assert await store.tables.reader.fetch("SELECT pg_backend_pid()") == before


async def test_a_lease_is_deleted_only_behind_a_checkpoint_and_the_next_goes_on_from_it(store):
    registry, epoch = Registry(store.database), store.fences["a"].epoch
    await registry.delete("a", epoch)
    assert await store.namespaces() == ["a"]
    await checkpoint(store.tables, [TWO])
    await registry.delete("a", epoch + 1)
    assert await registry.lease("a")
    await registry.delete("a", epoch)
    assert (await registry.lease("a"), await store.read("a", 0)) == (None, [])
    await registry.create("a", "node")
    assert (await registry.lease("a")).position == await store.last_position("a") == 2
