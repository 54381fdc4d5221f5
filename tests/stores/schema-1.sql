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
    head_failed boolean DEFAULT false NOT NULL,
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
INSERT INTO sample.catalog OVERRIDING SYSTEM VALUE VALUES (1, true, '\x64656164', 175998615460973, '\x2d9b358e05b6a85d5b639dafb6ac21ca0aeb52590a60133a8db712c946f077e7040064656164000000ac23fc060000000000000000000000ffffffffffffffff00b864d9450000000000000000000000000000100000000000000000400000000000000000000000000000008000000000000000000000000000000000004000000000');
INSERT INTO sample.catalog OVERRIDING SYSTEM VALUE VALUES (2, true, '\x6a6f6273', 504569676646400, '\x0f539cc4672dab129d795d0ebc3cf141acc11d87f0cc891ce36dc6825a1a5a0b04006a6f6273000000ac23fc060000000000000000000000ffffffffffffffff00b864d945000000000000000000000000000010000000000000000040000000000000000000000000000000800000000004006465616400004f91944e0000000000400000000004007465616d0700000062696c6c696e67');
INSERT INTO sample.catalog OVERRIDING SYSTEM VALUE VALUES (3, false, '\x646f6e65', 895577999574420, '\xfe3a31c29e782ab1af238bb97f3322619f15740cf83e66d301c51ca9dadf827d0400646f6e65000029f90f2602000000004000000000');
INSERT INTO sample.counters VALUES (2, 1096, 1, 1);
INSERT INTO sample.counters VALUES (2, 1096, 204, 2);
INSERT INTO sample.counters VALUES (2, 1096, 1, 3);
INSERT INTO sample.counters VALUES (2, 1096, 1, 8);
INSERT INTO sample.counters VALUES (2, 1096, 1, 100);
INSERT INTO sample.counters VALUES (1, 1096, 211, 0);
INSERT INTO sample.counters VALUES (1, 1096, 1, 4);
INSERT INTO sample.counters VALUES (1, 1096, 2, 17);
INSERT INTO sample.counters VALUES (2, 1096, 1, 11);
INSERT INTO sample.counters VALUES (2, 1096, 4, 6);
INSERT INTO sample.counters VALUES (2, 1096, 685, 0);
INSERT INTO sample.counters VALUES (2, 1096, 5, 4);
INSERT INTO sample.counters VALUES (2, 1096, 10, 17);
INSERT INTO sample.counters VALUES (3, 1096, 271, 0);
INSERT INTO sample.facts VALUES (3, 'a09c686a-f016-1807-1f04-683eae6ba50c', 8, 1704153600000000, 1704758400000000, 160, true, false, NULL);
INSERT INTO sample.facts VALUES (3, '6eacc1c4-3376-b823-5cbf-986915a419c8', 0, 1704067200000000, 1704672000000000, 111, false, false, '\x72656365697074');
INSERT INTO sample.groups VALUES (1, '144df3e1-fe2a-4904-5e1e-5cd6f5582b18', 1, 211, 6, 1704067200000000, 6, 7, NULL, 0, 0, false, false, true, false, '\x44', '\x060000000000000000202110d70d0600d30000000112ab2d67c49c530f03000000000000000100000028000100000000000000000001000000000000000000000000202110d70d060018fcffffff3f1f000000');
INSERT INTO sample.groups VALUES (2, 'ed9e6fa9-c114-33b2-f6ce-45580a9dd53f', 1, 203, 4, 1704067200000000, 4, 8, 1704153600000000, 0, 1, false, false, false, true, '\x42', '\x040000000000000000202110d70d0600cb000000002f00010080f82deb0d06000101000000000000000000000000202110d70d060000202110d70d0600000205006c61746572');
INSERT INTO sample.groups VALUES (2, 'b6acd5ad-1345-d623-3e23-a0cc14466829', 2, 482, 5, 1704067200000000, 5, 9, 1704067230000000, 1, 0, false, false, false, false, '\x46', '\x050000000000000000202110d70d0600cb0000000028000280e3ea11d70d06000101000000000000000000000000202110d70d060000202110d70d06000000');
INSERT INTO sample.groups VALUES (2, 'b743712a-993f-a546-2d1d-acbc9af6c135', 0, 0, 0, NULL, 0, 0, NULL, 0, 0, false, true, false, false, '\x50', '\x');
INSERT INTO sample.history VALUES (2, '2fccfec4-71bf-5787-c3d0-7ed2691f5520', 1, 2, 1704067200000000, 1704153600000000, 204, '\x0100202110d70d0600010041010078000020551f69d27ed0c38757bf71c4fecc2f4131');
INSERT INTO sample.keys VALUES (2, 'c4e76aa2-8ea8-08b1-7cb2-62126402e35a', 1, 1704067500000000);
INSERT INTO sample.messages VALUES (2, 'ed9e6fa9-c114-33b2-f6ce-45580a9dd53f', 4, 1704067200000000, NULL, '\x040000000000000000202110d70d0600cb0000000028000000000000000000000000000000000000000000000018fcffffff3f1f0018fcffffff3f1f000000', '\x0100202110d70d0600010042000000003fd59d0a5845cef6b23314c1a96f9eed4231');
INSERT INTO sample.messages VALUES (2, 'b6acd5ad-1345-d623-3e23-a0cc14466829', 5, 1704067200000000, NULL, '\x050000000000000000202110d70d0600cb0000000028000000000000000000000000000000000000000000000018fcffffff3f1f0018fcffffff3f1f000000', '\x0100202110d70d06000100460000000029684614cca0233e23d64513add5acb64631');
INSERT INTO sample.messages VALUES (1, '144df3e1-fe2a-4904-5e1e-5cd6f5582b18', 6, 1704067200000000, 0, '\x060000000000000000202110d70d0600d30000000112ab2d67c49c530f03000000000000000100000028000100000000000000000001000000000000000000000000202110d70d060018fcffffff3f1f000000', '\x0300202110d70d060001004400000000182b58f5d65c1e5e04492afee1f34d1412ab2d67c49c530f030000000000000004006a6f62730100000000202110d70d060000202110d70d0600010800686f70656c6573734431');
INSERT INTO sample.messages VALUES (2, 'b6acd5ad-1345-d623-3e23-a0cc14466829', 7, 1704067200000000, 1704153600000000, '\x070000000000000000202110d70d060017010000002800010080f82deb0d06000000000000000000000000000018fcffffff3f1f0018fcffffff3f1f000000', '\x0100202110d70d060001004600000100040073697a650108000000070000000000000029684614cca0233e23d64513add5acb64632');
INSERT INTO sample.migrations VALUES (1, '2026-12-26 12:47:38.946726+00');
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
