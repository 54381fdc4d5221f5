-- A queue's `settings` can be in disk format 2, which names a content hash. Those of format 1 still
-- decode.

-- How broker time, which every other table is in, relates to the server's clock. It has one row.
CREATE TABLE laneq.clock (
    -- About when a process was last connected.
    seen_at  int8  NOT NULL,
    -- Empty while the two are the same.
    timeline bytea NOT NULL DEFAULT ''
) WITH (fillfactor = 20, vacuum_truncate = false);
-- With no key and no such identity, a publication of all tables would refuse its updates.
ALTER TABLE laneq.clock REPLICA IDENTITY FULL;

-- Version 1 did not record when it was last used, so the latest send or ack stands in for that.
INSERT INTO laneq.clock (seen_at)
SELECT coalesce(greatest((SELECT max(sent_at) FROM laneq.messages),
                         (SELECT max(acked_at) FROM laneq.history)),
                (extract(epoch FROM clock_timestamp()) * 1e6)::int8);

-- From here on, `history.expires_at` leaves out the time in which no process was connected.

-- Each transaction adds a row with its changes to the counters of one owner, and `compact` folds the
-- rows into one. Those counters that limits apply to have columns too, so that they sum quickly.
ALTER TABLE laneq.counters RENAME TO counters_1;
ALTER INDEX laneq.counters_pkey RENAME TO counters_1_pkey;
CREATE TABLE laneq.counters (
    owner         int4   NOT NULL,
    turn          int8   NOT NULL,
    bytes         int8   NOT NULL,
    keys          int8   NOT NULL,
    history_bytes int8   NOT NULL,
    counters      int2[] NOT NULL,
    amounts       int8[] NOT NULL,
    -- The changes to the sizes of tenants, which `compact` moves to `tenant_sizes`.
    tenants         bytea[],
    tenant_messages int8[],
    tenant_bytes    int8[],
    tenant_leases   int8[],
    PRIMARY KEY (owner, turn)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false);

-- Counters 21 and 22 are new, and are the sums of `groups.in_flight` and `groups.delayed`.
INSERT INTO laneq.counters
SELECT owner, 0, coalesce(sum(amount) FILTER (WHERE counter = 0), 0),
       coalesce(sum(amount) FILTER (WHERE counter = 1), 0),
       coalesce(sum(amount) FILTER (WHERE counter = 2), 0), array_agg(counter), array_agg(amount)
FROM (SELECT owner, counter, amount FROM laneq.counters_1
      UNION ALL SELECT owner, 21, sum(in_flight) FROM laneq.groups GROUP BY owner
      UNION ALL SELECT owner, 22, sum(delayed) FROM laneq.groups GROUP BY owner) old
WHERE owner IN (SELECT number FROM laneq.catalog) GROUP BY owner;
DROP TABLE laneq.counters_1;

-- Where scans may begin: no live row of `counters` or `places` has a turn below the column of that
-- name, and no ready group one from 0 to below `ready`. An old snapshot keeps the dead rows there
-- from being removed. The table is unlogged, so a crash or a failover, which can set `turns` back,
-- empties it.
CREATE UNLOGGED TABLE laneq.floors (
    owner    int4 NOT NULL,
    counters int8 NOT NULL,
    ready    int8 NOT NULL,
    places   int8 NOT NULL,
    PRIMARY KEY (owner, counters, ready)
) WITH (vacuum_truncate = false);

-- Every row of a queue's groups has the queue's `epoch`. A lookup passes all the dead rows with its
-- key, so `begin_epoch` leaves them behind while an old snapshot keeps them.
ALTER TABLE laneq.catalog ADD COLUMN epoch int8 NOT NULL DEFAULT 0;
ALTER TABLE laneq.groups ADD COLUMN epoch int8 NOT NULL DEFAULT 0,
    DROP CONSTRAINT groups_pkey, ADD PRIMARY KEY (owner, lane, epoch);

-- A group belongs to the `tenant` of its head, and the shared tenant's name is empty. Its `scheduled`
-- messages are no part of its depth. None of its messages has a `due_at` before its `deadline`.
ALTER TABLE laneq.groups ADD COLUMN tenant bytea NOT NULL DEFAULT '',
    ADD COLUMN scheduled int8 NOT NULL DEFAULT 0, ADD COLUMN deadline int8;

-- A scheduled message has the negative of its `sequence`, so reads of its group pass it by.
ALTER TABLE laneq.messages
    -- When it is to join its group, or the earliest that it can expire. Only this is ever updated.
    ADD COLUMN due_at int8,
    -- Its ID, unless `sequence` gives that.
    ADD COLUMN id bytea,
    -- These two are null for the shared tenant.
    ADD COLUMN tenant bytea, ADD COLUMN weight int8;
ALTER TABLE laneq.history ADD COLUMN id bytea;

-- Whether some tenant's own settings limit its leases, or its backlog.
ALTER TABLE laneq.catalog ADD COLUMN limits_leases bool NOT NULL DEFAULT false,
    ADD COLUMN limits_backlog bool NOT NULL DEFAULT false;

-- The tenants that have settings of their own, or deliveries that count against a rate.
CREATE TABLE laneq.tenants (
    owner      int4  NOT NULL,
    has_config bool  NOT NULL,
    -- When the log of its deliveries is next looked at, if it has one.
    due_at     int8,
    name       bytea NOT NULL,
    saved      bytea NOT NULL,
    PRIMARY KEY (owner, name)
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.01, vacuum_truncate = false);
CREATE INDEX tenants_due ON laneq.tenants (due_at) WHERE due_at IS NOT NULL;

-- What tenants held when the counters were last folded. The shared tenant holds what the others do
-- not, so its row has the negative of their sum, and its own messages need no counting.
CREATE TABLE laneq.tenant_sizes (
    owner    int4  NOT NULL,
    messages int8  NOT NULL,
    bytes    int8  NOT NULL,
    leases   int8  NOT NULL,
    name     bytea NOT NULL,
    PRIMARY KEY (owner, name)
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.01, vacuum_truncate = false);

-- The ring in which tenants take turns. The table has no unique index, so nobody waits to add a row,
-- and a row can move while others have it locked `FOR KEY SHARE`.
CREATE TABLE laneq.places (
    owner       int4  NOT NULL,
    turns_taken int4  NOT NULL DEFAULT 0,
    turn        int8  NOT NULL,
    name        bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false);
ALTER TABLE laneq.places REPLICA IDENTITY FULL;
CREATE INDEX places_in_order ON laneq.places (owner, turn);
CREATE INDEX places_by_name ON laneq.places (owner, name, turn);

-- On a standard queue the group is the tenant. The queue's kind follows its seed, name and pause.
UPDATE laneq.groups SET tenant = name
WHERE name <> '' AND owner IN (SELECT number FROM laneq.catalog WHERE CASE WHEN is_queue
                               THEN get_byte(settings, 35 + octet_length(name)) = 1 END);
UPDATE laneq.messages SET (tenant, weight) = (groups.tenant, groups.weight) FROM laneq.groups
WHERE (groups.owner, groups.lane) = (messages.owner, messages.lane) AND groups.tenant <> '';
INSERT INTO laneq.tenant_sizes
SELECT owner, sum(sign * depth), sum(sign * weight), sum(sign * in_flight), counted_for
FROM laneq.groups, LATERAL (VALUES (tenant, 1), ('', -1)) parts (counted_for, sign)
WHERE tenant <> '' GROUP BY owner, counted_for;
INSERT INTO laneq.places (owner, name, turn)
SELECT owner, tenant, nextval('laneq.turns') FROM laneq.groups
WHERE ready AND tenant <> '' GROUP BY owner, tenant ORDER BY min(turn);

-- A dead letter keeps the ID of its send. In the history, only its content has that, behind its
-- group, its deduplication ID, its attributes and its lane.
UPDATE laneq.messages SET id = substring(entry FROM 22 FOR 16) WHERE get_byte(entry, 20) = 1;
DO $$
DECLARE
    letter record;
    whole bytea;
    at int4;
    attributes int4;
BEGIN
    FOR letter IN SELECT owner, sequence, content FROM laneq.history
                  WHERE get_byte(substring(content FOR 1), 0) & 2 = 2 LOOP
        -- This copy is decompressed once, and not for each byte.
        whole := letter.content || '';
        at := 11 + get_byte(whole, 9) + 256 * get_byte(whole, 10);
        at := at + 2 + get_byte(whole, at) + 256 * get_byte(whole, at + 1);
        attributes := get_byte(whole, at) + 256 * get_byte(whole, at + 1);
        at := at + 2;
        FOR nth IN 1 .. attributes LOOP
            at := at + 3 + get_byte(whole, at) + 256 * get_byte(whole, at + 1);
            at := at + 4 + (SELECT sum(get_byte(whole, at + n) << 8 * n) FROM generate_series(0, 3) n);
        END LOOP;
        UPDATE laneq.history SET id = substring(whole FROM at + 17 FOR 16)
        WHERE owner = letter.owner AND sequence = letter.sequence;
    END LOOP;
END $$;

DROP INDEX laneq.groups_ready;
CREATE INDEX groups_ready ON laneq.groups (owner, tenant, turn) WHERE ready;
CREATE INDEX groups_ready_named ON laneq.groups (owner, turn) WHERE ready AND tenant <> '';
CREATE INDEX messages_due ON laneq.messages (owner, lane, due_at, abs(sequence))
    WHERE due_at IS NOT NULL;
CREATE INDEX messages_by_id ON laneq.messages (owner, id) WHERE id IS NOT NULL;
CREATE INDEX history_by_id ON laneq.history (owner, id) WHERE id IS NOT NULL;

-- Whoever could use the schema's tables can use the new ones.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN SELECT * FROM aclexplode((SELECT coalesce(relacl, acldefault('r', relowner)) FROM pg_class
                                             WHERE oid = 'laneq.groups'::regclass)) LOOP
        EXECUTE format('GRANT %s ON laneq.clock, laneq.counters, laneq.floors, laneq.places, '
                       'laneq.tenants, laneq.tenant_sizes TO %s',
                       granted.privilege_type, coalesce(nullif(granted.grantee, 0)::regrole::text, 'PUBLIC'));
    END LOOP;
END $$;
