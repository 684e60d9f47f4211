//! What a worker tells its application, and the words for it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{
    base::{
        EndReason, Level, WindUpReason,
        text::{Escaped, decimal},
    },
    lease::Problem,
    store::StoreError,
};

/// Something worth knowing. No event needs an answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's fields are described with it")]
pub enum Event {
    /// A handler starts on `key`, with this fencing token.
    Acquired {
        key: String,
        #[serde(with = "decimal")]
        #[cfg_attr(test, ts(type = "string"), schemars(with = "String"))]
        token: u64,
    },
    /// The handler of `key` is asked to return.
    WindingUp { key: String, reason: WindUpReason },
    /// The hold on `key` ended as the handler chose: it returned, or finished the lease.
    Released { key: String, reason: EndReason },
    /// The hold on `key` ended while its handler still ran.
    Lost { key: String, reason: EndReason },
    /// The handler of `key` threw `error`. Unless it was asked to return, this worker leaves the key alone for a while.
    HandlerFailed { key: String, error: String },
    /// `key` waits for these parents to finish.
    Blocked { key: String, parents: Vec<String> },
    /// A row is damaged. It is skipped and left as it is.
    BadRow { problem: Problem },
    /// A store call failed, and will be tried again. Repeats are reported about once per lease duration.
    StoreFailed { error: StoreError },
    /// The same, when the store is out of capacity.
    Throttled { error: StoreError },
    /// The worker was run `late_ms` late, which is more than half a lease duration: its process was paused or busy.
    Stalled { late_ms: u64 },
    /// The worker or its renewals have been late for a lease duration. It holds off taking `untaken` more leases.
    Overloaded { untaken: u64 },
    /// The keys could not be listed. The former list stands.
    ListingFailed { error: String },
    /// A KCL 3 leader assigns the leases from now on or, if it is not `present`, this worker plans again.
    KclLeader { present: bool },
    /// The handler of `key` has failed as many `attempts` as are allowed, so this worker does not run it again.
    GaveUp { key: String, attempts: u64 },
    /// Something is allowed, and is most likely a mistake. `text` says what, and `key` is an example or empty.
    Warning { key: String, text: String },
    /// The worker's heartbeats no longer count, for this `cause`. Every hold ends, and it joins again.
    Lapsed { cause: String },
    /// After a lapse, the worker goes on with the id `worker`.
    Rejoined { worker: String },
    /// The worker hands every lease over from now on or, if this is not `on`, takes its share again.
    Draining { on: bool },
}

impl Event {
    /// How much it matters.
    pub fn level(&self) -> Level {
        match self {
            Event::Acquired { .. } | Event::WindingUp { .. } | Event::Released { .. } | Event::Blocked { .. } => {
                Level::Info
            }
            Event::KclLeader { .. } | Event::Rejoined { .. } | Event::Draining { .. } => Level::Info,
            _ => Level::Warn,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Event::Acquired { key, token } => write!(out, "acquired {key:?} with token {token}"),
            Event::WindingUp { key, reason } => write!(out, "winding up {key:?}: {reason}"),
            Event::Released { key, reason } => write!(out, "released {key:?}: {reason}"),
            Event::Lost { key, reason } => write!(out, "lost {key:?}: {reason}"),
            Event::HandlerFailed { key, error } => write!(out, "the handler of {key:?} failed: {}", Escaped(error)),
            Event::Blocked { key, parents } => write!(out, "{key:?} waits for {parents:?} to finish"),
            Event::BadRow { problem } => problem.fmt(out),
            Event::StoreFailed { error } => write!(out, "will try the store again: {}", Escaped(error)),
            Event::Throttled { error } => write!(out, "throttled, and will try again: {}", Escaped(error)),
            Event::Stalled { late_ms } => {
                write!(out, "stalled for {late_ms} ms: look for a blocked thread, a pause or too little CPU")
            }
            Event::Overloaded { untaken: 0 } => {
                out.write_str("this process is too busy to keep up, so its work waits: add workers or CPU")
            }
            Event::Overloaded { untaken } => {
                write!(out, "renewals are late, so {untaken} leases wait: add workers, CPU or store capacity")
            }
            Event::ListingFailed { error } => write!(out, "the keys could not be listed: {}", Escaped(error)),
            Event::GaveUp { key, attempts } => write!(out, "gave up {key:?} after attempt {attempts}"),
            Event::Lapsed { cause } => write!(out, "every hold ends, and this worker will join again: {cause}"),
            Event::Rejoined { worker } => write!(out, "joined again as {worker:?}"),
            Event::Draining { on: true } => out.write_str("draining: this worker hands every lease over, and stays up"),
            Event::Draining { on: false } => out.write_str("no longer draining: this worker takes its share again"),
            Event::Warning { text, .. } => out.write_str(text),
            Event::KclLeader { present: true } => {
                out.write_str("a KCL 3 leader assigns the leases, so this worker follows it")
            }
            Event::KclLeader { present: false } => out.write_str("no KCL 3 leader is left, so this worker plans again"),
        }
    }
}
