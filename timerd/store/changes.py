"""The changes that a checkpoint is made of. Both databases have tables with these columns."""

from enum import Enum
from typing import Any, NamedTuple

from timerd.model.tables import Kind

# The conditions of two partial indexes, which a query must repeat to use them.
HOLDS = f"key <> '' AND kind < {Kind.BLOCKED:d}"
BLOCKED = f"kind >= {Kind.BLOCKED:d}"
_PLACE = "kind deadline_us due_us seq alias key blocked_us state state_checksum"

# The views that find rows by a term: the table of each, and the order within a term.
BY_TERM = {
    "timerd_timers_by_term": ("timerd_timers", "deadline_us, seq"),
    "timerd_letters_by_term_age": ("timerd_letters", "age_us, event_id"),
    "timerd_letters_by_term_deadline": ("timerd_letters", "deadline_us, event_id"),
}


class Change(Enum):
    """What a checkpoint does with some rows, and their columns. It names no key twice."""

    # Stores a timer, in place of any with its id. `alias` is empty unless it has that `Kind`,
    # `key` unless it holds that or is blocked, and `blocked_us` is 0 unless it is blocked.
    # `terms` is a JSON list of the numbers of its key, labels and owner, or empty.
    PUT_TIMERS = f"namespace id {_PLACE} queue terms content content_checksum"
    # Changes a timer if it is there, and is a series if and only if the new `kind` says so.
    UPDATE_TIMERS = f"namespace id {_PLACE}"
    DELETE_TIMERS = "namespace id"
    # In place of any with its event id. `age_us` is the time of death, negated.
    PUT_LETTERS = (
        "namespace event_id timer_id queue series keeps_all deadline_us age_us terms data checksum"
    )
    DELETE_LETTERS = "namespace event_id"
    # Records that are replayed at start-up, as a journal entry. In place of any with its key.
    PUT_RECORDS = "namespace key expires_us data checksum"
    # In place of any with its request id.
    PUT_REPLIES = "namespace request_id expires_us seq data checksum"
    # In place of any with its number, which is that of its first entry.
    PUT_HISTORY = "namespace number entries first_us last_us data checksum"
    PUT_TERMS = "namespace segment term number"
    # Sets `position`, and raises the other numbers to these. It comes last.
    PUT_NAMESPACES = "namespace position seq history_count latest_us"

    @property
    def columns(self) -> list[str]:
        return self.value.split()


class Rows(NamedTuple):
    """One piece of a checkpoint."""

    change: Change
    rows: list[tuple[Any, ...]]
