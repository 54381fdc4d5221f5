-- Times are microseconds since 1970, so that a test clock can stand in for the database's.
-- Names are bytea, because they may hold a NUL. docs/internals/format.md describes the encoded columns.

-- Queues and fact stores. Their numbers are the `owner` of every other row.
CREATE TABLE laneq.catalog (
    number   int4  PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    is_queue bool  NOT NULL,
    name     bytea NOT NULL,
    version  int8  NOT NULL DEFAULT 1 + floor(random() * 1e15),
    settings bytea NOT NULL,
    UNIQUE (is_queue, name)
);

-- Sequence numbers and fencing tokens. With a cache they would not rise across connections.
CREATE SEQUENCE laneq.numbers CACHE 1;
-- Places in the line of ready groups.
CREATE SEQUENCE laneq.turns CACHE 1;

-- All that changes about a group. Its row lock covers its messages too.
CREATE TABLE laneq.groups (
    owner        int4  NOT NULL,
    lane         uuid  NOT NULL,
    depth        int8  NOT NULL DEFAULT 0,
    weight       int8  NOT NULL DEFAULT 0,
    head         int8  NOT NULL DEFAULT 0,
    head_sent_at int8,
    front_end    int8  NOT NULL DEFAULT 0,
    turn         int8  NOT NULL DEFAULT 0,
    due_at       int8,
    in_flight    int8  NOT NULL DEFAULT 0,
    delayed      int8  NOT NULL DEFAULT 0,
    held         bool  NOT NULL DEFAULT false,
    paused       bool  NOT NULL DEFAULT false,
    ready        bool  NOT NULL DEFAULT false,
    head_failed  bool  NOT NULL DEFAULT false,
    name         bytea NOT NULL DEFAULT '',
    front        bytea NOT NULL DEFAULT '',
    PRIMARY KEY (owner, lane)
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_cost_delay = 0,
        vacuum_truncate = false);
CREATE INDEX groups_ready ON laneq.groups (owner, turn) WHERE ready;
CREATE INDEX groups_due ON laneq.groups (due_at, turn) WHERE due_at IS NOT NULL;

-- Inserted and deleted, and never updated.
CREATE TABLE laneq.messages (
    owner      int4  NOT NULL,
    lane       uuid  NOT NULL,
    sequence   int8  NOT NULL,
    sent_at    int8  NOT NULL,
    visible_at int8,
    entry      bytea NOT NULL,
    content    bytea NOT NULL,
    PRIMARY KEY (owner, lane, sequence)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
CREATE INDEX messages_delayed ON laneq.messages (owner, visible_at) WHERE visible_at > 0;

-- The deduplication window.
CREATE TABLE laneq.keys (
    owner      int4 NOT NULL,
    key        uuid NOT NULL,
    sequence   int8 NOT NULL,
    expires_at int8 NOT NULL,
    PRIMARY KEY (owner, key)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
CREATE INDEX keys_expiry ON laneq.keys (expires_at);

-- Acked messages, for replay. `serial` numbers the acks.
CREATE TABLE laneq.history (
    owner      int4  NOT NULL,
    label      uuid  NOT NULL,
    sequence   int8  NOT NULL,
    serial     int8  NOT NULL,
    acked_at   int8  NOT NULL,
    expires_at int8  NOT NULL,
    bytes      int8  NOT NULL,
    content    bytea NOT NULL,
    PRIMARY KEY (owner, sequence)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
CREATE INDEX history_acked ON laneq.history (owner, acked_at, sequence);
CREATE INDEX history_expiry ON laneq.history (expires_at);

-- A claim that is locked `until` then, or with a result, a fact that was completed then.
CREATE TABLE laneq.facts (
    owner      int4 NOT NULL,
    key        uuid NOT NULL,
    token      int8 NOT NULL DEFAULT 0,
    until      int8 NOT NULL DEFAULT 0,
    expires_at int8 NOT NULL DEFAULT 0,
    bytes      int8 NOT NULL DEFAULT 0,
    owned      bool NOT NULL DEFAULT false,
    in_doubt   bool NOT NULL DEFAULT false,
    result     bytea,
    PRIMARY KEY (owner, key)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);
CREATE INDEX facts_expiry ON laneq.facts (expires_at);

-- A counter is the sum of its rows. Each connection writes its own, so none waits for another.
CREATE TABLE laneq.counters (
    owner   int4 NOT NULL,
    backend int4 NOT NULL,
    amount  int8 NOT NULL,
    counter int2 NOT NULL,
    PRIMARY KEY (owner, counter, backend)
) WITH (fillfactor = 20, vacuum_truncate = false);
