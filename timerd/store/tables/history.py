"""The queries on one namespace's history: blocks of entries, indexed by term in each segment."""

from functools import partial
from operator import attrgetter

from timerd.model.history import HistoryFilter, HistoryRecord
from timerd.store.base import Tables
from timerd.store.tables import rows
from timerd.store.tables.query import MOST_VALUES, Query, rarest

# How many segments of history to search at once. A prefix may match every entry in one, and a
# callback or an outcome every block.
_PREFIX_SEGMENTS, _COMMON_SEGMENTS = 2, 16


async def scan(
    tables: Tables, namespace: str, wanted: HistoryFilter, numbers: range, limit: int
) -> tuple[list[HistoryRecord], int]:
    last = (numbers.stop - 1) // rows.SEGMENT_ENTRIES
    start = numbers.start // rows.BLOCK_ENTRIES * rows.BLOCK_ENTRIES
    query = Query("timerd_history", namespace)
    index, terms = partial(Query, "timerd_history_terms", namespace), None
    term, few = _term(wanted), bool(wanted.timer_id)
    if not few and (labels := [f"{rows.LABEL_TERM}{n:x}" for n in rows.term_numbers(wanted)]):
        near = range(max(0, last + 1 - MOST_VALUES), last + 1)
        label, many = await rarest(
            tables,
            labels,
            lambda it: index().where("term = ?", it).among("segment", near),
            count=True,
        )
        term, few = (label, False), not many
    if term:
        width = _PREFIX_SEGMENTS if term[1] else _COMMON_SEGMENTS
        width = MOST_VALUES if few else width
        segments = range(max(start // rows.SEGMENT_ENTRIES, last + 1 - width), last + 1)
        start = max(start, segments.start * rows.SEGMENT_ENTRIES)
        terms = index()
        if term[1]:
            terms.starting_with("term", term[0])
        else:
            terms.where("term = ?", term[0])
        terms.among("segment", segments)
    query.where("number >= ? AND number < ?", start, numbers.stop)
    query.where("last_us >= ? AND first_us < ?", wanted.from_us, wanted.before_us)
    if terms:
        blocks = terms.select("number")
        query.where(f"number IN ({blocks.sql})", *blocks.values)
    statement = query.select(rows.DATA, "number DESC", limit)
    [blobs] = await tables.select_blobs([statement], slow=True)
    # Blocks overlap where a checkpoint that was given up had landed after all.
    records = {record.number: record for block in rows.decode_blocks(blobs) for record in block}
    found = sorted(records.values(), key=attrgetter("number"), reverse=True)
    return found, found[-1].number if blobs.rows == limit else start


async def oldest(tables: Tables, namespace: str, from_number: int) -> list[HistoryRecord]:
    query = Query("timerd_history", namespace).where("number > ?", from_number - rows.BLOCK_ENTRIES)
    statement = query.where("number + entries > ?", from_number).select(rows.DATA, "number", 1)
    [blobs] = await tables.select_blobs([statement], slow=True)
    return [record for block in rows.decode_blocks(blobs) for record in block]


def _term(wanted: HistoryFilter) -> tuple[str, bool] | None:
    """The term of the index that is likely to find the fewest, and whether it is a prefix."""
    if wanted.timer_id or wanted.id_prefix:
        return rows.ID_TERM + (wanted.timer_id or wanted.id_prefix), not wanted.timer_id
    if wanted.outcome:
        return f"{rows.OUTCOME_TERM}{wanted.outcome:d}", False
    return (rows.CALLBACK_TERM + wanted.callback, False) if wanted.callback else None
