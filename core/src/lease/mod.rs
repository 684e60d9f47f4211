//! A row of the lease table, decoded, and every write to one. It may use `store` and `base`.

#[expect(missing_docs, reason = "most names say it all")]
pub mod attribute;
pub(crate) mod back_off;
pub(crate) mod compact;
pub(crate) mod decode;
pub(crate) mod lock;
pub(crate) mod marked;
pub(crate) mod page;
pub(crate) mod placement;
pub(crate) mod position;
mod readers;
pub(crate) mod sighting;
pub mod why;
pub(crate) mod writes;

use std::fmt;

pub use decode::decode;
pub use position::{InvalidPosition, Position};
use serde::{Deserialize, Serialize};

use crate::Millis;

/// A counter above this was set from the wall clock, in September 2001 or later.
pub(crate) const LEAST_DATED_COUNTER: u64 = 1_000_000_000_000;

/// One row of the lease table: KCL's attributes, and the few that leasekit adds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Lease {
    /// The unit of work.
    pub key: String,
    /// The heartbeat, and the version that conditional writes expect.
    pub counter: u64,
    /// The holder or, during a handoff, the worker that comes next.
    pub owner: Option<String>,
    /// During a handoff, the worker that still holds the lease.
    pub checkpoint_owner: Option<String>,
    /// How often the lease changed hands since its last checkpoint.
    pub owner_switches: u64,
    /// A shard's checkpoint. Other work stays at `TRIM_HORIZON` until it is finished.
    pub position: Position,
    /// A shard's prepared checkpoint.
    pub pending_position: Option<Position>,
    /// Whether checkpoints are Kinesis positions, not opaque cursors.
    pub is_shard: bool,
    /// The checkpoint of work that is not a shard.
    pub cursor: Option<String>,
    /// The prepared checkpoint of work that is not a shard.
    pub pending_cursor: Option<String>,
    /// The application's bytes beside the prepared checkpoint.
    pub pending_state: Option<Vec<u8>>,
    /// What must finish first. With several streams these are bare shard ids.
    pub parents: Vec<String>,
    /// The shards that follow this one.
    pub children: Vec<String>,
    /// The hash keys that the shard covers.
    pub hash_range: Option<HashRange>,
    /// The stream identifier, in a table with several streams.
    pub stream: Option<String>,
    /// The bare shard id, in a table with several streams.
    pub shard_id: Option<String>,
    /// The smoothed throughput that KCL 3 recorded, in KiB a second.
    pub throughput_kbps: Option<f64>,
    /// The lease duration of the last leasekit worker that claimed the row.
    pub duration_ms: Option<Millis>,
    /// Whether leasekit made the write that set the current counter.
    pub written_by_leasekit: bool,
    /// Whether the holder is stopping and wants its peers to ask for the lease.
    pub leaving: bool,
    /// What has gone wrong since work on it last succeeded.
    pub failures: Failures,
    /// The worker that an operator has moved it to.
    pub moved_to: Option<String>,
    pub(crate) placement: placement::Placement,
    pub(crate) began_by: Option<Millis>,
    /// The last that a failure began, which may be over.
    pub(crate) back_off: Option<back_off::BackOff>,
    pub(crate) times: Times,
}

/// What a row says of the past, by its writers' wall clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Times {
    pub held_at: Option<Millis>,
    pub progress_at: Option<Millis>,
    pub succeeded_at: Option<Millis>,
}

/// The failures of a key's work in a row, under any holder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Failures {
    /// How many.
    pub count: u64,
    /// The last one's type and code, or the start of its text, with its time and its worker.
    pub error: String,
    /// How long its hold had lasted.
    pub after_ms: Millis,
}

impl Lease {
    /// The worker that runs the lease now, if it is alive.
    pub fn holder(&self) -> Option<&str> {
        self.checkpoint_owner.as_deref().or(self.owner.as_deref())
    }

    /// Whether its holder's heartbeats keep it, so that it is hardly ever renewed.
    pub(crate) fn is_long(&self) -> bool {
        sighting::Sighting::from(self).is_long()
    }

    /// Whether the work is done for good.
    pub fn is_finished(&self) -> bool {
        self.position.is_end()
    }

    /// What it counts for in balancing.
    pub fn weight(&self) -> u32 {
        self.placement.weights.effective()
    }

    /// Whether a failure has left a back-off on the row, and nobody has taken it since.
    pub(crate) fn has_back_off(&self) -> bool {
        sighting::Sighting::from(self).back_off.is_some()
    }

    /// Whether an operator has paused it.
    pub fn is_paused(&self) -> bool {
        self.placement.is_paused
    }

    /// Where work resumes: the cursor, or a shard's position as text.
    pub fn checkpoint(&self) -> Option<String> {
        if self.is_shard { Some(self.position.to_string()) } else { self.cursor.clone() }
    }

    /// The checkpoint that was prepared and not committed, in the form of [`Lease::checkpoint`].
    pub fn pending_checkpoint(&self) -> Option<String> {
        if self.is_shard {
            self.pending_position.as_ref().map(Position::to_string)
        } else {
            self.pending_cursor.clone()
        }
    }

    /// A time by which a shard had surely begun. A counter from the wall clock is never below its row's birth.
    pub(crate) fn began_by(&self) -> Option<Millis> {
        self.began_by.or(Some(self.counter).filter(|counter| *counter >= LEAST_DATED_COUNTER))
    }

    /// What a claim must put on the row, because it has replaced the `former_counter` that dated a reshard.
    pub(crate) fn unrecorded_beginning(&self, former_counter: u64) -> Option<Millis> {
        let lacks_it = self.is_shard && !self.parents.is_empty() && self.began_by.is_none();
        lacks_it.then_some(if former_counter >= LEAST_DATED_COUNTER { former_counter } else { self.counter })
    }

    /// The keys of the parents' rows.
    pub fn parent_keys(&self) -> Vec<String> {
        self.parents.iter().map(|parent| sibling_key(self.stream.as_deref(), parent)).collect()
    }
}

/// The key of another shard of the same stream.
pub(crate) fn sibling_key(stream: Option<&str>, shard_id: &str) -> String {
    match stream {
        Some(stream) => format!("{stream}:{shard_id}"),
        None => shard_id.to_owned(),
    }
}

/// The hash keys of a shard, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HashRange {
    /// The first hash key.
    pub start: u128,
    /// The last hash key.
    pub end: u128,
}

/// Why a row cannot be used. Such a row is skipped and never written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Problem {
    /// The row's key, or empty if even that is unreadable.
    pub key: String,
    /// The attribute at fault.
    pub attribute: String,
    /// What is wrong, naming the attribute.
    pub message: String,
}

impl Problem {
    pub(crate) fn new(key: &str, attribute: &str, fault: impl fmt::Display) -> Problem {
        Problem { key: key.to_owned(), attribute: attribute.to_owned(), message: format!("{attribute} {fault}") }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "row {:?} is skipped until it is mended or deleted: {}", self.key, self.message)
    }
}

impl std::error::Error for Problem {}
