-- The rows. Text in them has U+0000 as U+0001 and "0", and U+0001 as U+0001 and "1".
CREATE TABLE @ (
  scope text COLLATE "C",
  key text COLLATE "C",
  item jsonb NOT NULL CHECK (jsonb_typeof(item) = 'object'),
  PRIMARY KEY (scope, key)
) WITH (fillfactor = 70);

-- The token of each key's latest hold, and the attributes that a transaction has checkpointed under it.
-- Renewals never touch this table, so they and an application's transactions cannot disturb each other.
CREATE TABLE @_holds (
  scope text COLLATE "C",
  key text COLLATE "C",
  token text,
  duration_ms integer NOT NULL,
  progress jsonb,
  PRIMARY KEY (scope, key),
  FOREIGN KEY (scope, key) REFERENCES @ ON DELETE CASCADE
) WITH (fillfactor = 70);

-- It is always empty. A row that passes through it asks for a check when its transaction commits.
CREATE UNLOGGED TABLE @_commits (scope text COLLATE "C", key text COLLATE "C", token text, progress jsonb);

CREATE CONSTRAINT TRIGGER fence AFTER INSERT ON @_commits DEFERRABLE INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION @_commit();
-- Otherwise a session whose session_replication_role is replica would commit unchecked.
ALTER TABLE @_commits ENABLE ALWAYS TRIGGER fence;

CREATE FUNCTION @_format() RETURNS integer LANGUAGE sql AS 'SELECT 1';
