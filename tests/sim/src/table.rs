//! The lease table: atomic writes, consistent gets, and scans that are paged, stale and torn.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound,
};

use fastrand::Rng;
use leasekit_core::{
    Millis,
    lease::{Lease, decode},
    store::{Outcome, Page, Row, Write, apply},
    stores::postgres::ends_transactions,
};

use crate::ledger::Ledger;

/// How many former versions of a row a stale scan can show.
const HISTORY: usize = 4;

/// What the table has been asked, priced as DynamoDB prices it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Writes, applied or not. Each is one write unit.
    pub writes: u64,
    /// Consistent reads. Each is one read unit.
    pub gets: u64,
    /// Scan pages.
    pub pages: u64,
    /// Half a read unit for each 4 KiB of each page.
    pub scan_units: f64,
}

impl Usage {
    /// Everything in read units, a write unit being five.
    pub fn cost(&self) -> f64 {
        (5 * self.writes + self.gets) as f64 + self.scan_units
    }
}

/// How scans are answered.
#[derive(Clone, Copy, Debug)]
pub enum Pages {
    /// As JSON, in either of the two forms that stores use.
    Text,
    /// Written once for all workers, and reused for this long even if the rows have changed.
    Shared(Millis),
}

#[derive(Debug, Default)]
struct Stored {
    /// Each version with when it was written, the newest last.
    versions: VecDeque<(Millis, Option<Row>)>,
    /// The size of the newest version, once it has been worked out.
    size: Option<usize>,
}

impl Stored {
    fn current(&self) -> Option<&Row> {
        self.versions.back()?.1.as_ref()
    }

    fn as_of(&self, time: Millis) -> Option<&Row> {
        let oldest = self.versions.front().filter(|_| self.versions.len() > HISTORY);
        self.versions.iter().rev().find(|(written, _)| *written <= time).or(oldest)?.1.as_ref()
    }
}

#[derive(Debug)]
struct SharedPage {
    built_at: Millis,
    page: Page,
    rows: usize,
    bytes: usize,
}

/// One table.
#[derive(Debug)]
pub struct Table {
    rows: BTreeMap<String, Stored>,
    shared: BTreeMap<Option<String>, SharedPage>,
    /// The most rows in a page.
    pub page_rows: usize,
    /// How scans are answered.
    pub pages: Pages,
    /// A row that scans leave out, as if it were too new for them.
    pub unscanned: Option<String>,
    /// What it has been asked since this was last reset.
    pub usage: Usage,
    /// By key, if handlers use transactions.
    pub(crate) ledgers: BTreeMap<String, Ledger>,
    /// With handlers that checkpoint in transactions: the chance per thousand that one of those goes wrong.
    pub transactions: Option<u32>,
}

impl Default for Table {
    fn default() -> Table {
        Table {
            rows: BTreeMap::new(),
            shared: BTreeMap::new(),
            page_rows: 1000,
            pages: Pages::Text,
            unscanned: None,
            usage: Usage::default(),
            ledgers: BTreeMap::new(),
            transactions: None,
        }
    }
}

impl Table {
    /// The row as it is now.
    pub fn row(&self, key: &str) -> Option<&Row> {
        self.rows.get(key)?.current()
    }

    /// The row as it is now, if it is a sound lease.
    pub fn lease(&self, key: &str) -> Option<Lease> {
        decode(self.row(key)?).ok()?
    }

    /// Every sound lease.
    pub fn leases(&self) -> impl Iterator<Item = Lease> {
        self.rows.keys().filter_map(|key| self.lease(key))
    }

    /// Stores or deletes a row, whatever it held.
    pub fn put(&mut self, key: &str, row: Option<Row>, time: Millis) {
        let stored = match self.rows.get_mut(key) {
            Some(stored) => stored,
            None => self.rows.entry(key.to_owned()).or_default(),
        };
        if stored.versions.len() > HISTORY {
            stored.versions.pop_front();
        }
        stored.versions.push_back((time, row));
        stored.size = None;
    }

    pub(crate) fn write(&mut self, write: &Write, time: Millis) -> Outcome {
        self.usage.writes += 1;
        let outcome = apply(self.row(&write.key), write).expect("no write increments anything but a number");
        if let Outcome::Applied(row) = &outcome {
            self.put(&write.key, row.clone(), time);
            if self.transactions.is_some() {
                self.fence(write);
            }
        }
        outcome
    }

    /// A replica that has this write has every commit before it.
    fn fence(&mut self, write: &Write) {
        let counter = self.lease(&write.key).map_or(0, |lease| lease.counter);
        let ledger = self.ledgers.entry(write.key.clone()).or_default();
        ledger.unreplicated.clear();
        ledger.has_polled &= !write.patch.iter().any(|change| change.attribute == "ownerSwitchesSinceCheckpoint");
        if ends_transactions(write) {
            (ledger.token, ledger.has_polled) = (counter, false);
        }
    }

    /// Returns the page and how many rows it has.
    pub(crate) fn scan(
        &mut self,
        after: &Option<String>,
        time: Millis,
        staleness: Millis,
        rng: &mut Rng,
    ) -> (Page, usize) {
        let (page, rows, bytes) = match self.pages {
            Pages::Text => self.text_page(after, time, staleness, rng),
            Pages::Shared(reuse) => {
                if self.shared.get(after).is_none_or(|shared| shared.built_at + reuse <= time) {
                    let shared = self.shared_page(after, time);
                    self.shared.retain(|_, shared| shared.built_at + reuse > time);
                    self.shared.insert(after.clone(), shared);
                }
                let shared = &self.shared[after];
                (shared.page.clone(), shared.rows, shared.bytes)
            }
        };
        self.usage.pages += 1;
        self.usage.scan_units += bytes.div_ceil(4096).max(1) as f64 / 2.0;
        (page, rows)
    }

    fn text_page(
        &self,
        after: &Option<String>,
        time: Millis,
        staleness: Millis,
        rng: &mut Rng,
    ) -> (Page, usize, usize) {
        let stored: Vec<_> = self.rows.range::<str, _>(beyond(after)).take(self.page_rows).collect();
        let next = stored.last().filter(|_| stored.len() == self.page_rows).map(|(key, _)| (*key).clone());
        let shown = stored.iter().filter(|(key, _)| self.unscanned.as_ref() != Some(*key));
        let rows = shown.filter_map(|(_, stored)| stored.as_of(time.saturating_sub(rng.u64(..=staleness))));
        let rows: Vec<Row> = rows.cloned().collect();
        let (count, bytes) = (rows.len(), rows.iter().map(|row| row.as_str().len()).sum());
        if rng.bool() {
            return (Page::Rows { rows, next }, count, bytes);
        }
        (response(rows.iter().map(Row::as_str).collect(), next), count, bytes)
    }

    fn shared_page(&mut self, after: &Option<String>, time: Millis) -> SharedPage {
        let (mut items, mut bytes, mut last) = (Vec::new(), 0, None);
        let mut live = self.rows.range_mut::<str, _>(beyond(after)).filter(|(_, stored)| stored.current().is_some());
        for (key, Stored { versions, size }) in live.by_ref().take(self.page_rows) {
            let Some((_, Some(row))) = versions.back() else { continue };
            bytes += *size.get_or_insert_with(|| item_size(row));
            items.push(row.as_str());
            last = Some(key);
        }
        SharedPage { built_at: time, rows: items.len(), bytes, page: response(items, live.next().and(last).cloned()) }
    }
}

fn response(items: Vec<&str>, next: Option<String>) -> Page {
    let last = next.map(|key| format!(r#","LastEvaluatedKey":{{"leaseKey":{{"S":{key:?}}}}}"#)).unwrap_or_default();
    Page::Dynamodb(format!(r#"{{"Items":[{}]{last}}}"#, items.join(",")).into_bytes())
}

fn beyond(after: &Option<String>) -> (Bound<&str>, Bound<&str>) {
    (after.as_deref().map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)
}

/// The size that DynamoDB bills: names and strings by their bytes, numbers by a byte per two digits and one more.
pub fn item_size(row: &Row) -> usize {
    let item: BTreeMap<&str, BTreeMap<&str, &serde_json::value::RawValue>> =
        serde_json::from_str(row.as_str()).expect("a row is an item");
    let size = |(kind, value): (&&str, &&serde_json::value::RawValue)| match (*kind, value.get().len()) {
        ("N", quoted) => (quoted - 2).div_ceil(2) + 1,
        ("BOOL" | "NULL", _) => 1,
        (_, quoted) => quoted - 2,
    };
    item.iter().map(|(name, value)| name.len() + value.iter().map(size).sum::<usize>()).sum()
}

/// An unowned shard as KCL writes it, with a hash range and a sequence number of the real widths.
pub fn shard_row(key: &str, checkpoint: &str, parents: &[&str]) -> Row {
    let mut item = serde_json::json!({
        "leaseKey": { "S": key },
        "leaseCounter": { "N": "0" },
        "ownerSwitchesSinceCheckpoint": { "N": "0" },
        "checkpoint": { "S": checkpoint },
        "checkpointSubSequenceNumber": { "N": "0" },
        "startingHashKey": { "S": (u128::MAX / 2).to_string() },
        "endingHashKey": { "S": u128::MAX.to_string() },
    });
    if !parents.is_empty() {
        item["parentShardId"] = serde_json::json!({ "SS": parents });
    }
    item.to_string().into()
}

/// An unowned row of a key that is no shard, with no checkpoint and no parents.
pub fn key_row(key: &str) -> Row {
    let item = serde_json::json!({
        "leaseKey": { "S": key },
        "leaseCounter": { "N": "0" },
        "ownerSwitchesSinceCheckpoint": { "N": "0" },
        "checkpoint": { "S": "TRIM_HORIZON" },
        "checkpointSubSequenceNumber": { "N": "0" },
        "leasekitCursor": { "NULL": true },
    });
    item.to_string().into()
}
