//! Inspecting, repairing and steering a fleet through its table. It may use `stream` and the layers below that.
//!
//! An [`Operator`] does one [`Job`], as a [`Procedure`].

mod apply;
mod buckets;
mod channel;
mod doctor;
mod drain;
mod evict;
mod holder;
mod imbalance;
mod job;
mod lineage;
mod locks;
mod remove;
mod rewind;
mod status;
mod steer;
mod table;
mod task;
mod undo;
mod watch;
mod why;
mod workers;

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, Waker},
};

use channel::HostChannel;
pub use doctor::{Diagnosis, Finding, FindingKind, Severity};
pub use job::{Change, ChangeOutcome, Changes, Error, Job, Report, Settings, Step, Target, WorkerChange};
pub use locks::{LastRun, LockState, LockStatus};
pub use status::{LeaseState, LeaseStatus, Status, WorkerStatus};
use watch::TableWatch;

use crate::{
    Now,
    base::hash::mix,
    lease::marked::OPERATOR,
    store::{Procedure, Reply, Round},
};

type Work = Pin<Box<dyn Future<Output = Result<Report, Error>> + Send>>;

/// One job on one table.
///
/// A job is a long sequence of waits and requests, so it is written as `async` functions. No runtime is involved:
/// each `await` returns a step from [`Operator::advance`].
pub struct Operator {
    host: HostChannel,
    work: Option<Work>,
}

impl Operator {
    /// Checks the settings and starts nothing. `seed` must be random, and new every time.
    pub fn new(job: Job, settings: Settings, seed: u64) -> Result<Operator, Error> {
        settings.check(&job)?;
        let host = HostChannel::default();
        let watch = TableWatch::new(host.clone(), format!("{OPERATOR}#{:012x}", mix(seed) >> 16), settings);
        Ok(Operator { host, work: Some(Box::pin(work(job, watch))) })
    }

    /// Takes the time and, after a [`Step::Send`], its replies in order. `None` is a request that timed out.
    pub fn advance(&mut self, now: Now, replies: Vec<Option<Reply>>) -> Result<Step, Error> {
        let work = self.work.as_mut().ok_or_else(|| Error::Invalid("the job is over; start another".into()))?;
        self.host.resume(now, replies);
        match work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Pending => Ok(self.host.take_step()),
            Poll::Ready(report) => {
                self.work = None;
                report.map(|report| Step::Done { report })
            }
        }
    }
}

impl Procedure for Operator {
    /// A [`Step::Progress`], [`Step::Save`] or [`Step::Frame`].
    type Report = Step;
    type Output = Report;
    type Error = Error;

    fn next(&mut self, now: Now, replies: Vec<Option<Reply>>) -> Result<Round<Step, Report>, Error> {
        Ok(match self.advance(now, replies)? {
            Step::Wait { duration_ms } => Round::Send { delay_ms: duration_ms, timeout_ms: 0, requests: Vec::new() },
            Step::Send { requests, timeout_ms } => Round::Send { delay_ms: 0, timeout_ms, requests },
            Step::Done { report } => Round::Done(report),
            report => Round::Report(report),
        })
    }

    /// Handoffs are taken back first.
    fn cancel(&mut self) {
        self.host.cancel();
    }
}

async fn work(job: Job, mut watch: TableWatch) -> Result<Report, Error> {
    if !matches!(job, Job::Holder { .. } | Job::HolderIn { .. } | Job::Why { .. }) {
        watch.scan().await?;
    }
    Ok(match job {
        Job::Status => Report::Status(watch.status().await?),
        Job::Watch => Report::Status(watch.watch().await?),
        Job::Doctor => Report::Diagnosis(watch.diagnose().await?),
        Job::Rewind { key, to } => Report::Changes(watch.rewind(key.as_deref(), to).await?),
        Job::Undo { record } => Report::Changes(watch.undo(&record).await?),
        Job::Evict { key } => Report::Changes(watch.evict(&key).await?),
        Job::EvictWorker { worker } => Report::Changes(watch.evict_worker(&worker).await?),
        Job::Rescue => Report::Changes(watch.rescue().await?),
        Job::Holder { key } => Report::Holder(watch.holder(&key).await?),
        Job::HolderIn { buckets, text } => Report::Holder(watch.holder_in(buckets, &text).await?),
        Job::Why { key } => Report::Why(watch.why(&key).await?),
        Job::Rebucket { buckets } => Report::Changes(watch.rebucket(buckets).await?),
        Job::Drain { worker } => Report::Changes(watch.drain(&worker, true).await?),
        Job::Undrain { worker } => Report::Changes(watch.drain(&worker, false).await?),
        Job::Pause { key } => Report::Changes(watch.pause(&key).await?),
        Job::Resume { key } => Report::Changes(watch.resume(&key).await?),
        Job::Remove { key } => Report::Changes(watch.remove(&key).await?),
        Job::RemoveMany { keys } => Report::Changes(watch.remove_many(keys).await?),
        Job::Move { key, to } => Report::Changes(watch.move_key(&key, &to).await?),
    })
}

impl fmt::Debug for Operator {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Operator").finish_non_exhaustive()
    }
}
