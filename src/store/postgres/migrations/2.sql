-- A queue's `settings` can be in disk format 2, which names a content hash. Those of format 1 still
-- decode.

-- How broker time, which every other table is in, relates to the server's clock. It has one row.
CREATE TABLE laneq.clock (
    -- About when a process was last connected.
    seen_at  int8  NOT NULL,
    -- Empty while the two are the same.
    timeline bytea NOT NULL DEFAULT ''
) WITH (fillfactor = 20, vacuum_truncate = false);

-- Version 1 did not record when it was last used, so the latest send or ack stands in for that.
INSERT INTO laneq.clock (seen_at)
SELECT coalesce(greatest((SELECT max(sent_at) FROM laneq.messages),
                         (SELECT max(acked_at) FROM laneq.history)),
                (extract(epoch FROM clock_timestamp()) * 1e6)::int8);

-- From here on, `history.expires_at` leaves out the time in which no process was connected.

-- Counters 21 and 22 are the sums of `groups.in_flight` and `groups.delayed`.
INSERT INTO laneq.counters (owner, counter, amount, backend)
SELECT owner, 21, sum(in_flight), 0 FROM laneq.groups GROUP BY owner
UNION ALL
SELECT owner, 22, sum(delayed), 0 FROM laneq.groups GROUP BY owner;
