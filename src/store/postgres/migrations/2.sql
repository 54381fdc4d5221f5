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

-- Where scans may begin: no live row of `counters` has a turn below `counters`, and no ready group
-- one from 0 to below `ready`. An old snapshot keeps the dead rows there from being removed. The
-- table is unlogged, so a crash or a failover, which can set `turns` back, empties it.
CREATE UNLOGGED TABLE laneq.floors (
    owner    int4 NOT NULL,
    counters int8 NOT NULL,
    ready    int8 NOT NULL,
    PRIMARY KEY (owner, counters, ready)
) WITH (vacuum_truncate = false);

-- Every row of a queue's groups has the queue's `epoch`. A lookup passes all the dead rows with its
-- key, so `begin_epoch` leaves them behind while an old snapshot keeps them.
ALTER TABLE laneq.catalog ADD COLUMN epoch int8 NOT NULL DEFAULT 0;
ALTER TABLE laneq.groups ADD COLUMN epoch int8 NOT NULL DEFAULT 0,
    DROP CONSTRAINT groups_pkey, ADD PRIMARY KEY (owner, lane, epoch);

-- Whoever could use the schema's tables can use the new ones.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN SELECT * FROM aclexplode((SELECT coalesce(relacl, acldefault('r', relowner)) FROM pg_class
                                             WHERE oid = 'laneq.groups'::regclass)) LOOP
        EXECUTE format('GRANT %s ON laneq.clock, laneq.counters, laneq.floors TO %s',
                       granted.privilege_type, coalesce(nullif(granted.grantee, 0)::regrole::text, 'PUBLIC'));
    END LOOP;
END $$;
