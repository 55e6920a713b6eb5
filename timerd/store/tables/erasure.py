"""Carries out in the tables what a purge has left to do. All of it is safe to repeat."""

from collections.abc import Iterable
from itertools import groupby
from zlib import crc32

from msgspec import msgpack

from timerd.common.event_loop import yield_to_loop
from timerd.model.history import HistoryRecord
from timerd.model.records import Erasure
from timerd.store.base import Statement, Tables
from timerd.store.tables import retention, rows
from timerd.store.tables.query import NamespaceQuery

_BLOCKS_AT_ONCE = 32
_STEPS_AT_ONCE = 32  # of deleting lasting replies, for which checkpoints wait
_READ = "SELECT data, checksum FROM timerd_history WHERE namespace = ? AND number BETWEEN ? AND ?"
_BLOCK = "namespace = ? AND number = ?"
_DELETE = f"DELETE FROM timerd_history WHERE {_BLOCK}"
# By its checksum, or a former owner of the namespace could bring back what the next has erased.
_REPLACE = f"UPDATE timerd_history SET data = ?, checksum = ? WHERE {_BLOCK} AND checksum = ?"
_TERMS = f"DELETE FROM timerd_history_terms WHERE term IN ({{}}) AND segment = ? AND {_BLOCK}"
_REPLIES = "DELETE FROM timerd_records WHERE namespace = ? AND key > ? AND key < ?"
_LASTING = "FROM timerd_replies WHERE namespace = ? AND seq < ? AND request_id > ?"
_STEP_END = f"SELECT request_id {_LASTING} ORDER BY request_id LIMIT 1 OFFSET ?"


async def erase(tables: Tables, namespace: str, erasure: Erasure) -> bool:
    """Call once all that was written before it is in the tables, and again until it is True."""
    numbers = set(erasure.numbers)
    starts = [block * rows.BLOCK_ENTRIES for block, _ in groupby(erasure.numbers, _block_of)]
    for at in range(0, len(starts), _BLOCKS_AT_ONCE):
        while changes := await _changes(
            tables, namespace, starts[at : at + _BLOCKS_AT_ONCE], numbers
        ):
            await tables.execute(changes)
    if erasure.replies_too:
        await tables.execute([Statement(_REPLIES, [namespace, "replies ", "replies!"])])
        return await _erase_lasting(tables, namespace, erasure.seq)
    return True


async def _erase_lasting(tables: Tables, namespace: str, below_seq: int) -> bool:
    after = ""
    for _ in range(_STEPS_AT_ONCE):
        values = [namespace, below_seq, after]
        query = NamespaceQuery(_STEP_END, [*values, retention.REPLIES_IN_A_STEP - 1])
        [end] = await tables.select([query], slow=True)
        if not end:
            await tables.execute([Statement(f"DELETE {_LASTING}", values)])
            return True
        [(after,)] = end
        step = Statement(f"DELETE {_LASTING} AND request_id <= ?", [*values, after])
        await tables.execute([step])
    return False


def _block_of(number: int) -> int:
    return number // rows.BLOCK_ENTRIES


async def _changes(
    tables: Tables, namespace: str, starts: Iterable[int], numbers: set[int]
) -> list[Statement]:
    reads = [NamespaceQuery(_READ, [namespace, n, n + rows.BLOCK_ENTRIES - 1]) for n in starts]
    changes = []
    for blobs in await tables.select_blobs(reads, slow=True):
        for data in rows.decode_entries(blobs):
            changes += _rewrite(namespace, data, numbers)
        await yield_to_loop()
    return changes


def _rewrite(namespace: str, data: bytes, numbers: set[int]) -> list[Statement]:
    old = msgpack.decode(data, type=list[HistoryRecord])
    if (new := [record.without(numbers) for record in old]) == old:
        return []
    block, gone = (namespace, old[0].number), rows.history_terms(old)
    if all(record.is_erased for record in new):
        changes = [Statement(_DELETE, block)]
    else:
        encoded, gone = rows.encode(new), gone - rows.history_terms(new)
        changes = [Statement(_REPLACE, [encoded, crc32(encoded), *block, crc32(data)])]
    if gone:
        segment = old[0].number // rows.SEGMENT_ENTRIES
        changes.append(
            Statement(_TERMS.format(",".join("?" * len(gone))), [*gone, segment, *block])
        )
    return changes
