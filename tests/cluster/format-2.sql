-- pg_dump of a database of format 2, in the schema "released".
CREATE FUNCTION released.timerd_checkpoint(names text[], fences bigint[], namespaces text[], last_part text[], staged_by text, staged_for bigint, staged_parts bigint) RETURNS text[]
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    SET plan_cache_mode TO 'force_custom_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
    DECLARE
        fenced text[] := timerd_fenced(names, fences);
        behind bytea[];
        part text[];
    BEGIN
        IF fenced <> '{}' THEN
            RETURN fenced;
        END IF;
        -- This locks each namespace's row, and leaves out those that are as far on already.
        WITH raised AS (
            INSERT INTO timerd_namespaces AS n (namespace, position, seq, history_count, latest_us)
            SELECT decode(namespace, 'base64') AS namespace, position, seq, history_count, latest_us FROM unnest(namespaces[1]::text[], namespaces[2]::bigint[], namespaces[3]::bigint[], namespaces[4]::bigint[], namespaces[5]::bigint[]) AS t (namespace, position, seq, history_count, latest_us) ORDER BY 1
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
            part := part || '{}'::text[]; -- or each use would read it from the disk again
            staged_parts := staged_parts - 1;
            
        IF part[27] <> '{}' THEN
            WITH given AS (
                SELECT * FROM (SELECT decode(namespace, 'base64') AS namespace, decode(id, 'base64') AS id FROM unnest(part[27]::text[], part[28]::text[]) AS t (namespace, id)) AS every
                WHERE namespace = ANY(behind)
            ) 
        , gone AS (
            DELETE FROM timerd_timers WHERE ctid = ANY(ARRAY(
                SELECT (
                    SELECT ctid FROM timerd_timers WHERE namespace = g.namespace AND id = g.id
                ) FROM given AS g
            )) RETURNING namespace, queue, kind, -1, 0
        ) 
        INSERT INTO timerd_counts AS c (namespace, queue, kind, rows_held, largest_bytes)
        SELECT namespace, queue, kind, sum(added), max(size)
        FROM (TABLE gone) AS t (namespace, queue, kind, added, size)
        GROUP BY 1, 2, 3
        ON CONFLICT (namespace, queue, kind) DO UPDATE
        SET rows_held = c.rows_held + excluded.rows_held,
            largest_bytes = greatest(c.largest_bytes, excluded.largest_bytes)
    
    ;
        END IF;
    
        IF part[1] <> '{}' THEN
            WITH given AS (
                SELECT * FROM (SELECT decode(namespace, 'base64') AS namespace, decode(id, 'base64') AS id, kind, deadline_us, due_us, seq, decode(alias, 'base64') AS alias, decode(key, 'base64') AS key, blocked_us, decode(state, 'base64') AS state, state_checksum, decode(queue, 'base64') AS queue, decode(terms, 'base64') AS terms, decode(content, 'base64') AS content, content_checksum FROM unnest(part[1]::text[], part[2]::text[], part[3]::bigint[], part[4]::bigint[], part[5]::bigint[], part[6]::bigint[], part[7]::text[], part[8]::text[], part[9]::bigint[], part[10]::text[], part[11]::bigint[], part[12]::text[], part[13]::text[], part[14]::text[], part[15]::bigint[]) AS t (namespace, id, kind, deadline_us, due_us, seq, alias, key, blocked_us, state, state_checksum, queue, terms, content, content_checksum)) AS every
                WHERE namespace = ANY(behind)
            ) 
        , gone AS (
            DELETE FROM timerd_timers WHERE ctid = ANY(ARRAY(
                SELECT (
                    SELECT ctid FROM timerd_timers WHERE namespace = g.namespace AND id = g.id
                ) FROM given AS g
            )) RETURNING namespace, queue, kind, -1, 0
        ) 
        INSERT INTO timerd_counts AS c (namespace, queue, kind, rows_held, largest_bytes)
        SELECT namespace, queue, kind, sum(added), max(size)
        FROM (TABLE gone) AS t (namespace, queue, kind, added, size)
        GROUP BY 1, 2, 3
        ON CONFLICT (namespace, queue, kind) DO UPDATE
        SET rows_held = c.rows_held + excluded.rows_held,
            largest_bytes = greatest(c.largest_bytes, excluded.largest_bytes)
    
    ;
        END IF;
    
        IF part[1] <> '{}' THEN
            WITH given AS (
                SELECT * FROM (SELECT decode(namespace, 'base64') AS namespace, decode(id, 'base64') AS id, kind, deadline_us, due_us, seq, decode(alias, 'base64') AS alias, decode(key, 'base64') AS key, blocked_us, decode(state, 'base64') AS state, state_checksum, decode(queue, 'base64') AS queue, decode(terms, 'base64') AS terms, decode(content, 'base64') AS content, content_checksum FROM unnest(part[1]::text[], part[2]::text[], part[3]::bigint[], part[4]::bigint[], part[5]::bigint[], part[6]::bigint[], part[7]::text[], part[8]::text[], part[9]::bigint[], part[10]::text[], part[11]::bigint[], part[12]::text[], part[13]::text[], part[14]::text[], part[15]::bigint[]) AS t (namespace, id, kind, deadline_us, due_us, seq, alias, key, blocked_us, state, state_checksum, queue, terms, content, content_checksum)) AS every
                WHERE namespace = ANY(behind)
            ) 
        , added AS (INSERT INTO timerd_timers (namespace, id, kind, deadline_us, due_us, seq, alias, key, blocked_us, state, state_checksum, queue, terms, content, content_checksum) TABLE given)
        
        INSERT INTO timerd_counts AS c (namespace, queue, kind, rows_held, largest_bytes)
        SELECT namespace, queue, kind, sum(added), max(size)
        FROM (SELECT namespace, queue, kind, 1, length(state) + length(content) FROM given) AS t (namespace, queue, kind, added, size)
        GROUP BY 1, 2, 3
        ON CONFLICT (namespace, queue, kind) DO UPDATE
        SET rows_held = c.rows_held + excluded.rows_held,
            largest_bytes = greatest(c.largest_bytes, excluded.largest_bytes)
    
    ;
        END IF;
    
        IF part[16] <> '{}' THEN
            WITH given AS (
                SELECT * FROM (SELECT decode(namespace, 'base64') AS namespace, decode(id, 'base64') AS id, kind, deadline_us, due_us, seq, decode(alias, 'base64') AS alias, decode(key, 'base64') AS key, blocked_us, decode(state, 'base64') AS state, state_checksum FROM unnest(part[16]::text[], part[17]::text[], part[18]::bigint[], part[19]::bigint[], part[20]::bigint[], part[21]::bigint[], part[22]::text[], part[23]::text[], part[24]::bigint[], part[25]::text[], part[26]::bigint[]) AS t (namespace, id, kind, deadline_us, due_us, seq, alias, key, blocked_us, state, state_checksum)) AS every
                WHERE namespace = ANY(behind)
            ) 
    , old AS MATERIALIZED (
        SELECT g.*, t.* FROM given AS g, LATERAL (
            SELECT ctid AS place, queue, kind AS old_kind, length(content) AS content_bytes
            FROM timerd_timers WHERE namespace = g.namespace AND id = g.id OFFSET 0
        ) AS t WHERE g.kind & 2 = old_kind & 2
    ), updated AS (
        UPDATE timerd_timers AS t
        SET kind = old.kind, deadline_us = old.deadline_us, due_us = old.due_us, seq = old.seq, alias = old.alias, key = old.key, blocked_us = old.blocked_us, state = old.state, state_checksum = old.state_checksum
        FROM old WHERE t.ctid = old.place
    )
        INSERT INTO timerd_counts AS c (namespace, queue, kind, rows_held, largest_bytes)
        SELECT namespace, queue, kind, sum(added), max(size)
        FROM (SELECT namespace, queue, old_kind, -1, 0 FROM old UNION ALL SELECT namespace, queue, kind, 1, length(state) + content_bytes FROM old) AS t (namespace, queue, kind, added, size)
        GROUP BY 1, 2, 3
        ON CONFLICT (namespace, queue, kind) DO UPDATE
        SET rows_held = c.rows_held + excluded.rows_held,
            largest_bytes = greatest(c.largest_bytes, excluded.largest_bytes)
    ;
        END IF;
    
        IF part[40] <> '{}' THEN
            WITH given AS (
                SELECT * FROM (SELECT decode(namespace, 'base64') AS namespace, decode(event_id, 'base64') AS event_id FROM unnest(part[40]::text[], part[41]::text[]) AS t (namespace, event_id)) AS every
                WHERE namespace = ANY(behind)
            ) 
        , gone AS (
            DELETE FROM timerd_letters WHERE ctid = ANY(ARRAY(
                SELECT (
                    SELECT ctid FROM timerd_letters WHERE namespace = g.namespace AND event_id = g.event_id
                ) FROM given AS g
            )) RETURNING namespace, queue, 64, -1, 0
        ) 
        INSERT INTO timerd_counts AS c (namespace, queue, kind, rows_held, largest_bytes)
        SELECT namespace, queue, kind, sum(added), max(size)
        FROM (TABLE gone) AS t (namespace, queue, kind, added, size)
        GROUP BY 1, 2, 3
        ON CONFLICT (namespace, queue, kind) DO UPDATE
        SET rows_held = c.rows_held + excluded.rows_held,
            largest_bytes = greatest(c.largest_bytes, excluded.largest_bytes)
    
    ;
        END IF;
    
        IF part[29] <> '{}' THEN
            WITH given AS (
                SELECT * FROM (SELECT decode(namespace, 'base64') AS namespace, decode(event_id, 'base64') AS event_id, decode(timer_id, 'base64') AS timer_id, decode(queue, 'base64') AS queue, decode(series, 'base64') AS series, keeps_all, deadline_us, age_us, decode(terms, 'base64') AS terms, decode(data, 'base64') AS data, checksum FROM unnest(part[29]::text[], part[30]::text[], part[31]::text[], part[32]::text[], part[33]::text[], part[34]::bigint[], part[35]::bigint[], part[36]::bigint[], part[37]::text[], part[38]::text[], part[39]::bigint[]) AS t (namespace, event_id, timer_id, queue, series, keeps_all, deadline_us, age_us, terms, data, checksum)) AS every
                WHERE namespace = ANY(behind)
            ) 
        , gone AS (
            DELETE FROM timerd_letters WHERE ctid = ANY(ARRAY(
                SELECT (
                    SELECT ctid FROM timerd_letters WHERE namespace = g.namespace AND event_id = g.event_id
                ) FROM given AS g
            )) RETURNING namespace, queue, 64, -1, 0
        ) 
        INSERT INTO timerd_counts AS c (namespace, queue, kind, rows_held, largest_bytes)
        SELECT namespace, queue, kind, sum(added), max(size)
        FROM (TABLE gone) AS t (namespace, queue, kind, added, size)
        GROUP BY 1, 2, 3
        ON CONFLICT (namespace, queue, kind) DO UPDATE
        SET rows_held = c.rows_held + excluded.rows_held,
            largest_bytes = greatest(c.largest_bytes, excluded.largest_bytes)
    
    ;
        END IF;
    
        IF part[29] <> '{}' THEN
            WITH given AS (
                SELECT * FROM (SELECT decode(namespace, 'base64') AS namespace, decode(event_id, 'base64') AS event_id, decode(timer_id, 'base64') AS timer_id, decode(queue, 'base64') AS queue, decode(series, 'base64') AS series, keeps_all, deadline_us, age_us, decode(terms, 'base64') AS terms, decode(data, 'base64') AS data, checksum FROM unnest(part[29]::text[], part[30]::text[], part[31]::text[], part[32]::text[], part[33]::text[], part[34]::bigint[], part[35]::bigint[], part[36]::bigint[], part[37]::text[], part[38]::text[], part[39]::bigint[]) AS t (namespace, event_id, timer_id, queue, series, keeps_all, deadline_us, age_us, terms, data, checksum)) AS every
                WHERE namespace = ANY(behind)
            ) 
        , added AS (INSERT INTO timerd_letters (namespace, event_id, timer_id, queue, series, keeps_all, deadline_us, age_us, terms, data, checksum) TABLE given)
        
        INSERT INTO timerd_counts AS c (namespace, queue, kind, rows_held, largest_bytes)
        SELECT namespace, queue, kind, sum(added), max(size)
        FROM (SELECT namespace, queue, 64, 1, length(data) FROM given) AS t (namespace, queue, kind, added, size)
        GROUP BY 1, 2, 3
        ON CONFLICT (namespace, queue, kind) DO UPDATE
        SET rows_held = c.rows_held + excluded.rows_held,
            largest_bytes = greatest(c.largest_bytes, excluded.largest_bytes)
    
    ;
        END IF;
    
        IF part[42] <> '{}' THEN
            WITH given AS (
                SELECT * FROM (SELECT decode(namespace, 'base64') AS namespace, decode(key, 'base64') AS key, expires_us, decode(data, 'base64') AS data, checksum FROM unnest(part[42]::text[], part[43]::text[], part[44]::bigint[], part[45]::text[], part[46]::bigint[]) AS t (namespace, key, expires_us, data, checksum)) AS every
                WHERE namespace = ANY(behind)
            ) INSERT INTO timerd_records (namespace, key, expires_us, data, checksum) TABLE given ON CONFLICT (namespace, key) DO UPDATE SET expires_us = excluded.expires_us, data = excluded.data, checksum = excluded.checksum;
        END IF;
    
        IF part[47] <> '{}' THEN
            WITH given AS (
                SELECT * FROM (SELECT decode(namespace, 'base64') AS namespace, decode(request_id, 'base64') AS request_id, expires_us, seq, decode(data, 'base64') AS data, checksum FROM unnest(part[47]::text[], part[48]::text[], part[49]::bigint[], part[50]::bigint[], part[51]::text[], part[52]::bigint[]) AS t (namespace, request_id, expires_us, seq, data, checksum)) AS every
                WHERE namespace = ANY(behind)
            ) INSERT INTO timerd_replies (namespace, request_id, expires_us, seq, data, checksum) TABLE given ON CONFLICT (namespace, request_id) DO UPDATE SET expires_us = excluded.expires_us, seq = excluded.seq, data = excluded.data, checksum = excluded.checksum;
        END IF;
    
        IF part[53] <> '{}' THEN
            WITH given AS (
                SELECT * FROM (SELECT decode(namespace, 'base64') AS namespace, number, entries, first_us, last_us, decode(data, 'base64') AS data, checksum FROM unnest(part[53]::text[], part[54]::bigint[], part[55]::bigint[], part[56]::bigint[], part[57]::bigint[], part[58]::text[], part[59]::bigint[]) AS t (namespace, number, entries, first_us, last_us, data, checksum)) AS every
                WHERE namespace = ANY(behind)
            ) INSERT INTO timerd_history (namespace, number, entries, first_us, last_us, data, checksum) TABLE given ON CONFLICT (namespace, number) DO UPDATE SET entries = excluded.entries, first_us = excluded.first_us, last_us = excluded.last_us, data = excluded.data, checksum = excluded.checksum;
        END IF;
    
        IF part[60] <> '{}' THEN
            WITH given AS (
                SELECT * FROM (SELECT decode(namespace, 'base64') AS namespace, segment, decode(term, 'base64') AS term, number FROM unnest(part[60]::text[], part[61]::bigint[], part[62]::text[], part[63]::bigint[]) AS t (namespace, segment, term, number)) AS every
                WHERE namespace = ANY(behind)
            ) INSERT INTO timerd_history_terms (namespace, segment, term, number) TABLE given ON CONFLICT DO NOTHING;
        END IF;
    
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
        IF timerd_fenced(names, fences) <> '{}' THEN
            RAISE 'a namespace was taken over during its checkpoint';
        END IF;
        RETURN fenced;
    END $$;
CREATE FUNCTION released.timerd_commit(names text[], epochs bigint[], positions bigint[], checksums bigint[], sizes bigint[], datas bytea) RETURNS SETOF text
    LANGUAGE plpgsql
    AS $$
    DECLARE
        start integer := 1;
    BEGIN
        FOR i IN 1 .. cardinality(names) LOOP
            UPDATE timerd_leases SET position = positions[i]
            WHERE namespace = names[i] AND epoch = epochs[i]
              AND position IN (positions[i] - 1, positions[i]);
            IF FOUND THEN
                INSERT INTO timerd_journal VALUES (
                    names[i], positions[i], checksums[i], substr(datas, start, sizes[i]::integer)
                ) ON CONFLICT DO NOTHING;
            ELSE
                RETURN NEXT names[i];
            END IF;
            start := start + sizes[i];
        END LOOP;
    END $$;
CREATE FUNCTION released.timerd_execute(statements text[]) RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    SET plan_cache_mode TO 'force_custom_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
    DECLARE
        statement text;
    BEGIN
        FOREACH statement IN ARRAY statements LOOP
            EXECUTE statement;
        END LOOP;
    END $$;
CREATE FUNCTION released.timerd_fenced(names text[], fences bigint[]) RETURNS text[]
    LANGUAGE plpgsql STABLE
    AS $$
    BEGIN
        RETURN ARRAY(
            SELECT name FROM unnest(names) WITH ORDINALITY AS t (name, i) WHERE ((
                SELECT epoch = fences[3 * i - 2] AND position >= fences[3 * i - 1]
                FROM timerd_leases WHERE namespace = name
            ) AND fences[3 * i] <= coalesce((
                SELECT position FROM timerd_namespaces WHERE namespace = convert_to(name, 'UTF8')
            ), 0)) IS NOT TRUE
        );
    END $$;
CREATE FUNCTION released.timerd_letters_by_term_age_index() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
        DECLARE
            number bigint;
        BEGIN
            IF TG_OP <> 'INSERT' THEN
                FOREACH number IN ARRAY translate(convert_from(OLD.terms, 'UTF8'), '[]', '{}')::bigint[] LOOP
                    DELETE FROM timerd_letters_by_term_age_index WHERE term = number
                        AND namespace = OLD.namespace AND age_us = OLD.age_us AND event_id = OLD.event_id;
                END LOOP;
            END IF;
            IF TG_OP <> 'DELETE' THEN
                INSERT INTO timerd_letters_by_term_age_index
                SELECT unnest(translate(convert_from(NEW.terms, 'UTF8'), '[]', '{}')::bigint[]), NEW.namespace, NEW.age_us, NEW.event_id
                ON CONFLICT DO NOTHING;
            END IF;
            RETURN NULL;
        END $$;
CREATE FUNCTION released.timerd_letters_by_term_deadline_index() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
        DECLARE
            number bigint;
        BEGIN
            IF TG_OP <> 'INSERT' THEN
                FOREACH number IN ARRAY translate(convert_from(OLD.terms, 'UTF8'), '[]', '{}')::bigint[] LOOP
                    DELETE FROM timerd_letters_by_term_deadline_index WHERE term = number
                        AND namespace = OLD.namespace AND deadline_us = OLD.deadline_us AND event_id = OLD.event_id;
                END LOOP;
            END IF;
            IF TG_OP <> 'DELETE' THEN
                INSERT INTO timerd_letters_by_term_deadline_index
                SELECT unnest(translate(convert_from(NEW.terms, 'UTF8'), '[]', '{}')::bigint[]), NEW.namespace, NEW.deadline_us, NEW.event_id
                ON CONFLICT DO NOTHING;
            END IF;
            RETURN NULL;
        END $$;
CREATE FUNCTION released.timerd_revise() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
    BEGIN
        UPDATE timerd_cluster SET revision = revision + 1;
        RETURN NULL;
    END $$;
CREATE FUNCTION released.timerd_select(queries text[]) RETURNS TABLE(found_rows bigint, found_data bytea, found_checksum bigint)
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    SET plan_cache_mode TO 'force_custom_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET bytea_output TO 'hex'
    AS $$
    DECLARE
        query text;
    BEGIN
        FOREACH query IN ARRAY queries LOOP
            RETURN QUERY EXECUTE query;
        END LOOP;
    END $$;
CREATE FUNCTION released.timerd_timers_by_term_index() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
        DECLARE
            number bigint;
        BEGIN
            IF TG_OP <> 'INSERT' THEN
                FOREACH number IN ARRAY translate(convert_from(OLD.terms, 'UTF8'), '[]', '{}')::bigint[] LOOP
                    DELETE FROM timerd_timers_by_term_index WHERE term = number
                        AND namespace = OLD.namespace AND deadline_us = OLD.deadline_us AND seq = OLD.seq AND id = OLD.id;
                END LOOP;
            END IF;
            IF TG_OP <> 'DELETE' THEN
                INSERT INTO timerd_timers_by_term_index
                SELECT unnest(translate(convert_from(NEW.terms, 'UTF8'), '[]', '{}')::bigint[]), NEW.namespace, NEW.deadline_us, NEW.seq, NEW.id
                ON CONFLICT DO NOTHING;
            END IF;
            RETURN NULL;
        END $$;
CREATE TABLE released.timerd_acks (
    namespace text NOT NULL COLLATE pg_catalog."C",
    receipt bytea NOT NULL
);
ALTER TABLE ONLY released.timerd_acks REPLICA IDENTITY FULL;
CREATE TABLE released.timerd_cluster (
    format integer NOT NULL,
    revision bigint
);
CREATE TABLE released.timerd_counts (
    kind bigint NOT NULL,
    rows_held bigint NOT NULL,
    largest_bytes bigint NOT NULL,
    namespace bytea NOT NULL,
    queue bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_counts ALTER COLUMN kind SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_counts ALTER COLUMN rows_held SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_counts ALTER COLUMN largest_bytes SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_counts ALTER COLUMN namespace SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_counts ALTER COLUMN queue SET STATISTICS 0;
CREATE TABLE released.timerd_history (
    number bigint NOT NULL,
    entries bigint NOT NULL,
    first_us bigint NOT NULL,
    last_us bigint NOT NULL,
    checksum bigint NOT NULL,
    namespace bytea NOT NULL,
    data bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_history ALTER COLUMN number SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_history ALTER COLUMN entries SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_history ALTER COLUMN first_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_history ALTER COLUMN last_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_history ALTER COLUMN checksum SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_history ALTER COLUMN namespace SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_history ALTER COLUMN data SET STATISTICS 0;
CREATE TABLE released.timerd_history_terms (
    segment bigint NOT NULL,
    number bigint NOT NULL,
    namespace bytea NOT NULL,
    term bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_history_terms ALTER COLUMN segment SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_history_terms ALTER COLUMN number SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_history_terms ALTER COLUMN namespace SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_history_terms ALTER COLUMN term SET STATISTICS 0;
CREATE TABLE released.timerd_journal (
    namespace text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    checksum bigint NOT NULL,
    data bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_journal ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE released.timerd_leases (
    namespace text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL,
    epoch bigint NOT NULL,
    "position" bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE released.timerd_letters (
    keeps_all bigint NOT NULL,
    deadline_us bigint NOT NULL,
    age_us bigint NOT NULL,
    checksum bigint NOT NULL,
    namespace bytea NOT NULL,
    event_id bytea NOT NULL,
    timer_id bytea NOT NULL,
    queue bytea NOT NULL,
    series bytea NOT NULL,
    terms bytea NOT NULL,
    data bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_letters ALTER COLUMN keeps_all SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters ALTER COLUMN deadline_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters ALTER COLUMN age_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters ALTER COLUMN checksum SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters ALTER COLUMN namespace SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters ALTER COLUMN event_id SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters ALTER COLUMN timer_id SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters ALTER COLUMN queue SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters ALTER COLUMN series SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters ALTER COLUMN terms SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters ALTER COLUMN data SET STATISTICS 0;
CREATE TABLE released.timerd_letters_by_term_age_index (
    term bigint NOT NULL,
    namespace bytea NOT NULL,
    age_us bigint NOT NULL,
    event_id bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_letters_by_term_age_index ALTER COLUMN term SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters_by_term_age_index ALTER COLUMN namespace SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters_by_term_age_index ALTER COLUMN age_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters_by_term_age_index ALTER COLUMN event_id SET STATISTICS 0;
CREATE VIEW released.timerd_letters_by_term_age AS
 SELECT i.term,
    i.namespace,
    i.age_us,
    i.event_id,
    t.timer_id,
    t.queue,
    t.series,
    t.keeps_all,
    t.deadline_us,
    t.terms,
    t.data,
    t.checksum
   FROM released.timerd_letters_by_term_age_index i,
    LATERAL ( SELECT timerd_letters.keeps_all,
            timerd_letters.deadline_us,
            timerd_letters.age_us,
            timerd_letters.checksum,
            timerd_letters.namespace,
            timerd_letters.event_id,
            timerd_letters.timer_id,
            timerd_letters.queue,
            timerd_letters.series,
            timerd_letters.terms,
            timerd_letters.data
           FROM released.timerd_letters
          WHERE ((timerd_letters.namespace = i.namespace) AND (timerd_letters.event_id = i.event_id))
         OFFSET 0) t;
CREATE TABLE released.timerd_letters_by_term_deadline_index (
    term bigint NOT NULL,
    namespace bytea NOT NULL,
    deadline_us bigint NOT NULL,
    event_id bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_letters_by_term_deadline_index ALTER COLUMN term SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters_by_term_deadline_index ALTER COLUMN namespace SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters_by_term_deadline_index ALTER COLUMN deadline_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_letters_by_term_deadline_index ALTER COLUMN event_id SET STATISTICS 0;
CREATE VIEW released.timerd_letters_by_term_deadline AS
 SELECT i.term,
    i.namespace,
    i.deadline_us,
    i.event_id,
    t.timer_id,
    t.queue,
    t.series,
    t.keeps_all,
    t.age_us,
    t.terms,
    t.data,
    t.checksum
   FROM released.timerd_letters_by_term_deadline_index i,
    LATERAL ( SELECT timerd_letters.keeps_all,
            timerd_letters.deadline_us,
            timerd_letters.age_us,
            timerd_letters.checksum,
            timerd_letters.namespace,
            timerd_letters.event_id,
            timerd_letters.timer_id,
            timerd_letters.queue,
            timerd_letters.series,
            timerd_letters.terms,
            timerd_letters.data
           FROM released.timerd_letters
          WHERE ((timerd_letters.namespace = i.namespace) AND (timerd_letters.event_id = i.event_id))
         OFFSET 0) t;
CREATE TABLE released.timerd_namespaces (
    "position" bigint NOT NULL,
    seq bigint NOT NULL,
    history_count bigint NOT NULL,
    latest_us bigint NOT NULL,
    namespace bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_namespaces ALTER COLUMN "position" SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_namespaces ALTER COLUMN seq SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_namespaces ALTER COLUMN history_count SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_namespaces ALTER COLUMN latest_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_namespaces ALTER COLUMN namespace SET STATISTICS 0;
CREATE TABLE released.timerd_nodes (
    id text NOT NULL,
    address text NOT NULL,
    endpoints text[] NOT NULL,
    leaving boolean DEFAULT false NOT NULL,
    started timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE released.timerd_records (
    expires_us bigint NOT NULL,
    checksum bigint NOT NULL,
    namespace bytea NOT NULL,
    key bytea NOT NULL,
    data bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_records ALTER COLUMN expires_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_records ALTER COLUMN checksum SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_records ALTER COLUMN namespace SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_records ALTER COLUMN key SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_records ALTER COLUMN data SET STATISTICS 0;
CREATE TABLE released.timerd_replies (
    expires_us bigint NOT NULL,
    seq bigint NOT NULL,
    checksum bigint NOT NULL,
    namespace bytea NOT NULL,
    request_id bytea NOT NULL,
    data bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_replies ALTER COLUMN expires_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_replies ALTER COLUMN seq SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_replies ALTER COLUMN checksum SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_replies ALTER COLUMN namespace SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_replies ALTER COLUMN request_id SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_replies ALTER COLUMN data SET STATISTICS 0;
CREATE UNLOGGED TABLE released.timerd_staged (
    writer text NOT NULL,
    number bigint NOT NULL,
    checkpoint bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    columns text[] NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_staged ALTER COLUMN columns SET STORAGE EXTERNAL;
CREATE TABLE released.timerd_timers (
    kind bigint NOT NULL,
    deadline_us bigint NOT NULL,
    due_us bigint NOT NULL,
    seq bigint NOT NULL,
    blocked_us bigint NOT NULL,
    state_checksum bigint NOT NULL,
    content_checksum bigint NOT NULL,
    namespace bytea NOT NULL,
    id bytea NOT NULL,
    alias bytea NOT NULL,
    key bytea NOT NULL,
    state bytea NOT NULL,
    queue bytea NOT NULL,
    terms bytea NOT NULL,
    content bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN kind SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN deadline_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN due_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN seq SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN blocked_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN state_checksum SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN content_checksum SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN namespace SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN id SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN alias SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN key SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN state SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN queue SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN terms SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers ALTER COLUMN content SET STATISTICS 0;
CREATE VIEW released.timerd_timers_by_deadline AS
 SELECT timerd_timers.kind,
    timerd_timers.deadline_us,
    timerd_timers.due_us,
    timerd_timers.seq,
    timerd_timers.blocked_us,
    timerd_timers.state_checksum,
    timerd_timers.content_checksum,
    timerd_timers.namespace,
    timerd_timers.id,
    timerd_timers.alias,
    timerd_timers.key,
    timerd_timers.state,
    timerd_timers.queue,
    timerd_timers.terms,
    timerd_timers.content
   FROM released.timerd_timers
  WHERE (timerd_timers.kind = 0);
CREATE VIEW released.timerd_timers_by_id AS
 SELECT timerd_timers.kind,
    timerd_timers.deadline_us,
    timerd_timers.due_us,
    timerd_timers.seq,
    timerd_timers.blocked_us,
    timerd_timers.state_checksum,
    timerd_timers.content_checksum,
    timerd_timers.namespace,
    timerd_timers.id,
    timerd_timers.alias,
    timerd_timers.key,
    timerd_timers.state,
    timerd_timers.queue,
    timerd_timers.terms,
    timerd_timers.content
   FROM released.timerd_timers;
CREATE VIEW released.timerd_timers_by_queue AS
 SELECT timerd_timers.kind,
    timerd_timers.deadline_us,
    timerd_timers.due_us,
    timerd_timers.seq,
    timerd_timers.blocked_us,
    timerd_timers.state_checksum,
    timerd_timers.content_checksum,
    timerd_timers.namespace,
    timerd_timers.id,
    timerd_timers.alias,
    timerd_timers.key,
    timerd_timers.state,
    timerd_timers.queue,
    timerd_timers.terms,
    timerd_timers.content
   FROM released.timerd_timers
  WHERE (timerd_timers.kind = 0);
CREATE TABLE released.timerd_timers_by_term_index (
    term bigint NOT NULL,
    namespace bytea NOT NULL,
    deadline_us bigint NOT NULL,
    seq bigint NOT NULL,
    id bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_threshold='1000', autovacuum_vacuum_cost_limit='2000', toast.autovacuum_vacuum_scale_factor='0.02', toast.autovacuum_vacuum_threshold='1000', toast.autovacuum_vacuum_cost_limit='2000');
ALTER TABLE ONLY released.timerd_timers_by_term_index ALTER COLUMN term SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers_by_term_index ALTER COLUMN namespace SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers_by_term_index ALTER COLUMN deadline_us SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers_by_term_index ALTER COLUMN seq SET STATISTICS 0;
ALTER TABLE ONLY released.timerd_timers_by_term_index ALTER COLUMN id SET STATISTICS 0;
CREATE VIEW released.timerd_timers_by_term AS
 SELECT i.term,
    i.namespace,
    i.deadline_us,
    i.seq,
    i.id,
    t.kind,
    t.due_us,
    t.alias,
    t.key,
    t.blocked_us,
    t.state,
    t.state_checksum,
    t.queue,
    t.terms,
    t.content,
    t.content_checksum
   FROM released.timerd_timers_by_term_index i,
    LATERAL ( SELECT timerd_timers.kind,
            timerd_timers.deadline_us,
            timerd_timers.due_us,
            timerd_timers.seq,
            timerd_timers.blocked_us,
            timerd_timers.state_checksum,
            timerd_timers.content_checksum,
            timerd_timers.namespace,
            timerd_timers.id,
            timerd_timers.alias,
            timerd_timers.key,
            timerd_timers.state,
            timerd_timers.queue,
            timerd_timers.terms,
            timerd_timers.content
           FROM released.timerd_timers
          WHERE ((timerd_timers.namespace = i.namespace) AND (timerd_timers.id = i.id))
         OFFSET 0) t;
INSERT INTO released.timerd_cluster VALUES (2, 5);
INSERT INTO released.timerd_counts VALUES (0, 4, 75, '\x73686f70', '\x6a6f6273');
INSERT INTO released.timerd_counts VALUES (9, 1, 133, '\x73686f70', '\x6661696c696e67');
INSERT INTO released.timerd_counts VALUES (37, 1, 126, '\x73686f70', '\x6a6f6273');
INSERT INTO released.timerd_counts VALUES (3, 1, 164, '\x73686f70', '\x6a6f6273');
INSERT INTO released.timerd_counts VALUES (64, 1, 106, '\x73686f70', '\x6661696c696e67');
INSERT INTO released.timerd_history VALUES (0, 3, 1799088615696730, 1799088615730242, 3350356803, '\x73686f70', '\x9394090097cf00066442f5dba95a09c000a0a0c29198a0a963616e63656c6c6564a46a6f6273cf000e35fa931a00000000a09094090197cf00066442f5dc1d4802cf00066442f5dbed9400a462757379a0c39198b9386b6f746d6a33363078363634343266356461396665613061a87265747279696e67a76661696c696e67cf00066442f5dbbfd20100a09094090297cf00066442f5dc2c4206cf00066442f5dbed9400a26e6fa0c39198b9386b6f746d6a33363078363634343266356461396665613062a464656164a76661696c696e67cf00066442f5dbbfd20100a090');
INSERT INTO released.timerd_history_terms VALUES (0, 0, '\x73686f70', '\x6f39');
INSERT INTO released.timerd_history_terms VALUES (0, 0, '\x73686f70', '\x6f36');
INSERT INTO released.timerd_history_terms VALUES (0, 0, '\x73686f70', '\x636a6f6273');
INSERT INTO released.timerd_history_terms VALUES (0, 0, '\x73686f70', '\x6963616e63656c6c6564');
INSERT INTO released.timerd_history_terms VALUES (0, 0, '\x73686f70', '\x697265747279696e67');
INSERT INTO released.timerd_history_terms VALUES (0, 0, '\x73686f70', '\x6964656164');
INSERT INTO released.timerd_history_terms VALUES (0, 0, '\x73686f70', '\x6f32');
INSERT INTO released.timerd_history_terms VALUES (0, 0, '\x73686f70', '\x636661696c696e67');
INSERT INTO released.timerd_journal VALUES ('shop', 17, 2629631539, '\x91960191a56d6f76656491cf000e35fa9329424091cf066442f5da9fea0f91cf00066442f6897c2a90');
INSERT INTO released.timerd_journal VALUES ('shop', 18, 448306028, '\x9294090397cf00066442f6899b6e09c000a0a0c29198a0af63616e63656c6c6564206c61746572a46a6f6273cf000e35fa931a00000000a090920391af63616e63656c6c6564206c61746572');
INSERT INTO released.timerd_leases VALUES ('shop', '6251b5b4', 1799088615590195, 18);
INSERT INTO released.timerd_letters VALUES (0, 1799088615702482, -1799088615730242, 1235847426, '\x73686f70', '\x386b6f746d6a33363078363634343266356461396665613062', '\x64656164', '\x6661696c696e67', '\x', '\x', '\x9704a464656164c4009ba76661696c696e67c090930000000000c0cd015aa090a0dc001100b9386b6f746d6a33363078363634343266356461396665613062cf00066442f5dbbfd2cf00066442f5dbbfd200c3c2010000a26e6fc2a0c2c2a0c2cf00066442f5dc2c42a0');
INSERT INTO released.timerd_namespaces VALUES (16, 460566685600967182, 3, 1799088615681775, '\x73686f70');
INSERT INTO released.timerd_records VALUES (4611686018427387904, 3003912265, '\x73686f70', '\x63616c6c6261636b206661696c696e67', '\x919d07a76661696c696e67c2c3c090c0009300000000cb000000000000000000cb0000000000000000');
INSERT INTO released.timerd_records VALUES (4611686018427387904, 2247910200, '\x73686f70', '\x686561646572', '\x919600a8386b6f746d6a3336cf066442f5da9fea0c9192cf4000000000000000cf00066442f5e37ee8cf00066442f5da9feac0');
INSERT INTO released.timerd_records VALUES (4611686018427387904, 276154331, '\x73686f70', '\x736563726574', '\x919406d92677687365635f6447567a64484d676447567a64484d676447567a64484d676447567a64484d67d93277687365635f477065764646582b5a6f503331574e6f76565663554451775271703646387a6f6d4d7552366e32332b61553dcf00066442f5dbb9a3');
INSERT INTO released.timerd_records VALUES (4611686018427387904, 690639837, '\x73686f70', '\x63616c6c6261636b206a6f6273', '\x919d07a46a6f6273c3c2c090c0009300000002cb000000000000000000cb0000000000000000');
INSERT INTO released.timerd_timers VALUES (9, 1799088615702482, 1799088617094083, 460566685600967182, 0, 2422043545, 176739922, '\x73686f70', '\x7265747279696e67', '\x', '\x', '\x9600a87265747279696e67cf00066442f5f0fbc3cf066442f5da9fea0ecf00066442f5dbbfd2dc001100b9386b6f746d6a33363078363634343266356461396665613061cf00066442f5dbbfd2cf00066442f5f0fbc300c3c2010000a462757379c2a0c2c2a0c2', '\x6661696c696e67', '\x', '\x9301c4189ba76661696c696e67c090930000000000c0cd015aa090a0c400');
INSERT INTO released.timerd_timers VALUES (3, 4000000000000000, 4000000000000000, 460566685600967175, 0, 3138492425, 2971928579, '\x73686f70', '\x736572696573', '\x', '\x', '\x9600a6736572696573cf000e35fa931a0000cf066442f5da9fea07cf00066442f5db6eefdc001201b9386b6f746d6a33363078363634343266356461396665613037cf066442f5da9fea07cf000e35fa931a000000c28000a0cf000e35fa931a0000cf000e35fa931a0000900090a0c200c0', '\x6a6f6273', '\x', '\x9301c42c9ba46a6f6273c0909300000000009bce0393870000a0a000cf40000000000000000001c2a000cd03b2a090a0c400');
INSERT INTO released.timerd_timers VALUES (0, 4000000000000000, 4000000000000000, 460566685600967174, 0, 2615089113, 4036190416, '\x73686f70', '\x63616e63656c6c6564206c61746572', '\x', '\x', '\x9600af63616e63656c6c6564206c61746572cf000e35fa931a0000cf066442f5da9fea06cf00066442f5db613ec0', '\x6a6f6273', '\x', '\x9301c4159ba46a6f6273c090930000000000c0cd015aa090a0c40200ff');
INSERT INTO released.timerd_timers VALUES (37, 4000000000000000, 4611686018427387904, 460566685600967176, 0, 1422680180, 4036190416, '\x73686f70', '\x706175736564', '\x', '\x', '\x9600a6706175736564cf4000000000000000cf066442f5da9fea08cf00066442f5db41c4dc001100b9386b6f746d6a33363078363634343266356461396665613034cf000e35fa931a0000cf000e35fa931a000000c2c2000000a0c3a0c2c2a0c2', '\x6a6f6273', '\x', '\x9301c4159ba46a6f6273c090930000000000c0cd015aa090a0c40200ff');
INSERT INTO released.timerd_timers VALUES (0, 4000000000000000, 4000000000000000, 460566685600967171, 0, 216029720, 4036190416, '\x73686f70', '\x6d6f766564', '\x', '\x', '\x9600a56d6f766564cf000e35fa931a0000cf066442f5da9fea03cf00066442f5db29cec0', '\x6a6f6273', '\x', '\x9301c4159ba46a6f6273c090930000000000c0cd015aa090a0c40200ff');
INSERT INTO released.timerd_timers VALUES (0, 4000000000000000, 4000000000000000, 460566685600967170, 0, 1448152522, 4036190416, '\x73686f70', '\x4772c3b6c39f6500e29883', '\x', '\x', '\x9600ab4772c3b6c39f6500e29883cf000e35fa931a0000cf066442f5da9fea02cf00066442f5db1141c0', '\x6a6f6273', '\x', '\x9301c4159ba46a6f6273c090930000000000c0cd015aa090a0c40200ff');
INSERT INTO released.timerd_timers VALUES (0, 4000000000000000, 4000000000000000, 460566685600967169, 0, 398907007, 4036190416, '\x73686f70', '\x706c61696e', '\x', '\x', '\x9600a5706c61696ecf000e35fa931a0000cf066442f5da9fea01cf00066442f5daa0c5c0', '\x6a6f6273', '\x', '\x9301c4159ba46a6f6273c090930000000000c0cd015aa090a0c40200ff');
ALTER TABLE ONLY released.timerd_cluster
    ADD CONSTRAINT timerd_cluster_pkey PRIMARY KEY (format);
ALTER TABLE ONLY released.timerd_counts
    ADD CONSTRAINT timerd_counts_pkey PRIMARY KEY (namespace, queue, kind);
ALTER TABLE ONLY released.timerd_history
    ADD CONSTRAINT timerd_history_pkey PRIMARY KEY (namespace, number);
ALTER TABLE ONLY released.timerd_history_terms
    ADD CONSTRAINT timerd_history_terms_pkey PRIMARY KEY (namespace, segment, term, number);
ALTER TABLE ONLY released.timerd_journal
    ADD CONSTRAINT timerd_journal_pkey PRIMARY KEY (namespace, "position");
ALTER TABLE ONLY released.timerd_leases
    ADD CONSTRAINT timerd_leases_pkey PRIMARY KEY (namespace);
ALTER TABLE ONLY released.timerd_letters_by_term_age_index
    ADD CONSTRAINT timerd_letters_by_term_age_index_pkey PRIMARY KEY (namespace, term, age_us, event_id);
ALTER TABLE ONLY released.timerd_letters_by_term_deadline_index
    ADD CONSTRAINT timerd_letters_by_term_deadline_index_pkey PRIMARY KEY (namespace, term, deadline_us, event_id);
ALTER TABLE ONLY released.timerd_letters
    ADD CONSTRAINT timerd_letters_pkey PRIMARY KEY (namespace, event_id);
ALTER TABLE ONLY released.timerd_namespaces
    ADD CONSTRAINT timerd_namespaces_pkey PRIMARY KEY (namespace);
ALTER TABLE ONLY released.timerd_nodes
    ADD CONSTRAINT timerd_nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released.timerd_records
    ADD CONSTRAINT timerd_records_pkey PRIMARY KEY (namespace, key);
ALTER TABLE ONLY released.timerd_replies
    ADD CONSTRAINT timerd_replies_pkey PRIMARY KEY (namespace, request_id);
ALTER TABLE ONLY released.timerd_staged
    ADD CONSTRAINT timerd_staged_pkey PRIMARY KEY (writer, number);
ALTER TABLE ONLY released.timerd_timers_by_term_index
    ADD CONSTRAINT timerd_timers_by_term_index_pkey PRIMARY KEY (namespace, term, deadline_us, seq, id);
ALTER TABLE ONLY released.timerd_timers
    ADD CONSTRAINT timerd_timers_pkey PRIMARY KEY (namespace, id);
CREATE INDEX timerd_letters_age ON released.timerd_letters USING btree (namespace, age_us, event_id, timer_id);
CREATE INDEX timerd_letters_deadline ON released.timerd_letters USING btree (namespace, deadline_us, event_id, queue, timer_id);
CREATE INDEX timerd_letters_queue ON released.timerd_letters USING btree (namespace, queue, age_us, event_id, timer_id);
CREATE INDEX timerd_letters_series ON released.timerd_letters USING btree (namespace, series, keeps_all) WHERE (series <> '\x'::bytea);
CREATE INDEX timerd_letters_timer ON released.timerd_letters USING btree (namespace, timer_id);
CREATE INDEX timerd_progress_deadline ON released.timerd_timers USING btree (namespace, deadline_us, seq) WHERE (kind <> 0);
CREATE INDEX timerd_progress_due ON released.timerd_timers USING btree (namespace, queue, due_us, seq) WHERE (kind <> 0);
CREATE INDEX timerd_progress_queue ON released.timerd_timers USING btree (namespace, queue, deadline_us, seq) WHERE (kind <> 0);
CREATE INDEX timerd_records_expiry ON released.timerd_records USING btree (expires_us) WHERE (expires_us < '4611686018427387904'::bigint);
CREATE INDEX timerd_replies_expiry ON released.timerd_replies USING btree (expires_us, checksum);
CREATE INDEX timerd_timers_alias ON released.timerd_timers USING btree (namespace, alias, id) WHERE (alias <> '\x'::bytea);
CREATE INDEX timerd_timers_blocked ON released.timerd_timers USING btree (namespace, queue, key, blocked_us, seq) WHERE (kind >= 128);
CREATE INDEX timerd_timers_deadline ON released.timerd_timers USING btree (namespace, deadline_us, seq) WHERE (kind = 0);
CREATE INDEX timerd_timers_holding ON released.timerd_timers USING btree (namespace, id) WHERE ((key <> '\x'::bytea) AND (kind < 128));
CREATE INDEX timerd_timers_queue ON released.timerd_timers USING btree (namespace, queue, deadline_us, seq) WHERE (kind = 0);
CREATE TRIGGER revise AFTER INSERT OR DELETE ON released.timerd_acks FOR EACH STATEMENT EXECUTE FUNCTION released.timerd_revise();
CREATE TRIGGER revise AFTER INSERT OR DELETE OR UPDATE OF owner ON released.timerd_leases FOR EACH STATEMENT EXECUTE FUNCTION released.timerd_revise();
CREATE TRIGGER revise AFTER INSERT OR DELETE OR UPDATE OF leaving ON released.timerd_nodes FOR EACH STATEMENT EXECUTE FUNCTION released.timerd_revise();
CREATE TRIGGER timerd_letters_by_term_age_delete AFTER DELETE ON released.timerd_letters FOR EACH ROW WHEN ((old.terms <> '\x'::bytea)) EXECUTE FUNCTION released.timerd_letters_by_term_age_index();
CREATE TRIGGER timerd_letters_by_term_age_insert AFTER INSERT ON released.timerd_letters FOR EACH ROW WHEN ((new.terms <> '\x'::bytea)) EXECUTE FUNCTION released.timerd_letters_by_term_age_index();
CREATE TRIGGER timerd_letters_by_term_age_update AFTER UPDATE ON released.timerd_letters FOR EACH ROW WHEN ((new.terms <> '\x'::bytea)) EXECUTE FUNCTION released.timerd_letters_by_term_age_index();
CREATE TRIGGER timerd_letters_by_term_deadline_delete AFTER DELETE ON released.timerd_letters FOR EACH ROW WHEN ((old.terms <> '\x'::bytea)) EXECUTE FUNCTION released.timerd_letters_by_term_deadline_index();
CREATE TRIGGER timerd_letters_by_term_deadline_insert AFTER INSERT ON released.timerd_letters FOR EACH ROW WHEN ((new.terms <> '\x'::bytea)) EXECUTE FUNCTION released.timerd_letters_by_term_deadline_index();
CREATE TRIGGER timerd_letters_by_term_deadline_update AFTER UPDATE ON released.timerd_letters FOR EACH ROW WHEN ((new.terms <> '\x'::bytea)) EXECUTE FUNCTION released.timerd_letters_by_term_deadline_index();
CREATE TRIGGER timerd_timers_by_term_delete AFTER DELETE ON released.timerd_timers FOR EACH ROW WHEN ((old.terms <> '\x'::bytea)) EXECUTE FUNCTION released.timerd_timers_by_term_index();
CREATE TRIGGER timerd_timers_by_term_insert AFTER INSERT ON released.timerd_timers FOR EACH ROW WHEN ((new.terms <> '\x'::bytea)) EXECUTE FUNCTION released.timerd_timers_by_term_index();
CREATE TRIGGER timerd_timers_by_term_update AFTER UPDATE ON released.timerd_timers FOR EACH ROW WHEN ((new.terms <> '\x'::bytea)) EXECUTE FUNCTION released.timerd_timers_by_term_index();
