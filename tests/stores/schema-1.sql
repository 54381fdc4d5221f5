SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA sample;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE sample.catalog (
    number integer NOT NULL,
    is_queue boolean NOT NULL,
    name bytea NOT NULL,
    version bigint DEFAULT ((1)::double precision + floor((random() * ('1000000000000000'::numeric)::double precision))) NOT NULL,
    settings bytea NOT NULL
);
ALTER TABLE sample.catalog ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sample.catalog_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE sample.counters (
    owner integer NOT NULL,
    backend integer NOT NULL,
    amount bigint NOT NULL,
    counter smallint NOT NULL
)
WITH (fillfactor='20', vacuum_truncate='false');
CREATE TABLE sample.facts (
    owner integer NOT NULL,
    key uuid NOT NULL,
    token bigint DEFAULT 0 NOT NULL,
    until bigint DEFAULT 0 NOT NULL,
    expires_at bigint DEFAULT 0 NOT NULL,
    bytes bigint DEFAULT 0 NOT NULL,
    owned boolean DEFAULT false NOT NULL,
    in_doubt boolean DEFAULT false NOT NULL,
    result bytea
)
WITH (autovacuum_vacuum_scale_factor='0.05', vacuum_truncate='false');
CREATE TABLE sample.groups (
    owner integer NOT NULL,
    lane uuid NOT NULL,
    depth bigint DEFAULT 0 NOT NULL,
    weight bigint DEFAULT 0 NOT NULL,
    head bigint DEFAULT 0 NOT NULL,
    head_sent_at bigint,
    front_end bigint DEFAULT 0 NOT NULL,
    turn bigint DEFAULT 0 NOT NULL,
    due_at bigint,
    in_flight bigint DEFAULT 0 NOT NULL,
    delayed bigint DEFAULT 0 NOT NULL,
    held boolean DEFAULT false NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    ready boolean DEFAULT false NOT NULL,
    name bytea DEFAULT '\x'::bytea NOT NULL,
    front bytea DEFAULT '\x'::bytea NOT NULL
)
WITH (fillfactor='70', autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
CREATE TABLE sample.history (
    owner integer NOT NULL,
    label uuid NOT NULL,
    sequence bigint NOT NULL,
    serial bigint NOT NULL,
    acked_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    bytes bigint NOT NULL,
    content bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05', vacuum_truncate='false');
CREATE TABLE sample.keys (
    owner integer NOT NULL,
    key uuid NOT NULL,
    sequence bigint NOT NULL,
    expires_at bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05', vacuum_truncate='false');
CREATE TABLE sample.messages (
    owner integer NOT NULL,
    lane uuid NOT NULL,
    sequence bigint NOT NULL,
    sent_at bigint NOT NULL,
    visible_at bigint,
    entry bytea NOT NULL,
    content bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05', vacuum_truncate='false');
CREATE TABLE sample.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE SEQUENCE sample.numbers
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE SEQUENCE sample.turns
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
INSERT INTO sample.catalog OVERRIDING SYSTEM VALUE VALUES (1, true, '\x64656164', 993692102406936, '\x96a7726ecae46bf3814015925cab96400b7aa8298e5630c44d162e50aa253d7f040064656164000000ac23fc060000000000000000000000ffffffffffffffff00b864d9450000000000000000000000000000100000000000000000400000000000000000000000000000008000000000000000000000000000000000004000000000');
INSERT INTO sample.catalog OVERRIDING SYSTEM VALUE VALUES (2, true, '\x6a6f6273', 998303990670781, '\xde4adeef334cf2d88830972814a8cec72560b172ce8ea963e6b09b223fb7e74804006a6f6273000000ac23fc060000000000000000000000ffffffffffffffff00b864d945000000000000000000000000000010000000000000000040000000000000000000000000000000800000000004006465616400004f91944e0000000000400000000004007465616d0700000062696c6c696e67');
INSERT INTO sample.catalog OVERRIDING SYSTEM VALUE VALUES (3, false, '\x646f6e65', 102368221496638, '\x22003fe995893baac1f771d5b9f70c2d4660c4c1fed0dcd946878ed7e036ce4d0400646f6e65000029f90f2602000000004000000000');
INSERT INTO sample.counters VALUES (2, 21472, 1, 1);
INSERT INTO sample.counters VALUES (2, 21472, 204, 2);
INSERT INTO sample.counters VALUES (2, 21472, 1, 3);
INSERT INTO sample.counters VALUES (2, 21472, 1, 8);
INSERT INTO sample.counters VALUES (1, 21472, 211, 0);
INSERT INTO sample.counters VALUES (1, 21472, 1, 4);
INSERT INTO sample.counters VALUES (2, 21472, 1, 11);
INSERT INTO sample.counters VALUES (2, 21472, 4, 6);
INSERT INTO sample.counters VALUES (2, 21472, 685, 0);
INSERT INTO sample.counters VALUES (2, 21472, 5, 4);
INSERT INTO sample.counters VALUES (3, 21472, 271, 0);
INSERT INTO sample.facts VALUES (3, '9e168f22-1a89-b923-9132-6e1cd9cf2fa7', 8, 1704153600000000, 1704758400000000, 160, true, false, NULL);
INSERT INTO sample.facts VALUES (3, '624c44af-27f1-9f91-6a64-6612f0f35756', 0, 1704067200000000, 1704672000000000, 111, false, false, '\x72656365697074');
INSERT INTO sample.groups VALUES (1, '41483180-4854-aeee-37e2-86be9ddb4adb', 1, 211, 6, 1704067200000000, 6, 7, NULL, 0, 0, false, false, true, '\x44', '\x060000000000000000202110d70d0600d300000001d8f24c33efde4ade03000000000000000100000028000100000000000000000001000000000000000000000000202110d70d060018fcffffff3f1f000000');
INSERT INTO sample.groups VALUES (2, '457a6797-50fe-84f3-486a-73c49fcd149d', 1, 203, 4, 1704067200000000, 4, 8, 1704153600000000, 0, 1, false, false, false, '\x42', '\x040000000000000000202110d70d0600cb000000002f00010080f82deb0d06000101000000000000000000000000202110d70d060000202110d70d0600000205006c61746572');
INSERT INTO sample.groups VALUES (2, 'e63c13e1-c189-a790-7f5e-7230b0bafafa', 2, 482, 5, 1704067200000000, 5, 9, 1704067230000000, 1, 0, false, false, false, '\x46', '\x050000000000000000202110d70d0600cb0000000028000280e3ea11d70d06000101000000000000000000000000202110d70d060000202110d70d06000000');
INSERT INTO sample.groups VALUES (2, 'cc7b25a7-5d21-5c30-06b4-172ab97e85b0', 0, 0, 0, NULL, 0, 0, NULL, 0, 0, false, true, false, '\x50', '\x');
INSERT INTO sample.history VALUES (2, '9f7e6c3f-299e-581d-7c7e-773d22492c04', 1, 2, 1704067200000000, 1704153600000000, 204, '\x0100202110d70d06000100410100780000042c49223d777e7c1d589e293f6c7e9f4131');
INSERT INTO sample.keys VALUES (2, '58942f03-ecb7-4ddc-33ea-a6f995fff529', 1, 1704067500000000);
INSERT INTO sample.messages VALUES (2, '457a6797-50fe-84f3-486a-73c49fcd149d', 4, 1704067200000000, NULL, '\x040000000000000000202110d70d0600cb0000000028000000000000000000000000000000000000000000000018fcffffff3f1f0018fcffffff3f1f000000', '\x0100202110d70d0600010042000000009d14cd9fc4736a48f384fe5097677a454231');
INSERT INTO sample.messages VALUES (2, 'e63c13e1-c189-a790-7f5e-7230b0bafafa', 5, 1704067200000000, NULL, '\x050000000000000000202110d70d0600cb0000000028000000000000000000000000000000000000000000000018fcffffff3f1f0018fcffffff3f1f000000', '\x0100202110d70d060001004600000000fafabab030725e7f90a789c1e1133ce64631');
INSERT INTO sample.messages VALUES (1, '41483180-4854-aeee-37e2-86be9ddb4adb', 6, 1704067200000000, 0, '\x060000000000000000202110d70d0600d300000001d8f24c33efde4ade03000000000000000100000028000100000000000000000001000000000000000000000000202110d70d060018fcffffff3f1f000000', '\x0300202110d70d060001004400000000db4adb9dbe86e237eeae544880314841d8f24c33efde4ade030000000000000004006a6f62730100000000202110d70d060000202110d70d0600010800686f70656c6573734431');
INSERT INTO sample.messages VALUES (2, 'e63c13e1-c189-a790-7f5e-7230b0bafafa', 7, 1704067200000000, 1704153600000000, '\x070000000000000000202110d70d060017010000002800010080f82deb0d06000000000000000000000000000018fcffffff3f1f0018fcffffff3f1f000000', '\x0100202110d70d060001004600000100040073697a6501080000000700000000000000fafabab030725e7f90a789c1e1133ce64632');
INSERT INTO sample.migrations VALUES (1, '2026-12-26 10:49:34.384642+00');
SELECT pg_catalog.setval('sample.catalog_number_seq', 3, true);
SELECT pg_catalog.setval('sample.numbers', 10, true);
SELECT pg_catalog.setval('sample.turns', 9, true);
ALTER TABLE ONLY sample.catalog
    ADD CONSTRAINT catalog_is_queue_name_key UNIQUE (is_queue, name);
ALTER TABLE ONLY sample.catalog
    ADD CONSTRAINT catalog_pkey PRIMARY KEY (number);
ALTER TABLE ONLY sample.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (owner, counter, backend);
ALTER TABLE ONLY sample.facts
    ADD CONSTRAINT facts_pkey PRIMARY KEY (owner, key);
ALTER TABLE ONLY sample.groups
    ADD CONSTRAINT groups_pkey PRIMARY KEY (owner, lane);
ALTER TABLE ONLY sample.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (owner, sequence);
ALTER TABLE ONLY sample.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (owner, key);
ALTER TABLE ONLY sample.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (owner, lane, sequence);
ALTER TABLE ONLY sample.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
CREATE INDEX facts_expiry ON sample.facts USING btree (expires_at);
CREATE INDEX groups_due ON sample.groups USING btree (due_at, turn) WHERE (due_at IS NOT NULL);
CREATE INDEX groups_ready ON sample.groups USING btree (owner, turn) WHERE ready;
CREATE INDEX history_acked ON sample.history USING btree (owner, acked_at, sequence);
CREATE INDEX history_expiry ON sample.history USING btree (expires_at);
CREATE INDEX keys_expiry ON sample.keys USING btree (expires_at);
CREATE INDEX messages_delayed ON sample.messages USING btree (owner, visible_at) WHERE (visible_at > 0);
