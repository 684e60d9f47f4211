// One broken safety rule each. An edit replaces text that occurs once in a file of the core, and ON is true while this
// mutant runs. `promises` are those that a random run must report; otherwise `tests` names the tests that must fail.
export const mutants = [
  {
    name: "rule 1: a hold counts from the reply, not from the send",
    promises: [1],
    edits: [
      [
        "hold/held.rs",
        "self.valid_until = sent_at.plus(",
        "self.valid_until = (if ON { cx.now } else { sent_at }).plus(",
      ],
    ],
  },
  {
    name: "rule 1: a rejection extends the hold",
    promises: [1],
    edits: [
      ["hold/held.rs", "self.in_handoff = row", "if ON { self.valid_until = cx.now.plus(cx.timing.validity()); } $&"],
    ],
  },
  {
    name: "rule 1: a hold has no margin for drift",
    promises: [1],
    edits: [["base/time.rs", "self.duration.div_ceil(10)", "if ON { 0 } else { $& }"]],
  },
  {
    name: "rule 1: a hold ignores the wall clock",
    promises: [1],
    edits: [
      ["base/time.rs", "self.wall < deadline.wall", "(ON || $&)"],
      ["base/time.rs", "deadline.wall.saturating_sub(self.wall)", "if ON { 1 << 40 } else { $& }"],
    ],
  },
  {
    name: "rule 2: expiry counts from the request, not from the response",
    promises: [1],
    edits: [
      [
        "fleet/view/mod.rs",
        "entry.first_seen = exchange.received_at;",
        "$& if ON { entry.first_seen = exchange.sent_at; }",
      ],
    ],
  },
  {
    name: "rule 2: the holder's longer lease duration is ignored",
    promises: [1],
    edits: [["fleet/view/mod.rs", "lease.stated_duration()", "$&.filter(|_| !ON)"]],
  },
  {
    name: "rule 2: a claim does not expect the counter",
    // A claim that arrives twice applies twice, and so also fences its own holder's transactions.
    promises: [1, 2, 3],
    edits: [
      [
        "lease/writes.rs",
        "self.expecting_all().set_counter(next_token(",
        "(if ON { self.expecting_owners() } else { self.expecting_all() }).set_counter(next_token(",
      ],
    ],
  },
  {
    name: "rule 3: a write is credited with checkpoints that came after it was sent",
    promises: [3],
    edits: [["hold/progress.rs", "let saved = ", "if ON { self.sent = self.calls.len(); } $&"]],
  },
  {
    name: "rule 3: the reply to an abandoned write is taken for that of the awaited one",
    promises: [1, 2, 3],
    edits: [
      [
        "hold/set/queue.rs",
        "self.awaited.swap_remove(&id)\n",
        "$&.or_else(|| self.stop_awaiting(*self.awaited.keys().min().filter(|_| ON)?))",
      ],
    ],
  },
  {
    name: "rule 4: the yield is sent while the handler still winds up",
    promises: [1],
    edits: [
      ["hold/held.rs", "if released {", "if released && !(ON && self.is_held()) {"],
      ["hold/held.rs", "let releases = ", "$&(ON && !self.is_working() && self.hold.is_some()) || "],
    ],
  },
  {
    name: "rule 5: a late reply revives a hold that has run out",
    promises: [1],
    edits: [
      ["hold/held.rs", "is_before(self.valid_until)", "is_before(self.valid_until.plus(if ON { 400 } else { 0 }))"],
      ["hold/held.rs", "now.reaches(self.own_until()", "$&.plus(if ON { 400 } else { 0 })"],
    ],
  },
  {
    name: "a forced claim does not wait for its victim",
    promises: [1],
    edits: [["hold/key_state.rs", "if let Some(wait) = self.victim_wait", "$&.filter(|_| !ON)"]],
  },
  {
    name: "a deleted row's holder is not waited for",
    tests: ["scenarios", "rows::"],
    edits: [["fleet/view/sweep.rs", "&& !entry.is_free()", "$& && !ON"]],
  },
  {
    name: "a new row starts its counter at 1",
    promises: [2],
    edits: [["hold/acquisition.rs", "writes::next_token(entry.counter, cx.now.wall)", "(if ON { 1 } else { $& })"]],
  },
  {
    name: "the odd lease goes to whoever ranks first",
    promises: [4],
    edits: [["balance/quota.rs", "[true, false]", "[!ON, ON]"]],
  },
  {
    name: "a turn counts from the reply, not from the send",
    tests: ["locks"],
    edits: [
      [
        "lock/state/mod.rs",
        "self.confirmed_at = Some(sent_at)",
        "self.confirmed_at = Some(if ON { self.now } else { sent_at })",
      ],
    ],
  },
  {
    name: "a turn starts on a sign of life that is too old",
    tests: ["locks"],
    edits: [
      [
        "lock/state/mod.rs",
        "Phase::Waiting && self.now.is_before(self.window().until)",
        "Phase::Waiting && (ON || self.now.is_before(self.window().until))",
      ],
    ],
  },
  {
    name: "a turn outlasts its lease",
    tests: ["locks"],
    edits: [["lock/state/mod.rs", "self.timing().validity()", "$& * if ON { 2 } else { 1 }"]],
  },
  {
    name: "a child shard starts beside its parent",
    tests: ["streams"],
    edits: [["fleet/view/parents.rs", "self.entries[index].blocked = blocked", "$& && !ON"]],
  },
  {
    name: "a resumed shard skips a part of an aggregate",
    tests: ["streams"],
    edits: [
      [
        "stream/reader/fetching.rs",
        "sub_sequence().saturating_add(1)",
        "sub_sequence().saturating_add(if ON { 2 } else { 1 })",
      ],
    ],
  },
  {
    name: "a response that lacks its iterator ends a closed shard",
    tests: ["streams", "losses::"],
    edits: [["stream/shard_end.rs", "if end == End::Newest {", "if ON || end == End::Newest {"]],
  },
  {
    name: "a failed batch counts as handled",
    tests: ["streams"],
    edits: [
      ["stream/reader/delivering.rs", "let Some(error) = error else", "let Some(error) = error.filter(|_| !ON) else"],
    ],
  },
  {
    name: "an operator takes a held row without asking",
    tests: ["scenarios", "mending::"],
    edits: [
      [
        "operate/task.rs",
        "state.access(now - self.awaited_since, watch.timing_of(lease))",
        "(if ON { Access::Take } else { $& })",
      ],
    ],
  },
  {
    name: "a take plan ignores the skew between its callers",
    tests: ["scenarios", "plans::"],
    edits: [["plan/view.rs", "let mut table = ", "let latest = if ON { now } else { latest }; $&"]],
  },
  {
    name: "a take plan does not wait for the victim of a steal",
    tests: ["plans"],
    edits: [["plan/answer.rs", "if has_victim", "$& && !ON"]],
  },
  {
    name: "a rejected write's row counts as still held, whoever holds it",
    tests: ["plans", "claims::"],
    edits: [["hold/access.rs", "row.holder() == holder &&", "(ON || row.holder() == holder) &&"]],
  },
  {
    name: "a plan's claim that is over takes its worker's next claim for its own",
    tests: ["plans", "claims::"],
    edits: [["hold/access.rs", "!may_have_claimed &&", "(ON || !may_have_claimed) &&"]],
  },
  {
    name: "a plan's claim counts a renewal from the reply, not from the send",
    tests: ["plans", "claims::"],
    edits: [["plan/claim.rs", "self.until = sent_at.plus(", "self.until = (if ON { now } else { sent_at }).plus("]],
  },
  {
    name: "steering: a paused key runs",
    promises: [4],
    edits: [["fleet/view/mod.rs", "!entry.placement.is_paused", "(ON || $&)"]],
  },
  {
    name: "steering: a stale page gives an order again",
    tests: ["scenarios", "heartbeats::steering::"],
    edits: [["worker/liveness/heartbeats.rs", "order.number > self.incarnation.presence.obeyed", "(ON || $&)"]],
  },
  {
    name: "steering: a row that is brought back starts its counter anew",
    tests: ["scenarios", "heartbeats::steering::"],
    edits: [
      [
        "operate/undo.rs",
        "writes::create(&self.lease.key, counter,",
        "writes::create(&self.lease.key, if ON { 1 } else { counter },",
      ],
    ],
  },
  {
    name: "weights: a move may leave two workers as far apart as they were",
    promises: [4],
    edits: [["balance/weighted.rs", "1.95 * gap", "(if ON { 9.0 } else { 1.95 }) * gap"]],
  },
];
