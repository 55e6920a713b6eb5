"""Folds random journals into the tables of each database, and holds every query against a model."""

import itertools
import random
from collections import Counter

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from tests.helpers.postgres_store import checkpoint, open_store
from tests.store.journal_model import (
    IDS,
    KEYS,
    LABELS,
    NOW_US,
    QUEUES,
    SERIES,
    STEMS,
    TIMES_US,
    Journal,
)
from timerd.common.units import DAY, NEVER
from timerd.model import filters, records
from timerd.model.history import HistoryFilter, Outcome
from timerd.model.tables import Kind, kind_of
from timerd.model.timer import State
from timerd.store.base import JournalEntry, Statement
from timerd.store.postgres import tables as postgres_tables
from timerd.store.sqlite.store import SqliteStore
from timerd.store.tables import reader, retention
from timerd.store.tables.reader import TableReader
from timerd.store.tables.rows import BLOCK_ENTRIES
from timerd.timing.deadline_queue import LAST_SORT_KEY

NAMES = ["a", "a.b", "B"]


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    return request.getfixturevalue("cluster").url if request.param == "postgres" else tmp_path


@pytest.fixture
async def tables(place, monkeypatch):
    monkeypatch.setattr(postgres_tables, "_PART_BYTES", 20_000)  # so that some come in parts
    store = await open_store(place, *NAMES) if isinstance(place, str) else SqliteStore(place)
    yield store.tables
    await store.close()


@pytest.fixture
def chance():
    return random.Random(14)


@pytest.fixture
async def journals(tables, chance):
    """Checkpointed in steps. Some steps take in again what the one before has stored."""
    journals = [Journal(name, chance) for name in NAMES]
    starts = dict.fromkeys(NAMES, 0)
    for step in range(10):
        some = chance.sample(journals, chance.randint(1, 3)) if step else journals
        for journal in some:
            for _ in range(chance.randint(1, 6)):
                journal.grow()
        for _ in range(chance.randint(1, 2)):
            await checkpoint(tables, *(it.entries[starts[it.namespace] :] for it in some))
        if chance.random() < 0.7:
            starts |= {journal.namespace: len(journal.entries) for journal in some}
        for journal in journals:
            await check_summary(TableReader(tables, journal.namespace), journal)
    return journals


@pytest.fixture
def pairs(tables, journals):
    return [(TableReader(tables, journal.namespace), journal) for journal in journals]


async def check_summary(stored, journal):
    summary, timers = await stored.summary(), journal.timers.values()
    assert summary.position == len(journal.entries)
    assert max((timer.seq for timer in timers), default=0) <= summary.seq <= journal.seq
    assert summary.history_count == (journal.history_count if journal.history else 0)
    groups = {}
    for timer in timers:
        groups.setdefault((timer.options.queue, kind_of(timer, timer.due_us)), []).append(timer)
    for letter in journal.letters.values():
        groups.setdefault((letter.options.queue, Kind.DEAD_LETTER), []).append(letter)
    counts = {(count.queue, count.kind): count for count in summary.counts}
    assert {key: it.rows for key, it in counts.items()} == {k: len(v) for k, v in groups.items()}
    for (queue, kind), group in groups.items():
        assert counts[queue, kind].largest_bytes > max(len(each.payload) for each in group)
        if kind != Kind.DEAD_LETTER:
            assert counts[queue, kind].first_us <= min(timer.due_us for timer in group)


def fields(timers):
    return [
        (t.id, t.due_us, t.seq, t.payload, t.options, t.run, t.series, t.scheduled_us)
        for t in timers
    ]


def unordered(timers):
    return sorted(fields(timers))


async def all_pages(scan, wanted, order, limit):
    found = []
    while len(page := await scan(wanted, order, order.key(found[-1]) if found else (), limit)):
        assert len(page) <= limit
        found += page
        if len(page) < limit:
            break
    return found


def shown_state(timer, now_us):
    kind = Kind(kind_of(timer, timer.due_us))
    if kind & (Kind.PAUSED | Kind.RETRYING):
        return State.PAUSED if Kind.PAUSED in kind else State.RETRYING
    return timer.shown_state(now_us)


async def test_timers_are_found_by_id_and_listed_in_order(pairs, chance):
    for stored, journal in pairs:
        timers = list(journal.timers.values())
        for ids in ([], IDS[:1], chance.sample(IDS, 30), [*map(str, range(1100)), *IDS]):
            for aliases in (False, True):
                expected = [t for t in timers if t.id in ids or (aliases and t.public_id in ids)]
                found = await stored.find_timers(ids, aliases=aliases)
                assert unordered(found) == unordered(expected)
        for _ in range(40):
            conditions = {
                "callback": chance.choice(QUEUES),
                "id_prefix": chance.choice(STEMS),
                "state": chance.choice([State.WAITING, State.DUE, State.PAUSED, State.RETRYING]),
                "from_us": chance.choice(TIMES_US[:20]),
                "before_us": chance.choice(TIMES_US[20:]),
            }
            wanted = filters.TimerFilter(
                now_us=20, **dict(chance.sample(list(conditions.items()), chance.randrange(4)))
            )
            by_id = wanted.id_prefix and chance.random() < 0.6
            order = filters.BY_ID if by_id else filters.BY_DEADLINE
            expected = replace(wanted, state=None).select(timers)
            expected = [t for t in expected if wanted.state in (None, shown_state(t, 20))]
            found = await all_pages(stored.scan_timers, wanted, order, chance.choice([3, 20]))
            assert fields(found) == fields(sorted(expected, key=order.key)), wanted
        wanted, order = filters.TimerFilter(with_progress=True), filters.BY_DEADLINE
        found = await all_pages(stored.scan_timers, wanted, order, 10)
        assert fields(found) == fields(sorted(wanted.select(timers), key=order.key))


@pytest.mark.parametrize("many", [2, 1024])
async def test_a_label_or_a_key_is_found_by_its_index(pairs, chance, monkeypatch, many):
    monkeypatch.setattr("timerd.store.tables.query._MANY", many)
    for (stored, journal), key, labels in itertools.product(pairs[:2], KEYS[:2], LABELS[:3]):
        asked = {"key": key, "labels": labels, "id_prefix": chance.choice(["", "a"])}
        exact = bool(key) + len(labels) == 1 and many > 2
        timers, letters = filters.TimerFilter(**asked), filters.DeadLetterFilter(**asked)
        for scan, wanted, order, held in (
            (stored.scan_timers, timers, filters.BY_DEADLINE, journal.timers),
            (stored.scan_timers, replace(timers, id_prefix="a"), filters.BY_ID, journal.timers),
            (stored.scan_letters, letters, filters.NEWEST_FIRST, journal.letters),
            (stored.scan_letters, letters, filters.BY_FIRST_DEADLINE, journal.letters),
        ):
            found = await all_pages(scan, wanted, order, 7)
            expected = sorted(wanted.select(list(held.values())), key=order.key)
            found = found if exact else wanted.select(found)
            assert [it.id for it in found] == [it.id for it in expected], wanted


async def test_a_queue_loads_in_order_and_skips_nothing(pairs, chance):
    def key(timer):
        return timer.due_us, timer.seq

    for (stored, journal), queue in itertools.product(pairs, QUEUES):
        timers = [t for t in journal.timers.values() if t.options.queue == queue]
        left = sorted((timer for timer in timers if timer.due_us < NEVER), key=key)
        start = (-NEVER, 0)
        while start != LAST_SORT_KEY:
            through_us = max(start[0], TIMES_US[0]) + chance.randrange(15)
            due = [timer for timer in left if timer.due_us <= through_us]
            assert await stored.count_due(queue, start, through_us) == len(due)
            found, end = await stored.load_queue(queue, start, through_us, chance.choice([2, 9]))
            assert end > start
            assert fields(found) == fields(due[: len(found)])
            assert fields(found) == fields(timer for timer in left if key(timer) < end)
            left, start = left[len(found) :], end


async def test_dead_letters_are_found_and_listed_in_order(pairs, chance):
    for stored, journal in pairs:
        letters, event_ids = list(journal.letters.values()), ["unknown", *journal.letters]
        for series in SERIES:
            ids = chance.sample(event_ids, 5)
            own = [letter for letter in letters if letter.series == series]
            expected = {*ids, *(it.id for it in own if not it.keeps_all)} - {"unknown"}
            found = await stored.find_letters(ids, [series])
            assert sorted(it.id for it in found) == sorted(expected)
            assert sorted(await stored.letters_of(series, len(own))) == sorted(it.id for it in own)
            assert await stored.letters_of(series, len(own) + 1) == []
        for _ in range(20):
            conditions = {
                "event_ids": frozenset(chance.sample(event_ids, 9)),
                "timer_id": chance.choice(letters).public_id,
                "callback": chance.choice(QUEUES),
                "id_prefix": chance.choice(STEMS),
            }
            wanted = filters.DeadLetterFilter(
                **dict(chance.sample(list(conditions.items()), chance.randrange(3)))
            )
            order = chance.choice([filters.NEWEST_FIRST, filters.BY_FIRST_DEADLINE])
            found = await all_pages(stored.scan_letters, wanted, order, chance.choice([2, 20]))
            assert found == sorted(wanted.select(letters), key=order.key), wanted


async def history(stored, wanted, stop):
    entries = []
    while stop > 0:
        found, below = await stored.scan_history(wanted, range(stop), 2)
        assert below < stop
        entries += [e for it in found for e in reversed(wanted.select(it)) if e.number < stop]
        stop = below
    return entries[::-1]


async def test_history_is_found_by_each_filter(pairs, chance):
    for stored, journal in pairs:
        first, stop = journal.history[0].number, journal.history_count
        whole, _ = await stored.scan_history(HistoryFilter(), range(stop), 1000)
        assert await history(stored, HistoryFilter(), stop) == journal.history
        for _ in range(15):
            conditions = {
                "timer_id": chance.choice(IDS),
                "id_prefix": chance.choice(STEMS),
                "callback": chance.choice(QUEUES),
                "outcome": chance.choice([Outcome.DELIVERED, Outcome.DEAD]),
                "from_us": chance.randrange(first, stop),
                "before_us": chance.randrange(first, stop),
            }
            wanted = HistoryFilter(**dict(chance.sample(list(conditions.items()), 2)))
            expected = [entry for record in whole[::-1] for entry in wanted.select(record)]
            assert await history(stored, wanted, stop) == expected, wanted
        for number in (0, first, chance.randrange(first, stop), stop - 1):
            found = await stored.oldest_history(number)
            assert found[0].number <= max(number, first) < found[-1].number + len(found[-1].events)
        assert await stored.oldest_history(stop) == []


async def kept_records(stored, now_us):
    found = [it async for data in stored.records(now_us) for it in records.decode_entry(data)]
    return set(map(msgpack.encode, found))


async def test_records_come_back_until_they_expire(tables, pairs, monkeypatch):
    monkeypatch.setattr(reader, "_RECORDS_IN_A_READ", 2)
    for stored, journal in pairs:
        assert await kept_records(stored, NOW_US) == set(map(msgpack.encode, journal.kept.values()))
    await retention.expire(tables, NOW_US + DAY, NEVER, NEVER)
    for stored, journal in pairs:
        lasting = [it for it in journal.kept.values() if not isinstance(it, records.CachedReply)]
        assert await kept_records(stored, NOW_US) == set(map(msgpack.encode, lasting))


async def test_records_that_are_deleted_during_a_load_hide_no_others(tables, monkeypatch):
    monkeypatch.setattr(reader, "_RECORDS_IN_A_READ", 2)
    replies = [records.CachedReply("id", 1, b"reply", NOW_US + n) for n in range(5)]
    for position, reply in enumerate(replies, 1):
        await checkpoint(tables, [JournalEntry("a", position, msgpack.encode([reply]))])
    found = []
    async for data in TableReader(tables, "a").records(NOW_US):
        found += records.decode_entry(data)
        await retention.expire(tables, found[-1].expires_us, NEVER, NEVER)
    assert sorted(reply.at_us for reply in found) == [reply.at_us for reply in replies]


@pytest.mark.parametrize("limit", ["age", "count"])
async def test_old_history_goes_in_whole_blocks_with_its_index(tables, pairs, limit):
    times_us = sorted(entry.report.at_us for _, journal in pairs for entry in journal.history)
    most, cut_us = len(times_us) // 3, times_us[-(len(times_us) // 3)]
    limits = (NOW_US - cut_us, NEVER) if limit == "age" else (NEVER, most)
    await retention.expire(tables, NOW_US, *limits)
    kept = Counter()
    for stored, journal in pairs:
        found = await history(stored, HistoryFilter(), journal.history_count)
        assert found == journal.history[len(journal.history) - len(found) :]
        kept[journal.namespace] = len(found)
        if limit == "age":
            young = sum(entry.report.at_us >= cut_us for entry in journal.history)
            assert young <= len(found) < young + BLOCK_ENTRIES
    if limit == "count":
        assert most <= kept.total() < most + BLOCK_ENTRIES
    query = "SELECT DISTINCT namespace, number FROM timerd_history{} ORDER BY 1, 2"
    blocks, indexed = await tables.select([Statement(query.format(it)) for it in ("", "_terms")])
    assert blocks == indexed

    await retention.expire(tables, NOW_US, NEVER, 0)
    assert await tables.select([Statement(query.format(it)) for it in ("", "_terms")]) == [[], []]


async def test_a_namespace_with_only_a_past_is_idle(tables, journals):
    assert sorted(await reader.namespaces(tables, idle_too=False)) == sorted(NAMES)
    journal = journals[0]
    ending = [records.DeleteTimers(IDS), *map(records.DeleteDeadLetter, journal.letters)]
    ending += map(records.Callback, QUEUES)
    last = journal.entries[-1]
    await checkpoint(
        tables, [last._replace(position=last.position + 1, data=msgpack.encode(ending))]
    )
    assert not (await TableReader(tables, "a").summary()).counts
    assert sorted(await reader.namespaces(tables, idle_too=False)) == sorted(NAMES[1:])
    assert sorted(await reader.namespaces(tables, idle_too=True)) == sorted(NAMES)
