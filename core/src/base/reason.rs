//! Why a hold winds up or ends.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a handler is asked to return.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum WindUpReason {
    /// Another worker has asked for the lease.
    Handoff,
    /// This worker is stopping.
    Stopping,
    /// The key is no longer listed, or a scheduler's key is being removed.
    Removed,
    /// This worker is draining, or its max leases was lowered, and no peer has asked for the lease.
    Shed,
    /// A scheduler's run has lasted for its timeout, or a handler has made no progress for its own. This counts as its failure.
    TimedOut,
    /// A scheduler's key is being paused or rewound.
    Paused,
}

/// Why a hold is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum EndReason {
    /// The handler returned.
    Released,
    /// The handler finished the lease.
    Finished,
    /// No renewal was confirmed in time.
    Expired,
    /// Someone else wrote the row.
    Taken,
    /// The row was deleted.
    Deleted,
    /// The row can no longer be read.
    Damaged,
    /// The handler did not return within the wind-up timeout.
    WindUpTimeout,
    /// The engine that runs the core failed, so the host ended every hold.
    EngineFailed,
    /// A transaction with a checkpoint did not commit, or was lost, and the handler went on. This counts as its failure.
    OutOfStep,
    /// A transaction repeated a checkpoint that had committed, so its effects might have happened twice.
    Repeated,
}

impl EndReason {
    /// Says that the hold on `key` is over, and why.
    #[doc(hidden)]
    pub fn describe(self, key: &str) -> String {
        format!("the hold on {key:?} is over: {self}")
    }
}

impl fmt::Display for WindUpReason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            WindUpReason::Handoff => "another worker asked for the lease",
            WindUpReason::Stopping => "this worker is stopping",
            WindUpReason::Removed => "the key is no longer listed, or is being removed",
            WindUpReason::Shed => "this worker is draining, or is above its max leases",
            WindUpReason::TimedOut => "it has timed out",
            WindUpReason::Paused => "the key is being paused or rewound",
        })
    }
}

impl fmt::Display for EndReason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            EndReason::Released => "its handler returned",
            EndReason::Finished => "the lease is finished",
            EndReason::Expired => "no renewal was confirmed in time (a slow store, a pause or a clock jump)",
            EndReason::Taken => "someone else took the row",
            EndReason::Deleted => "the row was deleted",
            EndReason::Damaged => "the row is damaged",
            EndReason::WindUpTimeout => "its handler did not return within the wind-up timeout",
            EndReason::EngineFailed => "the WASM engine failed",
            EndReason::OutOfStep => {
                "a transaction with its checkpoint did not commit (look for a caught error or a missing commit), so \
                 work starts again from what is stored"
            }
            EndReason::Repeated => {
                "a transaction repeated a checkpoint that had committed, so work starts again from what is stored; \
                 unless it was a retry, give each transaction a cursor of its own, or none"
            }
        })
    }
}

/// Why progress was not acknowledged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct SaveError {
    /// Why the hold is over. `None` means that the progress itself was refused, and the hold goes on.
    pub lost: Option<EndReason>,
    /// The cause in words.
    pub message: String,
}
