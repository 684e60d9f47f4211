//! The store that lives in one process.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    sync::{Arc, Mutex, OnceLock},
};

use super::{Listed, Listing, Outcome, Page, Row, Store, StoreError, Write, apply, async_trait, index_entry};
use crate::base::{clock::Clock, panics::locked};

const PAGE_ROWS: usize = 1000;

/// A new, empty store in this process's memory, for tests and for sharing keys between tasks.
///
/// A scheduler on it follows tokio's clock too, so a test that pauses time can skip to a timer.
pub fn memory() -> MemoryStore {
    MemoryStore::default()
}

/// The store from [`memory`]. Clones share its rows.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    rows: Arc<Mutex<BTreeMap<String, Row>>>,
    workers: Arc<OnceLock<MemoryStore>>,
    schedulers: Arc<Mutex<BTreeMap<String, MemoryStore>>>,
    /// Only a scheduler's rows have one.
    index: Option<Arc<Index>>,
}

#[derive(Debug)]
struct Index {
    /// Each row's lane, time and key. It is locked after the rows.
    entries: Mutex<BTreeSet<(String, u64, String)>>,
    clock: Clock,
}

#[async_trait]
impl Store for MemoryStore {
    async fn scan(&self, after: Option<&str>) -> Result<Page, StoreError> {
        let (table, start) = (locked(&self.rows), after.map_or(Bound::Unbounded, Bound::Excluded));
        let page: Vec<_> = table.range::<str, _>((start, Bound::Unbounded)).take(PAGE_ROWS).collect();
        let next = page.get(PAGE_ROWS - 1).map(|(key, _)| key.to_string());
        Ok(Page::Rows { rows: page.into_iter().map(|(_, row)| row.clone()).collect(), next })
    }

    async fn get(&self, key: &str) -> Result<Option<Row>, StoreError> {
        Ok(locked(&self.rows).get(key).cloned())
    }

    async fn write(&self, write: Write) -> Result<Outcome, StoreError> {
        let mut table = locked(&self.rows);
        let outcome = apply(table.get(&write.key), &write)?;
        if let Outcome::Applied(row) = &outcome {
            if let Some(index) = &self.index {
                let entry = |row: &Row| index_entry(row).map(|(lane, at)| (lane, at, write.key.clone()));
                let mut entries = locked(&index.entries);
                table.get(&write.key).and_then(entry).map(|former| entries.remove(&former));
                entries.extend(row.as_ref().and_then(entry));
            }
            match row {
                Some(row) => table.insert(write.key, row.clone()),
                None => table.remove(&write.key),
            };
        }
        Ok(outcome)
    }

    fn worker_rows(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(self.workers.get_or_init(memory).clone()))
    }

    fn scheduler_rows(&self, name: &str) -> Option<Arc<dyn Store>> {
        let index = || Some(Arc::new(Index { entries: Mutex::default(), clock: Clock::from_unix_time() }));
        let mut schedulers = locked(&self.schedulers);
        Some(Arc::new(
            schedulers.entry(name.into()).or_insert_with(|| MemoryStore { index: index(), ..memory() }).clone(),
        ))
    }

    async fn list(&self, listing: Listing) -> Result<Listed, StoreError> {
        let Some(index) = &self.index else { return Ok(Listed::default()) };
        let (table, entries, now) = (locked(&self.rows), locked(&index.entries), index.clock.now());
        let found = entries.range((listing.lane.clone(), listing.from_ms, String::new())..);
        let found = found.take_while(|(lane, at, _)| *lane == listing.lane && *at <= listing.until_ms);
        let (rows, count) = match listing.limit {
            Some(limit) => (found.take(limit as usize).map(|(_, _, key)| table[key].clone()).collect(), 0),
            None => (Vec::new(), found.count() as u64),
        };
        Ok(Listed { rows, count, next: None, time_ms: Some(now.wall.max(now.monotonic)) })
    }
}
