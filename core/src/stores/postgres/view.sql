-- An attribute as a time. Nonsense is null, so that it cannot break the view.
CREATE OR REPLACE FUNCTION @_time(digits text) RETURNS timestamptz LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN digits ~ '^[0-9]{1,15}$' THEN to_timestamp(digits::bigint / 1000.0) END
$$;

-- The view's first columns stay as they are. A scheduler's rows have other attributes for the later ones.
DO $$
DECLARE
  former_limit text := current_setting('lock_timeout');
BEGIN
  -- Workers read through the view, and would queue behind a long wait for its lock.
  PERFORM set_config('lock_timeout', '500ms', true);
  CREATE OR REPLACE VIEW @_status AS
  SELECT scope, key,
    coalesce(item #>> '{checkpointOwner,S}', item #>> '{leaseOwner,S}') AS holder,
    item #>> '{leaseCounter,N}' AS counter,
    CASE WHEN item ? 'leasekitCursor' THEN item #>> '{leasekitCursor,S}' ELSE item #>> '{checkpoint,S}' END AS checkpoint,
    item #>> '{checkpoint,S}' = 'SHARD_END' AS finished,
    item,
    item #>> '{leasekitPaused,BOOL}' IS NOT DISTINCT FROM 'true' AS paused,
    CASE WHEN item ? 'leaseOwner' THEN @_time(CASE WHEN item ? 'revision'
      THEN left(item #>> '{leaseCounter,N}', -3) ELSE item #>> '{leasekitHeldAt,N}' END) END AS held_since,
    @_time(item #>> '{leasekitProgressAt,N}') AS progress_at,
    @_time(CASE WHEN item #>> '{lastOutcome,S}' = 'completed'
      THEN item #>> '{lastRunAt,N}' ELSE item #>> '{leasekitSucceededAt,N}' END) AS succeeded_at,
    CASE WHEN item #>> '{lane,S}' IN ('waiting', 'retrying') THEN @_time(item #>> '{lookAt,N}') END AS next_at,
    greatest(0, substring(coalesce(item #>> '{leasekitFailures,N}', item #>> '{attempts,N}') FROM '^[0-9]{1,18}$')::bigint
      - (item ?& '{attempts,leaseOwner}')::integer) AS failures,
    coalesce(item #>> '{leasekitError,S}', item #>> '{lastError,S}') AS last_error,
    CASE
      WHEN item #>> '{lane,S}' = 'retrying' THEN @_time(item #>> '{retryAt,N}')
      WHEN split_part(item #>> '{leasekitRetry,S}', ' ', 1) = item #>> '{leaseCounter,N}'
        THEN @_time(split_part(item #>> '{leasekitRetry,S}', ' ', 2))
    END AS retry_at,
    ARRAY(
      SELECT name FROM jsonb_path_query(merged.item, '$.parentShardId.SS[*]') AS given
      CROSS JOIN concat((merged.item #>> '{streamName,S}') || ':', given #>> '{}') AS name
      LEFT JOIN @ AS parent ON parent.scope = merged.scope AND parent.key = name
      WHERE merged.item #>> '{checkpoint,S}' <> 'SHARD_END'
        AND coalesce(parent.item #>> '{checkpoint,S}' <> 'SHARD_END', merged.item #> '{leasekitCursor,NULL}' IS NOT NULL)
    ) AS waits_for
  FROM (
    SELECT scope, key, jsonb_strip_nulls(item || coalesce(progress, '{}')) AS item
    FROM @ LEFT JOIN @_holds USING (scope, key)
  ) AS merged;
  PERFORM set_config('lock_timeout', former_limit, true);
EXCEPTION WHEN lock_not_available THEN
  RAISE WARNING 'leasekit: the view is in use, and stays as it is; run this again when no long transaction reads it';
END
$$;
