//! A store with an index that can lag, and a model of PostgreSQL's bulk statement.

use std::collections::{BTreeMap, BTreeSet};

use leasekit_core::{
    scheduler::StoreKind,
    store::{Listed, Listing, Outcome, Reply, Request, Row, apply, index_entry},
};
use serde_json::{Value, json};

/// The store's clock at the start: 2027-03-01T09:00:00Z.
pub const EPOCH: u64 = 1_803_891_600_000;

/// A row, or null.
#[derive(Clone, Default, PartialEq)]
pub struct Item(pub Value);

impl Item {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0[name]["S"].as_str()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.0[name]["N"].as_str().map(|digits| digits.parse().unwrap())
    }

    pub fn is_in(&self, lane: &str) -> bool {
        self.text("lane").is_some_and(|name| name.starts_with(lane))
    }

    fn row(&self) -> Option<Row> {
        (!self.0.is_null()).then(|| self.0.to_string().into())
    }

    fn patch(&mut self, patch: &Value) {
        for (name, value) in patch.as_object().unwrap() {
            self.0[name] = value.clone();
        }
        self.0.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    }
}

fn number(number: u64) -> Value {
    json!({ "N": number.to_string() })
}

pub struct Store {
    pub kind: StoreKind,
    rows: BTreeMap<String, Item>,
    /// What the index has been told of each row, and its entries.
    indexed: BTreeMap<String, Row>,
    entries: BTreeSet<(String, u64, String)>,
    /// Each key with its row before and after a write, for the world to take.
    pub changes: Vec<(String, Item, Item)>,
    /// Every key that a get or a write has named.
    pub touched: BTreeSet<String>,
    pub listed_rows: usize,
    pub writes: usize,
    revisions: u64,
}

impl Store {
    pub fn new(kind: StoreKind) -> Store {
        let (rows, indexed, entries, touched) = Default::default();
        Store { kind, rows, indexed, entries, touched, changes: Vec::new(), listed_rows: 0, writes: 0, revisions: 0 }
    }

    pub fn item(&self, key: &str) -> Item {
        self.rows.get(key).cloned().unwrap_or_default()
    }

    pub fn is_indexed(&self, key: &str) -> bool {
        self.rows.get(key).is_some_and(|item| item.text("lane").is_some() && item.number("lookAt").is_some())
    }

    pub fn put(&mut self, key: &str, item: Item) {
        self.touched.insert(key.into());
        let former = if item.0.is_null() { self.rows.remove(key) } else { self.rows.insert(key.into(), item.clone()) };
        if self.kind != StoreKind::Dynamodb {
            self.index(key, &item);
        }
        self.changes.push((key.into(), former.unwrap_or_default(), item));
    }

    pub fn index(&mut self, key: &str, item: &Item) {
        let entry = |row: &Row| index_entry(row).map(|(lane, at)| (lane, at, key.to_owned()));
        self.indexed.remove(key).as_ref().and_then(entry).map(|former| self.entries.remove(&former));
        self.entries.extend(item.row().as_ref().and_then(entry));
        self.indexed.extend(item.row().map(|row| (key.to_owned(), row)));
    }

    fn lane(&self, lane: &str, from: u64, until: u64) -> impl Iterator<Item = &(String, u64, String)> {
        let entries = self.entries.range((lane.to_owned(), from, String::new())..);
        entries.take_while(move |(name, at, _)| name == lane && *at <= until)
    }

    pub fn serve(&mut self, request: Request, now: u64) -> Reply {
        match request {
            Request::Get { key } => {
                self.touched.insert(key.clone());
                self.item(&key).row().map_or(Reply::Missing, Reply::Found)
            }
            Request::Write(write) => {
                self.writes += 1;
                let outcome = apply(self.item(&write.key).row().as_ref(), &write).unwrap();
                if let Outcome::Applied(row) = &outcome {
                    let item = row.as_ref().map(|row| Item(serde_json::from_str(row.as_str()).unwrap()));
                    self.put(&write.key, item.unwrap_or_default());
                }
                Reply::Written(outcome)
            }
            Request::List(listing) => Reply::Listed(self.list(&listing, now)),
            request => panic!("promise 6 is broken: {request:?}"),
        }
    }

    fn list(&mut self, Listing { lane, from_ms, until_ms, limit, .. }: &Listing, now: u64) -> Listed {
        assert!(from_ms <= until_ms, "DynamoDB refuses bounds that are out of order");
        let count = if limit.is_none() { self.lane(lane, *from_ms, *until_ms).count() as u64 } else { 0 };
        let found = self.lane(lane, *from_ms, *until_ms).take(limit.unwrap_or(0) as usize);
        let rows: Vec<Row> = found.map(|(_, _, key)| self.indexed[key].clone()).collect();
        self.listed_rows += rows.len();
        let time_ms = match self.kind {
            StoreKind::Plain => None,
            StoreKind::Dynamodb => Some(now / 1000 * 1000),
            StoreKind::Postgres => Some(now),
        };
        Listed { rows, count, next: None, time_ms }
    }

    pub fn bulk(&mut self, text: &str, now: u64) -> String {
        let bulk: Value = serde_json::from_str(text).unwrap();
        let each = |name: &str| bulk[name].as_array().cloned().unwrap_or_default();
        for letter in each("letters") {
            self.post(&letter, now);
        }
        let mut rejected = Vec::new();
        for (key, put) in bulk["puts"].as_object().into_iter().flatten() {
            let mut item = self.item(key);
            if put["expect"].as_object().unwrap().iter().all(|(name, value)| item.0[name] == *value) {
                item.patch(&put["patch"]);
                self.put(key, item);
            } else {
                rejected.push(json!([key, item.0]));
            }
        }
        let (take, mut taken, mut last) = (&bulk["take"], Vec::new(), 0);
        let asked = |name: &str| take[name].as_u64().unwrap_or(0);
        let chosen: Vec<_> = self.lane("waiting", asked("from"), now).take(asked("limit") as usize).cloned().collect();
        for (_, at, key) in chosen {
            let mut item = self.item(&key);
            let counter = (item.number("leaseCounter").unwrap_or(0) + 1).max(now * 1000);
            let attempts = item.number("attempts").unwrap_or(0) + 1;
            item.patch(&take["patch"]);
            item.patch(&json!({
                "leaseKey": { "S": key }, "wokenAt": null, "leaseCounter": number(counter), "attempts": number(attempts),
                "lookAt": number(now + asked("lookMs")),
            }));
            taken.push(item.0.clone());
            self.put(&key, item);
            last = at;
        }
        json!({ "rejected": rejected, "taken": taken, "last": last, "time": now }).to_string()
    }

    fn post(&mut self, letter: &Value, now: u64) {
        let (key, at) = (letter["key"].as_str().unwrap(), letter["at"].as_u64().unwrap_or(now));
        let mut item = self.item(key);
        match letter["timer"].as_str() {
            Some(timer) if item.text("timer") == Some(timer) => return,
            Some(timer) => item.patch(&json!({ "timer": { "S": timer }, "timerAt": number(at) })),
            None if item.number("wokenAt").is_some() => return,
            None => {
                item.patch(&json!({ "wokenAt": number(at), "owedAt": number(item.number("owedAt").unwrap_or(at)) }))
            }
        }
        if item.text("lane").is_none_or(|lane| lane == "waiting") {
            item.patch(
                &json!({ "lane": { "S": "waiting" }, "lookAt": number(at.min(item.number("lookAt").unwrap_or(at))) }),
            );
        }
        self.revisions += 1;
        item.patch(
            &json!({ "leaseKey": { "S": key }, "revision": { "S": format!("x{}", self.revisions) }, "reapAt": null }),
        );
        self.put(key, item);
    }
}
