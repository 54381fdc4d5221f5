-- The reads and writes that calls on messages and facts make. They hold none of a queue's rules.
--
-- They are functions so that each is one round trip, and so that the server keeps their plans
-- although the client prepares nothing. `$SETTINGS` stands for the planner's settings. An empty
-- array is passed as null. `record_send` packs a row into one value, so that a function can return
-- rows of several shapes. Lookups are subqueries and not joins, because the plan of a join that was
-- made for an empty table would scan a full one. A subscript of a parameter takes constant time, and
-- less setting up than `unnest`.

CREATE FUNCTION laneq.floor_of(int4) RETURNS SETOF laneq.floors LANGUAGE sql STABLE AS $$
    SELECT * FROM laneq.floors WHERE owner = $1 ORDER BY counters DESC, ready DESC LIMIT 1
$$;

CREATE FUNCTION laneq.counters_of(int4) RETURNS SETOF laneq.counters LANGUAGE sql STABLE AS $$
    SELECT * FROM laneq.counters
    WHERE owner = $1 AND turn >= coalesce((SELECT counters FROM laneq.floor_of($1)), 0)
$$;

-- A counter with a negative number is a maximum, and any other is a sum.
CREATE FUNCTION laneq.totals_of(int4) RETURNS TABLE (counters int2[], amounts int8[])
LANGUAGE sql STABLE AS $$
    SELECT coalesce(array_agg(counter), '{}'), coalesce(array_agg(amount), '{}')
    FROM (SELECT counter, CASE WHEN counter < 0 THEN max(amount) ELSE sum(amount) END::int8 amount
          FROM laneq.counters_of($1), unnest(counters, amounts) change (counter, amount)
          GROUP BY counter) totals
$$;

-- The counters that limits apply to.
CREATE FUNCTION laneq.usage_of(int4) RETURNS SETOF bytea LANGUAGE sql STABLE AS $$
    SELECT record_send(ROW($1, sum(bytes)::int8, sum(keys)::int8, sum(history_bytes)::int8))
    FROM laneq.counters_of($1)
$$;

-- The tenants of which anything is known. The shared tenant's `bytes` and `leases` include the
-- queue's counters 0 and 21, but its `messages` still lack the queue's total.
CREATE FUNCTION laneq.tenants_of(int4) RETURNS TABLE (
    name bytea, messages int8, bytes int8, leases int8, saved bytea, has_config bool, has_log bool
) LANGUAGE sql STABLE AS $$
    SELECT name, sum(messages)::int8, sum(bytes)::int8, sum(leases)::int8, string_agg(saved, ''),
           bool_or(has_config), bool_or(has_log)
    FROM (SELECT name, 0::int8, 0::int8, 0::int8, saved, has_config, due_at IS NOT NULL
          FROM laneq.tenants WHERE owner = $1
          UNION ALL SELECT name, messages, bytes, leases, NULL, false, false
          FROM laneq.tenant_sizes WHERE owner = $1
          UNION ALL SELECT change.*, NULL, false, false
          FROM laneq.counters_of($1),
               unnest(tenants, tenant_messages, tenant_bytes, tenant_leases) change (n, m, b, l)
          WHERE tenants IS NOT NULL
          UNION ALL SELECT '', 0::int8, bytes, coalesce(amounts[array_position(counters, 21::int2)], 0),
                           NULL, false, false
          FROM laneq.counters_of($1)
         ) parts (name, messages, bytes, leases, saved, has_config, has_log)
    GROUP BY name
$$;

CREATE FUNCTION laneq.read_tenants(queue int4, names bytea[]) RETURNS bytea[]
LANGUAGE plpgsql $SETTINGS AS $$
BEGIN
    RETURN ARRAY (SELECT record_send(one) FROM laneq.tenants_of(queue) one WHERE name = ANY (names));
END $$;

-- A tenant's ready groups: those that have jumped the line, and so have negative turns, or the rest.
CREATE FUNCTION laneq.ready_groups(queue int4, its_tenant bytea, jumped bool) RETURNS TABLE (turn int8)
LANGUAGE sql STABLE AS $$
    SELECT turn FROM laneq.groups
    WHERE owner = queue AND tenant = its_tenant AND ready AND CASE WHEN jumped THEN turn < 0
        ELSE turn >= coalesce((SELECT ready FROM laneq.floor_of(queue)), 0) END
    ORDER BY turn
$$;

-- The same for all tenants but the shared one.
CREATE FUNCTION laneq.named_ready_groups(queue int4, jumped bool) RETURNS TABLE (turn int8)
LANGUAGE sql STABLE AS $$
    SELECT turn FROM laneq.groups
    WHERE owner = queue AND tenant <> '' AND ready AND CASE WHEN jumped THEN turn < 0
        ELSE turn >= coalesce((SELECT ready FROM laneq.floor_of(queue)), 0) END
    ORDER BY turn
$$;

CREATE FUNCTION laneq.places_of(int4) RETURNS SETOF laneq.places LANGUAGE sql STABLE AS $$
    SELECT * FROM laneq.places
    WHERE owner = $1 AND turn >= coalesce((SELECT places FROM laneq.floor_of($1)), 0)
$$;

-- The range and the order leave the planner no other index, whatever the table held when it planned.
CREATE FUNCTION laneq.places_named(int4, bytea) RETURNS TABLE (turn int8) LANGUAGE sql STABLE AS $$
    SELECT turn FROM laneq.places
    WHERE owner = $1 AND (name, turn) >= ($2, coalesce((SELECT places FROM laneq.floor_of($1)), 0))
      AND name <= $2 ORDER BY name, turn
$$;

-- The turn of one of a tenant's first ready groups, if it has any. This function, like the others
-- with no settings, is called only by routines that have them.
CREATE FUNCTION laneq.first_ready(queue int4, tenant bytea) RETURNS int8 LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT turn FROM laneq.ready_groups(queue, tenant, false) LIMIT 1),
                    (SELECT turn FROM laneq.ready_groups(queue, tenant, true) LIMIT 1));
END $$;

-- Whether a receive would find a group. If the queue `has_limits`, true means only that it might.
CREATE FUNCTION laneq.has_ready(queue int4, has_limits bool) RETURNS bool
LANGUAGE plpgsql $SETTINGS AS $$
BEGIN
    RETURN laneq.first_ready(queue, '') IS NOT NULL OR CASE WHEN has_limits
        THEN (SELECT turn FROM laneq.places_of(queue) WHERE name <> '' ORDER BY turn LIMIT 1)
        ELSE coalesce((SELECT turn FROM laneq.named_ready_groups(queue, false) LIMIT 1),
                      (SELECT turn FROM laneq.named_ready_groups(queue, true) LIMIT 1))
        END IS NOT NULL;
END $$;

-- Reads the ring, from its front or from behind the turn `after`, until `wanted` tenants have ready
-- groups. Those are the `names`. A shared tenant that has no place comes first.
CREATE FUNCTION laneq.next_places(
    queue int4, after int8, wanted int8, OUT page bytea[], OUT has_more bool, OUT names bytea[]
) LANGUAGE plpgsql AS $$
DECLARE
    place record;
    has_ready bool;
BEGIN
    has_more := false;
    FOR place IN
        SELECT NULL::int8 turn, ''::bytea AS name, 0 turns_taken
        WHERE after IS NULL AND (SELECT turn FROM laneq.places_named(queue, '') LIMIT 1) IS NULL
        UNION ALL (SELECT turn, name, turns_taken FROM laneq.places
                   WHERE owner = queue
                     AND turn >= greatest(after + 1, (SELECT places FROM laneq.floor_of(queue)), 0)
                   ORDER BY turn)
    LOOP
        has_more := (cardinality(names) >= wanted OR cardinality(page) - 1000 >= wanted) IS TRUE;
        EXIT WHEN has_more;
        has_ready := laneq.first_ready(queue, place.name) IS NOT NULL;
        page := array_append(page, record_send(ROW(place.turn, place.name, place.turns_taken, has_ready,
            (SELECT saved FROM laneq.tenants WHERE has_ready AND owner = queue AND name = place.name))));
        IF has_ready THEN
            names := array_append(names, place.name);
        END IF;
    END LOOP;
    -- A tenant can have several places.
    IF cardinality(names) > 1 THEN
        names := ARRAY (SELECT one FROM unnest(names) WITH ORDINALITY found (one, nth)
                        GROUP BY one ORDER BY min(nth));
    END IF;
END $$;

-- Takes a transaction's locks, and reads what it is likely to need. Each statement takes a new
-- snapshot, so it sees what was committed under the locks that the earlier ones waited for.
-- `lane_queues` are positions in `queues`. It claims a `share` of ready groups from each of
-- `claim_tenants`, or else shares `claim_count` out among the next `claim_places` of the ring. A
-- queue with no ring has only the shared tenant.
CREATE FUNCTION laneq.open(
    queue_lock int4, number_count int4, reads_usage bool, reads_next bool, makes_rows bool,
    queues int4[], versions int8[],
    lane_queues int4[], lane_keys uuid[],
    key_owners int4[], key_hashes uuid[],
    claim_from int4, has_limits bool, claim_places int8, claim_after int8, claim_tenants bytea[],
    claim_count int8, has_jumps bool, run int8, message_count int8, largest int8,
    OUT server_time int8, OUT numbers int8[], OUT changed bytea[], OUT usage bytea[],
    OUT made bytea[], OUT locked bytea[], OUT ring bytea[], OUT has_more_places bool,
    OUT ring_tenants bytea[], OUT share int8, OUT claimed bytea[], OUT followers bytea[],
    OUT found_keys bytea[]
) LANGUAGE plpgsql $SETTINGS AS $$
DECLARE
    latest int8;
    its_epoch int8;
    epochs int8[];
    made_keys uuid[];
    deep laneq.groups[];
    jumped bytea[];
    ready_floor int8;
    reads_ring bool;
BEGIN
    FOR nth IN 1 .. coalesce(cardinality(queues), 0) LOOP
        -- This lock keeps the queue from being changed or deleted. It is taken in a condition,
        -- which is always true, because `PERFORM` would start a whole query.
        IF pg_advisory_xact_lock_shared(queue_lock, queues[nth]) IS NOT NULL THEN
            SELECT version, epoch INTO latest, its_epoch FROM laneq.catalog WHERE number = queues[nth];
        END IF;
        epochs[nth] := coalesce(its_epoch, 0);
        IF latest IS DISTINCT FROM versions[nth] THEN
            changed := changed || record_send(ROW(queues[nth], (
                SELECT record_send(ROW(version, settings, limits_leases, limits_backlog))
                FROM laneq.catalog WHERE number = queues[nth])));
        END IF;
    END LOOP;

    IF makes_rows THEN
        -- This locks each row, or makes an empty one.
        WITH new AS (
            INSERT INTO laneq.groups (owner, lane, epoch)
            SELECT queues[place], key, epochs[place]
            FROM (SELECT unnest(lane_queues) place, unnest(lane_keys) AS key) wanted
            ON CONFLICT (owner, lane, epoch) DO UPDATE SET depth = 0 WHERE false
            RETURNING ctid, owner, lane)
        SELECT array_agg(record_send(new)), array_agg(lane) INTO made, made_keys FROM new;
    END IF;
    IF cardinality(lane_keys) > coalesce(cardinality(made), 0) THEN
        -- Lanes of two queues never share a key, so the key alone tells the rows that were made.
        SELECT array_agg(record_send(ROW(row_id, whole))),
               array_agg(whole) FILTER (WHERE reads_next AND (whole).depth > 1)
        INTO locked, deep
        FROM (SELECT unnest(lane_queues) place, unnest(lane_keys) AS key) wanted, LATERAL (
            SELECT ctid row_id, groups whole FROM laneq.groups
            WHERE owner = queues[place] AND lane = key AND epoch = epochs[place] FOR UPDATE) one
        WHERE key NOT IN (SELECT unnest(made_keys));
    END IF;
    IF deep IS NOT NULL THEN
        followers := ARRAY (
            SELECT record_send(ROW(one.owner, one.lane, sequence, entry, NULL::bytea))
            FROM unnest(deep) one, LATERAL (
                SELECT sequence, entry FROM laneq.messages
                WHERE owner = one.owner AND lane = one.lane AND sequence > front_end
                ORDER BY sequence LIMIT 1) follower);
    END IF;

    -- Each condition costs a little, so those of a claim are all inside this one.
    IF claim_from > 0 THEN
        IF has_limits THEN
            PERFORM pg_advisory_xact_lock(~queue_lock, claim_from);
        END IF;
        SELECT coalesce(floor.ready, 0), claim_count, claim_places > 0 AND (
            has_limits OR claim_after IS NOT NULL OR (
                SELECT true FROM laneq.places
                WHERE owner = claim_from AND turn >= coalesce(floor.places, 0) ORDER BY turn LIMIT 1))
        INTO ready_floor, share, reads_ring
        FROM (SELECT) one LEFT JOIN laneq.floor_of(claim_from) floor ON true;
        IF reads_ring THEN
            SELECT * INTO ring, has_more_places, claim_tenants
            FROM laneq.next_places(claim_from, claim_after, claim_places);
            share := coalesce(ceil(claim_count::numeric / cardinality(claim_tenants)), 0);
            -- Tenants with few groups leave their turns to the others. The rounds that this takes are
            -- counted first, which saves a round trip.
            IF cardinality(claim_tenants) > 1 AND cardinality(claim_tenants) < claim_count THEN
                SELECT greatest(share, max(its_round) + (count(*) < claim_count)::int4) INTO share
                FROM (SELECT its_round FROM unnest(claim_tenants) its_tenant, LATERAL (
                          SELECT row_number() OVER () its_round FROM (
                              SELECT FROM laneq.groups
                              WHERE owner = claim_from AND tenant = its_tenant AND ready
                                AND turn >= ready_floor
                              ORDER BY turn LIMIT 4 * share) its_groups) numbered
                      ORDER BY its_round LIMIT claim_count) turns_needed;
            END IF;
            IF has_limits AND claim_tenants IS NOT NULL THEN
                ring_tenants := laneq.read_tenants(claim_from, claim_tenants);
            END IF;
        END IF;
        IF has_jumps THEN
            SELECT array_agg(record_send(ROW(ctid, whole, NULL::bytea))), array_agg(its_tenant)
            INTO claimed, jumped
            FROM unnest(coalesce(claim_tenants, '{""}')) its_tenant, LATERAL (
                SELECT ctid, groups whole FROM laneq.groups
                WHERE owner = claim_from AND tenant = its_tenant AND ready AND turn < 0
                ORDER BY turn LIMIT share FOR UPDATE SKIP LOCKED) taken;
        END IF;
        SELECT claimed || array_agg(record_send(ROW(ctid, whole, (
                   SELECT content FROM laneq.messages
                   WHERE owner = claim_from AND lane = taken.lane AND sequence = head
                     AND octet_length(content) <= largest)))),
               array_agg(whole) FILTER (WHERE run > 1)
        INTO claimed, deep
        FROM unnest(coalesce(claim_tenants, '{""}')) its_tenant, LATERAL (
            SELECT ctid, lane, head, groups whole FROM laneq.groups
            WHERE owner = claim_from AND tenant = its_tenant AND ready AND turn >= ready_floor
            ORDER BY turn LIMIT share - coalesce(cardinality(array_positions(jumped, its_tenant)), 0)
            FOR UPDATE SKIP LOCKED) taken;
        -- The messages behind the heads are read until there are `message_count` in all.
        IF deep IS NOT NULL THEN
            followers := followers || ARRAY (
                SELECT record_send(ROW(claim_from, taken.lane, sequence, entry,
                                       CASE WHEN octet_length(content) <= largest THEN content END))
                FROM (SELECT lane, head, least(depth, run) wanted,
                             sum(least(depth, run)) OVER (ROWS UNBOUNDED PRECEDING)::int8 through
                      FROM unnest(deep)) taken, LATERAL (
                    SELECT * FROM laneq.messages
                    WHERE owner = claim_from AND lane = taken.lane AND sequence > head
                    ORDER BY sequence
                    LIMIT greatest(0, wanted - 1 - greatest(0, through - message_count))) follower);
        END IF;
    END IF;

    IF key_hashes IS NOT NULL THEN
        SELECT array_remove(array_agg((
            SELECT record_send(keys) FROM laneq.keys WHERE owner = number AND key = hash)), NULL)
        INTO found_keys FROM (SELECT unnest(key_owners) number, unnest(key_hashes) hash) wanted;
    END IF;
    IF reads_usage THEN
        FOR nth IN 1 .. coalesce(cardinality(queues), 0) LOOP
            SELECT usage || one INTO usage FROM laneq.usage_of(queues[nth]) one;
        END LOOP;
    END IF;

    -- The numbers and the time are taken last, so that they rise in the order of the locks.
    FOR nth IN 1 .. number_count LOOP
        numbers[nth] := nextval('laneq.numbers');
    END LOOP;
    server_time := date_part('epoch', clock_timestamp()) * 1000000;
END $$;

-- Writes what a transaction has changed. A group with no `row_id` is new, and one with no `turn`
-- goes to the back of the line, plus its `jump`. The counters of an owner end at its `count_ends`.
CREATE FUNCTION laneq.write(
    floor_lock int8, is_own bool,
    new_owners int4[], new_lanes uuid[], new_sequences int8[], new_sent_at int8[],
    new_visible_at int8[], new_entries bytea[], new_contents bytea[], new_dues_at int8[],
    new_ids bytea[], new_tenants bytea[], new_weights int8[],
    gone_owners int4[], gone_lanes uuid[], gone_sequences int8[],
    row_ids tid[], owners int4[], lanes uuid[], depths int8[], weights int8[], heads int8[],
    heads_sent_at int8[], front_ends int8[], turns int8[], jumps int8[], dues_at int8[],
    in_flights int8[], delayeds int8[], are_held bool[], are_paused bool[], are_ready bool[],
    have_failed bool[], names bytea[], fronts bytea[], tenants bytea[], scheduleds int8[],
    deadlines int8[],
    emptied tid[],
    key_owners int4[], key_hashes uuid[], key_sequences int8[], key_expiries int8[],
    count_owners int4[], count_ends int4[], count_bytes int8[], count_keys int8[],
    count_history int8[], count_numbers int2[], count_amounts int8[],
    size_owners int4[], size_names bytea[], size_messages int8[], size_bytes int8[], size_leases int8[]
) RETURNS void LANGUAGE plpgsql $SETTINGS AS $$
DECLARE
    first int4 := 1;
    has_lock text := CASE WHEN NOT is_own THEN 'laneq_floor.of_' || 'laneq.turns'::regclass::oid END;
    ignored text;
BEGIN
    -- This lock tells `compact` that higher turns than the one in its key may yet be committed. A
    -- user's transaction can make any number of calls, so a setting notes that it has one.
    IF is_own OR current_setting(has_lock, true) IS DISTINCT FROM 'on' THEN
        ignored := pg_advisory_xact_lock_shared(floor_lock + nextval('laneq.turns'));
    END IF;
    IF NOT is_own THEN
        ignored := set_config(has_lock, 'on', true);
    ELSIF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;

    IF new_owners IS NOT NULL THEN
        INSERT INTO laneq.messages
        SELECT new_owners[n], new_lanes[n], new_sequences[n], new_sent_at[n], new_visible_at[n],
               new_entries[n], new_contents[n], new_dues_at[n], new_ids[n], new_tenants[n],
               new_weights[n]
        FROM (SELECT generate_subscripts(new_owners, 1) n) each;
    END IF;
    IF gone_owners IS NOT NULL THEN
        DELETE FROM laneq.messages WHERE ctid = ANY (ARRAY (
            SELECT (SELECT ctid FROM laneq.messages
                    WHERE owner = queue AND lane = key AND sequence = number)
            FROM (SELECT unnest(gone_owners) queue, unnest(gone_lanes) AS key,
                         unnest(gone_sequences) number) gone));
    END IF;

    IF array_remove(row_ids, NULL) <> '{}' THEN
        UPDATE laneq.groups
        SET (depth, weight, head, head_sent_at, front_end, turn, due_at, in_flight, delayed, held,
             paused, ready, head_failed, name, front, tenant, scheduled, deadline)
          = (depths[n], weights[n], heads[n], heads_sent_at[n], front_ends[n],
             coalesce(turns[n], nextval('laneq.turns') + jumps[n]), dues_at[n], in_flights[n],
             delayeds[n], are_held[n], are_paused[n], are_ready[n], have_failed[n], names[n], fronts[n],
             tenants[n], scheduleds[n], deadlines[n])
        FROM (SELECT generate_subscripts(row_ids, 1) n) each WHERE groups.ctid = row_ids[n];
    END IF;
    IF array_position(row_ids, NULL) > 0 THEN
        INSERT INTO laneq.groups
        SELECT owners[n], lanes[n], depths[n], weights[n], heads[n], heads_sent_at[n], front_ends[n],
               coalesce(turns[n], nextval('laneq.turns') + jumps[n]), dues_at[n], in_flights[n],
               delayeds[n], are_held[n], are_paused[n], are_ready[n], have_failed[n], names[n],
               fronts[n], (SELECT epoch FROM laneq.catalog WHERE number = owners[n]), tenants[n],
               scheduleds[n], deadlines[n]
        FROM (SELECT generate_subscripts(row_ids, 1) n) each WHERE row_ids[n] IS NULL;
    END IF;
    IF emptied IS NOT NULL THEN
        DELETE FROM laneq.groups WHERE ctid = ANY (emptied);
    END IF;

    IF key_owners IS NOT NULL THEN
        INSERT INTO laneq.keys
        SELECT unnest(key_owners), unnest(key_hashes), unnest(key_sequences), unnest(key_expiries);
    END IF;
    FOR nth IN 1 .. coalesce(cardinality(count_owners), 0) LOOP
        INSERT INTO laneq.counters
        VALUES (count_owners[nth], nextval('laneq.turns'), count_bytes[nth], count_keys[nth],
                count_history[nth], coalesce(count_numbers[first:count_ends[nth]], '{}'),
                coalesce(count_amounts[first:count_ends[nth]], '{}'));
        first := count_ends[nth] + 1;
    END LOOP;
    IF size_owners IS NOT NULL THEN
        INSERT INTO laneq.counters
        SELECT size_owners[n], nextval('laneq.turns'), 0, 0, 0, '{}', '{}', array_agg(size_names[n]),
               array_agg(size_messages[n]), array_agg(size_bytes[n]), array_agg(size_leases[n])
        FROM generate_subscripts(size_owners, 1) n GROUP BY size_owners[n];
        -- A user's transaction could keep the places locked for long, so `compact` sees to those.
        PERFORM laneq.vacate_if_idle(size_owners[n], array_agg(size_names[n]))
        FROM generate_subscripts(size_owners, 1) n
        WHERE is_own AND size_messages[n] < 0 AND size_names[n] <> ''
          AND laneq.first_ready(size_owners[n], size_names[n]) IS NULL
          AND (SELECT turn FROM laneq.places_named(size_owners[n], size_names[n]) LIMIT 1) IS NOT NULL
        GROUP BY size_owners[n];
    END IF;
END $$;

-- Sees to it that named tenants have places when this transaction commits. The lock keeps a place
-- from being deleted until then. An older snapshot may show one that is gone, so it adds another.
CREATE FUNCTION laneq.keep_places(queue int4, is_own bool, joining bytea[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') = 'read committed' THEN
        SELECT array_agg(one) INTO joining FROM unnest(joining) one
        WHERE (SELECT turn FROM laneq.places
               WHERE owner = queue AND name <= one
                 AND (name, turn) >= (one, coalesce((SELECT places FROM laneq.floor_of(queue)), 0))
               ORDER BY name, turn LIMIT 1 FOR KEY SHARE SKIP LOCKED) IS NULL;
    END IF;
    IF joining IS NULL THEN
        RETURN;
    END IF;
    -- The shared tenant is in the ring even with nothing ready, and must gain nothing by it. So at
    -- the back it joins anew with the others, unless the lock would last as long as a user likes.
    IF is_own THEN
        DELETE FROM laneq.places WHERE ctid = (
            SELECT ctid FROM laneq.places
            WHERE (name, turns_taken) = ('', 0) AND ctid = (
                SELECT ctid FROM laneq.places
                WHERE owner = queue AND turn >= coalesce((SELECT places FROM laneq.floor_of(queue)), 0)
                ORDER BY turn DESC LIMIT 1)
            FOR UPDATE SKIP LOCKED);
    END IF;
    INSERT INTO laneq.places (owner, name, turn)
    SELECT queue, one, nextval('laneq.turns')
    FROM (SELECT one FROM unnest(array_append(joining, '')) one
          WHERE one <> '' OR (SELECT turn FROM laneq.places_named(queue, '') LIMIT 1) IS NULL
          ORDER BY laneq.first_ready(queue, one), one = '') in_order;
END $$;

-- Deletes those of the places `gone` that nobody has locked. The caller decided on that from an
-- earlier snapshot, so each of `names` keeps a place if it now has a ready group, and fewer leases
-- than its `full_at`.
CREATE FUNCTION laneq.vacate_places(queue int4, gone int8[], names bytea[], full_at int8[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    waiting bytea[];
BEGIN
    DELETE FROM laneq.places WHERE ctid = ANY (ARRAY (
        SELECT ctid FROM laneq.places WHERE owner = queue AND turn = ANY (gone)
        ORDER BY turn FOR UPDATE SKIP LOCKED));
    waiting := ARRAY (SELECT one FROM unnest(names) one
                      WHERE one <> '' AND laneq.first_ready(queue, one) IS NOT NULL);
    IF waiting <> '{}' THEN
        PERFORM laneq.keep_places(queue, true, ARRAY (
            SELECT name FROM laneq.tenants_of(queue)
            WHERE name = ANY (waiting) AND (leases >= full_at[array_position(names, name)]) IS NOT TRUE));
    END IF;
END $$;

-- Takes away the places of those of `names` that have no messages.
CREATE FUNCTION laneq.vacate_if_idle(queue int4, names bytea[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    idle bytea[] := ARRAY (SELECT name FROM laneq.tenants_of(queue)
                           WHERE name = ANY (names) AND messages = 0);
BEGIN
    IF idle <> '{}' THEN
        PERFORM laneq.vacate_places(
            queue, ARRAY (SELECT turn FROM unnest(idle) one, laneq.places_named(queue, one)), idle, NULL);
    END IF;
END $$;

-- Writes what a transaction has changed about a queue's tenants. It follows `write`, whose lock
-- covers the turns that it takes. A place that another receive is moving is left to that one. A
-- tenant that has had its turn loses any other places, which would give it more turns.
CREATE FUNCTION laneq.write_tenants(
    queue int4, is_own bool,
    saved_names bytea[], saved_values bytea[], have_config bool[], dues_at int8[],
    served int8[], taken int4[], have_moved bool[],
    gone int8[], rechecked bytea[], full_at int8[],
    offered bytea[]
) RETURNS void LANGUAGE plpgsql $SETTINGS AS $$
BEGIN
    FOR nth IN 1 .. coalesce(cardinality(saved_names), 0) LOOP
        IF saved_values[nth] IS NULL THEN
            DELETE FROM laneq.tenants WHERE owner = queue AND name = saved_names[nth];
        ELSE
            INSERT INTO laneq.tenants
            VALUES (queue, have_config[nth], dues_at[nth], saved_names[nth], saved_values[nth])
            ON CONFLICT (owner, name) DO UPDATE
            SET (has_config, due_at, saved) = (excluded.has_config, excluded.due_at, excluded.saved);
        END IF;
    END LOOP;
    FOR nth IN 1 .. coalesce(cardinality(served), 0) LOOP
        IF served[nth] IS NULL THEN
            INSERT INTO laneq.places VALUES (queue, taken[nth], nextval('laneq.turns'), '');
        ELSE
            WITH kept AS (
                UPDATE laneq.places
                SET turns_taken = taken[nth],
                    turn = CASE WHEN have_moved[nth] THEN nextval('laneq.turns') ELSE turn END
                WHERE ctid = (SELECT ctid FROM laneq.places
                              WHERE owner = queue AND turn BETWEEN served[nth] AND served[nth]
                              ORDER BY turn LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
                RETURNING name)
            DELETE FROM laneq.places WHERE ctid = ANY (ARRAY (
                SELECT row_id FROM kept, LATERAL (
                    SELECT ctid row_id FROM laneq.places
                    WHERE owner = queue AND name <= kept.name AND (name, turn) > (kept.name, served[nth])
                    ORDER BY name, turn FOR UPDATE SKIP LOCKED) others));
        END IF;
    END LOOP;
    IF gone IS NOT NULL OR rechecked IS NOT NULL THEN
        PERFORM laneq.vacate_places(queue, gone, rechecked, full_at);
    END IF;
    IF offered IS NOT NULL THEN
        PERFORM laneq.keep_places(queue, is_own, offered);
    END IF;
END $$;

-- Moves acked messages to the history.
CREATE FUNCTION laneq.archive(
    owners int4[], lanes uuid[], sequences int8[], labels uuid[], weights int8[], expiries int8[],
    now int8
) RETURNS void LANGUAGE plpgsql $SETTINGS AS $$
BEGIN
    FOR nth IN 1 .. cardinality(owners) LOOP
        WITH acked AS (
            DELETE FROM laneq.messages
            WHERE owner = owners[nth] AND lane = lanes[nth] AND sequence = sequences[nth]
            RETURNING owner, sequence, content, id)
        INSERT INTO laneq.history
        SELECT owner, labels[nth], sequence, nextval('laneq.numbers'), now, expiries[nth],
               weights[nth], content, id
        FROM acked;
    END LOOP;
END $$;

-- Keeps a fact store from being changed or deleted, and reads one key. If it `locks`, it makes an
-- empty row for a key that has none, and takes a token.
CREATE FUNCTION laneq.open_facts(
    store_lock int4, store int4, hash uuid, locks bool,
    OUT server_time int8, OUT next_token int8, OUT saved bytea, OUT usage bytea[], OUT records bytea[]
) LANGUAGE plpgsql $SETTINGS AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(store_lock, store);
    IF locks THEN
        INSERT INTO laneq.facts (owner, key) VALUES (store, hash)
        ON CONFLICT (owner, key) DO UPDATE SET token = 0 WHERE false;
        next_token := nextval('laneq.numbers');
        usage := ARRAY (SELECT * FROM laneq.usage_of(store));
    END IF;
    SELECT settings, ARRAY (
        SELECT record_send(ROW(bytes, token, until, owned, in_doubt, result, expires_at))
        FROM laneq.facts WHERE owner = store AND key = hash)
    INTO saved, records FROM laneq.catalog WHERE number = store;
    server_time := date_part('epoch', clock_timestamp()) * 1000000;
END $$;

CREATE FUNCTION laneq.set_fact(int4, uuid, int8, int8, bool, bool, bytea, int8, int8) RETURNS void
LANGUAGE plpgsql $SETTINGS AS $$
BEGIN
    UPDATE laneq.facts SET (token, until, owned, in_doubt, result, bytes, expires_at)
                         = ($3, $4, $5, $6, $7, $8, $9)
    WHERE owner = $1 AND key = $2;
END $$;

-- Folds the counters of each of `owners` into one row, and raises its floors.
CREATE FUNCTION laneq.compact(queue_lock int4, floor_lock int8, owners int4[]) RETURNS void
LANGUAGE plpgsql $SETTINGS AS $$
DECLARE
    one int4;
    horizon int8 := nextval('laneq.turns');
    lowest int8;
    idle bytea[];
BEGIN
    -- After this, every turn up to the horizon has been committed or never will be.
    SELECT least(horizon, min(key) - floor_lock) INTO horizon
    FROM (SELECT classid::int8 << 32 | objid::int8 AS key FROM pg_locks
          WHERE locktype = 'advisory' AND objsubid = 1
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) held
    WHERE key BETWEEN floor_lock AND floor_lock + horizon;

    FOREACH one IN ARRAY owners LOOP
        CONTINUE WHEN NOT pg_try_advisory_xact_lock_shared(queue_lock, one);
        CONTINUE WHEN NOT pg_try_advisory_xact_lock(queue_lock, -one);
        -- A sweep can add to the counters of a queue while that is being deleted.
        IF NOT EXISTS (SELECT FROM laneq.catalog WHERE number = one) THEN
            DELETE FROM laneq.counters WHERE owner = one;
            CONTINUE;
        END IF;
        lowest := greatest(horizon, (SELECT counters FROM laneq.floor_of(one)));
        WITH folded AS (
            DELETE FROM laneq.counters
            WHERE owner = one AND turn >= coalesce((SELECT counters FROM laneq.floor_of(one)), 0)
            RETURNING *),
        summed AS (
            INSERT INTO laneq.counters
            SELECT one, lowest, sums.*, totals.*
            FROM (SELECT sum(bytes), sum(keys), sum(history_bytes) FROM folded HAVING count(*) > 0) sums,
                 laneq.totals_of(one) totals),
        sized AS (
            INSERT INTO laneq.tenant_sizes AS size
            SELECT one, sum(change.messages), sum(change.bytes), sum(change.leases), change.name
            FROM folded, unnest(tenants, tenant_messages, tenant_bytes, tenant_leases)
                 change (name, messages, bytes, leases)
            GROUP BY change.name
            ON CONFLICT (owner, name) DO UPDATE
            SET (messages, bytes, leases) = (size.messages + excluded.messages,
                                             size.bytes + excluded.bytes, size.leases + excluded.leases)
            RETURNING name, messages, bytes, leases)
        SELECT array_agg(name) INTO idle FROM sized WHERE (messages, bytes, leases) = (0, 0, 0);
        -- The shared tenant is among these when no other holds anything, and the ring then goes.
        IF idle IS NOT NULL THEN
            PERFORM laneq.vacate_if_idle(one, idle);
            DELETE FROM laneq.tenant_sizes WHERE owner = one AND name = ANY (idle);
        END IF;
        WITH lower AS (
            DELETE FROM laneq.floors
            WHERE owner = one AND counters >= (SELECT counters FROM laneq.floor_of(one))
            RETURNING owner)
        INSERT INTO laneq.floors
        SELECT one, lowest,
               least(lowest, (SELECT turn FROM laneq.ready_groups(one, '', false) LIMIT 1),
                     (SELECT turn FROM laneq.named_ready_groups(one, false) LIMIT 1)),
               least(lowest, (SELECT turn FROM laneq.places_of(one) ORDER BY turn LIMIT 1))
        FROM (SELECT count(*) FROM lower) deleted_first;
    END LOOP;
END $$;

-- Whether a queue's groups have, on average, left many dead rows in this epoch that cannot be
-- removed. The epoch is the turn at which it began. A queue of very many groups is left as it is.
CREATE FUNCTION laneq.needs_new_epoch(queue int4) RETURNS bool LANGUAGE plpgsql $SETTINGS AS $$
DECLARE
    began int8 := (SELECT epoch FROM laneq.catalog WHERE number = queue);
    most_groups int8 := least((nextval('laneq.turns') - began) / 200, 10000);
BEGIN
    RETURN coalesce(most_groups >= 10, false)
        AND EXISTS (SELECT FROM pg_stat_activity
                    WHERE coalesce(datname = current_database(), true) AND usesysid IS NOT NULL
                      AND greatest(age(backend_xmin), age(backend_xid)) > 500)
        AND NOT EXISTS (SELECT FROM laneq.groups WHERE owner = queue AND epoch = began
                        OFFSET most_groups);
END $$;

-- Gives a queue's groups new keys. Its calls wait meanwhile, so it soon gives up on the lock.
CREATE FUNCTION laneq.begin_epoch(queue_lock int4, queue int4) RETURNS void
LANGUAGE plpgsql $SETTINGS SET lock_timeout = '50ms' AS $$
DECLARE
    old_epoch int8;
    new_epoch int8;
BEGIN
    PERFORM pg_advisory_xact_lock(queue_lock, queue);
    SELECT epoch, nextval('laneq.turns') INTO old_epoch, new_epoch
    FROM laneq.catalog WHERE number = queue;
    UPDATE laneq.catalog SET epoch = new_epoch WHERE number = queue;
    UPDATE laneq.groups SET epoch = new_epoch WHERE owner = queue AND epoch = old_epoch;
END $$;
