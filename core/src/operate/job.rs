//! What goes into an operator and what comes out.

use serde::{Deserialize, Serialize};

use super::{Diagnosis, Status};
use crate::{
    Millis,
    base::limits::{MAX_CURSOR_BYTES, MAX_DURATION_MS, MIN_DURATION_MS},
    fleet::directory::Holder,
    lease::{Lease, why::Why},
    store::{Request, StoreError},
};

/// What to do. None writes without [`Settings::execute`].
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum Job {
    /// Scans until every holder has either renewed or expired.
    Status,
    /// Gives a [`Step::Frame`] after every scan, until it is cancelled.
    Watch,
    /// Scans until whatever looks wrong has either passed or lasted.
    Doctor,
    /// Moves the checkpoint of `key`, or of every lease, `to` a target.
    Rewind { key: Option<String>, to: Target },
    /// Restores the checkpoints in the `record` that a rewind or a removal saved.
    Undo { record: String },
    /// Ends the hold on `key`.
    Evict { key: String },
    /// Ends every hold of the `worker` with this id, or of all workers with this name.
    EvictWorker { worker: String },
    /// Fences the workers whose heartbeats have stopped, and frees their long rows.
    Rescue,
    /// Reads who holds `key`, without a scan.
    Holder { key: String },
    /// Says why `key` has not run, without a scan.
    Why { key: String },
    /// The same as a holder for the bucket of `text`. It refuses a number of `buckets` that is not the fleet's.
    HolderIn { buckets: u64, text: String },
    /// Changes the number of `buckets` of a fleet that is stopped.
    Rebucket { buckets: u64 },
    /// Makes the `worker` with this id, or all with this name, hand every lease over and stay up.
    Drain { worker: String },
    /// Ends a drain of the `worker`.
    Undrain { worker: String },
    /// Stops the work on `key` until it is resumed.
    Pause { key: String },
    /// Lets the work on `key` go on.
    Resume { key: String },
    /// Stops the holder of `key`, and deletes the row.
    Remove { key: String },
    /// The same for many `keys`. One without a row is left as it is.
    RemoveMany { keys: Vec<String> },
    /// Gives `key` `to` the worker with this id or name.
    Move { key: String, to: String },
}

/// Where a rewind goes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Target {
    /// A shard's oldest record. Other work starts again without a cursor.
    Oldest,
    /// A shard's records from now on.
    Latest,
    /// A shard's records from this time on, in milliseconds from the Unix epoch.
    Time(Millis),
    /// A cursor or, on a shard, a position. Work resumes after it.
    Checkpoint(String),
}

/// How to do a job. `None` means the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The least time that a row must stand still to expire. By default it is the row's own, or 10 s for KCL's rows.
    pub lease_duration_ms: Option<Millis>,
    /// How often a watch scans; every 0.2 lease durations by default.
    pub interval_ms: Option<Millis>,
    /// The least time that the doctor watches; one lease duration by default.
    pub window_ms: Option<Millis>,
    /// Whether a checkpoint that stands still for the whole window is an error. On quiet work it is not.
    pub expect_progress: bool,
    /// Whether to write. Otherwise a job only says what it would change.
    pub execute: bool,
    /// Whether a rewind leaves out the records from before a reshard, instead of reopening the parents.
    pub without_parents: bool,
    /// How long one lease may take to be handed over; ten lease durations by default, and at least 30 s.
    pub timeout_ms: Option<Millis>,
    /// Whether the host can carry out requests for the worker rows.
    pub worker_rows: bool,
}

impl Settings {
    pub(super) fn check(&self, job: &Job) -> Result<(), Error> {
        for (name, value, least) in [
            ("lease duration", self.lease_duration_ms, MIN_DURATION_MS),
            ("interval", self.interval_ms, 10),
            ("window", self.window_ms, 0),
            ("timeout", self.timeout_ms, 1),
        ] {
            if let Some(value) = value.filter(|value| !(least..=MAX_DURATION_MS).contains(value)) {
                return Err(Error::Invalid(format!("the {name} is {value} ms; choose {least} ms to a day")));
            }
        }
        match job {
            Job::Rewind { to: Target::Checkpoint(text), .. } if text.len() > MAX_CURSOR_BYTES => {
                Err(Error::Invalid(format!("the cursor has {} bytes; keep it to {MAX_CURSOR_BYTES}", text.len())))
            }
            Job::Undo { record } => super::undo::read(record).map(drop),
            _ => Ok(()),
        }
    }
}

/// What the host does next.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum Step {
    /// Let this much time pass.
    Wait { duration_ms: Millis },
    /// Make these calls at once, and give each up after `timeout_ms`.
    Send { requests: Vec<Request>, timeout_ms: Millis },
    /// Tell the person who waits. Text from the table is escaped.
    Progress { message: String },
    /// Append these lines to the undo record, durably. If that fails, cancel the job before you go on.
    Save { lines: String },
    /// Show the table as it is now.
    Frame { status: Status },
    /// The job is over.
    Done { report: Report },
}

/// What a job found or did.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Report {
    /// Of a status or a watch.
    Status(Status),
    /// Of the doctor.
    Diagnosis(Diagnosis),
    /// Of a job that can write.
    Changes(Changes),
    /// Of [`Job::Why`].
    Why(Why),
    /// Of a lookup. `None` if nobody holds the key.
    Holder(Option<Holder>),
}

/// What a job that can write did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Changes {
    /// False for a preview.
    pub executed: bool,
    /// Whether no change has failed.
    pub complete: bool,
    /// One for each lease, in the order of the work.
    pub changes: Vec<Change>,
    /// One for each worker that is given an order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub workers: Vec<WorkerChange>,
    /// What else the operator should know.
    pub notes: Vec<String>,
    /// The undo record, if a rewind or a removal came as far as changing something.
    pub undo: Option<String>,
}

/// What happens to one lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Change {
    /// The lease.
    pub key: String,
    /// Its holder when the job began.
    pub holder: Option<String>,
    /// The checkpoint before.
    pub from: Option<String>,
    /// The checkpoint after.
    pub to: Option<String>,
    /// Whether the lease was finished, and is to run again.
    pub reopens: bool,
    /// How it went.
    pub outcome: ChangeOutcome,
    /// Why it failed or was left alone, or that it was taken by force.
    pub message: Option<String>,
}

impl Change {
    /// One that is planned, and leaves the checkpoint as it is.
    pub(super) fn of(lease: &Lease) -> Change {
        Change {
            key: lease.key.clone(),
            holder: lease.holder().map(Into::into),
            from: lease.checkpoint(),
            to: lease.checkpoint(),
            reopens: false,
            outcome: ChangeOutcome::Planned,
            message: None,
        }
    }

    pub(super) fn fail(&mut self, why: impl ToString) {
        (self.outcome, self.message) = (ChangeOutcome::Failed, Some(why.to_string()));
    }
}

/// What happens to one worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WorkerChange {
    /// As it appears in the table.
    pub id: String,
    /// How it went. It has changed once the worker has confirmed the order.
    pub outcome: ChangeOutcome,
    /// Why it failed or was left alone.
    pub message: Option<String>,
}

/// How a [`Change`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ChangeOutcome {
    /// This is a preview.
    Planned,
    /// It is in the table.
    Changed,
    /// There was nothing to do.
    Unchanged,
    /// It was not made, or not confirmed. Running the job again is safe.
    Failed,
}

/// Why a job ended without a report. It has written nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "OperatorError"),
    schemars(rename = "OperatorError")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Error {
    /// A setting or the undo record is wrong.
    #[error("{0}")]
    Invalid(String),
    /// The table does not allow what was asked.
    #[error("{0}")]
    Refused(String),
    /// The table cannot be read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// It was cancelled.
    #[error("the job was cancelled")]
    Cancelled,
}
