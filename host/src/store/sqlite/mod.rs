//! The store in a SQLite file. One thread owns the connection, so that the runtime never waits for the disk.

mod database;
mod thread;

use std::{
    io::ErrorKind,
    path::PathBuf,
    sync::{Arc, OnceLock, mpsc},
};

use leasekit_core::{
    store::{check_scope, workers_table},
    stores::sqlite::{DEFAULT_SCOPE, failure, scheduler_scope},
};
pub use thread::between_commits;
use thread::{Call, Job};
use tokio::sync::oneshot;

use super::{Listed, Listing, Outcome, Page, Row, Store, StoreError, StoreErrorKind, Write, async_trait};

/// A store in the SQLite file at `path`, which is created on first use.
///
/// Any number of Rust and Node processes on one machine can share the file. It must be on a local disk.
pub fn sqlite(path: impl Into<PathBuf>) -> SqliteStore {
    SqliteStore {
        path: path.into(),
        scope: DEFAULT_SCOPE.into(),
        is_derived: false,
        is_indexed: false,
        creates: true,
        thread: Arc::default(),
    }
}

/// The store from [`sqlite`]. Clones share one connection.
#[derive(Clone, Debug)]
pub struct SqliteStore {
    path: PathBuf,
    scope: Arc<str>,
    /// Whether its scope is leasekit's own, for worker rows or for a scheduler.
    is_derived: bool,
    is_indexed: bool,
    creates: bool,
    thread: Arc<OnceLock<mpsc::Sender<Job>>>,
}

impl SqliteStore {
    /// Chooses one of the independent lease tables in the file. The default is `leases`.
    #[must_use]
    pub fn scope(self, name: impl Into<String>) -> SqliteStore {
        SqliteStore { scope: name.into().into(), ..self }
    }

    /// Whether a missing file is created, as it is by default. With `false`, a mistyped path is an error.
    #[must_use]
    pub fn create(self, creates: bool) -> SqliteStore {
        SqliteStore { creates, ..self }
    }

    async fn call<T>(&self, call: impl FnOnce(thread::Answer<T>) -> Call) -> Result<T, StoreError> {
        if !self.is_derived {
            check_scope(&self.scope).map_err(|error| StoreError::new(StoreErrorKind::Invalid, error.to_string()))?;
        }
        let (answer, answered) = oneshot::channel();
        let jobs = self.thread.get_or_init(|| thread::start(self.path.clone()));
        _ = jobs.send(Job { scope: self.scope.clone(), call: call(answer) });
        answered.await.unwrap_or_else(|_| {
            Err(StoreError::new(StoreErrorKind::Unavailable, format!("the thread for {:?} is not running", self.path)))
        })
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn open(&self) -> Result<(), StoreError> {
        if self.creates {
            self.call(|answer| Call::Open(self.is_indexed, answer)).await
        } else {
            self.open_existing().await
        }
    }

    async fn open_existing(&self) -> Result<(), StoreError> {
        if self.path.metadata().map_or_else(|error| error.kind() == ErrorKind::NotFound, |file| file.len() == 0) {
            return Err(failure(&self.path.to_string_lossy(), "Missing", ""));
        }
        self.call(|answer| Call::Open(self.is_indexed, answer)).await
    }

    async fn scan(&self, after: Option<&str>) -> Result<Page, StoreError> {
        self.call(|answer| Call::Scan(after.unwrap_or_default().to_owned(), answer)).await
    }

    async fn get(&self, key: &str) -> Result<Option<Row>, StoreError> {
        self.call(|answer| Call::Get(key.to_owned(), answer)).await
    }

    async fn write(&self, write: Write) -> Result<Outcome, StoreError> {
        self.call(|answer| Call::Write(write, answer)).await
    }

    fn worker_rows(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(SqliteStore { is_derived: true, ..self.clone().scope(workers_table(&self.scope)) }))
    }

    fn scheduler_rows(&self, name: &str) -> Option<Arc<dyn Store>> {
        let store = self.clone().scope(scheduler_scope(&self.scope, name));
        Some(Arc::new(SqliteStore { is_derived: true, is_indexed: true, ..store }))
    }

    async fn schedulers(&self) -> Result<Vec<String>, StoreError> {
        self.open_existing().await?;
        self.call(Call::Schedulers).await
    }

    async fn list(&self, listing: Listing) -> Result<Listed, StoreError> {
        self.call(|answer| Call::List(listing, answer)).await
    }
}
