-- Has this session hear when keys are due and locks are free.
CREATE OR REPLACE FUNCTION @_listen() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF pg_is_in_recovery() OR current_setting('leasekit.is_pooled', true) = 'on'
    OR EXISTS (SELECT FROM pg_listening_channels() AS channel WHERE channel = 'leasekit') THEN
    RETURN;
  -- Drivers state their encoding as they connect. A pooler does not, and would give this session to others.
  ELSIF EXISTS (SELECT FROM pg_settings WHERE name = 'client_encoding' AND source = 'client') THEN
    LISTEN leasekit;
  ELSE
    PERFORM set_config('leasekit.is_pooled', 'on', false);
  END IF;
END
$$;

-- Takes a batch of requests, and answers each. It commits before it answers, so no lock waits for the network.
CREATE OR REPLACE PROCEDURE @_call(INOUT message text) LANGUAGE plpgsql AS $$
DECLARE
  batch jsonb := message::jsonb;
  the_scope text := batch ->> 'scope';
  the_key text;
  request jsonb;
  replies text[] := '{}';
  news text[] := '{}';
  page text[];
  page_bytes integer;
  row_text text;
  stored jsonb;
  pending jsonb;
  seen jsonb;
  written jsonb;
  settles boolean;
  is_busy boolean;
  attribute text;
  digits text;
  time_limit interval := current_setting('statement_timeout');
BEGIN
  -- It listens before it looks, so that it misses no release.
  IF batch ? 'listens' THEN
    PERFORM @_listen();
    COMMIT;
  END IF;
  IF current_setting('transaction_isolation') <> 'read committed' THEN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  END IF;
  -- Both limits are short, so that the caller hears of the lock before it gives the call up.
  PERFORM set_config('lock_timeout', '250ms', true);
  IF batch -> 'requests' -> -1 ? 'expect' THEN
    LOCK TABLE @, @_holds IN ROW EXCLUSIVE MODE;
  ELSE
    LOCK TABLE @, @_holds IN ACCESS SHARE MODE;
  END IF;
  PERFORM set_config('lock_timeout', '2s', true), set_config('enable_seqscan', 'off', true),
    CASE WHEN current_setting('synchronous_commit') IN ('off', 'local') THEN set_config('synchronous_commit', 'on', true) END;

  <<requests>>
  FOR number IN 0 .. jsonb_array_length(batch -> 'requests') - 1 LOOP
    request := batch -> 'requests' -> number;
    the_key := request ->> 'key';
    IF request ? 'limit' THEN
      page := '{}';
      page_bytes := 0;
      FOR the_key, row_text IN
        SELECT key, coalesce(jsonb_strip_nulls(item || (
          SELECT progress FROM @_holds AS hold WHERE hold.scope = lease.scope AND hold.key = lease.key
        )), item)::text
        FROM @ AS lease WHERE scope = the_scope AND key > request ->> 'key' ORDER BY key LIMIT (request ->> 'limit')::integer
      LOOP
        page := page || row_text;
        page_bytes := page_bytes + octet_length(row_text);
        EXIT WHEN page_bytes >= 1000000;
      END LOOP;
      replies := replies || format('{"rows":[%s],"last":%s}', array_to_string(page, ','),
        CASE WHEN cardinality(page) = (request ->> 'limit')::integer OR page_bytes >= 1000000 THEN to_json(the_key) ELSE 'null' END);
      CONTINUE;
    ELSIF NOT request ? 'expect' THEN
      SELECT item INTO seen FROM @_status WHERE scope = the_scope AND key = the_key;
      replies := replies || jsonb_build_object('row', seen)::text;
      CONTINUE;
    END IF;

    -- It goes round again only if another session has just created the row.
    -- The lock also makes a write that is rejected wait for the synchronous replica, which its first try may not have.
    LOOP
      SELECT item INTO stored FROM @ WHERE scope = the_scope AND key = the_key FOR NO KEY UPDATE;
      SELECT progress INTO pending FROM @_holds WHERE scope = the_scope AND key = the_key;
      settles := request ?| '{fence,follows}' OR (request ? 'settles' AND pending IS NOT NULL);
      is_busy := false;
      IF settles AND FOUND THEN
        -- A transaction that is committing turns this write down, and holds up none of the others.
        SELECT progress INTO written FROM @_holds WHERE scope = the_scope AND key = the_key FOR UPDATE SKIP LOCKED;
        is_busy := NOT FOUND;
        pending := CASE WHEN FOUND THEN written ELSE pending END;
      END IF;
      seen := coalesce(jsonb_strip_nulls(stored || pending), stored);
      IF is_busy OR coalesce(seen, '{}') || (request -> 'expect') <> coalesce(seen, '{}')
        OR coalesce(seen, '{}') ?| (request ->> 'absent')::text[] THEN
        replies := replies || jsonb_build_object('rejected', true, 'row', seen)::text;
        CONTINUE requests;
      ELSIF request ? 'delete' THEN
        DELETE FROM @ WHERE scope = the_scope AND key = the_key AND stored IS NOT NULL;
        replies := replies || '{}'::text;
        CONTINUE requests;
      END IF;

      written := jsonb_strip_nulls(coalesce(CASE WHEN settles THEN seen ELSE stored END, '{}') || (request -> 'patch'));
      FOREACH attribute IN ARRAY (request ->> 'increment')::text[] LOOP
        digits := CASE WHEN written ? attribute THEN coalesce(written -> attribute ->> 'N', '') ELSE '0' END;
        IF digits !~ '^[0-9]{1,19}$' THEN
          replies := replies || jsonb_build_object('notWhole', attribute)::text;
          CONTINUE requests;
        END IF;
        written := written || jsonb_build_object(attribute, jsonb_build_object('N', (digits::numeric + 1)::text));
      END LOOP;
      IF stored IS NULL THEN
        INSERT INTO @ VALUES (the_scope, the_key, written) ON CONFLICT DO NOTHING;
      ELSE
        UPDATE @ SET item = written WHERE scope = the_scope AND key = the_key;
      END IF;
      EXIT WHEN FOUND;
    END LOOP;

    IF request ? 'fence' THEN
      INSERT INTO @_holds VALUES (the_scope, the_key, written #>> '{leaseCounter,N}', (request ->> 'fence')::integer)
      ON CONFLICT (scope, key) DO UPDATE SET token = excluded.token, duration_ms = excluded.duration_ms, progress = NULL;
    ELSIF settles THEN
      UPDATE @_holds SET progress = NULL WHERE scope = the_scope AND key = the_key;
    ELSIF pending IS NOT NULL THEN
      written := jsonb_strip_nulls(written || pending);
    END IF;
    -- A lock that someone waits for, or a semaphore that still has contenders.
    IF request ? 'news' AND written ?| '{leasekitWanted,leaseOwner}' THEN
      news := news || (request ->> 'news');
    END IF;
    replies := replies || jsonb_build_object('row', written)::text;
  END LOOP;
  COMMIT;
  -- A timeout ends the wait for a synchronous replica with a mere warning. Its timer starts a little before the statement.
  IF time_limit > '0' AND clock_timestamp() - statement_timestamp() >= 0.9 * time_limit THEN
    RAISE 'leasekit: statement_timeout has passed, so a synchronous replica may lack this write' USING ERRCODE = '57014';
  END IF;
  -- A transaction that notifies commits under a lock for the whole database, so this one has nothing to flush.
  IF news <> '{}' THEN
    PERFORM pg_notify('leasekit', payload) FROM unnest(news) AS payload;
  END IF;
  message := '[' || array_to_string(replies, ',') || ']';
END
$$;
