"""The queries on one namespace's tables, in the SQL that SQLite and PostgreSQL share.

Timers are read through views, each of which has an index on the columns in its name:

    timerd_timers_by_id        all timers: namespace, id
    timerd_timers_by_deadline  those of kind 0: namespace, deadline_us, seq
    timerd_timers_by_queue     those of kind 0: namespace, queue, deadline_us, seq
    timerd_timers_by_term      once for each key, label and owner: namespace, term, deadline_us, seq

The few of other kinds are read from timerd_timers, which has partial indexes on them.
"""

from collections.abc import AsyncIterator, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

from timerd.common.limits import EARLIEST_US
from timerd.common.units import NEVER
from timerd.model.dead_letter import DeadLetter
from timerd.model.filters import BY_ID, NEWEST_FIRST, Cursor, DeadLetterFilter, Order, TimerFilter
from timerd.model.history import HistoryFilter, HistoryRecord
from timerd.model.lasting_reply import LastingReply
from timerd.model.tables import Count, KeyCount, Kind, SortKey, Summary
from timerd.model.timer import State, Timer
from timerd.store.base import Statement, Tables
from timerd.store.changes import BLOCKED, HOLDS
from timerd.store.tables import history, rows
from timerd.store.tables.query import Query, rarest, split
from timerd.timing.deadline_queue import LAST_SORT_KEY

_TIMER = "state || content AS data, state_checksum + content_checksum AS checksum"
_RECORDS_IN_A_READ, _KEYS_IN_A_READ = 128, 2048
_STATES = {State.PAUSED: Kind.PAUSED, State.RETRYING: Kind.RETRYING, State.BLOCKED: Kind.BLOCKED}
_KEY = attrgetter("due_us", "seq")

_COUNTS = f"""
    SELECT queue, kind, rows_held, largest_bytes, CASE WHEN kind = 0 THEN (
        SELECT deadline_us FROM timerd_timers_by_queue AS t
        WHERE t.namespace = c.namespace AND t.queue = c.queue ORDER BY deadline_us LIMIT 1
    ) WHEN kind <> {Kind.DEAD_LETTER:d} THEN (
        SELECT due_us FROM timerd_timers AS t
        WHERE t.namespace = c.namespace AND t.queue = c.queue AND t.kind <> 0
        ORDER BY due_us LIMIT 1
    ) ELSE {NEVER} END FROM timerd_counts AS c WHERE namespace = ? AND rows_held > 0
"""
_HAS_RECORDS = f"""
    EXISTS (
        SELECT 1 FROM timerd_records AS r
        WHERE r.namespace = n.namespace AND key > ? AND key < ? AND expires_us = {NEVER}
    )
"""
_HOLDS_SOMETHING = f"""
    EXISTS (SELECT 1 FROM timerd_counts AS c WHERE c.namespace = n.namespace AND rows_held > 0)
    OR {_HAS_RECORDS}
"""
_HAS_A_PAST = f"""
    EXISTS (SELECT 1 FROM timerd_history AS h WHERE h.namespace = n.namespace)
    OR EXISTS (SELECT 1 FROM timerd_replies AS p WHERE p.namespace = n.namespace)
    OR EXISTS (
        SELECT 1 FROM timerd_records AS r
        WHERE r.namespace = n.namespace AND key = ? AND expires_us = {NEVER}
    )
    OR {_HAS_RECORDS}
"""


async def namespaces(tables: Tables, *, idle_too: bool) -> list[str]:
    """Those with timers, dead letters, callbacks or erasures. Idle ones have only a past."""
    sql = f"SELECT namespace FROM timerd_namespaces AS n WHERE {_HOLDS_SOMETHING}"
    values = ["callback ", "erasure!"]  # the keys of both kinds of record, and of no other
    if idle_too:
        sql, values = f"{sql} OR {_HAS_A_PAST}", [*values, "secret", "owner ", "owner!"]
    [found] = await tables.select([Statement(sql, values)], slow=True)
    return [name for (name,) in found]


class TableReader:
    """The `Reader` of an engine. Its methods raise `StoreError` or `Damaged`."""

    def __init__(self, tables: Tables, namespace: str) -> None:
        self._tables = tables
        self._namespace = namespace

    async def summary(self) -> Summary:
        own = self._from("timerd_namespaces").select("position, seq, history_count, latest_us")
        found, counted = await self._tables.select([own, Statement(_COUNTS, [self._namespace])])
        counts = [Count(queue, Kind(kind), *rest) for queue, kind, *rest in counted]
        return Summary(*found[0])._replace(counts=counts) if found else Summary()

    async def records(self, now_us: int) -> AsyncIterator[bytes]:
        """The header, secret, callbacks, owners and cached replies, as journal entries."""

        def live() -> Query:
            return self._from("timerd_records").where("expires_us > ?", now_us)

        # The keys say where a page ends, as rows that expire can be deleted between any two reads.
        after: Cursor = ()
        while keys := await self._page(live(), "key", "key", after, _RECORDS_IN_A_READ):
            query = live().where("key BETWEEN ? AND ?", *keys[0], *keys[-1])
            [blobs] = await self._tables.select_blobs([query.select(rows.DATA, "key", len(keys))])
            for entry in rows.decode_entries(blobs):
                yield entry
            if len(keys) < _RECORDS_IN_A_READ:
                return
            after = keys[-1]

    async def key_counts(self) -> AsyncIterator[list[KeyCount]]:
        """Those that a timer holds or is blocked by, a slice at a time."""
        after: Cursor = ()
        timers = partial(self._from, "timerd_timers")
        while found := await self._page(
            timers().where(HOLDS), "id, queue, key", "id", after, _KEYS_IN_A_READ
        ):
            yield [KeyCount(queue, key, holder) for holder, queue, key in found]
            after = found[-1][:1]
        after, order, columns = (), "queue, key", "queue, key, count(*), min(blocked_us)"
        while found := await self._page(
            timers().where(BLOCKED).grouped_by(order), columns, order, after, _KEYS_IN_A_READ
        ):
            yield [KeyCount(queue, key, "", *numbers) for queue, key, *numbers in found]
            after = found[-1][:2]

    async def find_timers(self, ids: Sequence[str], *, aliases: bool) -> list[Timer]:
        queries = []
        for some in split(ids):
            queries.append(self._from("timerd_timers_by_id").among("id", some))
            if aliases:
                queries.append(self._aliased().among("alias", some))
        found = await self._timers([query.select(_TIMER) for query in queries])
        return list({timer.id: timer for timer in found}.values()) if aliases else found

    async def scan_timers(
        self, wanted: TimerFilter, order: Order[Timer], after: Cursor, limit: int
    ) -> list[Timer]:
        if wanted.state is State.IN_FLIGHT:
            return []
        prefix, by_id = wanted.id_prefix, order is BY_ID
        first, second = self._from("timerd_timers_by_id"), self._aliased()
        if terms := rows.numbers_of(wanted.terms):
            view = "timerd_timers_by_term"
            term, many = await rarest(
                self._tables, terms, partial(self._with_term, f"{view}_index"), count=by_id
            )
            if not by_id:
                query = self._with_term(view, term)
                if prefix:
                    query.starting_with("coalesce(nullif(alias, ''), id)", prefix)
                _narrow(query, wanted, after, plain=False)
                page = query.page(_TIMER, "deadline_us, seq", after, limit)
                slow = bool(prefix or wanted.callback or wanted.state)
                return sorted(await self._timers([page], slow=slow), key=order.key)
            if not many:  # or each page would sort them all, so the ids are gone through
                first, second = self._with_term(view, term), self._with_term(view, term)
                second.where("alias <> ''")
        if prefix:
            first.where("alias = ''")
            least = after[0] if by_id and after else ""
            second.starting_with("alias", prefix, least)
            first.starting_with("id", prefix, least)
        else:
            first = self._from(f"timerd_timers_by_{'queue' if wanted.callback else 'deadline'}")
            second = self._with_progress()
        _narrow(first, wanted, () if by_id else after, plain=not prefix)
        _narrow(second, wanted, () if by_id else after, plain=False)
        columns = "alias, id" if by_id else "deadline_us, seq"
        statements = [second.page(_TIMER, columns, after, limit)]
        if by_id:
            if after:
                first.where("(id, id) > (?, ?)", *after)
            statements.append(first.select(_TIMER, "id", limit))
        elif prefix or not (wanted.with_progress or wanted.state in _STATES):
            statements.append(first.page(_TIMER, columns, after, limit))
        # No one index serves these, so they may pass over many rows.
        filtered = wanted.callback or wanted.from_us > EARLIEST_US or wanted.before_us < NEVER
        slow = bool(wanted.state or (prefix and (filtered or not by_id)))
        return sorted(await self._timers(statements, slow=slow), key=order.key)[:limit]

    async def load_queue(
        self, queue: str, start: SortKey, through_us: int, limit: int
    ) -> tuple[list[Timer], SortKey]:
        statements = []
        for query, due in self._of_queue(queue, start, through_us):
            statements.append(query.select(_TIMER, f"{due}, seq", limit))
        for query, due in self._of_queue(queue, max(start, (through_us + 1, 0)), NEVER - 1):
            statements.append(query.select(_TIMER, f"{due}, seq", 1))
        plain, others, *later = map(rows.decode_timers, await self._tables.select_blobs(statements))
        ends = [_KEY(timer) for timers in later for timer in timers]
        for timers in (plain, others):
            if len(timers) == limit:
                due_us, seq = max(map(_KEY, timers))
                ends.append((due_us, seq + 1))
        end = min(ends, default=LAST_SORT_KEY)
        if not (plain and others):
            return plain or others, end
        return sorted((timer for timer in plain + others if _KEY(timer) < end), key=_KEY), end

    async def load_blocked(self, queue: str, key: str, start: SortKey, limit: int) -> list[Timer]:
        query = self._from("timerd_timers").where(
            f"{BLOCKED} AND queue = ? AND key = ?", queue, key
        )
        query.where("(blocked_us, seq) >= (?, ?)", *start)
        found = await self._timers([query.select(_TIMER, "blocked_us, seq", limit)])
        return sorted(found, key=attrgetter("blocked_us", "seq"))

    async def count_due(self, queue: str, start: SortKey, through_us: int) -> int:
        queries = self._of_queue(queue, start, through_us)
        found = await self._tables.select([q.select("count(*)") for q, _ in queries], slow=True)
        return sum(count for [(count,)] in found)

    async def find_letters(
        self, event_ids: Sequence[str], series: Sequence[str]
    ) -> list[DeadLetter]:
        queries = [self._from("timerd_letters").among("event_id", s) for s in split(event_ids)]
        queries += [
            self._of_series().where("keeps_all = 0").among("series", s) for s in split(series)
        ]
        found = await self._letters([query.select(rows.DATA) for query in queries])
        return list({letter.run.event_id: letter for letter in found}.values())

    async def scan_letters(
        self, wanted: DeadLetterFilter, order: Order[DeadLetter], after: Cursor, limit: int
    ) -> list[DeadLetter]:
        columns = "age_us, event_id" if order is NEWEST_FIRST else "deadline_us, event_id"
        queue, every = "queue", partial(self._from, "timerd_letters")
        if wanted.event_ids or wanted.timer_id:  # few match, so their own index must win
            columns, queue = f"0 + {columns}", "queue || ''"
        elif terms := rows.term_numbers(wanted):
            view = f"timerd_letters_by_term_{'age' if order is NEWEST_FIRST else 'deadline'}"
            term, _ = await rarest(self._tables, terms, partial(self._with_term, f"{view}_index"))
            every = partial(self._with_term, view, term)
        statements = []
        for event_ids in split(sorted(wanted.event_ids)) or [[]]:
            query = every()
            if event_ids:
                query.among("event_id", event_ids)
            if wanted.timer_id:
                query.where("timer_id = ?", wanted.timer_id)
            if wanted.callback:
                query.where(f"{queue} = ?", wanted.callback)
            if wanted.id_prefix:
                query.starting_with("timer_id", wanted.id_prefix)
            statements.append(query.page(rows.DATA, columns, after, limit))
        slow = bool(wanted.id_prefix or (wanted.callback and order is not NEWEST_FIRST))
        return sorted(await self._letters(statements, slow=slow), key=order.key)[:limit]

    async def letters_of(self, series: str, at_least: int) -> list[str]:
        query = self._of_series().where("series = ?", series)
        [[(count,)]] = await self._tables.select([query.select("count(*)")])
        if count < at_least:
            return []
        [found] = await self._tables.select([query.select("event_id")])
        return [event_id for (event_id,) in found]

    async def find_replies(self, request_ids: Sequence[str]) -> list[LastingReply]:
        queries = [self._from("timerd_replies").among("request_id", s) for s in split(request_ids)]
        found = await self._tables.select_blobs([query.select(rows.DATA) for query in queries])
        return [reply for blobs in found for reply in rows.decode_replies(blobs)]

    async def scan_replies(self, after: str, limit: int) -> list[LastingReply]:
        page = self._from("timerd_replies").page(rows.DATA, "request_id", (after,), limit)
        [blobs] = await self._tables.select_blobs([page], slow=True)
        return sorted(rows.decode_replies(blobs), key=attrgetter("request_id"))

    async def scan_history(
        self, wanted: HistoryFilter, numbers: range, limit: int
    ) -> tuple[list[HistoryRecord], int]:
        return await history.scan(self._tables, self._namespace, wanted, numbers, limit)

    async def oldest_history(self, from_number: int) -> list[HistoryRecord]:
        return await history.oldest(self._tables, self._namespace, from_number)

    async def _page(
        self, query: Query, columns: str, order: str, after: Cursor, limit: int
    ) -> list[tuple[Any, ...]]:
        return (await self._tables.select([query.page(columns, order, after, limit)]))[0]

    def _with_term(self, table: str, term: int) -> Query:
        return self._from(table).where("term = ?", term)

    def _from(self, table: str) -> Query:
        return Query(table, self._namespace)

    def _with_progress(self) -> Query:
        return self._from("timerd_timers").where("kind <> 0")

    def _aliased(self) -> Query:
        return self._from("timerd_timers").where("alias <> ''")

    def _of_series(self) -> Query:
        return self._from("timerd_letters").where("series <> ''")

    def _of_queue(self, queue: str, start: SortKey, through_us: int) -> list[tuple[Query, str]]:
        """Its plain timers and its others, each with the column that says when they are due."""
        sources = (
            (self._from("timerd_timers_by_queue"), "deadline_us"),
            (self._with_progress(), "due_us"),
        )
        for query, due in sources:
            query.where(f"queue = ? AND ({due}, seq) >= (?, ?)", queue, *start)
            query.where(f"{due} <= ?", through_us)
        return list(sources)

    async def _timers(self, statements: list[Statement], *, slow: bool = False) -> list[Timer]:
        found = await self._tables.select_blobs(statements, slow=slow)
        return [timer for blobs in found for timer in rows.decode_timers(blobs)]

    async def _letters(
        self, statements: list[Statement], *, slow: bool = False
    ) -> list[DeadLetter]:
        found = await self._tables.select_blobs(statements, slow=slow)
        return [letter for blobs in found for letter in rows.decode_letters(blobs)]


def _narrow(query: Query, wanted: TimerFilter, after: Cursor, *, plain: bool) -> None:
    """Adds all of a filter but its prefix. `plain` timers are due at their deadlines."""
    from_us, before_us, is_due = wanted.from_us, wanted.before_us, wanted.state is State.DUE
    if wanted.callback:
        query.where("queue = ?", wanted.callback)
    if wanted.state in _STATES:
        query.where(f"kind & {_STATES[wanted.state]:d} <> 0")
    elif wanted.state and not plain:
        query.where(f"kind & {Kind.PAUSED | Kind.RETRYING | Kind.BLOCKED:d} = 0")
        query.where(f"due_us {'<=' if is_due else '>'} ?", wanted.now_us)
    elif is_due:
        before_us = min(before_us, wanted.now_us + 1)
    elif wanted.state:
        from_us = max(from_us, wanted.now_us + 1)
    # A bound below the cursor could be the one that the index is sought by.
    if not after or after[0] < from_us:
        query.where("deadline_us >= ?", from_us)
    if before_us < NEVER:
        query.where("deadline_us < ?", before_us)
