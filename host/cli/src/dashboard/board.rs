//! What the page shows. Its size does not grow with the number of keys, and it has no cursor.

use std::{
    collections::{BTreeMap, VecDeque},
    time::SystemTime,
};

use leasekit::{
    operate::{Diagnosis, Finding, LeaseState, LockStatus, Status, WorkerStatus},
    scheduler,
};
use leasekit_core::scheduler::epoch_ms;
use serde::Serialize;

const HISTORY_MS: i64 = 15 * 60_000;
/// The chart gets no more points than this, however often the store is scanned.
const MOST_SAMPLES: i64 = 600;
const MOST_ROWS: usize = 200;
const MOST_KEYS: usize = 8;
/// The chart has a band for each of so many workers, and one for the rest.
const MOST_BANDS: usize = 24;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Board {
    /// Why the leases cannot be read now. What was last read stays.
    pub fault: Option<String>,
    /// `None` until the store has answered.
    pub fleet: Option<Fleet>,
    history: VecDeque<Sample>,
    pub schedulers: BTreeMap<String, Backlog>,
    /// Why the schedulers could not be listed.
    pub schedulers_fault: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    read_at_ms: i64,
    keys: usize,
    states: BTreeMap<String, usize>,
    failing: usize,
    workers: Excerpt<WorkerStatus>,
    locks: Excerpt<LockStatus>,
    findings: Excerpt<Finding>,
}

/// The first of a list, and its length.
#[derive(Serialize)]
struct Excerpt<T> {
    first: Vec<T>,
    count: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Sample {
    at_ms: i64,
    /// By worker. The empty id stands for the rest.
    held: BTreeMap<String, usize>,
    /// The keys that could run, and have no live holder.
    waiting: usize,
}

#[derive(Default, Serialize)]
pub struct Backlog {
    pub status: Option<scheduler::Status>,
    pub fault: Option<String>,
}

impl<T> Default for Excerpt<T> {
    fn default() -> Excerpt<T> {
        Excerpt { first: Vec::new(), count: 0 }
    }
}

impl<T> From<Vec<T>> for Excerpt<T> {
    fn from(all: Vec<T>) -> Excerpt<T> {
        Excerpt { count: all.len(), first: all.into_iter().take(MOST_ROWS).collect() }
    }
}

pub fn now_ms() -> i64 {
    epoch_ms(SystemTime::now())
}

impl Fleet {
    pub fn of(status: Status) -> Fleet {
        let Diagnosis { mut findings, status, .. } = Diagnosis::of_frame(status);
        for finding in &mut findings {
            finding.keys.truncate(MOST_KEYS);
        }
        let mut states: Vec<(LeaseState, usize)> = Vec::new();
        for lease in &status.leases {
            match states.iter_mut().find(|(state, _)| *state == lease.state) {
                Some((_, count)) => *count += 1,
                None => states.push((lease.state, 1)),
            }
        }
        Fleet {
            read_at_ms: now_ms(),
            keys: status.leases.len(),
            states: states.iter().map(|(state, count)| (crate::operate::word(state), *count)).collect(),
            failing: status.leases.iter().filter(|it| it.failures > 0 && it.state != LeaseState::Finished).count(),
            workers: status.workers.into(),
            locks: status.locks.into(),
            findings: findings.into(),
        }
    }

    fn sample(&self) -> Sample {
        let count = |states: [&str; 2]| states.iter().filter_map(|state| self.states.get(*state)).sum::<usize>();
        let busy = self.workers.first.iter().filter(|worker| worker.held > 0).take(MOST_BANDS);
        let mut held: BTreeMap<String, usize> = busy.map(|worker| (worker.id.clone(), worker.held)).collect();
        let rest = count(["held", "handoff"]).saturating_sub(held.values().sum());
        held.extend((rest > 0).then(|| (String::new(), rest)));
        Sample { at_ms: self.read_at_ms, held, waiting: count(["unowned", "expired"]) }
    }
}

impl Board {
    pub fn show(&mut self, fleet: Fleet) {
        let now = fleet.read_at_ms;
        self.history.retain(|sample| (now - HISTORY_MS..=now).contains(&sample.at_ms));
        if self.history.back().is_none_or(|last| now >= last.at_ms + HISTORY_MS / MOST_SAMPLES) {
            self.history.push_back(fleet.sample());
        }
        (self.fleet, self.fault) = (Some(fleet), None);
    }
}
