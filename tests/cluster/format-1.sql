-- pg_dump of a database that timerd 0.1.0 wrote, in the schema "released".
CREATE FUNCTION released.timerd_append(names text[], epochs bigint[], positions bigint[], checksums bigint[], sizes bigint[], datas bytea) RETURNS SETOF text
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
CREATE FUNCTION released.timerd_revise() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
    BEGIN
        UPDATE timerd_cluster SET revision = revision + 1;
        RETURN NULL;
    END $$;
CREATE TABLE released.timerd_cluster (
    format integer NOT NULL,
    revision bigint
);
CREATE SEQUENCE released.timerd_epochs
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE released.timerd_followers (
    namespace text NOT NULL COLLATE pg_catalog."C",
    node text NOT NULL
);
CREATE TABLE released.timerd_journal (
    namespace text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    checksum bigint NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY released.timerd_journal ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE released.timerd_leases (
    namespace text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL,
    epoch bigint DEFAULT nextval('released.timerd_epochs'::regclass) NOT NULL,
    birth bigint DEFAULT nextval('released.timerd_epochs'::regclass) NOT NULL,
    "position" bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE released.timerd_nodes (
    id text NOT NULL,
    address text NOT NULL,
    endpoints text[] NOT NULL,
    leaving boolean DEFAULT false NOT NULL,
    started timestamp with time zone DEFAULT now() NOT NULL,
    expires timestamp with time zone NOT NULL
);
CREATE TABLE released.timerd_receipts (
    namespace text NOT NULL COLLATE pg_catalog."C",
    receipt bytea NOT NULL
);
INSERT INTO released.timerd_cluster VALUES (1, 5);
INSERT INTO released.timerd_journal VALUES ('shop', 1, 4020313294, '\x929300a86932717039693374cf066415a558d44d0195029198a163c090930000000000c0cd014a9091c40473686f70960191a46b65707491cf000e9326dd03c00091cf066415a558d44d0191cf00066415a558d53890');
INSERT INTO released.timerd_journal VALUES ('shop', 2, 3371199588, '\x9195029198a163c090930000000000c0cd014a9091c40473686f70960191a963616e63656c6c656491cf000e9326dd03c00091cf066415a558d44d0291cf00066415a5590d8b90');
INSERT INTO released.timerd_journal VALUES ('shop', 3, 4176629679, '\x91920391a963616e63656c6c6564');
INSERT INTO released.timerd_journal VALUES ('mail', 1, 2187809107, '\x929300a8756f387162766365cf066415a5595d2e0195029198a163c090930000000000c0cd014a9091c4046d61696c960191a46b65707491cf000e9326dd03c00091cf066415a5595d2e0191cf00066415a5595de890');
INSERT INTO released.timerd_journal VALUES ('mail', 2, 1510001117, '\x9195029198a163c090930000000000c0cd014a9091c4046d61696c960191a963616e63656c6c656491cf000e9326dd03c00091cf066415a5595d2e0291cf00066415a5597bdb90');
INSERT INTO released.timerd_journal VALUES ('mail', 3, 4176629679, '\x91920391a963616e63656c6c6564');
INSERT INTO released.timerd_journal VALUES ('shop', 4, 2185500223, '\x9195029198a36e6f77c090930000000000c0cd014a9091c400960191a364756591cf00066415a559aa2f91cf066415a558d44d0391cf00066415a559aa2f90');
INSERT INTO released.timerd_leases VALUES ('mail', '9e6858ef', 3, 4, 3);
INSERT INTO released.timerd_leases VALUES ('shop', '9e6858ef', 1, 2, 4);
SELECT pg_catalog.setval('released.timerd_epochs', 4, true);
ALTER TABLE ONLY released.timerd_cluster
    ADD CONSTRAINT timerd_cluster_pkey PRIMARY KEY (format);
ALTER TABLE ONLY released.timerd_followers
    ADD CONSTRAINT timerd_followers_pkey PRIMARY KEY (namespace);
ALTER TABLE ONLY released.timerd_journal
    ADD CONSTRAINT timerd_journal_pkey PRIMARY KEY (namespace, "position");
ALTER TABLE ONLY released.timerd_leases
    ADD CONSTRAINT timerd_leases_pkey PRIMARY KEY (namespace);
ALTER TABLE ONLY released.timerd_nodes
    ADD CONSTRAINT timerd_nodes_pkey PRIMARY KEY (id);
CREATE TRIGGER revise AFTER INSERT OR DELETE OR UPDATE ON released.timerd_followers FOR EACH STATEMENT EXECUTE FUNCTION released.timerd_revise();
CREATE TRIGGER revise AFTER INSERT OR DELETE OR UPDATE OF owner ON released.timerd_leases FOR EACH STATEMENT EXECUTE FUNCTION released.timerd_revise();
CREATE TRIGGER revise AFTER INSERT OR DELETE OR UPDATE OF leaving ON released.timerd_nodes FOR EACH STATEMENT EXECUTE FUNCTION released.timerd_revise();
CREATE TRIGGER revise AFTER INSERT OR DELETE ON released.timerd_receipts FOR EACH STATEMENT EXECUTE FUNCTION released.timerd_revise();
