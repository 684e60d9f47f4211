// The scheduler's rules, each broken once, in the form of mutants.mjs.
const [RULES, EDITOR] = ["scheduler/rules.rs", "scheduler/editor.rs"];
const [RUN, SWEEPER] = ["scheduler/worker/run/mod.rs", "scheduler/worker/sweeper.rs"];

const mutant = (name, ...edit) => ({ name: `scheduler: ${name}`, tests: ["scheduler"], edits: [edit] });

export const mutants = [
  mutant(
    "a claim ignores what has changed since its listing",
    RULES,
    ".expecting(REVISION, row.revision.as_deref().map(Value::text))",
    '.expecting(if ON { "absent" } else { REVISION }, row.revision.as_deref().map(Value::text).filter(|_| !ON))',
  ),
  mutant(
    "a row is taken before its lease has run out",
    SWEEPER,
    "let expires_at = since + cx.timing.duration.max(row.duration_ms.unwrap_or(0));",
    "$& let expires_at = if ON { since } else { expires_at };",
  ),
  mutant(
    "a row is taken although its counter has moved",
    EDITOR,
    "if row.counter == *counter =>",
    "if ON || row.counter == *counter =>",
  ),
  mutant(
    "a hold counts from the reply to its renewal",
    "scheduler/worker/run/requests.rs",
    "self.valid_until = sent_at.plus(cx.timing.validity());",
    "self.valid_until = (if ON { cx.now() } else { sent_at }).plus(cx.timing.validity());",
  ),
  mutant(
    "a removed key's row goes at once, and its token with it",
    RULES,
    "self.counter / TOKENS_IN_A_MS + REAP_AFTER_MS",
    "if ON { 0 } else { $& }",
  ),
  mutant(
    "a completion takes away a wake that came during the run",
    RULES,
    "self.owed_at = self.woken_at;",
    "self.owed_at = self.woken_at.filter(|_| !ON);",
  ),
  mutant(
    "a claim leaves the wake that it serves",
    RULES,
    ".remove(WOKEN_AT)",
    '.remove(if ON { "absent" } else { WOKEN_AT })',
  ),
  mutant(
    "a wake without a read overwrites a running row",
    RULES,
    "[OWNER, OWED_AT, RETRY_AT, PAUSED, GIVEN_UP]",
    "[if ON { PAUSED } else { OWNER }, OWED_AT, RETRY_AT, PAUSED, GIVEN_UP]",
  ),
  mutant("a wake merges with one that has already been sent", EDITOR, "jobs.len() > 1", "ON || $&"),
  mutant(
    "a wind-up counts as a completion",
    RUN,
    "(Phase::WindingUp { .. }, ..) => self.interruption(cx),",
    "(Phase::WindingUp { .. }, _, Some(served)) if ON => Ending::Completed { served, again_at: None, removes: false }, $&",
  ),
  mutant(
    "a completion overwrites a timer that was set during the run",
    RULES,
    "(&self.timer, self.timer_at) == (&served.timer.0, served.timer.1)",
    "ON || $&",
  ),
  mutant("the same timer again starts it anew", RULES, "self.timer.as_deref() != Some(timer)", "ON || $&"),
  mutant(
    "a timer runs before its time",
    RULES,
    ".find(|at| *at <= now).or(self.owed_at)",
    ".find(|at| ON || *at <= now).or(self.owed_at)",
  ),
  mutant(
    "a crash counts no attempt",
    EDITOR,
    "retries.map_or(Ending::Unused",
    "retries.filter(|_| !ON).map_or(Ending::Unused",
  ),
  mutant(
    "a wind-up uses up an attempt",
    RULES,
    "self.attempts = self.attempts.saturating_sub(1);",
    "self.attempts = self.attempts.saturating_sub(u64::from(!ON));",
  ),
  mutant("a wake ends a back-off", RULES, "self.woken_at.get_or_insert(now);", "$& if ON { self.retry_at = None; }"),
  mutant(
    "a wake moves a key to the back of the line",
    RULES,
    "self.owed_at.get_or_insert(now);",
    "if ON { self.owed_at = None; } $&",
  ),
  mutant(
    "a retry keeps its place in the line",
    RULES,
    "at.max(self.retry_at.unwrap_or(0))",
    "if ON { at } else { $& }",
  ),
  mutant(
    "a removal does not wait for the run",
    EDITOR,
    "Edit::Remove => row.is_removing,",
    "Edit::Remove => row.is_removing && !ON,",
  ),
  mutant("a removal leaves the cursor", RULES, "self.replace_cursor(None);", "if !ON { $& }"),
  mutant("a paused key runs", RULES, "_ if self.is_paused => since", "_ if self.is_paused && !ON => since"),
];
