//! The store that lives in one process.

use std::{
    collections::BTreeMap,
    ops::Bound,
    sync::{Arc, Mutex, OnceLock},
};

use super::{Outcome, Page, Row, Store, StoreError, Write, apply, async_trait};
use crate::base::panics::locked;

const PAGE_ROWS: usize = 1000;

/// A new, empty store in this process's memory, for tests and for sharing keys between tasks.
pub fn memory() -> MemoryStore {
    MemoryStore::default()
}

/// The store from [`memory`]. Clones share its rows.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    rows: Arc<Mutex<BTreeMap<String, Row>>>,
    workers: Arc<OnceLock<MemoryStore>>,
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
}
