//! The answer to "why has this key not run?", for a shared key or a scheduler's.

use serde::Serialize;

use crate::Millis;

/// What a key is doing, or what keeps it from running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "WhyReason"), schemars(rename = "WhyReason"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Reason {
    /// It has no row.
    #[default]
    Missing,
    /// Its row cannot be read.
    Damaged,
    /// Its work is done for good.
    Finished,
    /// An operator has paused it.
    Paused,
    /// It waits for its parents.
    Blocked,
    /// A live worker holds it.
    Running,
    /// Its holder has been asked to hand it over.
    Handoff,
    /// Its holder is dead.
    Expired,
    /// It has failed, and backs off.
    Retrying,
    /// It has failed, and no worker tries it any more.
    GivenUp,
    /// Its handler has just returned.
    Resting,
    /// No worker is alive.
    NoWorker,
    /// Every worker is draining or stopping.
    Draining,
    /// Every worker has a limit of leases, and none has taken it.
    Capped,
    /// A worker with room has not taken it.
    Unlisted,
    /// Nobody has taken it, and without heartbeats nothing says why.
    Untaken,
    /// A scheduler's key that has no wake and no timer.
    Asleep,
    /// A scheduler's key whose time has not come.
    Scheduled,
    /// A scheduler's key that waits for a worker.
    Due,
}

/// One key at one moment. Times are in milliseconds from the Unix epoch, by the clock of whoever wrote them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Why {
    /// The key.
    pub key: String,
    /// What it is doing, or what keeps it from running.
    pub reason: Reason,
    /// That, and what to do, in one sentence.
    pub advice: &'static str,
    /// Whether a worker lists it, or the scheduler has it. `None` if nothing shows that.
    pub listed: Option<bool>,
    /// The worker that its row names.
    pub holder: Option<String>,
    /// When that worker claimed it.
    pub held_since_ms: Option<Millis>,
    /// When it was last checkpointed.
    pub progress_at_ms: Option<Millis>,
    /// When its handler last returned without an error.
    pub succeeded_at_ms: Option<Millis>,
    /// When a scheduler's key is next due, or since when it has been.
    pub next_at_ms: Option<Millis>,
    /// How often in a row its work has failed.
    pub failures: u64,
    /// The last failure's type and code, or the start of its text, with its time and its worker.
    pub last_error: Option<String>,
    /// When its back-off ends.
    pub retry_at_ms: Option<Millis>,
    /// The parents that are not finished.
    pub waits_for: Vec<String>,
    /// Its cursor, or a shard's position.
    pub checkpoint: Option<String>,
    /// When this was found.
    pub time_ms: Millis,
}
