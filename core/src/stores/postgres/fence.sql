-- A row's checkpoint as text: its cursor, or a shard's position.
CREATE OR REPLACE FUNCTION @_cursor(item jsonb, is_shard boolean) RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE
    WHEN NOT is_shard THEN item #>> '{leasekitCursor,S}'
    WHEN item #>> '{checkpoint,S}' ~ '^[0-9]' AND item #>> '{checkpointSubSequenceNumber,N}' <> '0'
      THEN concat(item #>> '{checkpoint,S}', ':', item #>> '{checkpointSubSequenceNumber,N}')
    ELSE item #>> '{checkpoint,S}'
  END
$$;

-- Asks for a check when the transaction commits. It locks nothing.
-- Under SERIALIZABLE, a sequential scan would make the transactions of different keys conflict.
CREATE OR REPLACE FUNCTION @_checkpoint(request jsonb) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  place tid;
BEGIN
  PERFORM FROM @_holds WHERE scope = request ->> 'scope' AND key = request ->> 'key' AND token = request ->> 'token';
  IF NOT FOUND THEN
    RAISE 'leasekit: the hold on % is over, or is not of this store', request -> 'key' USING ERRCODE = 'LK001';
  END IF;
  INSERT INTO @_commits VALUES (request ->> 'scope', request ->> 'key', request ->> 'token', request -> 'progress')
  RETURNING ctid INTO place;
  IF NOT coalesce(request -> 'progress' ? 'idle', false) THEN
    DELETE FROM @_commits WHERE ctid = place;
  ELSIF NOT EXISTS (SELECT FROM @_commits WHERE ctid = place) THEN
    -- The check has run early, and would miss a later write.
    SET LOCAL transaction_read_only = on;
  END IF;
  -- A holder that outlives a crash of the server would otherwise go on after a commit that was lost.
  IF current_setting('synchronous_commit') IN ('off', 'local') THEN
    SET LOCAL synchronous_commit = on;
  END IF;
END
$$;

-- The same for a checkpoint, which must follow the one that is stored or that this transaction has.
--
-- A cursor that has committed comes again from a poller, or from a retry that never heard of the commit. The first such
-- transaction must be idle, that is write nothing else. Once it has committed, the caller has moved on, and "polled" says so.
-- A cursor that has not committed comes again from a retry, which writes as its first try did, or from a poller that missed
-- the rollback. So it answers whether this try has written.
CREATE OR REPLACE FUNCTION @_link(request jsonb) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  link jsonb := request -> 'progress';
  hold text := jsonb_build_array(request -> 'scope', request -> 'key', request -> 'token');
  linked jsonb := coalesce(nullif(current_setting('leasekit.linked', true), ''), '{}');
  head text;
  has_polled boolean;
  is_first_repeat boolean;
  is_bare boolean := txid_current_if_assigned() IS NULL;
  is_poll boolean := is_bare AND link ->> 'repeats' <> '0' AND (link -> 'hasWritten')::boolean;
BEGIN
  SELECT coalesce(linked ->> hold, @_cursor(coalesce(progress, item), (link -> 'isShard')::boolean)), progress ? 'polled',
    link ->> 'repeats' = '1' OR progress ? ('next try ' || (link ->> 'repeats'))
  INTO head, has_polled, is_first_repeat FROM @_holds JOIN @ USING (scope, key)
  WHERE scope = request ->> 'scope' AND key = request ->> 'key' AND token = request ->> 'token';
  IF NOT FOUND THEN
    RAISE 'leasekit: the hold on % is over, or is not of this store', request -> 'key' USING ERRCODE = 'LK001';
  ELSIF linked ->> hold = link ->> 'cursor' THEN
    RETURN NULL;
  ELSIF head IS NOT DISTINCT FROM link ->> 'follows' AND (NOT is_poll OR head = link ->> 'cursor') THEN
    IF link ->> 'repeats' <> '0' THEN
      -- If this try commits, the next is the first to repeat a commit.
      link := jsonb_set(link, ARRAY['patch', 'next try ' || ((link ->> 'repeats')::bigint + 1)], 'null');
    END IF;
  ELSIF head = link ->> 'cursor' AND link ->> 'repeats' <> '0' AND has_polled THEN
    link := jsonb_set(link, '{patch,polled}', 'null') || jsonb_build_object('follows', head);
  ELSIF head = link ->> 'cursor' AND is_first_repeat AND is_bare THEN
    link := jsonb_set(link, '{patch,polled}', 'null') || jsonb_build_object('follows', head, 'idle', true);
  ELSE
    RAISE 'leasekit: this checkpoint of % does not follow the one that is stored', request -> 'key'
    USING ERRCODE = CASE WHEN (link -> 'isRetry')::boolean AND head IS DISTINCT FROM link ->> 'follows' THEN 'LK003' ELSE 'LK002' END;
  END IF;
  PERFORM set_config('leasekit.linked', (linked || jsonb_build_object(hold, link -> 'cursor'))::text, true);
  link := jsonb_set(link, '{patch,leasekitProgressAt}',
    jsonb_build_object('N', (extract(epoch FROM clock_timestamp()) * 1000)::bigint::text));
  PERFORM @_checkpoint(jsonb_set(request, '{progress}', link));
  RETURN CASE WHEN is_bare THEN 'bare' END;
END
$$;

-- The check. Its row has no progress if it only fences, and a bare patch if it comes from a worker of version 0.1.
CREATE OR REPLACE FUNCTION @_commit() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  duration integer;
  stored jsonb;
  command bigint;
BEGIN
  IF NEW.progress IS NULL THEN
    SELECT duration_ms INTO duration FROM @_holds
    WHERE scope = NEW.scope AND key = NEW.key AND token = NEW.token FOR SHARE;
  ELSE
    UPDATE @_holds AS hold SET progress = coalesce(NEW.progress -> 'patch', NEW.progress)
    FROM (SELECT progress FROM @_holds WHERE scope = NEW.scope AND key = NEW.key FOR NO KEY UPDATE) AS former
    WHERE hold.scope = NEW.scope AND hold.key = NEW.key AND hold.token = NEW.token
    RETURNING hold.duration_ms, former.progress, hold.cmin::text::bigint INTO duration, stored, command;
  END IF;
  IF NOT FOUND THEN
    RAISE 'leasekit: the hold on % is over, so this transaction cannot commit', to_json(NEW.key) USING ERRCODE = 'LK001';
  END IF;
  IF NEW.progress ? 'cursor' THEN
    -- It is read after the lock, which every other checkpoint of this hold takes too.
    IF stored IS NULL THEN
      SELECT item INTO stored FROM @ WHERE scope = NEW.scope AND key = NEW.key;
    END IF;
    IF @_cursor(stored, (NEW.progress -> 'isShard')::boolean) IS DISTINCT FROM NEW.progress ->> 'follows' THEN
      RAISE 'leasekit: the checkpoint of % has moved, so this transaction cannot commit', to_json(NEW.key) USING ERRCODE = 'LK001';
    END IF;
  END IF;
  IF NEW.progress ? 'idle' THEN
    -- Only a statement that can write uses up a command's number.
    IF command <> 1 + (SELECT cmin::text::bigint FROM @_commits WHERE ctid = NEW.ctid) THEN
      RAISE 'leasekit: this checkpoint of % has committed already, so this transaction cannot commit; unless it is a retry, give it no cursor',
        to_json(NEW.key) USING ERRCODE = 'LK001';
    END IF;
    DELETE FROM @_commits WHERE ctid = NEW.ctid;
  END IF;
  -- SET CONSTRAINTS ALL IMMEDIATE runs this early. A holder that pauses then must not keep its lock for ever.
  PERFORM set_config('idle_in_transaction_session_timeout', duration::text, true);
  RETURN NULL;
END
$$;
