//! What the handlers of both workers have reported, and whether that can all be true.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use leasekit_core::scheduler::epoch_ms;

use super::duty::{Breach, Duty};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Host,
    Peer,
}

#[derive(Debug)]
pub struct Record {
    pub side: Side,
    pub worker: String,
    /// Wall clocks: one after its start, and one before it was last told that it held.
    pub started_at: u64,
    pub worked_at: u64,
    pub checkpoints: u64,
    /// Whether its last report was of a checkpoint, so that it is about to ask whether it holds.
    pub is_blocked: bool,
}

#[derive(Debug, Default)]
pub struct Ledger {
    /// By key and token.
    holds: BTreeMap<String, BTreeMap<u64, Record>>,
    /// The first.
    pub breach: Option<Breach>,
    /// Whether the store keeps its replies from the host, and how many it has kept.
    pub loses_replies: bool,
    pub lost_replies: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Shared(Arc<Mutex<Ledger>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn wall_ms() -> u64 {
    epoch_ms(SystemTime::now()).max(0).cast_unsigned()
}

impl Ledger {
    pub fn broken(&mut self, duty: Duty, sign: String) {
        self.breach.get_or_insert(Breach(duty, sign));
    }

    /// The latest hold of each key, where that is this side's.
    pub fn latest(&self, side: Side) -> impl Iterator<Item = &Record> {
        self.holds.values().filter_map(|holds| holds.values().next_back()).filter(move |hold| hold.side == side)
    }

    pub fn checkpoints(&self, side: Side) -> u64 {
        self.holds
            .values()
            .flat_map(BTreeMap::values)
            .filter(|hold| hold.side == side)
            .map(|hold| hold.checkpoints)
            .sum()
    }

    pub fn started(&mut self, side: Side, worker: String, key: &str, token: u64) {
        let record = Record { side, worker, started_at: wall_ms(), worked_at: 0, checkpoints: 0, is_blocked: false };
        if self.holds.entry(key.into()).or_default().insert(token, record).is_some() {
            self.broken(Duty::Start, format!("it started {key:?} twice with one token"));
        }
    }

    fn record(&mut self, key: &str, token: u64) -> Option<&mut Record> {
        if self.holds.get(key).is_none_or(|holds| !holds.contains_key(&token)) {
            self.broken(Duty::Protocol, format!("it reported on {key:?} with a token that no `started` had"));
        }
        self.holds.get_mut(key)?.get_mut(&token)
    }

    /// Takes in that a handler was told that it held `key`, after its clock had shown `at`.
    pub fn worked(&mut self, key: &str, token: u64, at: u64) {
        let Some(record) = self.record(key, token) else { return };
        (record.worked_at, record.is_blocked) = (at, false);
        let side = record.side;
        let Some((_, next)) = self.holds[key].range(token..).nth(1).filter(|(_, next)| next.started_at < at) else {
            return;
        };
        let late_ms = at - next.started_at;
        match side {
            Side::Host => {
                self.broken(Duty::Deadline, format!("it worked on {key:?} {late_ms} ms after the next hold began"))
            }
            Side::Peer => self.broken(Duty::Clocks, format!("it took {key:?} from a worker that still held it")),
        }
    }

    pub fn checkpointed(&mut self, key: &str, token: u64) {
        if let Some(record) = self.record(key, token) {
            (record.checkpoints, record.is_blocked) = (record.checkpoints + 1, true);
        }
    }
}
