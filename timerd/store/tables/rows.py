"""The stored format of the blobs in the tables' rows.

Only blobs are ever read back, and each has a checksum. The other columns are for the indexes.
"""

from typing import Any, TypeVar
from zlib import crc32

from msgspec import DecodeError, Raw, Struct, msgpack

from timerd.model.dead_letter import DeadLetter
from timerd.model.history import HistoryRecord
from timerd.model.lasting_reply import LastingReply
from timerd.model.options import TimerOptions
from timerd.model.run import Run
from timerd.model.series import Series
from timerd.model.terms import Labelled, owner_terms, terms_of
from timerd.model.timer import State, Timer
from timerd.store.base import Blobs, Damaged

T = TypeVar("T")

DATA = "data, checksum"  # the columns for `select_blobs`, in all tables but that of timers
# History is stored in blocks, and indexed in segments of many. Both end at multiples of these.
BLOCK_ENTRIES = 128
SEGMENT_ENTRIES = 65_536
# A term of the history's index is one of these, followed by the value.
ID_TERM, CALLBACK_TERM, OUTCOME_TERM, LABEL_TERM = "i", "c", "o", "l"


class TimerState(Struct, array_like=True, gc=False, tag=0):
    """The column `state`: what changes when a timer is moved or makes progress."""

    id: str
    due_us: int
    seq: int
    scheduled_us: int
    progress: Run | Series | None


class TimerContent(Struct, array_like=True, gc=False, tag=1):
    """The column `content`."""

    options: bytes  # encoded apart, so that equal ones are decoded once
    payload: bytes


encode = msgpack.Encoder().encode
_RAW = msgpack.Decoder(list[Raw])
_TIMERS: msgpack.Decoder[list[Any]] = msgpack.Decoder(list[TimerState | TimerContent])
_LETTERS = msgpack.Decoder(list[DeadLetter])
_REPLIES = msgpack.Decoder(list[LastingReply])
_BLOCKS = msgpack.Decoder(list[list[HistoryRecord]])
_decode_options = msgpack.Decoder(TimerOptions).decode


def term_numbers(item: Labelled) -> list[int]:
    """What the indexes have for its key and labels. Other terms can have the same numbers."""
    return numbers_of(terms_of(item))


def numbers_of(terms: list[str]) -> list[int]:
    return [crc32(term.encode()) for term in terms]


def terms_column(options: TimerOptions) -> str:
    if not (options.key or options.labels or options.owner):
        return ""
    return str(numbers_of(terms_of(options) + owner_terms(options.owner)))


def history_terms(block: list[HistoryRecord]) -> set[str]:
    events = [event for record in block for event in record.events if event.queue]
    terms = {ID_TERM + event.timer_id for event in events}
    terms |= {CALLBACK_TERM + queue for queue in {event.queue for event in events}}
    terms |= {f"{OUTCOME_TERM}{record.report.outcome:d}" for record in block}
    labelled = [event for event in events if event.key or event.labels]
    return terms | {f"{LABEL_TERM}{n:x}" for event in labelled for n in term_numbers(event)}


def decode_timers(blobs: Blobs) -> list[Timer]:
    """Each row's `data` must be its state and then its content."""
    parts = _decode(_TIMERS, blobs, 2)
    states, contents, waiting = parts[::2], parts[1::2], State.WAITING
    options = {data: _decode_options(data).interned() for data in {c.options for c in contents}}
    timers = [
        Timer(
            state.due_us,
            state.seq,
            None,
            state.id,
            content.payload,
            options[content.options],
            waiting,
            None,
            None,
            state.scheduled_us,
        )
        for state, content in zip(states, contents, strict=True)
    ]
    for timer, state in zip(timers, states, strict=True):
        if state.progress:
            timer.set_progress(state.progress)
    return timers


def decode_letters(blobs: Blobs) -> list[DeadLetter]:
    letters = _decode(_LETTERS, blobs)
    for letter in letters:
        letter.options = letter.options.interned()
    return letters


def decode_replies(blobs: Blobs) -> list[LastingReply]:
    return _decode(_REPLIES, blobs)


def decode_blocks(blobs: Blobs) -> list[list[HistoryRecord]]:
    return _decode(_BLOCKS, blobs)


def decode_entries(blobs: Blobs) -> list[bytes]:
    return list(map(bytes, _decode(_RAW, blobs)))


def _decode(decoder: msgpack.Decoder[list[T]], blobs: Blobs, values_in_a_row: int = 1) -> list[T]:
    if not blobs.rows:
        return []
    array = b"\xdd" + (blobs.rows * values_in_a_row).to_bytes(4) + blobs.data
    try:
        if sum(map(crc32, _RAW.decode(array))) == blobs.checksum:
            return decoder.decode(array)
    except DecodeError:
        pass
    raise Damaged("a row of the tables does not match its checksum")
