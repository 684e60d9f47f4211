//! A store that is away when it is opened.

use std::time::Duration;

use leasekit::{
    Error, lock, memory, share,
    store::{MemoryStore, Outcome, Page, Row, Store, StoreError, StoreErrorKind, Write, async_trait},
};
use tokio::time::Instant;

const SECOND: Duration = Duration::from_secs(1);

/// For four seconds its `open` fails with `kind`, or without one never answers.
struct Late {
    rows: MemoryStore,
    back_at: Instant,
    kind: Option<StoreErrorKind>,
}

fn late(kind: Option<StoreErrorKind>) -> Late {
    Late { rows: memory(), back_at: Instant::now() + 4 * SECOND, kind }
}

#[async_trait]
impl Store for Late {
    async fn open(&self) -> Result<(), StoreError> {
        match self.kind {
            _ if Instant::now() >= self.back_at => Ok(()),
            Some(kind) => Err(StoreError::new(kind, "not yet")),
            None => std::future::pending().await,
        }
    }

    async fn scan(&self, after: Option<&str>) -> Result<Page, StoreError> {
        self.rows.scan(after).await
    }

    async fn get(&self, key: &str) -> Result<Option<Row>, StoreError> {
        self.rows.get(key).await
    }

    async fn write(&self, write: Write) -> Result<Outcome, StoreError> {
        self.rows.write(write).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_waits_unless_its_setup_is_wrong() {
    let work = |kind| share(late(Some(kind))).keys(["a"]).run(|hold| async move { Ok(hold.finish().await?) });
    work(StoreErrorKind::Unavailable).await.unwrap();
    assert!(matches!(work(StoreErrorKind::Denied).await, Err(Error::Store(_))));
}

#[tokio::test(start_paused = true)]
async fn a_lock_waits_as_long_as_it_was_told() {
    let away = || lock(late(Some(StoreErrorKind::Unavailable)), "a");
    away().acquire().await.unwrap().release().await.unwrap();
    away().acquire_within(30 * SECOND).await.unwrap().release().await.unwrap();
    let started = Instant::now();
    assert_eq!(away().try_acquire().await.unwrap_err().to_string(), "not yet");
    assert_eq!(away().acquire_within(2 * SECOND).await.unwrap_err().to_string(), "not yet");
    let silent = lock(late(None), "a").acquire_within(30 * SECOND).await.unwrap_err();
    assert_eq!((&*silent.to_string(), started.elapsed().as_secs()), ("the store did not answer in time", 32));
}
