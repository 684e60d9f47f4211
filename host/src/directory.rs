//! Finding a key's holder in a process that holds none. It may use `store` and `base`.

use std::{
    fmt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use leasekit_core::{
    base::Machine,
    fleet::directory::{self as core, Buckets, Holder, Report},
    store::{Reply, Request, Rounds, RoundsAction, RoundsInput},
};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    base::{clock::Clock, driver::Driver, panics::locked},
    store::{Store, StoreError, StoreErrorKind, Tables, carry_out, require_scope},
};

/// Reads who holds what on `store`, and follows the changes in a task until the last clone of the result is dropped.
///
/// It waits for a table that is missing or out of reach, and says so to `tracing`. It never writes or creates anything.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasekit::BoxError> {
/// let directory = leasekit::directory(leasekit::memory()).await?;
/// match directory.holder_of("tenant-a").and_then(|found| found.address) {
///     Some(address) => println!("forward to {address}"),
///     None => println!("try again in a moment"),
/// }
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// If the store refuses the first scan, as for a missing permission.
pub async fn directory(store: impl Store) -> Result<Directory, StoreError> {
    require_scope(&store)?;
    let closed = CancellationToken::new();
    let rounds = Arc::new(Mutex::new(Rounds::new(core::Directory::default())));
    let directory = Directory { rounds: rounds.clone(), _open: Arc::new(closed.clone().drop_guard()) };
    let (ready, is_ready) = oneshot::channel();
    let tables = Tables { workers: store.worker_rows(), leases: Arc::new(store) };
    tokio::spawn(closed.run_until_cancelled_owned(follow(rounds, tables, ready)));
    let stopped = |_| Err(StoreError::new(StoreErrorKind::Unavailable, "the runtime is shutting down"));
    is_ready.await.unwrap_or_else(stopped).map(|()| directory)
}

/// A cached copy of who holds what, from [`directory`]. Clones share it.
#[derive(Clone)]
pub struct Directory {
    rounds: Shared,
    _open: Arc<DropGuard>,
}

type Shared = Arc<Mutex<Rounds<core::Directory>>>;

impl Directory {
    /// Who holds `key`, as last seen. It makes no request. It is a hint, so the receiver must check its own hold.
    pub fn holder_of(&self, key: &str) -> Option<Holder> {
        locked(&self.rounds).procedure.holder_of(key)
    }

    /// The same for the bucket of `text`.
    ///
    /// # Errors
    ///
    /// If the fleet has another number of buckets.
    pub fn holder_in(&self, buckets: Buckets, text: &str) -> Result<Option<Holder>, StoreError> {
        locked(&self.rounds).procedure.holder_in(buckets, text)
    }
}

async fn follow(rounds: Shared, tables: Tables, ready: oneshot::Sender<Result<(), StoreError>>) {
    let (mut ready, are_open) = (Some(ready), [(); 2].map(|()| Arc::new(AtomicBool::new(false))));
    let mut settle = |result| ready.take().map(|ready| ready.send(result));
    let act = |action, driver: &mut Driver<RoundsInput>| {
        match action {
            RoundsAction::Send { id, request } => {
                let is_open = are_open[usize::from(matches!(request, Request::Workers(_)))].clone();
                let (table, request) = tables.route(request);
                driver.spawn(
                    id,
                    async move { RoundsInput::Replied { id, reply: ask(&*table, &is_open, request).await } },
                );
            }
            RoundsAction::Cancel { id } => driver.cancel(id),
            RoundsAction::Report { report } => {
                match report {
                    Report::Ready => _ = settle(Ok(())),
                    Report::Warning(message) => tracing::warn!(target: "leasekit", "{message}"),
                }
                driver.inbox().send(RoundsInput::Resume);
            }
            RoundsAction::Failed { error } => _ = settle(Err(error)),
            RoundsAction::Done { output: () } => {}
        }
        None::<()>
    };
    Driver::new(Clock::start()).run(|now, input| Ok(locked(&rounds).step(now, input)), act).await;
}

/// Opens the table first, and again after a failure: it may not exist yet, or may have been replaced.
async fn ask(table: &dyn Store, is_open: &AtomicBool, request: Request) -> Reply {
    if !is_open.load(Relaxed)
        && let Err(error) = table.open_existing().await
    {
        return Reply::Failed(error);
    }
    let reply = carry_out(table, request).await;
    is_open.store(!matches!(&reply, Reply::Failed(error) if !error.is_transient()), Relaxed);
    reply
}

impl fmt::Debug for Directory {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Directory").finish_non_exhaustive()
    }
}
