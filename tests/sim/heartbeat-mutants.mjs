// The rules that heartbeats add, each broken once, in the form of mutants.mjs.
const INCARNATION = "worker/liveness/incarnation.rs";

export const mutants = [
  {
    name: "heartbeats 1: an incarnation counts from the reply, not from the send",
    tests: ["scenarios", "heartbeats::late::a_slow_reply"],
    edits: [[INCARNATION, "Some(call.sent_at.plus(", "Some((if ON { cx.now } else { call.sent_at }).plus("]],
  },
  {
    name: "heartbeats 1: a worker claims keys before it has joined",
    tests: ["scenarios", "heartbeats::outages::"],
    edits: [
      ["worker/review.rs", "if self.cx.is_valid()", "$& || ON"],
      ["hold/set/mod.rs", "cx.is_valid()", "(ON || $&)"],
    ],
  },
  {
    name: "heartbeats 2: a hold outlasts its incarnation",
    promises: [1],
    edits: [["hold/held.rs", "cx.incarnation_until.unwrap_or(", "cx.incarnation_until.filter(|_| !ON).unwrap_or("]],
  },
  {
    name: "heartbeats 2: a hold outlasts its long row",
    tests: ["scenarios", "heartbeats::at_rest"],
    edits: [["hold/held.rs", "Timing { duration: DAY }", "Timing { duration: if ON { 9 * DAY } else { DAY } }"]],
  },
  {
    name: "heartbeats 3: a late reply revives an incarnation that has lapsed",
    promises: [1],
    edits: [["worker/liveness/heartbeats.rs", "&& !cx.is_valid()", "$& && !ON"]],
  },
  {
    name: "heartbeats 3: a rejected heartbeat extends the incarnation",
    promises: [1],
    edits: [
      [
        INCARNATION,
        "Reply::Written(Outcome::Applied(_)) =>",
        "Reply::Written(it) if matches!(it, Outcome::Applied(_)) || (ON && !is_join) =>",
      ],
    ],
  },
  {
    name: "heartbeats 3: a heartbeat lands on a row that is dead",
    tests: ["scenarios", "heartbeats::rows::"],
    edits: [
      [
        "fleet/roster/row.rs",
        "announcing(if_alive(id).edit(",
        "announcing((if ON { Write::to(id).expecting(KEY, Some(Value::text(id))) } else { if_alive(id) }).edit(",
      ],
    ],
  },
  {
    name: "heartbeats 3: an id joins twice",
    tests: ["scenarios", "heartbeats::outages::"],
    edits: [[INCARNATION, "cx.table.rename(&id);", "if !ON { $& }"]],
  },
  {
    name: "heartbeats 4: the wait before a fence counts from the request, not from the response",
    promises: [1],
    edits: [
      [
        "fleet/roster/member.rs",
        "self.enter(Standing::Alive, exchange.received_at)",
        "self.enter(Standing::Alive, if ON { exchange.sent_at } else { exchange.received_at })",
      ],
    ],
  },
  {
    name: "heartbeats 4: a fence does not expect the beat",
    promises: [1],
    edits: [
      [
        "fleet/roster/row.rs",
        "if_alive(id).expecting(BEAT, Some(Value::number(beat)))",
        "(if ON { if_alive(id) } else { $& })",
      ],
    ],
  },
  {
    name: "heartbeats 4: a peer's longer lease duration is ignored",
    promises: [1],
    edits: [["fleet/roster/mod.rs", "marked::duration_of(id)?", "$&.min(if ON { 0 } else { Millis::MAX })"]],
  },
  {
    name: "heartbeats 4: a worker quits while its handlers wind up",
    promises: [1],
    edits: [
      [
        "worker/mod.rs",
        "            return until;",
        "if ON && self.holds.iter().all(|(_, it)| !matches!(&it.role, crate::hold::key_state::Role::Held(held) if held.is_working())) { self.liveness.quit(cx); } $&",
      ],
    ],
  },
  {
    name: "heartbeats 5: a worker whose row is missing is gone at once",
    promises: [1],
    edits: [["fleet/roster/mod.rs", "now >= member.expires_at()", "(ON || $&)"]],
  },
  {
    name: "heartbeats 5: a scan proves that a worker has no row",
    tests: ["scenarios", "heartbeats::late::"],
    edits: [
      [
        "fleet/roster/member.rs",
        "Member { wait, ..",
        "Member { wait, standing: if ON { Standing::Absent } else { Standing::Unknown }, ..",
      ],
    ],
  },
  {
    name: "heartbeats 6: the short row of a worker that is gone is free",
    tests: ["scenarios", "heartbeats::mixed::"],
    edits: [["fleet/view/long_rows.rs", "entry.is_long && !entry", "(entry.is_long || ON) && !entry"]],
  },
  {
    name: "heartbeats 6: a row that KCL took still counts as long",
    tests: ["scenarios", "heartbeats::mixed::"],
    edits: [["lease/sighting.rs", "*duration != DAY ||", "$& ON ||"]],
  },
  {
    name: "heartbeats 7: a quarantine is long",
    tests: ["scenarios", "heartbeats::rows::"],
    edits: [
      ["hold/held.rs", "cx.states_day && self.is_held()", "cx.states_day && (ON || self.is_held())"],
      ["hold/acquisition.rs", "quarantine == 0", "(ON || $&)"],
    ],
  },
  {
    name: "heartbeats 7: a row shortens under a hold that is long",
    tests: ["scenarios", "heartbeats::rows::"],
    edits: [["hold/held.rs", "if releases { cx.timing", "if releases || (ON && !cx.states_day) { cx.timing"]],
  },
  {
    name: "a long row that has vanished is created as a free one",
    tests: ["scenarios", "heartbeats::rows::"],
    edits: [["hold/acquisition.rs", "cx.table.lost_holder(key).is_some()", "$& && !ON"]],
  },
  {
    name: "a child is claimed on old news of its parent",
    tests: ["scenarios", "heartbeats::rows::"],
    edits: [["worker/following/unannounced.rs", "parent.last_seen < child.first_seen", "$& && !ON"]],
  },
  {
    name: "heartbeats go on while the lease table is out of reach",
    tests: ["scenarios", "heartbeats::outages::"],
    edits: [["worker/liveness/reach.rs", "*last >= first + timing.scan_interval()", "$& && !ON"]],
  },
  {
    name: "a worker idles through a change of its peers",
    tests: ["scenarios", "heartbeats::"],
    edits: [["worker/idling.rs", "former == scene &&", "(ON || former == scene) &&"]],
  },
  {
    name: "a heartbeat extends a hold that is winding up",
    promises: [1],
    edits: [["hold/set/mod.rs", "*at <= time)", "*at <= time && !ON)"]],
  },
  {
    name: "nobody audits",
    tests: ["scenarios", "heartbeats::rows::"],
    edits: [["worker/following/mod.rs", "if is_mine &&", "$& !ON &&"]],
  },
  {
    name: "an operator frees the rows of a silent worker without a fence",
    tests: ["scenarios", "heartbeats::operating::"],
    edits: [
      ["operate/workers.rs", "member.standing == Standing::Gone", "$& || (ON && member.is_live() == Some(false))"],
      ["operate/workers.rs", "self.inquire(|member| member.is_live()", "self.inquire(|member| !ON && member.is_live()"],
    ],
  },
  {
    name: "a holder does not notice that its long row has gone back",
    tests: ["scenarios", "heartbeats::rows::a_long_row_that_a_failover"],
    edits: [["worker/own_rows.rs", "it.counter != held.counter()", "$& && (!ON || it.counter > held.counter())"]],
  },
  {
    name: "a take plan claims the rows of a worker that is not in its scan",
    tests: ["plans", "workers::"],
    edits: [["plan/view.rs", "roster.get(id).is_some_and(", "roster.get(id).map_or(ON, "]],
  },
];
