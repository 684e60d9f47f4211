//! What is wrong with a table, and what to do about it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{LeaseState, LeaseStatus, LockState, Status, imbalance};
use crate::{
    base::{
        lineage,
        text::{Escaped, count, seconds},
    },
    lease::HashRange,
};

/// Fewer failures in a row are the normal course of things.
const LASTING_FAILURES: u64 = 3;

/// The doctor's report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The gravest first.
    pub findings: Vec<Finding>,
    /// The evidence.
    #[serde(skip)]
    pub status: Status,
}

/// One thing that is wrong, on any number of leases.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What sort of thing.
    pub kind: FindingKind,
    /// How much it matters.
    pub severity: Severity,
    /// The leases concerned.
    pub keys: Vec<String>,
    /// What is wrong. Text from the table is escaped.
    pub message: String,
    /// What to do.
    pub remedy: String,
}

/// The sorts of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum FindingKind {
    /// A holder has stopped renewing, and nobody has taken over.
    Expired,
    /// Leases could run, and nobody takes them.
    Unowned,
    /// A holder has been asked for leases, and keeps them.
    StuckHandoff,
    /// Held leases make no progress.
    StillCheckpoint,
    /// Leases wait for a parent that can never finish.
    NeverStarts,
    /// No unfinished shard covers some hash keys.
    Hole,
    /// A row cannot be read.
    BadRow,
    /// Workers have different lease durations.
    MixedDurations,
    /// One worker has at least two leases more than another or, with weights, loads are further apart than they need be.
    Imbalance,
    /// The work on some leases keeps failing.
    Failing,
    /// The heartbeats of long rows' holders have stopped, and no worker is left that would notice.
    Stranded,
    /// An operator has paused some leases.
    Paused,
    /// Weights and capacities do not count, because a worker sends no heartbeats.
    ByCount,
    /// The holder of a lock, or an election's leader, has stopped renewing.
    ExpiredLock,
    /// Leases wait for a parent that has no row.
    MissingParent,
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    /// It may well be normal.
    Note,
    /// Work goes on, but not as it should.
    Warning,
    /// Some work is not being done.
    Error,
}

impl FindingKind {
    fn remedy(self) -> &'static str {
        match self {
            FindingKind::Expired => {
                "Any worker with room takes these within a lease duration. If they stay, start a worker or raise max \
                 leases. If the holder is a live KCL worker, give its failover time as the lease duration."
            }
            FindingKind::Stranded => {
                "Workers without heartbeats wait a day for these. Free them with `leasekit rescue --execute`, or start \
                 a worker with heartbeats."
            }
            FindingKind::Unowned => {
                "Start a worker, raise max leases, or check that the workers list these keys. If a handler keeps \
                 failing on them, the workers' logs say why."
            }
            FindingKind::StuckHandoff => {
                "Evict the lease. KCL 2 never yields, so it is taken by force; a leasekit holder yields at its wind-up \
                 timeout at the latest."
            }
            FindingKind::StillCheckpoint => {
                "That is normal if there is no new work. Otherwise read the holder's log, and evict the lease to start \
                 its handler again, or rewind it to a point past what it is stuck on."
            }
            FindingKind::NeverStarts => {
                "Mend the damaged parent's row, or remove one parentShardId to break the cycle."
            }
            FindingKind::MissingParent => {
                "Start the worker that lists the parent. If its name is wrong, or it is done and its row was removed, \
                 correct the parents in the list of keys."
            }
            FindingKind::Hole => {
                "A running consumer creates the missing rows: leasekit at its next audit, KCL after several minutes. \
                 Start one, mend any damaged row, and check that it may list the stream's shards."
            }
            FindingKind::BadRow => {
                "Correct the attribute; workers skip the row until then. Deleting the row also works, but loses its \
                 checkpoint."
            }
            FindingKind::MixedDurations => {
                "That is safe, and normal during a deploy that changes it. Otherwise give every worker the same lease \
                 duration: failover takes the longer one."
            }
            FindingKind::Failing => {
                "Read the workers' logs for the whole error. Mend its cause, stop listing the key, or rewind it to a \
                 point past what it fails on."
            }
            FindingKind::Imbalance => {
                "That is normal under max leases, with different lists of keys, or beside KCL 3, which balances by \
                 load. Otherwise read the log of the worker with the least for failing handlers or store errors."
            }
            FindingKind::Paused => {
                "Let one go on with `leasekit resume KEY --execute`. Only KCL and earlier versions of leasekit run a \
                 paused key; stop or upgrade such a worker, and pause the key again."
            }
            FindingKind::ByCount => {
                "KCL, and workers without heartbeats, know no capacities, and all must plan alike. That is normal \
                 during a deploy. Otherwise turn heartbeats on in that worker, or stop it."
            }
            FindingKind::ExpiredLock => {
                "The next contender takes it after watching it for a lease duration. If there should be a leader, \
                 start a candidate."
            }
        }
    }
}

impl Diagnosis {
    /// Judges a status. With `expect_progress`, a checkpoint that has not moved is an error.
    pub fn new(status: Status, expect_progress: bool) -> Diagnosis {
        let mut checks = Checks { status: &status, findings: Vec::new() };
        checks.failures();
        checks.owners();
        checks.pauses();
        checks.locks();
        checks.checkpoints(expect_progress);
        checks.rows();
        checks.missing_parents();
        checks.holes();
        checks.fleet();
        let mut findings = checks.findings;
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
        Diagnosis { findings, status }
    }

    /// Judges one frame of a watch, by its last lease duration.
    #[doc(hidden)]
    pub fn of_frame(mut status: Status) -> Diagnosis {
        let longest = status.leases.iter().filter_map(|lease| lease.lease_duration_ms).max();
        status.watched_ms = longest.or(Some(crate::base::time::DEFAULT_LEASE_DURATION_MS));
        Diagnosis::new(status, false)
    }

    /// That of the gravest finding.
    pub fn severity(&self) -> Option<Severity> {
        self.findings.iter().map(|finding| finding.severity).max()
    }
}

struct Checks<'a> {
    status: &'a Status,
    findings: Vec<Finding>,
}

impl Checks<'_> {
    fn add(&mut self, kind: FindingKind, severity: Severity, keys: Vec<String>, message: String) {
        self.findings.push(Finding { kind, severity, keys, message, remedy: kind.remedy().into() });
    }

    /// One finding for all the leases that `applies` to, of which `fault` is said.
    fn group(&mut self, kind: FindingKind, severity: Severity, fault: &str, applies: &dyn Fn(&LeaseStatus) -> bool) {
        let leases = self.status.leases.iter().filter(|lease| applies(lease));
        let keys: Vec<String> = leases.map(|lease| lease.key.clone()).collect();
        if !keys.is_empty() {
            let message = format!("{} {fault}", count(keys.len(), "lease"));
            self.add(kind, severity, keys, message);
        }
    }

    fn failures(&mut self) {
        let is_failing =
            |lease: &LeaseStatus| lease.failures >= LASTING_FAILURES && lease.state != LeaseState::Finished;
        let failing = self.status.leases.iter().filter(|lease| is_failing(lease));
        let Some(worst) = failing.max_by_key(|lease| lease.failures) else { return };
        let (key, count, error) = (&worst.key, worst.failures, worst.last_error.as_deref().unwrap_or_default());
        let fault = format!("kept failing; {key:?} did so {count} times in a row, last with: {}", Escaped(error));
        self.group(FindingKind::Failing, Severity::Error, &fault, &is_failing);
    }

    fn owners(&mut self) {
        let has_watcher = self.status.workers.iter().any(|worker| worker.live == Some(true));
        let is_stranded = |lease: &LeaseStatus| lease.state == LeaseState::Expired && lease.long && !has_watcher;
        let fault = "stayed with workers whose heartbeats have stopped";
        self.group(FindingKind::Stranded, Severity::Error, fault, &is_stranded);
        let mut expired: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for lease in self.status.leases.iter().filter(|it| it.state == LeaseState::Expired && !is_stranded(it)) {
            expired.entry(lease.holder.as_deref().unwrap_or_default()).or_default().push(lease.key.clone());
        }
        for (holder, keys) in expired {
            let message = format!("{} expired under {holder:?}", count(keys.len(), "lease"));
            self.add(FindingKind::Expired, Severity::Error, keys, message);
        }
        let Some(watched) = self.status.watched_ms else {
            let is_unowned = |lease: &LeaseStatus| lease.state == LeaseState::Unowned;
            return self.group(FindingKind::Unowned, Severity::Warning, "had no holder", &is_unowned);
        };
        let lasts = |lease: &LeaseStatus, state| lease.state == state && lease.owners_still_ms >= watched;
        let fault = format!("had no holder for {}", seconds(watched));
        self.group(FindingKind::Unowned, Severity::Error, &fault, &|lease| {
            lasts(lease, LeaseState::Unowned) && lease.retry_at_ms.is_none()
        });
        let fault = format!("stayed in a handoff for {}", seconds(watched));
        self.group(FindingKind::StuckHandoff, Severity::Warning, &fault, &|lease| {
            lease.state == LeaseState::Handoff && lease.owners_still_ms >= lease.handoff_timeout_ms
        });
    }

    fn pauses(&mut self) {
        self.group(FindingKind::Paused, Severity::Note, "stood paused", &|lease| lease.state == LeaseState::Paused);
        let is_ignored = |lease: &LeaseStatus| lease.paused && lease.is_at_work();
        if let Some(holder) = self.status.leases.iter().find(|it| is_ignored(it)).and_then(|it| it.holder.as_ref()) {
            self.group(
                FindingKind::Paused,
                Severity::Warning,
                &format!("ran although paused, as on {holder:?}"),
                &is_ignored,
            );
        }
    }

    fn locks(&mut self) {
        for lock in self.status.locks.iter().filter(|lock| lock.state == LockState::Expired) {
            let holder = lock.holder.as_deref().unwrap_or_default();
            let message = format!("the lock or election {:?} expired under {holder:?}", lock.name);
            self.add(FindingKind::ExpiredLock, Severity::Note, vec![lock.key.clone()], message);
        }
    }

    fn checkpoints(&mut self, expect_progress: bool) {
        let Some(watched) = self.status.watched_ms else { return };
        let is_still =
            |lease: &LeaseStatus| lease.is_at_work() && lease.checkpoint_still_ms >= watched && lease.lag_ms != Some(0);
        let is_behind = |lease: &LeaseStatus| lease.lag_ms.is_some_and(|lag| lag > watched);
        let fault = format!("made no checkpoint in {}", seconds(watched));
        let severity = |usual| if expect_progress { Severity::Error } else { usual };
        let behind = format!("{fault}, although records are waiting");
        let kind = FindingKind::StillCheckpoint;
        self.group(kind, severity(Severity::Warning), &behind, &|lease| is_still(lease) && is_behind(lease));
        self.group(kind, severity(Severity::Note), &fault, &|lease| is_still(lease) && !is_behind(lease));
    }

    fn rows(&mut self) {
        for problem in &self.status.problems {
            let message = format!("a row is damaged: {}", Escaped(&problem.message));
            self.add(FindingKind::BadRow, Severity::Error, vec![problem.key.clone()], message);
        }
        let open = self.status.leases.iter().filter(|lease| lease.state != LeaseState::Finished);
        let is_damaged = |key: &str| self.status.problems.iter().any(|problem| problem.key == key);
        let (_, stuck) = lineage::generations(open.map(|lease| (&*lease.key, &*lease.waits_for)), &is_damaged);
        let fault = "can never start, because an ancestor is damaged or the parents form a cycle";
        self.group(FindingKind::NeverStarts, Severity::Error, fault, &|lease| stuck.contains(&*lease.key));
    }

    fn missing_parents(&mut self) {
        let Status { leases, problems, .. } = self.status;
        let rows: BTreeSet<&String> =
            leases.iter().map(|it| &it.key).chain(problems.iter().map(|it| &it.key)).collect();
        let missing = |lease: &LeaseStatus| lease.waits_for.iter().find(|parent| !rows.contains(parent)).cloned();
        let Some((key, parent)) = leases.iter().find_map(|lease| Some((&lease.key, missing(lease)?))) else { return };
        let fault = format!("cannot start, because a parent has no row; {key:?} waits for {parent:?}");
        self.group(FindingKind::MissingParent, Severity::Error, &fault, &|lease| missing(lease).is_some());
    }

    fn holes(&mut self) {
        let mut streams: BTreeMap<Option<&str>, Vec<&LeaseStatus>> = BTreeMap::new();
        for lease in self.status.leases.iter().filter(|lease| lease.is_shard) {
            streams.entry(lease.stream.as_deref()).or_default().push(lease);
        }
        for (stream, leases) in streams {
            let (finished, open): (Vec<&LeaseStatus>, _) =
                leases.iter().partition(|lease| lease.state == LeaseState::Finished);
            // Old versions of KCL record no ranges, and then nothing can be said.
            let Some(ranges) = open.iter().map(|lease| lease.hash_range).collect::<Option<Vec<_>>>() else { continue };
            if leases.iter().all(|lease| lease.hash_range.is_none()) {
                continue;
            }
            for hole in gaps(ranges) {
                let overlaps = |range: HashRange| range.start <= hole.end && hole.start <= range.end;
                let before = finished.iter().filter(|lease| lease.hash_range.is_some_and(overlaps));
                let place = stream.map(|stream| format!(" of {stream:?}")).unwrap_or_default();
                let message = format!("no unfinished lease covers the hash keys {} to {}{place}", hole.start, hole.end);
                self.add(FindingKind::Hole, Severity::Error, before.map(|lease| lease.key.clone()).collect(), message);
            }
        }
    }

    fn fleet(&mut self) {
        let at_work = || self.status.leases.iter().filter(|lease| lease.is_at_work());
        let timed = || at_work().filter_map(|lease| Some((lease.lease_duration_ms?, lease.holder.as_ref()?)));
        if let Some((least, most)) = timed().min().zip(timed().max()).filter(|(least, most)| least.0 != most.0) {
            let message =
                format!("{:?} has a lease duration of {} ms, and {:?} of {} ms", least.1, least.0, most.1, most.0);
            self.add(FindingKind::MixedDurations, Severity::Warning, Vec::new(), message);
        }

        if let Some(worker) = imbalance::counting_worker(self.status) {
            let message =
                format!("the fleet balances by count, not by weight, because {:?} sends no heartbeats", worker.id);
            self.add(FindingKind::ByCount, Severity::Warning, Vec::new(), message);
        }
        if let Some(message) = imbalance::describe(self.status) {
            let watched = self.status.watched_ms.unwrap_or(0);
            let is_settling = at_work().any(|lease| lease.owners_still_ms < watched);
            let severity = if is_settling { Severity::Note } else { Severity::Warning };
            self.add(FindingKind::Imbalance, severity, Vec::new(), message);
        }
    }
}

/// The hash keys that none of the ranges has. They may overlap, as a parent does with its children.
fn gaps(mut ranges: Vec<HashRange>) -> Vec<HashRange> {
    ranges.sort_by_key(|range| range.start);
    let (mut gaps, mut next) = (Vec::new(), 0);
    for range in ranges {
        if range.start > next {
            gaps.push(HashRange { start: next, end: range.start - 1 });
        }
        let Some(after) = range.end.checked_add(1) else { return gaps };
        next = next.max(after);
    }
    gaps.push(HashRange { start: next, end: u128::MAX });
    gaps
}
