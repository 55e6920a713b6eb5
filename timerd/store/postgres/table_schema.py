"""The tables that journals are checkpointed into, and the functions that read and write them.

Ids can hold a NUL and sort by their UTF-8 bytes, so all text in these tables is bytea.
"""

from itertools import accumulate

from timerd.common.units import NEVER
from timerd.model.tables import Kind
from timerd.store.changes import BLOCKED, BY_TERM, HOLDS, Change

_TEXTS = {"namespace", "id", "alias", "queue", "event_id", "timer_id", "series", "key"}
_TEXTS |= {"term", "terms", "request_id"}
_BLOBS = {"state", "content", "data"}

# Each table's columns, and its primary key.
_TABLES = {
    "timerd_namespaces": (Change.PUT_NAMESPACES.value, "namespace"),
    "timerd_counts": ("namespace queue kind rows_held largest_bytes", "namespace, queue, kind"),
    "timerd_records": (Change.PUT_RECORDS.value, "namespace, key"),
    "timerd_replies": (Change.PUT_REPLIES.value, "namespace, request_id"),
    "timerd_timers": (Change.PUT_TIMERS.value, "namespace, id"),
    "timerd_letters": (Change.PUT_LETTERS.value, "namespace, event_id"),
    "timerd_history": (Change.PUT_HISTORY.value, "namespace, number"),
    "timerd_history_terms": (Change.PUT_TERMS.value, "namespace, segment, term, number"),
}
_INDEXES = {
    "timers_deadline": "timerd_timers (namespace, deadline_us, seq) WHERE kind = 0",
    "timers_queue": "timerd_timers (namespace, queue, deadline_us, seq) WHERE kind = 0",
    "progress_due": "timerd_timers (namespace, queue, due_us, seq) WHERE kind <> 0",
    "progress_deadline": "timerd_timers (namespace, deadline_us, seq) WHERE kind <> 0",
    "progress_queue": "timerd_timers (namespace, queue, deadline_us, seq) WHERE kind <> 0",
    "timers_alias": "timerd_timers (namespace, alias, id) WHERE alias <> ''",
    "timers_holding": f"timerd_timers (namespace, id) WHERE {HOLDS}",
    "timers_blocked": f"timerd_timers (namespace, queue, key, blocked_us, seq) WHERE {BLOCKED}",
    "letters_age": "timerd_letters (namespace, age_us, event_id, timer_id)",
    "letters_queue": "timerd_letters (namespace, queue, age_us, event_id, timer_id)",
    "letters_deadline": "timerd_letters (namespace, deadline_us, event_id, queue, timer_id)",
    "letters_timer": "timerd_letters (namespace, timer_id)",
    "letters_series": "timerd_letters (namespace, series, keeps_all) WHERE series <> ''",
    "replies_expiry": "timerd_replies (expires_us, checksum)",
    "records_expiry": f"timerd_records (expires_us) WHERE expires_us < {NEVER}",
}
# By default a fifth of a table may be dead, and vacuum is paced too slowly for steady churn.
AUTOVACUUM = ", ".join(
    f"{part}autovacuum_vacuum_{option}"
    for part in ("", "toast.")
    for option in ("scale_factor = 0.02", "threshold = 1000", "cost_limit = 2000")
)
# Every query has an index in its order. Statistics would only mislead: they call a namespace or a
# queue that has just been filled empty, and then any index looks as good as the right one.
_PLANNER = """
    SET jit = off SET max_parallel_workers_per_gather = 0 SET plan_cache_mode = force_custom_plan
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
    SET enable_hashjoin = off SET enable_mergejoin = off
"""

# A part of a checkpoint is a text[], with an array's literal for each column of each of these.
CHANGES: list[Change] = [change for change in Change if change is not Change.PUT_NAMESPACES]
_STARTS = accumulate((len(change.columns) for change in CHANGES), initial=1)
_FIRST_COLUMN = dict(zip(CHANGES, _STARTS, strict=False))


def is_text(column: str) -> bool:
    return column in _TEXTS


def _is_bytea(column: str) -> bool:
    return column in _TEXTS or column in _BLOBS


def _create_table(table: str, names: str, key: str) -> str:
    # Numbers first, so that none needs padding.
    columns = sorted(names.split(), key=_is_bytea)
    typed = (f"{name} {'bytea' if _is_bytea(name) else 'bigint'} NOT NULL" for name in columns)
    settings = [f"ALTER {name} SET STATISTICS 0" for name in columns]
    return f"""
        CREATE TABLE {table} ({", ".join(typed)}, PRIMARY KEY ({key})) WITH ({AUTOVACUUM});
        ALTER TABLE {table} {", ".join(settings)};
    """


def _term_index(view: str, table: str, order: str) -> str:
    """A trigger keeps it up to date, which is not called for a row that has no terms."""
    index, row_key = f"{view}_index", _TABLES[table][1].removeprefix("namespace, ")
    own = list(dict.fromkeys(["namespace", *order.split(", "), row_key]))
    shown = [f"t.{name}" for name in _TABLES[table][0].split() if name not in own]
    typed = ", ".join(f"{name} {'bytea' if _is_bytea(name) else 'bigint'}" for name in own)
    settings = ", ".join(f"ALTER {name} SET STATISTICS 0" for name in ["term", *own])
    terms = "translate(convert_from({}.terms, 'UTF8'), '[]', '{{}}')::bigint[]"
    triggers = (
        f"""CREATE TRIGGER {view}_{event} AFTER {event} ON {table} FOR EACH ROW
        WHEN ({row}.terms <> '') EXECUTE FUNCTION {index}();"""
        for event, row in (("INSERT", "NEW"), ("UPDATE", "NEW"), ("DELETE", "OLD"))
    )
    return f"""
        CREATE TABLE {index} (
            term bigint, {typed}, PRIMARY KEY (namespace, term, {", ".join(own[1:])})
        ) WITH ({AUTOVACUUM});
        ALTER TABLE {index} {settings};
        CREATE VIEW {view} AS SELECT i.*, {", ".join(shown)} FROM {index} AS i, LATERAL (
            SELECT * FROM {table} WHERE namespace = i.namespace AND {row_key} = i.{row_key} OFFSET 0
        ) AS t;
        CREATE FUNCTION {index}() RETURNS trigger LANGUAGE plpgsql
        SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $index$
        DECLARE
            number bigint;
        BEGIN
            IF TG_OP <> 'INSERT' THEN
                FOREACH number IN ARRAY {terms.format("OLD")} LOOP
                    DELETE FROM {index} WHERE term = number
                        AND {" AND ".join(f"{name} = OLD.{name}" for name in own)};
                END LOOP;
            END IF;
            IF TG_OP <> 'DELETE' THEN
                INSERT INTO {index}
                SELECT unnest({terms.format("NEW")}), {", ".join(f"NEW.{name}" for name in own)}
                ON CONFLICT DO NOTHING;
            END IF;
            RETURN NULL;
        END $index$;
        {"".join(triggers)}
    """


def _unpack(change: Change, source: str, first: int) -> str:
    """A query for the rows of a change, whose columns start there in an array of literals."""
    names = change.columns
    arrays = (
        f"{source}[{place}]::{'text' if _is_bytea(name) else 'bigint'}[]"
        for place, name in enumerate(names, first)
    )
    values = (f"decode({name}, 'base64') AS {name}" if _is_bytea(name) else name for name in names)
    return f"SELECT {', '.join(values)} FROM unnest({', '.join(arrays)}) AS t ({', '.join(names)})"


def _apply(change: Change, statement: str) -> str:
    """Runs a statement that goes on from `WITH given`, if the part has rows of this change."""
    first = _FIRST_COLUMN[change]
    return f"""
        IF part[{first}] <> '{{}}' THEN
            WITH given AS (
                SELECT * FROM ({_unpack(change, "part", first)}) AS every
                WHERE namespace = ANY(behind)
            ) {statement};
        END IF;
    """


def _count(*changes: str) -> str:
    return f"""
        INSERT INTO timerd_counts AS c (namespace, queue, kind, rows_held, largest_bytes)
        SELECT namespace, queue, kind, sum(added), max(size)
        FROM ({" UNION ALL ".join(changes)}) AS t (namespace, queue, kind, added, size)
        GROUP BY 1, 2, 3
        ON CONFLICT (namespace, queue, kind) DO UPDATE
        SET rows_held = c.rows_held + excluded.rows_held,
            largest_bytes = greatest(c.largest_bytes, excluded.largest_bytes)
    """


def _insert(table: str, change: Change) -> str:
    return f"INSERT INTO {table} ({', '.join(change.columns)}) TABLE given"


def _replace(table: str, change: Change) -> str:
    updates = ", ".join(f"{name} = excluded.{name}" for name in change.columns[2:])
    upsert = f"ON CONFLICT ({_TABLES[table][1]}) DO UPDATE SET {updates}"
    return _apply(change, f"{_insert(table, change)} {upsert}")


def _put_and_delete(table: str, put: Change, delete: Change, kind: str, size: str) -> str:
    """For a table whose rows are counted. A subquery for each row leaves the planner no choice."""
    key = delete.columns[1]
    remove = f"""
        , gone AS (
            DELETE FROM {table} WHERE ctid = ANY(ARRAY(
                SELECT (
                    SELECT ctid FROM {table} WHERE namespace = g.namespace AND {key} = g.{key}
                ) FROM given AS g
            )) RETURNING namespace, queue, {kind}, -1, 0
        ) {_count("TABLE gone")}
    """
    add = f"""
        , added AS ({_insert(table, put)})
        {_count(f"SELECT namespace, queue, {kind}, 1, {size} FROM given")}
    """
    return _apply(delete, remove) + _apply(put, remove) + _apply(put, add)


_UPDATE_TIMERS = f"""
    , old AS MATERIALIZED (
        SELECT g.*, t.* FROM given AS g, LATERAL (
            SELECT ctid AS place, queue, kind AS old_kind, length(content) AS content_bytes
            FROM timerd_timers WHERE namespace = g.namespace AND id = g.id OFFSET 0
        ) AS t WHERE g.kind & {Kind.SERIES:d} = old_kind & {Kind.SERIES:d}
    ), updated AS (
        UPDATE timerd_timers AS t
        SET {", ".join(f"{name} = old.{name}" for name in Change.UPDATE_TIMERS.columns[2:])}
        FROM old WHERE t.ctid = old.place
    )
""" + _count(
    "SELECT namespace, queue, old_kind, -1, 0 FROM old",
    "SELECT namespace, queue, kind, 1, length(state) + content_bytes FROM old",
)
_APPLY_PART = "".join(
    [
        _put_and_delete(
            "timerd_timers",
            Change.PUT_TIMERS,
            Change.DELETE_TIMERS,
            "kind",
            "length(state) + length(content)",
        ),
        _apply(Change.UPDATE_TIMERS, _UPDATE_TIMERS),
        _put_and_delete(
            "timerd_letters",
            Change.PUT_LETTERS,
            Change.DELETE_LETTERS,
            f"{Kind.DEAD_LETTER:d}",
            "length(data)",
        ),
        _replace("timerd_records", Change.PUT_RECORDS),
        _replace("timerd_replies", Change.PUT_REPLIES),
        _replace("timerd_history", Change.PUT_HISTORY),
        _apply(
            Change.PUT_TERMS,
            f"{_insert('timerd_history_terms', Change.PUT_TERMS)} ON CONFLICT DO NOTHING",
        ),
    ]
)
_NAMESPACES = _unpack(Change.PUT_NAMESPACES, "namespaces", 1)

_FUNCTIONS = f"""
    -- Those of the namespaces that another node has taken, or of which the database has lost a
    -- commit or a checkpoint. `fences` has three numbers for each: see `Fence`.
    CREATE FUNCTION timerd_fenced(names text[], fences bigint[]) RETURNS text[]
    LANGUAGE plpgsql STABLE AS $fenced$
    BEGIN
        RETURN ARRAY(
            SELECT name FROM unnest(names) WITH ORDINALITY AS t (name, i) WHERE ((
                SELECT epoch = fences[3 * i - 2] AND position >= fences[3 * i - 1]
                FROM timerd_leases WHERE namespace = name
            ) AND fences[3 * i] <= coalesce((
                SELECT position FROM timerd_namespaces WHERE namespace = convert_to(name, 'UTF8')
            ), 0)) IS NOT TRUE
        );
    END $fenced$;

    -- Runs queries that each give one row, in the snapshot that the caller is fenced in.
    CREATE FUNCTION timerd_select(queries text[])
    RETURNS TABLE (found_rows bigint, found_data bytea, found_checksum bigint)
    LANGUAGE plpgsql STABLE {_PLANNER} SET bytea_output = hex AS $select$
    DECLARE
        query text;
    BEGIN
        FOREACH query IN ARRAY queries LOOP
            RETURN QUERY EXECUTE query;
        END LOOP;
    END $select$;

    CREATE FUNCTION timerd_execute(statements text[]) RETURNS void
    LANGUAGE plpgsql {_PLANNER} AS $execute$
    DECLARE
        statement text;
    BEGIN
        FOREACH statement IN ARRAY statements LOOP
            EXECUTE statement;
        END LOOP;
    END $execute$;

    -- Returns the namespaces that are fenced. If there are any, it has changed nothing.
    CREATE FUNCTION timerd_checkpoint(
        names text[], fences bigint[], namespaces text[], last_part text[],
        staged_by text, staged_for bigint, staged_parts bigint
    ) RETURNS text[] LANGUAGE plpgsql {_PLANNER} AS $checkpoint$
    DECLARE
        fenced text[] := timerd_fenced(names, fences);
        behind bytea[];
        part text[];
    BEGIN
        IF fenced <> '{{}}' THEN
            RETURN fenced;
        END IF;
        -- This locks each namespace's row, and leaves out those that are as far on already.
        WITH raised AS (
            INSERT INTO timerd_namespaces AS n ({", ".join(Change.PUT_NAMESPACES.columns)})
            {_NAMESPACES} ORDER BY 1
            ON CONFLICT (namespace) DO UPDATE
            SET position = excluded.position, seq = greatest(n.seq, excluded.seq),
                history_count = greatest(n.history_count, excluded.history_count),
                latest_us = greatest(n.latest_us, excluded.latest_us)
            WHERE n.position < excluded.position RETURNING namespace
        ) SELECT array_agg(namespace) INTO behind FROM raised;
        FOR part IN
            SELECT columns FROM timerd_staged WHERE writer = staged_by AND checkpoint = staged_for
            UNION ALL SELECT last_part
        LOOP
            part := part || '{{}}'::text[]; -- or each use would read it from the disk again
            staged_parts := staged_parts - 1;
            {_APPLY_PART}
        END LOOP;
        IF staged_parts <> -1 AND behind IS NOT NULL THEN
            RAISE 'a part of the checkpoint is missing';
        END IF;
        DELETE FROM timerd_counts WHERE namespace = ANY(behind) AND rows_held = 0;
        DELETE FROM timerd_staged WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM timerd_staged
            WHERE (writer = staged_by AND checkpoint <= staged_for) OR at < now() - interval '1 h'
            FOR UPDATE SKIP LOCKED
        ));
        -- No takeover can come between this and the commit. Appends do not wait for such a lock.
        PERFORM FROM timerd_leases WHERE namespace = ANY(names) FOR KEY SHARE;
        IF timerd_fenced(names, fences) <> '{{}}' THEN
            RAISE 'a namespace was taken over during its checkpoint';
        END IF;
        RETURN fenced;
    END $checkpoint$;
"""

SCRIPT = f"""
    {"".join(_create_table(table, *shape) for table, shape in _TABLES.items())}
    {"".join(f"CREATE INDEX timerd_{name} ON {on};" for name, on in _INDEXES.items())}
    {"".join(_term_index(view, *shape) for view, shape in BY_TERM.items())}
    CREATE VIEW timerd_timers_by_id AS TABLE timerd_timers;
    CREATE VIEW timerd_timers_by_deadline AS SELECT * FROM timerd_timers WHERE kind = 0;
    CREATE VIEW timerd_timers_by_queue AS SELECT * FROM timerd_timers WHERE kind = 0;

    -- The parts of a checkpoint that is too large for one message. The last statement applies all.
    CREATE UNLOGGED TABLE timerd_staged (
        writer text,
        number bigint,
        checkpoint bigint NOT NULL,
        at timestamptz NOT NULL DEFAULT now(),
        columns text[] NOT NULL,
        PRIMARY KEY (writer, number)
    ) WITH ({AUTOVACUUM});
    ALTER TABLE timerd_staged ALTER columns SET STORAGE EXTERNAL;
    {_FUNCTIONS}
"""
