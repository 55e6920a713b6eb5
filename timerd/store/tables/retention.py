"""Deletes what has been kept long enough: old history, and expired records and replies."""

from timerd.store.base import Statement, Tables
from timerd.store.tables.rows import SEGMENT_ENTRIES

# For each namespace, its first block, and the first that each of the two limits would keep.
_KEPT = """
    SELECT namespace, min(number),
        coalesce(min(CASE WHEN last_us >= ? THEN number END), max(number + entries)),
        coalesce(min(CASE WHEN newer < ? THEN number END), max(number + entries))
    FROM (
        SELECT namespace, number, entries, last_us,
            sum(entries) OVER (ORDER BY last_us DESC, number DESC, namespace) - entries AS newer
        FROM timerd_history
    ) AS blocks GROUP BY namespace
"""
_TERMS = "DELETE FROM timerd_history_terms WHERE namespace = ? AND segment = ? AND number < ?"
_BLOCKS = "DELETE FROM timerd_history WHERE namespace = ? AND number < ?"
_RECORDS = "DELETE FROM timerd_records WHERE expires_us <= ?"
# The checksum only settles ties, of which there can be any number.
_STEP_END = """
    SELECT expires_us, checksum FROM timerd_replies WHERE expires_us < ?
    ORDER BY expires_us, checksum LIMIT 1 OFFSET ?
"""
_REPLIES = "DELETE FROM timerd_replies WHERE (expires_us, checksum) <= (?, ?)"
REPLIES_IN_A_STEP = 8192


async def expire_replies(tables: Tables, now_us: int) -> bool:
    """Deletes the first of the lasting replies that have expired. Returns whether more may have."""
    [end] = await tables.select([Statement(_STEP_END, [now_us, REPLIES_IN_A_STEP - 1])], slow=True)
    await tables.execute([Statement(_REPLIES, end[0] if end else [now_us, -1])])
    return bool(end)


async def expire(tables: Tables, now_us: int, retention_us: int, most_entries: int) -> None:
    """Keeps whole blocks of history, so up to a block more than is asked for."""
    await tables.execute([Statement(_RECORDS, [now_us])])
    limits = Statement(_KEPT, [now_us - retention_us, most_entries])
    [found] = await tables.select([limits], slow=True)
    for namespace, first, by_age, by_count in found:
        while first < max(by_age, by_count):
            segment = first // SEGMENT_ENTRIES
            first = min((segment + 1) * SEGMENT_ENTRIES, max(by_age, by_count))
            await tables.execute(
                [
                    Statement(_TERMS, [namespace, segment, first]),
                    Statement(_BLOCKS, [namespace, first]),
                ]
            )
