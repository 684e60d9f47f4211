//! The checks that every store must pass, for any host to run.
//!
//! A store is right if it answers as [`apply`] does, atomically, and its scans find every row.

use std::collections::{BTreeSet, VecDeque};

use crate::{
    Millis, Now,
    base::{
        hash::Map,
        json::RawObject,
        limits::{MAX_COUNTER, MAX_CURSOR_BYTES, MAX_KEY_BYTES},
        text::excerpt,
    },
    lease::{
        attribute::*,
        page::read_page,
        sighting::Seen,
        writes::{self, Ownership},
    },
    store::{
        Edit, Listed, Listing, Outcome, Procedure, Reply, Request, Round, Row, Value, Write, apply, index_entry, item,
        listing::{LANE, LOOK_AT},
    },
};

const RACERS: usize = 16;
const RACES: u64 = 8;
/// With the largest cursors this is more than one of DynamoDB's pages.
const LARGE_ROWS: usize = 24;
const SMALL_ROWS: usize = 1_100;
/// Scans may lag, so a row gets this many to show up in.
const SCAN_TRIES: u32 = 20;
/// The pause between two listings, since an index may lag too.
const LAG_MS: Millis = 50;
const TIMEOUT_MS: Millis = 60_000;

/// How a store failed the suite.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the store fails the check \"{check}\": {fault}")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
pub struct Nonconformance {
    check: &'static str,
    fault: String,
}

impl serde::Serialize for Nonconformance {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

#[derive(Debug)]
enum Check {
    /// Independent requests, each of which must be answered as the model answers it.
    Agree(Vec<Request>),
    /// Writes to one row, of which exactly one may be applied.
    Race(Vec<Request>),
    Scan {
        after: Option<String>,
        found: Vec<String>,
        tries: u32,
    },
    List {
        listing: Listing,
        tries: u32,
    },
}

/// One run of the suite. It touches only keys that start with its prefix, and deletes them at the end.
#[derive(Debug)]
pub struct Conformance {
    prefix: String,
    checks: VecDeque<(&'static str, Check)>,
    model: Map<String, Row>,
}

impl Conformance {
    /// A run whose keys are made unique by `seed`.
    pub fn new(seed: u64) -> Conformance {
        let prefix = format!("leasekit-conformance-{seed:x}-");
        Conformance { checks: script(&prefix).into(), prefix, model: Map::default() }
    }

    /// The same for a scheduler's rows, and their index.
    pub fn of_index(seed: u64) -> Conformance {
        let prefix = format!("leasekit-conformance-{seed:x}-");
        Conformance { checks: index_script(&prefix).into(), prefix, model: Map::default() }
    }

    /// Returns the round that continues this one, if any does.
    fn judge(&mut self, round: Check, replies: &[Reply]) -> Result<Option<Check>, String> {
        if let Some(Reply::Failed(error)) = replies.iter().find(|reply| matches!(reply, Reply::Failed(_))) {
            return Err(format!("a call failed: {error}"));
        }
        let is_applied = |reply: &Reply| matches!(reply, Reply::Written(Outcome::Applied(_)));
        match (round, replies) {
            (Check::Agree(requests), _) if requests.len() == replies.len() => {
                requests.iter().zip(replies).try_for_each(|(request, reply)| self.agree(request, reply)).map(|()| None)
            }
            (Check::Race(requests), _) => {
                match &requests.iter().zip(replies).filter(|(_, reply)| is_applied(reply)).collect::<Vec<_>>()[..] {
                    [(request, reply)] => self.agree(request, reply).map(|()| None),
                    winners => Err(format!("{} of {RACERS} racing writes were applied, not 1", winners.len())),
                }
            }
            (Check::Scan { found, tries, .. }, [Reply::Page(page)]) => self.scanned(page, found, tries),
            (Check::List { listing, tries }, [Reply::Listed(listed)]) => self.listed(listing, listed, tries),
            _ => Err("the replies do not match the requests".into()),
        }
    }

    fn agree(&mut self, request: &Request, reply: &Reply) -> Result<(), String> {
        let expected = match request {
            Request::Get { key } => self.model.get(key).cloned().map_or(Reply::Missing, Reply::Found),
            Request::Write(write) => {
                let outcome = apply(self.model.get(&write.key), write).map_err(|error| error.message)?;
                match &outcome {
                    Outcome::Applied(Some(row)) => self.model.insert(write.key.clone(), row.clone()),
                    Outcome::Applied(None) => self.model.swap_remove(&write.key),
                    Outcome::Rejected(_) => None,
                };
                Reply::Written(outcome)
            }
            _ => unreachable!("a round has only gets and writes"),
        };
        let agrees = match (&expected, reply) {
            (Reply::Found(a), Reply::Found(b))
            | (Reply::Written(Outcome::Applied(Some(a))), Reply::Written(Outcome::Applied(Some(b))))
            | (Reply::Written(Outcome::Rejected(Some(a))), Reply::Written(Outcome::Rejected(Some(b)))) => {
                attributes(a) == attributes(b)
            }
            (Reply::Written(Outcome::Rejected(_)), Reply::Written(Outcome::Rejected(None))) => true,
            _ => expected == *reply,
        };
        if agrees { Ok(()) } else { Err(format!("expected {}, but got {}", describe(&expected), describe(reply))) }
    }

    fn listed(&self, listing: Listing, listed: &Listed, tries: u32) -> Result<Option<Check>, String> {
        let is_asked =
            |(lane, at): &(String, Millis)| *lane == listing.lane && (listing.from_ms..=listing.until_ms).contains(at);
        let matching: BTreeSet<_> = self.model.values().filter_map(index_entry).filter(is_asked).collect();
        let expected: Vec<Millis> =
            matching.iter().take(listing.limit.unwrap_or(0) as usize).map(|(_, at)| *at).collect();
        let found: Vec<Millis> =
            listed.rows.iter().map(|row| index_entry(row).filter(is_asked).map_or(0, |it| it.1)).collect();
        let fault = match listing.limit {
            None if listed.count != matching.len() as u64 => {
                format!("it counts {}, not {}", listed.count, matching.len())
            }
            Some(_) if found != expected => format!("it has the times {found:?}, not {expected:?}"),
            _ => return Ok(None),
        };
        if tries < SCAN_TRIES { Ok(Some(Check::List { listing, tries: tries + 1 })) } else { Err(fault) }
    }

    fn scanned(&self, page: &crate::store::Page, mut found: Vec<String>, tries: u32) -> Result<Option<Check>, String> {
        let after = read_page(page, &mut |row| {
            let key = match row {
                Seen::Lease(lease) => lease.key,
                Seen::Other(key) => key,
                Seen::Bad(problem) => &problem.key,
            };
            if key.starts_with(&self.prefix) {
                found.push(key.to_owned());
            }
        });
        let after = after.map_err(|error| error.message)?;
        if after.is_some() && found.len() <= self.model.len() {
            return Ok(Some(Check::Scan { after, found, tries }));
        }
        match found.len() == self.model.len() && BTreeSet::from_iter(&found) == self.model.keys().collect() {
            true => Ok(None),
            false if tries < SCAN_TRIES => Ok(Some(Check::Scan { after: None, found: Vec::new(), tries: tries + 1 })),
            false => Err(format!(
                "it returned {} rows, which are not the {} stored, once each",
                found.len(),
                self.model.len()
            )),
        }
    }
}

impl Procedure for Conformance {
    type Report = ();
    type Output = ();
    type Error = Nonconformance;

    fn next(&mut self, _: Now, replies: Vec<Option<Reply>>) -> Result<Round<(), ()>, Nonconformance> {
        let replies: Vec<Reply> = replies.into_iter().map(|reply| reply.unwrap_or_else(Reply::late)).collect();
        if let Some((check, round)) = self.checks.pop_front_if(|_| !replies.is_empty())
            && let Some(again) = self.judge(round, &replies).map_err(|fault| Nonconformance { check, fault })?
        {
            self.checks.push_front((check, again));
        }
        let requests = match self.checks.front() {
            Some((_, Check::Agree(requests) | Check::Race(requests))) => requests.clone(),
            Some((_, Check::Scan { after, .. })) => vec![Request::Scan { after: after.clone() }],
            Some((_, Check::List { listing, .. })) => vec![Request::List(listing.clone())],
            None => return Ok(Round::Done(())),
        };
        let delay_ms = if let Some((_, Check::List { tries: 2.., .. })) = self.checks.front() { LAG_MS } else { 0 };
        Ok(Round::Send { delay_ms, timeout_ms: TIMEOUT_MS, requests })
    }
}

fn describe(reply: &Reply) -> String {
    let (name, row) = match reply {
        Reply::Found(row) => ("the row", Some(row)),
        Reply::Written(Outcome::Applied(row)) => ("applied", row.as_ref()),
        Reply::Written(Outcome::Rejected(row)) => ("rejected", row.as_ref()),
        Reply::Missing => ("no row", None),
        Reply::Page(_) | Reply::Listed(_) | Reply::Failed(_) => ("another kind of reply", None),
    };
    let members = row.and_then(|row| RawObject::parse(row.as_str()).ok()).unwrap_or_default();
    members.iter().fold(name.to_owned(), |text, (name, json)| format!("{text} {name}={}", excerpt(json)))
}

/// A row, apart from the order of its attributes and sets.
fn attributes(row: &Row) -> Option<Map<String, Option<Value>>> {
    let normal = |json| match item::value(json) {
        Some(Value::TextSet(mut members)) => {
            members.sort();
            Some(Value::TextSet(members))
        }
        other => other,
    };
    Some(RawObject::parse(row.as_str()).ok()?.iter().map(|(name, json)| (name.to_owned(), normal(json))).collect())
}

fn script(prefix: &str) -> Vec<(&'static str, Check)> {
    const AWKWARD: &str = "a \"b\" \\ ' ; -- % _ #0 :0 \n\t\u{0}é𝄞";
    let one = |write: Write| Check::Agree(vec![Request::Write(write)]);
    let get = |key: &str| Check::Agree(vec![Request::Get { key: key.to_owned() }]);
    let delete = |write: Write| Write { delete: true, patch: Vec::new(), ..write };
    let (key, raced) = (format!("{prefix}row"), format!("{prefix}raced"));
    let version = |key, counter, owner, checkpoint_owner| Ownership { key, counter, owner, checkpoint_owner };
    let (top, shouted) = (MAX_COUNTER - 3, AWKWARD.to_uppercase());

    let foreign = Write::to(&key)
        .set("size", Value::Bytes(vec![0, 255, 10]))
        .set("a.b", Value::TextSet(vec!["y".into(), AWKWARD.into()]))
        .set("with space", Value::Bool(false))
        .set(CURSOR, Value::text(""));
    let mut rounds = vec![
        ("a missing row reads as missing", get(&key)),
        ("a write that expects a row creates none", one(version(&key, 0, None, None).renew())),
        ("a write that expects a row creates none", get(&key)),
        ("a create returns its row", one(writes::create(&key, top, &["parent".into()]))),
        ("a second create is rejected", one(writes::create(&key, 1, &[]))),
        ("every type of value is stored", one(foreign)),
        ("counters compare exactly", one(version(&key, top - 1, None, None).renew())),
        ("a patch leaves other attributes alone", one(version(&key, top, None, None).claim(AWKWARD, 1_000, 0))),
        ("a condition on absence holds", one(version(&key, top + 1, None, None).renew())),
        ("text compares exactly", one(version(&key, top + 1, Some(&shouted), None).renew())),
        ("a write without a counter applies", one(version(&key, 0, Some(AWKWARD), None).request("b", AWKWARD))),
        ("attributes can be removed", one(version(&key, top + 1, Some("b"), Some(AWKWARD)).release())),
        (
            "an increment adds one",
            one(Write::to(&key).edit(OWNER_SWITCHES, Edit::Increment).edit("n", Edit::Increment)),
        ),
        ("a conditional delete can be rejected", one(delete(version(&key, top, Some("b"), None).renew()))),
        ("a read shows every acknowledged write", get(&key)),
        ("a delete removes the row", one(delete(version(&key, top + 2, Some("b"), None).renew()))),
        ("a delete removes the row", get(&key)),
    ];

    let racers = |write: &dyn Fn(&str) -> Write| (0..RACERS).map(|n| Request::Write(write(&n.to_string()))).collect();
    rounds.push((
        "one create wins a race",
        Check::Race(racers(&|me| writes::create(&raced, 0, &[]).set(CURSOR, Value::text(me)))),
    ));
    for counter in 0..RACES {
        let renew = |me: &str| version(&raced, counter, None, None).renew().set(CURSOR, Value::text(me));
        rounds.push(("one write wins a race", Check::Race(racers(&renew))));
        rounds.push(("a read shows the winner of a race", get(&raced)));
    }

    let mut keys: Vec<String> = [AWKWARD, "case", "CASE", "case "].iter().map(|end| format!("{prefix}{end}")).collect();
    keys.push(format!("{prefix:x<MAX_KEY_BYTES$}"));
    keys.extend((0..LARGE_ROWS + SMALL_ROWS).map(|n| format!("{prefix}{n}")));
    let large = Value::Text("x".repeat(MAX_CURSOR_BYTES));
    let creates = keys.iter().enumerate().map(|(n, key)| {
        let write = writes::create(key, 0, &[]);
        Request::Write(if n < LARGE_ROWS { write.set(CURSOR, large.clone()) } else { write })
    });
    let creates: Vec<Request> = creates.collect();
    let deletes: Vec<Request> = keys.iter().chain([&raced]).map(|key| Request::Write(delete(Write::to(key)))).collect();
    let scan = || Check::Scan { after: None, found: Vec::new(), tries: 1 };
    rounds.extend(creates.chunks(RACERS).map(|batch| ("any text is a key of its own", Check::Agree(batch.to_vec()))));
    rounds.push(("a scan returns every row once", scan()));
    rounds.extend(deletes.chunks(RACERS).map(|batch| ("a delete removes the row", Check::Agree(batch.to_vec()))));
    rounds.push(("a scan leaves deleted rows out", scan()));
    rounds
}

fn index_script(prefix: &str) -> Vec<(&'static str, Check)> {
    // As text they would sort differently.
    const TIMES: [Millis; 6] = [1_800_000_000_000, 9, 10, 1 << 52, 1_799_999_999_999, 200];
    let row = |index: usize| Write::to(&format!("{prefix}{index}"));
    let lane = |name: &str| format!("{prefix}{name}");
    let all = |writes: Vec<Write>| Check::Agree(writes.into_iter().map(Request::Write).collect());
    let list =
        |name, from, until, limit| Check::List { listing: Listing::new(lane(name), from, until, limit), tries: 1 };
    let enter = |(index, time)| row(index).set(LANE, Value::Text(lane("a"))).set(LOOK_AT, Value::number(time));
    let moves = vec![
        row(0).set(LANE, Value::Text(lane("b"))),
        row(1).set(LOOK_AT, Value::number(300)),
        row(2).remove(LANE).remove(LOOK_AT),
        Write { delete: true, ..row(3) },
    ];
    vec![
        ("a scheduler's rows are written", all(TIMES.into_iter().enumerate().map(enter).collect())),
        ("a listing is in the order of time", list("a", 0, 1 << 52, Some(10))),
        ("a listing keeps to its limit", list("a", 0, 1 << 52, Some(2))),
        ("a listing includes both its bounds", list("a", 10, TIMES[4], Some(10))),
        ("a listing without a limit counts", list("a", 10, TIMES[0], None)),
        ("a scheduler's rows are written", all(moves)),
        ("a listing follows its rows", list("a", 0, 1 << 52, Some(10))),
        ("each lane is listed apart", list("b", 0, 1 << 52, Some(10))),
        ("a delete removes the row", all((0..TIMES.len()).map(|index| Write { delete: true, ..row(index) }).collect())),
    ]
}
