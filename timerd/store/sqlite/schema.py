"""The tables in SQLite, and the statements that merge a checkpoint into them.

A timer's row is appended, and its three large indexes are tables of their own. So each can be
filled in its own order, which touches each page once, and is three times as quick.

The indexes named `twice` are copies, by which a changed value shows. The views join on the whole
key, so a read that meets a changed key finds no blob, which fails its checksum.
"""

from timerd.model.tables import Kind
from timerd.store.changes import BLOCKED, BY_TERM, HOLDS, Change

_COLUMNS = "kind, due_us, alias, state, state_checksum, content, content_checksum"

_SHOWN_BY_TERM = {
    "timerd_timers": f"id, queue, {_COLUMNS}",
    "timerd_letters": "timer_id, queue, data, checksum",
}


def _term_index(view: str, table: str, order: str) -> str:
    first, second = order.split(", ")
    return f"""
CREATE TABLE {view}_index (
    namespace TEXT, term INT, {first} INT, {second} {"INT" if second == "seq" else "TEXT"}, row INT,
    PRIMARY KEY (namespace, term, {order}, row)
) WITHOUT ROWID;
CREATE VIEW {view} AS SELECT i.*, {_SHOWN_BY_TERM[table]}
    FROM {view}_index AS i LEFT JOIN {table} USING (row, namespace, {order});"""


TABLES = f"""
CREATE TABLE timerd_namespaces (
    namespace TEXT PRIMARY KEY, position INT, seq INT, history_count INT, latest_us INT
) WITHOUT ROWID;
CREATE INDEX namespaces_twice ON timerd_namespaces (position, seq, history_count, latest_us);
CREATE TABLE timerd_counts (
    namespace TEXT, queue TEXT, kind INT, rows_held INT, largest_bytes INT,
    PRIMARY KEY (namespace, queue, kind)
) WITHOUT ROWID;
CREATE INDEX counts_twice ON timerd_counts (largest_bytes, rows_held);
CREATE INDEX emptied ON timerd_counts (rows_held) WHERE rows_held = 0;
CREATE TABLE wipes_owed (serial INTEGER PRIMARY KEY);
CREATE TABLE timerd_records (
    namespace TEXT, key TEXT, expires_us INT, checksum INT, data BLOB, UNIQUE (namespace, key)
);
CREATE INDEX records_by_expiry ON timerd_records (expires_us);
CREATE TABLE timerd_replies (
    namespace TEXT, request_id TEXT, expires_us INT, seq INT, checksum INT, data BLOB,
    UNIQUE (namespace, request_id)
);
CREATE INDEX replies_by_expiry ON timerd_replies (expires_us, checksum, seq);

CREATE TABLE timerd_timers (
    row INTEGER PRIMARY KEY, namespace TEXT, id TEXT, queue TEXT, kind INT, deadline_us INT,
    due_us INT, seq INT, alias TEXT, key TEXT, blocked_us INT, terms TEXT,
    state_checksum INT, content_checksum INT, state BLOB, content BLOB
);
CREATE INDEX progress_by_due ON timerd_timers (namespace, queue, due_us, seq) WHERE kind <> 0;
CREATE INDEX progress_by_deadline ON timerd_timers (namespace, deadline_us, seq, kind, due_us)
    WHERE kind <> 0;
CREATE INDEX progress_by_queue ON timerd_timers (namespace, queue, deadline_us, seq, kind, due_us)
    WHERE kind <> 0;
CREATE INDEX aliases ON timerd_timers (namespace, alias, id) WHERE alias <> '';
CREATE INDEX holders ON timerd_timers (namespace, id, queue, key) WHERE {HOLDS};
CREATE INDEX blocked ON timerd_timers (namespace, queue, key, blocked_us, seq) WHERE {BLOCKED};
CREATE TABLE ids (namespace TEXT, id TEXT, row INT, PRIMARY KEY (namespace, id)) WITHOUT ROWID;
CREATE TABLE deadlines (
    namespace TEXT, deadline_us INT, seq INT, row INT, PRIMARY KEY (namespace, deadline_us, seq)
) WITHOUT ROWID;
CREATE TABLE queued (
    namespace TEXT, queue TEXT, deadline_us INT, seq INT, row INT,
    PRIMARY KEY (namespace, queue, deadline_us, seq)
) WITHOUT ROWID;
CREATE VIEW timerd_timers_by_id AS SELECT i.*, queue, deadline_us, seq, {_COLUMNS}
    FROM ids AS i LEFT JOIN timerd_timers USING (row, namespace, id);
CREATE VIEW timerd_timers_by_deadline AS SELECT i.*, {_COLUMNS}
    FROM deadlines AS i LEFT JOIN timerd_timers USING (row, namespace, deadline_us, seq);
CREATE VIEW timerd_timers_by_queue AS SELECT i.*, {_COLUMNS}
    FROM queued AS i LEFT JOIN timerd_timers USING (row, namespace, queue, deadline_us, seq);

CREATE TABLE timerd_letters (
    row INTEGER PRIMARY KEY, namespace TEXT, event_id TEXT, timer_id TEXT, queue TEXT, series TEXT,
    keeps_all INT, deadline_us INT, age_us INT, terms TEXT, checksum INT, data BLOB
);
CREATE INDEX letters_by_id ON timerd_letters (namespace, event_id);
CREATE INDEX letters_by_age ON timerd_letters (namespace, age_us, event_id, timer_id);
CREATE INDEX letters_by_queue ON timerd_letters (namespace, queue, age_us, event_id, timer_id);
CREATE INDEX letters_by_deadline
    ON timerd_letters (namespace, deadline_us, event_id, queue, timer_id);
CREATE INDEX letters_by_timer ON timerd_letters (namespace, timer_id);
CREATE INDEX letters_by_series ON timerd_letters (namespace, series, keeps_all) WHERE series <> '';

CREATE TABLE timerd_history (
    serial INTEGER PRIMARY KEY, namespace TEXT, number INT, entries INT, first_us INT, last_us INT,
    checksum INT, data BLOB, UNIQUE (namespace, number)
);
CREATE INDEX history_by_time ON timerd_history (namespace, number, first_us, last_us, entries);
CREATE TABLE timerd_history_terms (
    namespace TEXT, segment INT, term TEXT, number INT,
    PRIMARY KEY (namespace, segment, term, number)
) WITHOUT ROWID;
{"".join(_term_index(view, *shape) for view, shape in BY_TERM.items())}
"""

SCRATCH = f"""
CREATE TEMP TABLE updates ({", ".join(Change.UPDATE_TIMERS.columns)});
CREATE TEMP TABLE deletes (namespace TEXT, id TEXT);
CREATE TEMP TABLE letter_deletes (namespace TEXT, event_id TEXT);
CREATE TEMP TABLE replies ({", ".join(Change.PUT_REPLIES.columns)});
CREATE TEMP TABLE sorted_ids (namespace TEXT, id TEXT);
CREATE TEMP TABLE keys (namespace TEXT, queue TEXT, deadline_us INT, seq INT, row INT);
CREATE TEMP TABLE term_keys (namespace TEXT, term INT, first INT, second, row INT);
CREATE TEMP TABLE old (row INTEGER PRIMARY KEY);
"""

# Where the rows of each change go at first. No statement on a large table may be one that can
# abort, or SQLite would keep a copy of each page that it touches: hence OR FAIL and its like.
TARGETS = {
    Change.PUT_TIMERS: "OR FAIL INTO timerd_timers",
    Change.UPDATE_TIMERS: "OR FAIL INTO updates",
    Change.DELETE_TIMERS: "OR FAIL INTO deletes",
    Change.PUT_LETTERS: "OR FAIL INTO timerd_letters",
    Change.DELETE_LETTERS: "OR FAIL INTO letter_deletes",
    Change.PUT_RECORDS: "OR REPLACE INTO timerd_records",
    Change.PUT_REPLIES: "OR FAIL INTO replies",
    Change.PUT_HISTORY: "OR REPLACE INTO timerd_history",
    Change.PUT_TERMS: "OR IGNORE INTO timerd_history_terms",
    Change.PUT_NAMESPACES: "INTO timerd_namespaces",
}
RAISE_NUMBERS = """
    ON CONFLICT (namespace) DO UPDATE
    SET position = excluded.position, seq = max(seq, excluded.seq),
        history_count = max(history_count, excluded.history_count),
        latest_us = max(latest_us, excluded.latest_us)
"""
LAST_ROWS = """
    SELECT (SELECT coalesce(max(row), 0) FROM timerd_timers),
        (SELECT coalesce(max(row), 0) FROM timerd_letters)
"""


def _count(source: str, kind: str, size: str, sign: str = "") -> str:
    return f"""
        INSERT INTO timerd_counts SELECT namespace, queue, {kind}, {sign}count(*), max({size})
        FROM {source} GROUP BY 2, 1, 3
        ON CONFLICT (namespace, queue, kind) DO UPDATE
        SET rows_held = rows_held + excluded.rows_held,
            largest_bytes = max(largest_bytes, excluded.largest_bytes)
    """


def _index_terms(table: str, new: str) -> list[str]:
    """Brings a table's indexes of terms up to date. Call it while the rows in `old` are there."""
    statements = []
    for view, (source, order) in BY_TERM.items():
        if source == table:
            key = f"namespace, term, {order}, row"
            gather = f"""
                INSERT OR FAIL INTO term_keys SELECT namespace, value, {order}, row
                FROM {table} NOT INDEXED CROSS JOIN json_each(terms) WHERE terms <> '' AND
            """
            # A limit of 0 saves the pass over the rows, where none has any terms.
            if_any = f"LIMIT -EXISTS (SELECT 1 FROM {view}_index)"
            statements += [
                f"{gather} row IN old ORDER BY value {if_any}",
                f"DELETE FROM {view}_index WHERE ({key}) IN (SELECT * FROM term_keys)",
                "DELETE FROM term_keys",
                f"{gather} row > {new} ORDER BY value",
                f"INSERT OR IGNORE INTO {view}_index SELECT * FROM term_keys",
                "DELETE FROM term_keys",
            ]
    return statements


# The rows after :timers and :letters are those of this checkpoint. `old` gathers those that go.
# Each sort is by one column, which is several times as quick, and near enough to an index's order.
_NEW = "timerd_timers NOT INDEXED WHERE row > :timers"
_OLD = "timerd_timers NOT INDEXED WHERE row IN old"
_KEYS = "namespace, queue, deadline_us, seq, row"
UPDATE_TIMERS = f"""
    INSERT OR FAIL INTO timerd_timers ({", ".join(Change.PUT_TIMERS.columns)})
    SELECT u.*, t.queue, t.terms, t.content, t.content_checksum
    FROM updates AS u CROSS JOIN ids USING (namespace, id) CROSS JOIN timerd_timers AS t USING (row)
    WHERE u.kind & {Kind.SERIES:d} = t.kind & {Kind.SERIES:d} AND u.rowid > ? AND u.rowid <= ?
"""
UPDATES = "SELECT count(*), (SELECT max(largest_bytes) FROM timerd_counts) FROM updates"
COUNT_NEW = "SELECT coalesce(max(row), 0) - :timers FROM timerd_timers"
# In most checkpoints no id is taken, and then this is the only pass over the ids.
ADD_IDS = f"INSERT OR IGNORE INTO ids SELECT namespace, id, row FROM {_NEW} ORDER BY id"
NOTE_REPLACED = f"INSERT OR FAIL INTO deletes SELECT namespace, id FROM {_NEW}"
FREE_IDS = [
    "INSERT OR FAIL INTO sorted_ids SELECT * FROM deletes ORDER BY id",
    """INSERT OR IGNORE INTO old SELECT row FROM sorted_ids CROSS JOIN ids USING (namespace, id)
    WHERE row <= :timers ORDER BY 0 + row""",
    """DELETE FROM ids WHERE (namespace, id) IN (SELECT * FROM sorted_ids) AND row <= :timers""",
]
FINISH_TIMERS = [
    f"INSERT OR FAIL INTO keys SELECT {_KEYS} FROM {_OLD} AND kind = 0 ORDER BY deadline_us",
    """DELETE FROM deadlines
    WHERE (namespace, deadline_us, seq) IN (SELECT namespace, deadline_us, seq FROM keys)""",
    """DELETE FROM queued WHERE (namespace, queue, deadline_us, seq)
    IN (SELECT namespace, queue, deadline_us, seq FROM keys)""",
    "DELETE FROM keys",
    f"INSERT OR FAIL INTO keys SELECT {_KEYS} FROM {_NEW} AND kind = 0 ORDER BY deadline_us",
    "INSERT OR FAIL INTO deadlines SELECT namespace, deadline_us, seq, row FROM keys",
    f"INSERT OR FAIL INTO queued SELECT {_KEYS} FROM keys",
    _count(_NEW, "kind", "length(state) + length(content)"),
    _count(_OLD, "kind", "0", "-"),
    *_index_terms("timerd_timers", ":timers"),
    "DELETE FROM timerd_timers WHERE row IN old",
    *(f"DELETE FROM {table}" for table in ("old", "keys", "sorted_ids", "updates", "deletes")),
]
_LETTER = f"0 + {Kind.DEAD_LETTER:d}"
_NEW_LETTERS = "timerd_letters NOT INDEXED WHERE row > :letters"
FINISH_LETTERS = [
    f"INSERT OR FAIL INTO letter_deletes SELECT namespace, event_id FROM {_NEW_LETTERS}",
    """INSERT OR IGNORE INTO old SELECT row FROM letter_deletes
    CROSS JOIN timerd_letters USING (namespace, event_id) WHERE row <= :letters""",
    _count(_NEW_LETTERS, _LETTER, "length(data)"),
    _count("timerd_letters NOT INDEXED WHERE row IN old", _LETTER, "0", "-"),
    *_index_terms("timerd_letters", ":letters"),
    "DELETE FROM timerd_letters WHERE row IN old",
    "DELETE FROM old",
    "DELETE FROM letter_deletes",
]
FINISH_REPLIES = [
    f"""INSERT OR REPLACE INTO timerd_replies ({", ".join(Change.PUT_REPLIES.columns)})
    SELECT * FROM replies ORDER BY request_id""",
    "DELETE FROM replies",
]
FINISH = "DELETE FROM timerd_counts WHERE rows_held = 0"
