//! A snapshot as a list of readings.

use serde::Serialize;

use super::{Counts, FailureCounts, Histogram, Requests, RunCounts, Snapshot, WorkerState};
use crate::Millis;

/// One reading. Readings of one name come together, and differ in their `kind`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metric {
    /// In the style of Prometheus.
    pub name: &'static str,
    /// What it measures.
    pub help: &'static str,
    /// Whether it only ever rises while the worker runs. Otherwise it is a gauge.
    pub is_counter: bool,
    /// The value of its one label, `kind`, if it has that. For a histogram's bucket it is the upper bound.
    pub kind: Option<&'static str>,
    /// The reading. `None` while there is none.
    pub value: Option<f64>,
}

impl Snapshot {
    /// Every metric. The list has the same entries in every snapshot.
    pub fn metrics(&self) -> Vec<Metric> {
        let Counts { requests, renewals, handoffs, failures, .. } = self.counts;
        let whole = |number: u64| Some(number as f64);
        let seconds = |time: Option<Millis>| time.map(|time| time as f64 / 1000.0);
        let plain = [
            ("leasekit_healthy", "Whether the worker is working, draining or leaving", whole(self.healthy.into())),
            ("leasekit_ready", "Whether it has listed its keys and reaches its store", whole(self.ready.into())),
            ("leasekit_live", "Whether a restart would not help", whole(self.live.into())),
            ("leasekit_keys_failing", "Keys of the fleet whose last try failed", whole(self.failing.into())),
            ("leasekit_oldest_due_seconds", "How long the oldest due key has waited", seconds(self.oldest_due_ms)),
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
            is_counter: name.ends_with("_total") || histogram_of(name).is_some(),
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
        let RunCounts { completed, failed, interrupted } = self.counts.runs;
        for (kind, count) in [("completed", completed), ("failed", failed), ("interrupted", interrupted)] {
            metrics.push(metric(
                "leasekit_runs_total",
                "Runs of handlers, by how they ended",
                Some(kind),
                whole(count),
            ));
        }
        for (([bucket, sum, count], help), Histogram { buckets, total_ms }) in
            HISTOGRAMS.into_iter().zip([self.counts.run_durations, self.counts.run_lateness])
        {
            for ((_, bound), within) in Histogram::BOUNDS.into_iter().zip(buckets) {
                metrics.push(metric(bucket, help, Some(bound), whole(within)));
            }
            metrics.push(metric(sum, help, None, seconds(Some(total_ms))));
            metrics.push(metric(count, help, None, buckets.last().copied().and_then(whole)));
        }
        metrics
    }
}

const HISTOGRAMS: [([&str; 3], &str); 2] = [
    (["leasekit_run_seconds_bucket", "leasekit_run_seconds_sum", "leasekit_run_seconds_count"], "How long runs took"),
    (
        [
            "leasekit_run_lateness_seconds_bucket",
            "leasekit_run_lateness_seconds_sum",
            "leasekit_run_lateness_seconds_count",
        ],
        "How long after they were due runs began",
    ),
];

/// The histogram that a reading is a part of.
pub(super) fn histogram_of(name: &str) -> Option<&str> {
    HISTOGRAMS.iter().any(|(parts, _)| parts.contains(&name)).then(|| name.rsplit_once('_').unwrap_or_default().0)
}
