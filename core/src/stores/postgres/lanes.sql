-- A scheduler's index. A key that sleeps without a timer is not in it.
ALTER TABLE @
  ADD lane text COLLATE "C" GENERATED ALWAYS AS (item -> 'lane' ->> 'S') STORED,
  ADD look_at bigint GENERATED ALWAYS AS ((item -> 'lookAt' ->> 'N')::bigint) STORED,
  -- Vacuums follow the runs, however many keys sleep.
  SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_index_cleanup = on);
CREATE INDEX ON @ (scope, lane, look_at) WHERE lane IS NOT NULL;

-- Wakes and timers from applications' transactions. Those only insert, so they lock no row and conflict with nothing.
CREATE TABLE @_inbox (
  scope text COLLATE "C",
  is_timer boolean,
  id bigint GENERATED ALWAYS AS IDENTITY,
  letter jsonb NOT NULL,
  PRIMARY KEY (scope, is_timer, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
