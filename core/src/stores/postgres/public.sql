-- The functions that applications call. Their names and arguments are a promise.

CREATE OR REPLACE FUNCTION @_stored(plain text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
  SELECT replace(plain, chr(1), chr(1) || '1')
$$;

-- Lets the transaction commit only if the hold or turn with this token is still the latest.
CREATE OR REPLACE FUNCTION @_fence(scope text, key text, token bigint) RETURNS void LANGUAGE sql AS $$
  SELECT @_checkpoint(jsonb_build_object('scope', @_stored(scope), 'key', @_stored(key), 'token', token::text))
$$;

-- The same, and it moves the cursor. It must still be at `from_cursor`, so a repeat or a gap is refused.
CREATE OR REPLACE FUNCTION @_advance(scope text, key text, token bigint, from_cursor text, to_cursor text)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  stored jsonb;
  follows text := @_stored(from_cursor);
BEGIN
  IF to_cursor IS NULL OR octet_length(to_cursor) > 65536 OR to_cursor = coalesce(from_cursor, '') THEN
    RAISE 'leasekit: give a new cursor of up to 65536 bytes, or only fence if the cursor has not moved' USING ERRCODE = '22023';
  END IF;
  SELECT lease.item INTO stored FROM @_status AS lease WHERE lease.scope = @_stored($1) AND lease.key = @_stored($2);
  IF stored ? 'checkpoint' AND NOT stored ? 'leasekitCursor' THEN
    RAISE 'leasekit: % is a shard, whose checkpoints go through its consumer', to_json(key) USING ERRCODE = '22023';
  END IF;
  -- A command's environment has an empty cursor for none.
  IF coalesce(follows, '') = '' AND coalesce(@_cursor(stored, false), '') = '' THEN
    follows := @_cursor(stored, false);
  END IF;
  PERFORM @_link(jsonb_build_object('scope', @_stored(scope), 'key', @_stored(key), 'token', token::text, 'progress', jsonb_build_object(
    'isShard', false, 'isRetry', false, 'repeats', 0, 'hasWritten', true, 'follows', follows, 'cursor', @_stored(to_cursor),
    'patch', '{"ownerSwitchesSinceCheckpoint": {"N": "0"}, "leasekitPendingCursor": null, "pendingCheckpointState": null,
      "leasekitFailures": null, "leasekitError": null, "leasekitFailedAfterMs": null, "leasekitRetry": null}'::jsonb
      || jsonb_build_object('leasekitCursor', jsonb_build_object('S', @_stored(to_cursor)))
  )));
END
$$;

-- The key of the bucket that a text belongs to. It is `Buckets::key_of`, with 64 bits as a number.
CREATE OR REPLACE FUNCTION @_bucket(plain text, buckets integer) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
  bytes bytea := convert_to(plain, 'UTF8');
  whole CONSTANT numeric := 18446744073709551616;
  half CONSTANT numeric := 9223372036854775808;
  state numeric := 14695981039346656037;
  step numeric[];
  bucket bigint := 0;
  jump bigint;
BEGIN
  IF buckets NOT BETWEEN 1 AND 100000 THEN
    RAISE 'leasekit: the number of buckets is %; choose 1 to 100000', buckets USING ERRCODE = '22023';
  END IF;
  -- Only a signed bigint has XOR. Taking half of the range away flips its top bit, which no operand here has.
  FOR place IN 0 .. length(bytes) - 1 LOOP
    state := (((state - half)::bigint # get_byte(bytes, place)) + half) * 1099511628211 % whole;
  END LOOP;
  FOREACH step SLICE 1 IN ARRAY '{{1073741824,13787848793156543929},{134217728,10723151780598845931},{2147483648,1}}'::numeric[] LOOP
    state := (((state - half)::bigint # div(state, step[1])::bigint) + half) * step[2] % whole;
  END LOOP;
  LOOP
    state := (state * 2862933555777941757 + 1) % whole;
    jump := ((bucket + 1) << 31) / (div(state, 8589934592)::bigint + 1);
    EXIT WHEN jump >= buckets;
    bucket := jump;
  END LOOP;
  RETURN 'bucket-' || bucket;
END
$$;
