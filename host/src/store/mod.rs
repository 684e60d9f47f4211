//! Where leases are kept: the stores that come with leasekit, and what it takes to write another.
// It may use `base`.

mod away;
mod conformance;
#[cfg(feature = "dynamodb")]
pub(crate) mod dynamodb;
pub(crate) mod memory;
pub(crate) mod rounds;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
mod tables;

use std::{panic::AssertUnwindSafe, sync::Arc};

pub use async_trait::async_trait;
pub(crate) use away::open_patiently;
pub use conformance::check_conformance;
#[cfg(feature = "dynamodb")]
pub use dynamodb::DynamodbStore;
use futures_util::{FutureExt, stream::BoxStream};
use leasekit_core::{
    base::InvalidSetting,
    store::{RawDynamodbCall, Reply, Request},
};
pub use leasekit_core::{
    store::{
        Change, Condition, Edit, Listed, Listing, Outcome, Page, Row, StoreError, StoreErrorKind, Value, Write, apply,
        index_entry,
    },
    stores::conformance::Nonconformance,
};
pub use memory::MemoryStore;
#[cfg(feature = "sqlite")]
pub use sqlite::{SqliteStore, between_commits};
pub(crate) use tables::Tables;

use crate::base::panics::describe_panic;

/// A table of rows with an atomic conditional write.
///
/// The worker times calls out, drops their futures and retries, so a store need do none of that. A store with
/// transactions keeps each [`Row`] as text and leaves every decision to [`apply`]:
///
/// ```
/// use std::{collections::HashMap, sync::Mutex};
/// use leasekit::store::{Outcome, Page, Row, Store, StoreError, Write, apply, async_trait, check_conformance};
///
/// #[derive(Default)]
/// struct Tiny(Mutex<HashMap<String, Row>>);
///
/// #[async_trait]
/// impl Store for Tiny {
///     async fn scan(&self, _after: Option<&str>) -> Result<Page, StoreError> {
///         Ok(Page::Rows { rows: self.0.lock().unwrap().values().cloned().collect(), next: None })
///     }
///
///     async fn get(&self, key: &str) -> Result<Option<Row>, StoreError> {
///         Ok(self.0.lock().unwrap().get(key).cloned())
///     }
///
///     async fn write(&self, write: Write) -> Result<Outcome, StoreError> {
///         let mut rows = self.0.lock().unwrap();
///         let outcome = apply(rows.get(&write.key), &write)?;
///         match &outcome {
///             Outcome::Applied(Some(row)) => rows.insert(write.key, row.clone()),
///             Outcome::Applied(None) => rows.remove(&write.key),
///             Outcome::Rejected(_) => None,
///         };
///         Ok(outcome)
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasekit::BoxError> {
/// check_conformance(Tiny::default()).await?;
/// # Ok(())
/// # }
/// ```
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Gets the table ready, creating it if it is missing. Every worker calls it before anything else, and again for
    /// as long as the error [is transient](StoreError::is_transient).
    async fn open(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Like [`open`](Store::open), for an operator: it should not create the table.
    async fn open_existing(&self) -> Result<(), StoreError> {
        self.open().await
    }

    /// Reads the page that follows `after`, which is the last page's `next`. It may be stale.
    async fn scan(&self, after: Option<&str>) -> Result<Page, StoreError>;

    /// Reads one row, with every write that has been acknowledged.
    async fn get(&self, key: &str) -> Result<Option<Row>, StoreError>;

    /// Checks the conditions and changes the row in one atomic, durable step. An error means "unknown".
    async fn write(&self, write: Write) -> Result<Outcome, StoreError>;

    /// A second table, which [heartbeats](crate::Share::heartbeats) need. Every worker of the fleet must get the same.
    ///
    /// A worker or an operator asks once, and opens it as it does this one.
    fn worker_rows(&self) -> Option<Arc<dyn Store>> {
        None
    }

    /// The rows of the scheduler with this name: a table of their own, which can also [`list`](Store::list).
    ///
    /// The name has only ASCII letters, digits, `_`, `.` and `-`. Whoever asks opens the table as it does this one.
    fn scheduler_rows(&self, _name: &str) -> Option<Arc<dyn Store>> {
        None
    }

    /// Reads the index of a scheduler's rows. [`index_entry`] says where a row is in that. It may be stale.
    async fn list(&self, _listing: Listing) -> Result<Listed, StoreError> {
        Err(StoreError::new(StoreErrorKind::Invalid, "this store's rows have no index; give it the method list"))
    }

    /// Whether a worker on this store has heartbeats unless it says otherwise.
    fn heartbeats_by_default(&self) -> bool {
        false
    }

    /// Fails if nothing says which job's keys are meant. Whatever runs or reads keys calls it; a lock does not.
    fn check_scope(&self) -> Result<(), InvalidSetting> {
        Ok(())
    }

    /// The store that an operator means by this open one, if that is another. If it is unclear, the error is `Invalid`.
    async fn find_scope(&self) -> Result<Option<Arc<dyn Store>>, StoreError> {
        Ok(None)
    }

    /// The names of the schedulers that have rows, for the command.
    #[doc(hidden)]
    async fn schedulers(&self) -> Result<Vec<String>, StoreError> {
        Ok(Vec::new())
    }

    /// Only leasekit's DynamoDB store has the calls that KCL's tables need.
    #[doc(hidden)]
    fn as_dynamodb(&self) -> Option<&dyn DirectCalls> {
        None
    }

    /// Only leasekit's PostgreSQL store takes a scheduler's calls in bulk.
    #[doc(hidden)]
    fn as_postgres(&self) -> Option<&dyn BulkCalls> {
        None
    }
}

/// What only a store on PostgreSQL can do.
#[doc(hidden)]
#[async_trait]
pub trait BulkCalls: std::any::Any + Send + Sync {
    /// A worker's calls have a connection of their own.
    async fn bulk(&self, text: String, is_of_worker: bool) -> Result<String, StoreError>;

    /// Yields whenever the server says that keys are due.
    fn nudges(&self) -> BoxStream<'static, ()>;

    /// Yields the notifications about a lock that have this `start`.
    fn news_of_turns(&self, start: String) -> BoxStream<'static, String>;

    /// What makes the statements for a transaction.
    fn statements(&self) -> Result<leasekit_core::stores::postgres::Table, StoreError>;

    /// The functions that the command's programs can call.
    fn sql_functions(&self) -> Option<leasekit_core::stores::postgres::SqlFunctions>;
}

/// Carries out a [`Request::Direct`].
#[doc(hidden)]
#[async_trait]
pub trait DirectCalls: Send + Sync {
    async fn call(&self, direct: RawDynamodbCall) -> Reply;

    /// Carries out any other request, without the SDK's retries of a throttled call.
    async fn call_once(&self, request: Request) -> Reply;

    /// The table's name or ARN.
    fn table(&self) -> &str;
}

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn open(&self) -> Result<(), StoreError> {
        (**self).open().await
    }

    async fn open_existing(&self) -> Result<(), StoreError> {
        (**self).open_existing().await
    }

    async fn scan(&self, after: Option<&str>) -> Result<Page, StoreError> {
        (**self).scan(after).await
    }

    async fn get(&self, key: &str) -> Result<Option<Row>, StoreError> {
        (**self).get(key).await
    }

    async fn write(&self, write: Write) -> Result<Outcome, StoreError> {
        (**self).write(write).await
    }

    fn worker_rows(&self) -> Option<Arc<dyn Store>> {
        (**self).worker_rows()
    }

    fn scheduler_rows(&self, name: &str) -> Option<Arc<dyn Store>> {
        (**self).scheduler_rows(name)
    }

    async fn list(&self, listing: Listing) -> Result<Listed, StoreError> {
        (**self).list(listing).await
    }

    fn heartbeats_by_default(&self) -> bool {
        (**self).heartbeats_by_default()
    }

    fn check_scope(&self) -> Result<(), InvalidSetting> {
        (**self).check_scope()
    }

    async fn find_scope(&self) -> Result<Option<Arc<dyn Store>>, StoreError> {
        (**self).find_scope().await
    }

    async fn schedulers(&self) -> Result<Vec<String>, StoreError> {
        (**self).schedulers().await
    }

    fn as_dynamodb(&self) -> Option<&dyn DirectCalls> {
        (**self).as_dynamodb()
    }

    fn as_postgres(&self) -> Option<&dyn BulkCalls> {
        (**self).as_postgres()
    }
}

/// [`Store::check_scope`], for a caller whose errors are the store's.
pub(crate) fn require_scope(store: &dyn Store) -> Result<(), StoreError> {
    store.check_scope().map_err(|error| StoreError::new(StoreErrorKind::Invalid, error.to_string()))
}

/// For a machine that renews. It must hear of a throttle at once, and paces its own retries.
pub(crate) async fn carry_out_once(store: &dyn Store, request: Request) -> Reply {
    match store.as_dynamodb() {
        Some(dynamodb) if !matches!(request, Request::Direct(_)) => dynamodb.call_once(request).await,
        _ => carry_out(store, request).await,
    }
}

/// Makes the call that a machine asked for. A store that panics has failed, with the outcome unknown.
pub(crate) async fn carry_out(store: &dyn Store, request: Request) -> Reply {
    let call = async {
        match request {
            Request::Scan { after } => store.scan(after.as_deref()).await.map(Reply::Page),
            Request::Get { key } => store.get(&key).await.map(|row| row.map_or(Reply::Missing, Reply::Found)),
            Request::Write(write) => store.write(write).await.map(Reply::Written),
            Request::List(listing) => store.list(listing).await.map(Reply::Listed),
            Request::Direct(direct) => match store.as_dynamodb() {
                Some(dynamodb) => Ok(dynamodb.call(direct).await),
                None => Ok(Reply::Missing),
            },
            Request::Workers(_) => Err(StoreError::new(StoreErrorKind::Invalid, "this store has no worker rows")),
        }
    };
    let panicked = |panic| {
        Err(StoreError::new(StoreErrorKind::Unavailable, format!("the store failed: {}", describe_panic(panic))))
    };
    AssertUnwindSafe(call).catch_unwind().await.unwrap_or_else(panicked).unwrap_or_else(Reply::Failed)
}
