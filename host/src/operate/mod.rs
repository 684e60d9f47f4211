//! Inspects, repairs and steers a fleet through its table, whether leasekit or Java KCL wrote it. It is safe on a running fleet.
//!
//! ```
//! use leasekit::operate::{Target, operate};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), leasekit::BoxError> {
//! # let store = leasekit::memory();
//! # leasekit::share(store.clone()).keys(["a"]).run(|lease| async move { Ok(lease.finish().await?) }).await?;
//! for lease in operate(store.clone()).status().await?.leases {
//!     println!("{:?} is {:?}", lease.key, lease.state);
//! }
//! let rewound = operate(store.clone()).execute().rewind("a", Target::Oldest).await?;
//! assert!(rewound.complete);
//! if let Some(record) = rewound.undo {
//!     operate(store).execute().undo(record).await?;
//! }
//! # Ok(())
//! # }
//! ```
// It may use `stream` and the layers below that.

#[cfg(any(feature = "kinesis", feature = "dynamodb-streams"))]
mod lag;

use std::{fmt, io, ops::ControlFlow, sync::Arc, time::Duration};

#[cfg(feature = "dynamodb-streams")]
pub use lag::add_dynamodb_lag;
#[cfg(feature = "kinesis")]
pub use lag::add_lag;
pub use leasekit_core::operate::{
    Change, ChangeOutcome, Changes, Diagnosis, Error, Finding, FindingKind, LastRun, LeaseState, LeaseStatus,
    LockState, LockStatus, Severity, Status, Target, WorkerChange, WorkerStatus,
};
use leasekit_core::{
    fleet::directory::Holder,
    lease::why::Why,
    operate::{Job, Operator, Report, Settings, Step},
    store::{Rounds, RoundsInput},
};
use tokio_util::sync::CancellationToken;

use crate::{
    base::{
        clock::{Clock, millis, random_seed},
        driver::Driver,
    },
    store::{Store, StoreErrorKind, Tables, rounds::run_with},
};

type Saver = Box<dyn FnMut(&str) -> io::Result<()> + Send>;
type Viewer<'a> = dyn FnMut(Status) -> ControlFlow<()> + Send + 'a;

/// Sets up one operation on `store`. None creates a table, and none writes without [`Operate::execute`].
pub fn operate(store: impl Store) -> Operate {
    Operate {
        store: Arc::new(store),
        settings: Settings::default(),
        cancel: CancellationToken::new(),
        progress: Box::new(|message| tracing::info!(target: "leasekit", "{message}")),
        save: Box::new(|_| Ok(())),
    }
}

/// An operation's setup, from [`operate`].
#[must_use = "nothing happens until an operation is awaited"]
pub struct Operate {
    store: Arc<dyn Store>,
    settings: Settings,
    cancel: CancellationToken,
    progress: Box<dyn FnMut(&str) + Send>,
    save: Saver,
}

impl Operate {
    /// The least time that a row must stand still to expire. By default it is the row's own, or 10 s for KCL's rows.
    pub fn lease_duration(mut self, duration: Duration) -> Operate {
        self.settings.lease_duration_ms = Some(millis(duration));
        self
    }

    /// How often a [watch](Operate::watch) scans: every 0.2 lease durations by default.
    pub fn interval(mut self, interval: Duration) -> Operate {
        self.settings.interval_ms = Some(millis(interval));
        self
    }

    /// The least time that the [doctor](Operate::doctor) watches: one lease duration by default.
    pub fn window(mut self, window: Duration) -> Operate {
        self.settings.window_ms = Some(millis(window));
        self
    }

    /// Makes a checkpoint that stands still for the doctor's whole window an error, and not a note.
    pub fn expect_progress(mut self) -> Operate {
        self.settings.expect_progress = true;
        self
    }

    /// Makes an operation write. Without it, it only says what it would change.
    pub fn execute(mut self) -> Operate {
        self.settings.execute = true;
        self
    }

    /// Makes a rewind leave out the records from before a reshard, instead of reopening the parents.
    pub fn without_parents(mut self) -> Operate {
        self.settings.without_parents = true;
        self
    }

    /// How long one lease may take to be handed over: ten lease durations by default, and at least 30 s.
    pub fn timeout(mut self, timeout: Duration) -> Operate {
        self.settings.timeout_ms = Some(millis(timeout));
        self
    }

    /// Ends early when `token` is cancelled, after taking handoffs back. Dropping the future leaves them to expire.
    pub fn cancel_on(mut self, token: CancellationToken) -> Operate {
        self.cancel = token;
        self
    }

    /// Calls `listener` with what is being waited for. By default that goes to `tracing`.
    pub fn on_progress(mut self, listener: impl FnMut(&str) + Send + 'static) -> Operate {
        self.progress = Box::new(listener);
        self
    }

    /// Calls `append` with more of a rewind's or a removal's undo record before each write, so that the record survives a crash.
    ///
    /// If it fails, the operation is cancelled before that write, and [`Changes::notes`] says why.
    pub fn save_undo(mut self, append: impl FnMut(&str) -> io::Result<()> + Send + 'static) -> Operate {
        self.save = Box::new(append);
        self
    }

    /// Who holds what, once every holder has been seen to renew or to expire. That takes up to a lease duration.
    pub async fn status(self) -> Result<Status, Error> {
        match self.run(Job::Status, &mut |_| ControlFlow::Continue(())).await? {
            Report::Status(status) => Ok(status),
            _ => unreachable!("a status job reports a status"),
        }
    }

    /// Calls `view` after every scan, until it breaks or the operation is cancelled. Later store failures are waited out.
    pub async fn watch(self, mut view: impl FnMut(Status) -> ControlFlow<()> + Send) -> Result<(), Error> {
        self.run(Job::Watch, &mut view).await.map(drop)
    }

    /// What is wrong. It watches for a lease duration, and for up to four if a handoff is under way.
    pub async fn doctor(self) -> Result<Diagnosis, Error> {
        match self.run(Job::Doctor, &mut |_| ControlFlow::Continue(())).await? {
            Report::Diagnosis(diagnosis) => Ok(diagnosis),
            _ => unreachable!("the doctor reports a diagnosis"),
        }
    }

    /// Moves the checkpoint of `key`, and makes its descendants start again. Check [`Changes::complete`].
    pub async fn rewind(self, key: impl Into<String>, to: Target) -> Result<Changes, Error> {
        self.change(Job::Rewind { key: Some(key.into()), to }).await
    }

    /// Moves the checkpoint of every lease.
    pub async fn rewind_all(self, to: Target) -> Result<Changes, Error> {
        self.change(Job::Rewind { key: None, to }).await
    }

    /// Restores the checkpoints in a rewind's [undo record](Changes::undo), where that was the row's last rewind, or
    /// brings a removed row back.
    pub async fn undo(self, record: impl Into<String>) -> Result<Changes, Error> {
        self.change(Job::Undo { record: record.into() }).await
    }

    /// Ends the hold on `key`, or the turn of the lock or election with that name. Anyone can then take it again.
    pub async fn evict(self, key: impl Into<String>) -> Result<Changes, Error> {
        self.change(Job::Evict { key: key.into() }).await
    }

    /// Ends every hold of the worker with this id, or of all workers with this name.
    pub async fn evict_worker(self, worker: impl Into<String>) -> Result<Changes, Error> {
        self.change(Job::EvictWorker { worker: worker.into() }).await
    }

    /// Fences the workers whose heartbeats have stopped, and frees their leases for workers that have none.
    pub async fn rescue(self) -> Result<Changes, Error> {
        self.change(Job::Rescue).await
    }

    /// Makes the worker with this id, or all with this name, hand every lease over and stay up. It waits for that.
    pub async fn drain(self, worker: impl Into<String>) -> Result<Changes, Error> {
        self.change(Job::Drain { worker: worker.into() }).await
    }

    /// Lets a drained worker take its share again.
    pub async fn undrain(self, worker: impl Into<String>) -> Result<Changes, Error> {
        self.change(Job::Undrain { worker: worker.into() }).await
    }

    /// Winds the holder of `key` up. The checkpoint stays, and nobody takes the key until it is resumed.
    pub async fn pause(self, key: impl Into<String>) -> Result<Changes, Error> {
        self.change(Job::Pause { key: key.into() }).await
    }

    /// Lets the work on a paused key go on.
    pub async fn resume(self, key: impl Into<String>) -> Result<Changes, Error> {
        self.change(Job::Resume { key: key.into() }).await
    }

    /// Winds the holder of `key` up, and deletes the row. A note warns if a worker still lists the key.
    pub async fn remove(self, key: impl Into<String>) -> Result<Changes, Error> {
        self.change(Job::Remove { key: key.into() }).await
    }

    /// The same for many keys. Those without a row are left as they are.
    pub async fn remove_many(self, keys: impl IntoIterator<Item = impl Into<String>>) -> Result<Changes, Error> {
        self.change(Job::RemoveMany { keys: keys.into_iter().map(Into::into).collect() }).await
    }

    /// Gives `key` to the worker with the id or name `to`. Balancing then leaves it there.
    pub async fn move_key(self, key: impl Into<String>, to: impl Into<String>) -> Result<Changes, Error> {
        self.change(Job::Move { key: key.into(), to: to.into() }).await
    }

    /// Why `key` has not run, and what to do. It reads no other key but its parents, and watches for up to 1.2 lease durations.
    pub async fn why(self, key: impl Into<String>) -> Result<Why, Error> {
        match self.run(Job::Why { key: key.into() }, &mut |_| ControlFlow::Continue(())).await? {
            Report::Why(why) => Ok(why),
            _ => unreachable!("this job says why"),
        }
    }

    /// Who holds `key`, from two reads. To ask often, use a [`directory`](crate::directory).
    pub async fn holder(self, key: impl Into<String>) -> Result<Option<Holder>, Error> {
        match self.run(Job::Holder { key: key.into() }, &mut |_| ControlFlow::Continue(())).await? {
            Report::Holder(holder) => Ok(holder),
            _ => unreachable!("a lookup reports a holder"),
        }
    }

    /// The same for the bucket of `text`. It refuses a number of buckets that is not the fleet's.
    pub async fn holder_in(
        self,
        buckets: leasekit_core::fleet::directory::Buckets,
        text: impl Into<String>,
    ) -> Result<Option<Holder>, Error> {
        let job = Job::HolderIn { buckets: buckets.count(), text: text.into() };
        match self.run(job, &mut |_| ControlFlow::Continue(())).await? {
            Report::Holder(holder) => Ok(holder),
            _ => unreachable!("a lookup reports a holder"),
        }
    }

    /// Changes the number of buckets of a fleet that is stopped.
    pub async fn rebucket(self, buckets: leasekit_core::fleet::directory::Buckets) -> Result<Changes, Error> {
        self.change(Job::Rebucket { buckets: buckets.count() }).await
    }

    async fn change(self, job: Job) -> Result<Changes, Error> {
        match self.run(job, &mut |_| ControlFlow::Continue(())).await? {
            Report::Changes(changes) => Ok(changes),
            _ => unreachable!("a job that writes reports its changes"),
        }
    }

    async fn run(mut self, job: Job, view: &mut Viewer<'_>) -> Result<Report, Error> {
        let mut tables = Tables { workers: self.store.worker_rows(), leases: self.store };
        self.settings.worker_rows = tables.workers.is_some();
        let mut rounds = Rounds::new(Operator::new(job, self.settings, random_seed())?);
        self.cancel.run_until_cancelled(tables.leases.open_existing()).await.ok_or(Error::Cancelled)??;
        match self.cancel.run_until_cancelled(tables.leases.find_scope()).await.ok_or(Error::Cancelled)? {
            Ok(Some(leases)) => tables = Tables { workers: leases.worker_rows(), leases },
            Ok(None) => {}
            Err(error) if error.kind == StoreErrorKind::Invalid => return Err(Error::Invalid(error.message)),
            Err(error) => return Err(error.into()),
        }
        if let Some(workers) = &tables.workers {
            // Most fleets have no such table. If it matters, the first request for it says what is wrong.
            _ = self.cancel.run_until_cancelled(workers.open_existing()).await;
        }
        let mut driver = Driver::new(Clock::start());
        driver.on_cancel(&self.cancel, RoundsInput::Cancel);
        let mut notes = Vec::new();
        let listen = |step| {
            match step {
                Step::Progress { message } => (self.progress)(&message),
                Step::Frame { status } => return view(status),
                Step::Save { lines } => {
                    if let Err(error) = (self.save)(&lines) {
                        notes.push(format!("The undo record could not be saved, so the change was cancelled: {error}"));
                        return ControlFlow::Break(());
                    }
                }
                _ => {}
            }
            ControlFlow::Continue(())
        };
        let mut report = run_with(&mut rounds, driver, tables, listen).await?;
        if let Report::Changes(changes) = &mut report {
            changes.notes.append(&mut notes);
        }
        Ok(report)
    }
}

impl fmt::Debug for Operate {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Operate").field("settings", &self.settings).finish_non_exhaustive()
    }
}
