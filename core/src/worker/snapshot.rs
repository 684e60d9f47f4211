//! How a worker is, for health checks and metrics.

use serde::{Deserialize, Serialize};

use crate::Millis;

/// How a worker is at one moment. The default is that of a worker that is not running.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Snapshot {
    /// Its id, as it appears in the table.
    pub worker: Option<String>,
    /// Whether it is working, draining or leaving. A worker that holds nothing can be healthy.
    pub healthy: bool,
    /// Whether it has listed its keys and read the table, and its store answers.
    pub ready: bool,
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
    /// What it has done since it started.
    pub counts: Counts,
}

/// What a worker is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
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
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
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
}

/// Failures by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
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
#[cfg_attr(test, derive(ts_rs::TS))]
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
#[cfg_attr(test, derive(ts_rs::TS))]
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

/// One reading. Readings of one name come together, and differ in their `kind`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metric {
    /// In the style of Prometheus.
    pub name: &'static str,
    /// What it measures.
    pub help: &'static str,
    /// Whether it only ever rises while the worker runs. Otherwise it is a gauge.
    pub is_counter: bool,
    /// The value of its one label, `kind`, if it has that.
    pub kind: Option<&'static str>,
    /// The reading. `None` while there is none.
    pub value: Option<f64>,
}

impl Snapshot {
    /// As the WIT interface passes it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a snapshot has only text for keys")
    }

    /// Every metric. The list has the same entries in every snapshot.
    pub fn metrics(&self) -> Vec<Metric> {
        let Counts { requests, renewals, handoffs, failures, .. } = self.counts;
        let whole = |number: u64| Some(number as f64);
        let seconds = |time: Option<Millis>| time.map(|time| time as f64 / 1000.0);
        let plain = [
            ("leasekit_healthy", "Whether the worker is working, draining or leaving", whole(self.healthy.into())),
            ("leasekit_ready", "Whether it has listed its keys and reaches its store", whole(self.ready.into())),
            ("leasekit_leases_held", "Valid holds of this worker", whole(self.held.into())),
            ("leasekit_load", "The sum of their weights", whole(self.load)),
            ("leasekit_draining", "Whether it is draining", whole((self.state == WorkerState::Draining).into())),
            ("leasekit_leases_unowned", "Runnable leases without a holder", whole(self.unowned.into())),
            ("leasekit_leases_expired", "Leases whose holder stopped renewing", whole(self.expired.into())),
            ("leasekit_leases_blocked", "Leases that wait for a parent", whole(self.blocked.into())),
            ("leasekit_leases_spillover", "Leases of an even share above max leases", whole(self.spillover.into())),
            ("leasekit_workers", "Workers in the fleet", whole(self.workers.into())),
            ("leasekit_lag_seconds", "How far the slowest held shard is behind", seconds(self.lag_ms)),
            ("leasekit_acquired_total", "Holds that started", whole(self.counts.acquired)),
            ("leasekit_lost_total", "Holds that ended under a running handler", whole(self.counts.lost)),
            ("leasekit_stalls_total", "Times that the worker was run late", whole(self.counts.stalls)),
            ("leasekit_renewals_total", "Confirmed renewals and checkpoints", whole(renewals.count)),
            ("leasekit_renewal_seconds_total", "Time that they took", seconds(Some(renewals.total_ms))),
            ("leasekit_handoffs_total", "Leases received by handoff", whole(handoffs.count)),
            ("leasekit_handoff_seconds_total", "Time from request to claim", seconds(Some(handoffs.total_ms))),
            ("leasekit_requests_throttled_total", "Requests that were throttled", whole(self.counts.throttled)),
            ("leasekit_requests_failed_total", "Requests that failed otherwise", whole(self.counts.failed)),
        ];
        let Requests { scan, get, create, claim, renew, handoff, release, watch, heartbeat } = requests;
        let kinds = ["scan", "get", "create", "claim", "renew", "handoff", "release", "watch", "heartbeat"];
        let metric = |name: &'static str, help, kind, value| Metric {
            name,
            help,
            is_counter: name.ends_with("_total"),
            kind,
            value,
        };
        let mut metrics: Vec<Metric> =
            plain.iter().map(|(name, help, value)| metric(name, help, None, *value)).collect();
        for (kind, count) in
            kinds.into_iter().zip([scan, get, create, claim, renew, handoff, release, watch, heartbeat])
        {
            metrics.push(metric("leasekit_requests_total", "Requests to the store", Some(kind), whole(count)));
        }
        let FailureCounts { handler, listing, batch, read } = failures;
        for (kind, count) in [("handler", handler), ("listing", listing), ("batch", batch), ("read", read)] {
            metrics.push(metric("leasekit_failures_total", "Work that failed", Some(kind), whole(count)));
        }
        metrics
    }
}
