//! How a worker is, for health checks and metrics.

use serde::{Deserialize, Serialize};

use crate::{Millis, base::time::Timing};

/// How a worker is at one moment. The default is that of a worker that is not running.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Snapshot {
    /// Its id, as it appears in the table.
    pub worker: Option<String>,
    /// Whether it is working, draining or leaving. A worker that holds nothing can be healthy.
    pub healthy: bool,
    /// Whether it has listed its keys and read the table, and its store answers.
    pub ready: bool,
    /// False only if a restart would help: it has ended, or it or one of its handlers is stuck.
    pub live: bool,
    /// What it is doing.
    pub state: WorkerState,
    /// Its valid holds.
    pub held: u32,
    /// The sum of their stored weights.
    pub load: u64,
    /// The leases that could run and have no holder. This and the next three are as the worker last saw them.
    pub unowned: u32,
    /// The leases whose holder has stopped renewing.
    pub expired: u32,
    /// The leases that wait for a parent.
    pub blocked: u32,
    /// The workers that have leases, and this one.
    pub workers: u32,
    /// How many leases of an even share its max leases keeps it from taking.
    pub spillover: u32,
    /// How long ago its last complete scan ended.
    pub scan_age_ms: Option<Millis>,
    /// How far the slowest of its Kinesis shards is behind, or how late a scheduler's latest run began.
    pub lag_ms: Option<Millis>,
    /// The keys of the whole fleet whose last try has failed, as the worker last saw them.
    pub failing: u32,
    /// How long a scheduler's oldest due key had waited when the worker last looked.
    pub oldest_due_ms: Option<Millis>,
    /// What it has done since it started.
    pub counts: Counts,
}

/// What a worker is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum WorkerState {
    /// It has not read the table, or listed its keys, yet.
    Starting,
    /// It takes part in the fleet.
    Working,
    /// It is handing its leases over.
    Leaving,
    /// It is doing the same or has done so, and stays up.
    Draining,
    /// The store has not answered for a lease duration, or has failed every write for half of one.
    CutOff,
    /// Its host is late in running it, by more than half a lease duration.
    Stalled,
    /// Its work has failed three times since any of it made progress, a lease duration ago or more. Or none of its
    /// shards could be read for three lease durations.
    Failing,
    /// It is not running.
    #[default]
    #[serde(other)]
    Stopped,
}

/// A worker's totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Counts {
    /// Holds that started.
    pub acquired: u64,
    /// Holds that ended while their handler still ran.
    pub lost: u64,
    /// Times that it was stalled.
    pub stalls: u64,
    /// Times that it went through its keys to plan. With heartbeats, that stands still while the fleet is at rest.
    pub plans: u64,
    /// Its requests to the store that were answered or timed out.
    pub requests: Requests,
    /// Those that the store throttled.
    pub throttled: u64,
    /// Those that failed otherwise.
    pub failed: u64,
    /// Confirmed renewals and checkpoints, from request to reply.
    pub renewals: Durations,
    /// Leases that it asked another worker for, from the request to the claim.
    pub handoffs: Durations,
    /// Its work that failed.
    pub failures: FailureCounts,
    /// How its handlers' runs have ended.
    pub runs: RunCounts,
    /// How long they took.
    pub run_durations: Histogram,
    /// How long after they were due a scheduler's runs began.
    pub run_lateness: Histogram,
}

/// Failures by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct FailureCounts {
    /// Handlers of keys.
    pub handler: u64,
    /// Listings of keys.
    pub listing: u64,
    /// Batches of records.
    pub batch: u64,
    /// Reads of a shard.
    pub read: u64,
}

/// Requests by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Requests {
    /// Pages of scans.
    pub scan: u64,
    /// Reads of one row.
    pub get: u64,
    /// New rows that it left to others.
    pub create: u64,
    /// Claims.
    pub claim: u64,
    /// Renewals and checkpoints.
    pub renew: u64,
    /// Requests for a handoff, and their withdrawals.
    pub handoff: u64,
    /// Yields and releases.
    pub release: u64,
    /// Pages of scans of the worker rows.
    pub watch: u64,
    /// Heartbeats, and every other request for one worker row.
    pub heartbeat: u64,
}

/// How often something happened, and how long it took in all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Durations {
    /// How often.
    pub count: u64,
    /// How long.
    pub total_ms: Millis,
}

impl Durations {
    pub(crate) fn add(&mut self, duration: Millis) {
        self.count += 1;
        self.total_ms += duration;
    }
}

/// How runs of handlers have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct RunCounts {
    /// The handler returned.
    pub completed: u64,
    /// It failed, or timed out.
    pub failed: u64,
    /// It was wound up, or lost its hold.
    pub interrupted: u64,
}

/// How some durations are spread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Histogram {
    /// How many were within 10 ms, 100 ms, 1 s, 10 s, a minute, ten minutes and an hour, and how many there are.
    #[cfg_attr(test, ts(type = "Array<number>"), schemars(with = "Vec<u64>"))]
    pub buckets: [u64; 8],
    /// Their sum.
    pub total_ms: Millis,
}

impl Histogram {
    /// Each bucket's upper bound, in milliseconds and as Prometheus writes it in seconds.
    pub(super) const BOUNDS: [(Millis, &str); 8] = [
        (10, "0.01"),
        (100, "0.1"),
        (1_000, "1"),
        (10_000, "10"),
        (60_000, "60"),
        (600_000, "600"),
        (3_600_000, "3600"),
        (Millis::MAX, "+Inf"),
    ];

    pub(crate) fn add(&mut self, duration: Millis) {
        for (count, (bound, _)) in self.buckets.iter_mut().zip(Histogram::BOUNDS) {
            *count += u64::from(duration <= bound);
        }
        self.total_ms += duration;
    }
}

/// Whether only a restart would help: its host has not run it for three lease durations, or a handler has ignored its
/// signal for six. A handler may be waiting for the store's own database, so that counts from the store's last failure.
pub(crate) fn is_wedged(
    late_by: Option<Millis>,
    ignored_since: Option<Millis>,
    failed_at: Millis,
    now: Millis,
    timing: Timing,
) -> bool {
    late_by > Some(3 * timing.duration)
        || ignored_since.is_some_and(|since| now > since.max(failed_at) + 6 * timing.duration)
}

impl Snapshot {
    /// That of a worker that has not started, as while it waits for its store. A restart would not help.
    #[doc(hidden)]
    pub fn unstarted() -> Snapshot {
        Snapshot { live: true, ..Snapshot::default() }
    }

    /// As JSON, such as for a health endpoint.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a snapshot has only text for keys")
    }
}
