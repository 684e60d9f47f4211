// One broken condition of the SQL fence each: its name, the sound text, the broken text, and the test that must fail.
import assert from "node:assert/strict";

export const mutants = [
  [
    "a fence is taken from a hold that is over",
    "AND key = request ->> 'key' AND token = request ->> 'token';\n  IF NOT FOUND THEN\n    RAISE 'leasekit: the hold on % is over, or is not of this store', request -> 'key' USING ERRCODE = 'LK001';\n  END IF;",
    "AND key = request ->> 'key';",
    "a turn fences a transaction in Node",
  ],
  [
    "a fence commits after its turn",
    "AND key = NEW.key AND token = NEW.token FOR SHARE",
    "AND key = NEW.key FOR SHARE",
    "a turn fences a transaction in Node",
  ],
  ["a fence does not hold a release up", " FOR SHARE;", ";", "a fence that is committing"],
  [
    "a checkpoint commits after a takeover",
    " AND hold.token = NEW.token",
    "",
    "READ COMMITTED: an open transaction delays no takeover",
  ],
  [
    "a hold that is over counts as out of step",
    "USING (scope, key)\n  WHERE scope = request ->> 'scope' AND key = request ->> 'key' AND token = request ->> 'token';",
    "USING (scope, key)\n  WHERE scope = request ->> 'scope' AND key = request ->> 'key';",
    "updateLease under a holder",
  ],
  [
    "the call does not look at what a checkpoint follows",
    "ELSIF head IS NOT DISTINCT FROM link ->> 'follows' AND",
    "ELSIF true AND",
    "a handler that swallows every error",
  ],
  ["a poll counts as the retry of a rollback", "(NOT is_poll OR", "(true OR", "a poller that has missed a rollback"],
  [
    "a retry must write, although its first try did not",
    " AND (link -> 'hasWritten')::boolean",
    "",
    "a retry that writes only after its checkpoint",
  ],
  [
    "the commit does not look at what a checkpoint follows",
    "IF NEW.progress ? 'cursor' THEN",
    "IF false THEN",
    "a commit that lands after its retry has begun",
  ],
  [
    "the commit reads the checkpoint before it has the lock",
    " FOR NO KEY UPDATE) AS former",
    ") AS former",
    "a commit that is under way when its retry commits",
  ],
  [
    "a checkpoint does not follow one of its own transaction",
    "coalesce(linked ->> hold, ",
    "coalesce(NULL, ",
    "a transaction with several checkpoints",
  ],
  [
    "the same checkpoint twice in a transaction is a repeat",
    "ELSIF linked ->> hold = link ->> 'cursor' THEN",
    "ELSIF false THEN",
    "a transaction with several checkpoints",
  ],
  [
    "a retry that has written counts as a poll",
    " AND is_bare THEN",
    " THEN",
    "a retry after an unheard commit, which writes before",
  ],
  [
    "a retry that goes on to write counts as a poll",
    "IF command <> 1 + ",
    "IF false AND command <> 1 + ",
    "a retry after an unheard commit, which writes after",
  ],
  [
    "a retry writes after an early check",
    "SET LOCAL transaction_read_only = on;",
    "NULL;",
    "a retry after an unheard commit, which writes after an early check",
  ],
  [
    "every repeat counts as coming after a poll",
    " AND has_polled THEN",
    " THEN",
    "a retry after an unheard commit, which writes before",
  ],
  [
    "a retry that is refused at its commit goes on for ever",
    "link ->> 'repeats' = '1'",
    "link ->> 'repeats' <> '0'",
    "a retry after an unheard commit, which writes after",
  ],
  [
    "a repeat follows any checkpoint",
    "ELSIF head = link ->> 'cursor' AND is_first_repeat",
    "ELSIF is_first_repeat",
    "a poller whose last page was lost",
  ],
  [
    "a shard's position lacks its place in an aggregate",
    "WHEN item #>> '{checkpoint,S}' ~ '^[0-9]' AND",
    "WHEN false AND",
    "a position inside an aggregate",
  ],
  [
    "a claim or a release leaves the token",
    "SET token = excluded.token, ",
    "SET ",
    "a turn fences a transaction in Node",
  ],
  [
    "a plain checkpoint crosses a commit",
    "request ?| '{fence,follows}'",
    "request ? 'fence'",
    "a plain checkpoint waits for a commit that is under way",
  ],
  ["a claim crosses a commit", " FOR UPDATE SKIP LOCKED;", ";", "that is still committing when its handler returns"],
  [
    "a paused holder keeps the lock of an early check",
    "PERFORM set_config('idle_in_transaction_session_timeout', duration::text, true);",
    "",
    "that is checked early holds up its key",
  ],
  [
    "a session can turn the check off",
    "ENABLE ALWAYS TRIGGER fence",
    "ENABLE TRIGGER fence",
    "a session that turns triggers off",
  ],
  [
    "a commit need not be flushed",
    "SET LOCAL synchronous_commit = on;",
    "NULL;",
    "a transaction with a checkpoint is flushed",
  ],
];

/** Creates the store's tables, with the mutant that `LEASEKIT_FENCE_MUTANT` names if there is one. */
export async function createTables(server, store) {
  const [, sound, broken] = mutants[process.env.LEASEKIT_FENCE_MUTANT] ?? [];
  if (!sound) return;
  // The schedulers' copy of the routines comes after the first grants.
  const [sql] = store.schemaSql("postgres").split(/^GRANT /m);
  assert.equal(sql.split(sound).length, 2, `the SQL no longer has exactly one ${JSON.stringify(sound)}`);
  await server.query(sql.replace(sound, () => broken));
}
