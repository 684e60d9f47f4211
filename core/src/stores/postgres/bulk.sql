CREATE OR REPLACE FUNCTION @_now() RETURNS bigint LANGUAGE sql AS 'SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint';

-- The start of one lane of the index or, without a limit, the number of its rows.
CREATE OR REPLACE FUNCTION @_list(request jsonb) RETURNS text LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
  the_scope text := request ->> 'scope';
  the_lane text := request ->> 'lane';
  first bigint := request ->> 'from';
  last bigint := request ->> 'until';
  items text;
  total bigint := 0;
BEGIN
  IF request ? 'limit' THEN
    SELECT string_agg(item::text, ',') INTO items FROM (
      SELECT item - '{leasekitCursor,leasekitPendingCursor,pendingCheckpointState}'::text[] AS item FROM @
      WHERE scope = the_scope AND lane = the_lane AND look_at BETWEEN first AND last
      ORDER BY look_at LIMIT (request ->> 'limit')::integer
    ) AS page;
  ELSE
    SELECT count(*) INTO total FROM @ WHERE scope = the_scope AND lane = the_lane AND look_at BETWEEN first AND last;
  END IF;
  RETURN format('{"rows":[%s],"count":%s,"time":%s}', items, total, @_now());
END
$$;

-- A letter has a key, and either wakes it or has a timer and its first occurrence. This one waits for a worker.
CREATE OR REPLACE FUNCTION @_mail(request jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO @_inbox (scope, is_timer, letter)
  SELECT request ->> 'scope', letter ? 'timer', jsonb_build_object('at', @_now()) || letter
  FROM jsonb_array_elements(request -> 'letters') AS letter;
END
$$;

-- For applications: wakes a key if the transaction commits.
CREATE OR REPLACE FUNCTION @_wake(scope text, name text, key text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF (octet_length(scope) BETWEEN 1 AND 256 AND name ~ '^[A-Za-z0-9_.-]{1,64}$' AND octet_length(key) BETWEEN 1 AND 1024) IS NOT TRUE THEN
    RAISE 'leasekit: cannot wake this; give the store''s scope, the scheduler''s name, and a key of 1 to 1024 bytes' USING ERRCODE = '22023';
  END IF;
  PERFORM @_mail(jsonb_build_object('scope', @_stored(scope) || '/' || name, 'letters', jsonb_build_array(jsonb_build_object('key', @_stored(key)))));
END
$$;

-- Delivers letters for different keys, and answers whether one is now due. It is `Sleeper::wake` and `Sleeper::set_timer`
-- for a whole set, except that it never moves a key back: a worker that looks too early does that.
CREATE OR REPLACE FUNCTION @_post(the_scope text, letters jsonb) RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = '2s' SET plan_cache_mode = force_generic_plan SET jit = off AS $$
DECLARE
  now bigint := @_now();
  common jsonb := jsonb_build_object('lane', '{"S": "waiting"}'::jsonb, 'revision', jsonb_build_object('S', 'x' || txid_current()));
  is_due boolean;
BEGIN
  WITH posted AS (
    INSERT INTO @ AS sleeper
    SELECT the_scope, key, common || jsonb_build_object('leaseKey', jsonb_build_object('S', key), 'lookAt', moment) || CASE
      WHEN timer IS NULL THEN jsonb_build_object('wokenAt', moment, 'owedAt', moment)
      ELSE jsonb_build_object('timer', jsonb_build_object('S', timer), 'timerAt', moment)
    END
    FROM jsonb_to_recordset(letters) AS letter (key text, timer text, at bigint),
      jsonb_build_object('N', coalesce(at, now)::text) AS moment
    -- Sessions that lock rows in one order cannot deadlock.
    ORDER BY key COLLATE "C"
    ON CONFLICT (scope, key) DO UPDATE
    SET item = (sleeper.item - 'reapAt') || excluded.item || jsonb_strip_nulls(jsonb_build_object(
      'owedAt', coalesce(sleeper.item -> 'owedAt', CASE
        WHEN sleeper.item #>> '{timer,S}' LIKE 'cron %' AND excluded.item #>> '{timer,S}' LIKE 'cron %'
          AND (sleeper.item #>> '{timerAt,N}')::numeric <= now THEN sleeper.item -> 'timerAt'
      END),
      'lane', sleeper.item -> 'lane',
      'lookAt', CASE WHEN sleeper.lane <> 'waiting' OR sleeper.look_at < excluded.look_at THEN sleeper.item -> 'lookAt' END
    ))
    WHERE CASE
      WHEN excluded.item ? 'timer' THEN sleeper.item -> 'timer' IS DISTINCT FROM excluded.item -> 'timer'
      ELSE NOT sleeper.item ? 'wokenAt'
    END
    RETURNING lane, look_at
  )
  SELECT bool_or(lane = 'waiting' AND look_at <= now) INTO is_due FROM posted;
  RETURN coalesce(is_due, false);
END
$$;

-- Delivers the oldest wakes or timers of the inbox, and answers whether more may be left.
CREATE OR REPLACE FUNCTION @_drain(the_scope text, of_timers boolean) RETURNS boolean LANGUAGE plpgsql
SET lock_timeout = '2s' SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
  letters jsonb;
  total integer;
BEGIN
  IF NOT EXISTS (SELECT FROM @_inbox WHERE scope = the_scope AND is_timer = of_timers) THEN
    RETURN false;
  END IF;
  -- One at a time, so that a key's last timer is the one that stays.
  PERFORM pg_advisory_xact_lock(hashtext('leasekit inbox'), hashtext(the_scope));
  WITH drained AS (
    DELETE FROM @_inbox WHERE scope = the_scope AND is_timer = of_timers AND id = ANY (ARRAY(
      SELECT id FROM @_inbox WHERE scope = the_scope AND is_timer = of_timers ORDER BY id LIMIT 2000
    )) RETURNING id, letter
  )
  SELECT jsonb_agg(letter), (SELECT count(*) FROM drained) INTO letters, total FROM (
    SELECT DISTINCT ON (letter -> 'key') letter FROM drained ORDER BY letter -> 'key', CASE WHEN of_timers THEN -id ELSE id END
  ) AS chosen;
  PERFORM @_post(the_scope, letters);
  RETURN total = 2000;
END
$$;

-- Stores the ends of runs, which `puts` has by key, and then claims the keys that have been due longest.
--
-- It locks rows one by one, and then changes them by their place. A join would be planned to read the whole scope, for as
-- long as the statistics say that the table is small.
CREATE OR REPLACE FUNCTION @_trade(the_scope text, puts jsonb, take jsonb) RETURNS text LANGUAGE plpgsql
SET lock_timeout = '2s' SET plan_cache_mode = force_generic_plan SET jit = off SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off AS $$
DECLARE
  now bigint := @_now();
  applied text[];
  places tid[];
  holds tid[];
  rejected text;
  claim jsonb;
  taken text;
  last bigint;
BEGIN
  IF puts IS NOT NULL THEN
    SELECT coalesce(array_agg(put.key), '{}'), array_agg(sleeper.ctid), array_agg(hold.ctid) INTO applied, places, holds
    -- Sessions that lock rows in one order cannot deadlock.
    FROM (SELECT key, value FROM jsonb_each(puts) ORDER BY key COLLATE "C") AS put,
      LATERAL (
        SELECT ctid, key FROM @ WHERE scope = the_scope AND key = put.key AND jsonb_contains(item, put.value -> 'expect')
        FOR NO KEY UPDATE
      ) AS sleeper,
      -- A transaction that is committing turns its own put down, and holds up no other.
      LATERAL (SELECT ctid FROM @_holds WHERE scope = the_scope AND key = sleeper.key FOR UPDATE SKIP LOCKED) AS hold;
    UPDATE @ SET item = jsonb_strip_nulls(item || (puts #> ARRAY[key, 'patch'])) WHERE ctid = ANY (places);
    UPDATE @_holds SET token = NULL WHERE ctid = ANY (holds);
    IF puts - applied <> '{}' THEN
      SELECT string_agg(format('[%s,%s]', to_json(put),
        coalesce((SELECT item::text FROM @ WHERE scope = the_scope AND key = put), 'null')), ',')
      INTO rejected FROM jsonb_object_keys(puts - applied) AS put;
    END IF;
  END IF;

  IF take IS NOT NULL THEN
    claim := (take -> 'patch') - 'leaseKey' || jsonb_build_object(
      'lookAt', jsonb_build_object('N', (now + (take ->> 'lookMs')::bigint)::text),
      'leaseCounter', jsonb_build_object('N', (now * 1000)::text), 'attempts', '{"N": "1"}'::jsonb
    );
    SELECT array_agg(ctid), max(look_at) INTO places, last FROM (
      SELECT ctid, look_at FROM @
      WHERE scope = the_scope AND lane = 'waiting' AND look_at BETWEEN (take ->> 'from')::bigint AND now
      ORDER BY look_at LIMIT (take ->> 'limit')::integer FOR NO KEY UPDATE SKIP LOCKED
    ) AS chosen;
    WITH claimed AS (
      -- Every operator builds the whole row anew, so the usual one gets the fewest.
      UPDATE @ SET item = (item - 'wokenAt') || CASE
        WHEN item ? 'attempts' OR (item -> 'leaseCounter' ->> 'N')::bigint >= now * 1000 THEN claim || jsonb_build_object(
          'leaseCounter', jsonb_build_object('N', greatest((item -> 'leaseCounter' ->> 'N')::bigint + 1, now * 1000)::text),
          'attempts', jsonb_build_object('N', (coalesce((item -> 'attempts' ->> 'N')::bigint, 0) + 1)::text)
        )
        ELSE claim
      END
      WHERE ctid = ANY (places) RETURNING key, item
    ), fenced AS (
      INSERT INTO @_holds SELECT the_scope, key, item -> 'leaseCounter' ->> 'N', (take ->> 'durationMs')::integer FROM claimed
      ON CONFLICT (scope, key) DO UPDATE SET token = excluded.token, duration_ms = excluded.duration_ms
      RETURNING key, progress
    ), pending AS (
      -- What transactions have checkpointed without their worker's knowledge.
      SELECT jsonb_object_agg(key, progress) AS by_key FROM fenced WHERE progress IS NOT NULL
    )
    SELECT string_agg(coalesce(jsonb_strip_nulls(item || (by_key -> key)), item)::text, ',') INTO taken FROM claimed, pending;
  END IF;
  RETURN format('"rejected":[%s],"taken":[%s],"last":%s,"time":%s', rejected, taken, coalesce(last, 0), now);
END
$$;

-- All that a scheduler sends together. It commits before it answers, so no lock waits for the network.
CREATE OR REPLACE PROCEDURE @_bulk(place jsonb, INOUT message text) LANGUAGE plpgsql AS $$
DECLARE
  bulk jsonb := message::jsonb;
  the_scope text := place ->> 'scope';
  of_timers boolean;
  is_behind boolean := false;
  is_due boolean := false;
  time_limit interval := current_setting('statement_timeout');
BEGIN
  -- A session that may only read, as for a dashboard, leaves the inbox to the workers.
  IF bulk ? 'drains' AND current_setting('transaction_read_only') = 'off'
    AND has_table_privilege(place ->> 'inbox', 'DELETE') THEN
    FOREACH of_timers IN ARRAY '{true,false}'::boolean[] LOOP
      COMMIT;
      SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
      -- A crash that loses this brings the letters back.
      SET LOCAL synchronous_commit = off;
      is_behind := @_drain(the_scope, of_timers) OR is_behind;
    END LOOP;
    -- A caller's order must come after all that has committed before it.
    IF is_behind AND NOT bulk ?| '{puts,take}' THEN
      message := format('{"isPostponed":true,"time":%s}', @_now());
      RETURN;
    END IF;
  END IF;
  IF bulk ? 'drains' OR current_setting('transaction_isolation') <> 'read committed' THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  END IF;
  IF current_setting('synchronous_commit') IN ('off', 'local') THEN
    SET LOCAL synchronous_commit = on;
  END IF;

  IF bulk ? 'letters' THEN
    is_due := @_post(the_scope, bulk -> 'letters');
    message := format('{"time":%s}', @_now());
  ELSE
    message := format('{%s,"isBehind":%s}', @_trade(the_scope, bulk -> 'puts', bulk -> 'take'), is_behind::text);
  END IF;
  COMMIT;
  -- A timeout ends the wait for a synchronous replica with a mere warning. Its timer starts a little before the statement.
  IF time_limit > '0' AND clock_timestamp() - statement_timestamp() >= 0.9 * time_limit THEN
    RAISE 'leasekit: statement_timeout has passed, so a synchronous replica may lack this write' USING ERRCODE = '57014';
  END IF;

  -- A transaction that notifies commits under a lock for the whole database, so this one has nothing to flush.
  IF is_due THEN
    PERFORM pg_notify('leasekit', the_scope);
  END IF;
  IF bulk ?& '{take,drains}' AND NOT place ? 'isBorrowed' THEN
    PERFORM @_listen();
  END IF;
END
$$;
