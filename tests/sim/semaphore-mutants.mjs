// The semaphore's rules, each broken once, in the form of mutants.mjs.
const ROW = "lock/row/semaphore/mod.rs";

const mutant = (name, ...edit) => ({ name: `semaphore: ${name}`, tests: ["locks"], edits: [edit] });

export const mutants = [
  mutant(
    "a row lets one too many in",
    ROW,
    "if place.ahead.len() >= permits {",
    "if place.ahead.len() >= permits + usize::from(ON) {",
  ),
  mutant(
    "etcd and ZooKeeper let one too many in",
    "lock/permits.rs",
    "ahead.len() < self.permits() as usize",
    "$& + usize::from(ON)",
  ),
  mutant(
    "an entry is removed before its lease has run out",
    "lock/row/line.rs",
    "now + entry.duration().saturating_sub(",
    "now + (entry.duration() / if ON { 4 } else { 1 }).saturating_sub(",
  ),
  mutant(
    "another number of permits takes the row at once",
    ROW,
    "Some((_, since)) if !turn.is_surely_past(line.renewed_at, wait) =>",
    "Some((_, since)) if !ON && !turn.is_surely_past(line.renewed_at, wait) =>",
  ),
];
