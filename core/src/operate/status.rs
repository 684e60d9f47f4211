//! Who holds what, and why the rest waits.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    LockStatus,
    locks::Lock,
    table::{Table, stated_duration},
};
use crate::{
    Millis,
    base::text::decimal,
    lease::{HashRange, Lease, Problem, marked},
    store::Row,
    stream::{LagProbe, NO_RANGE, Shard, names_stream},
};

/// A table at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// In order of key.
    pub leases: Vec<LeaseStatus>,
    /// The locks and elections, in order of name.
    pub locks: Vec<LockStatus>,
    /// The rows that workers skip.
    pub problems: Vec<Problem>,
    /// In order of id. A worker that has no lease is here only if it sends heartbeats.
    pub workers: Vec<WorkerStatus>,
    /// How long the table was watched. `None` if the rows were given, which proves nothing expired.
    pub watched_ms: Option<Millis>,
}

/// What a lease is doing. The first that applies counts, from the last to the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum LeaseState {
    /// It could run, and nobody has it.
    Unowned,
    /// It has a holder.
    Held,
    /// Its holder has been asked to yield it.
    Handoff,
    /// Its holder has not renewed it for a whole lease duration.
    Expired,
    /// It waits for a parent.
    Blocked,
    /// An operator has paused it, and nobody has it.
    Paused,
    /// Its work is done.
    Finished,
}

/// One lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LeaseStatus {
    /// The unit of work.
    pub key: String,
    /// The worker that runs it, if that is alive.
    pub holder: Option<String>,
    /// What it is doing.
    pub state: LeaseState,
    /// Rises with every claim, renewal and release.
    #[serde(with = "decimal")]
    pub counter: u64,
    /// The cursor, or a shard's position.
    pub checkpoint: Option<String>,
    /// A checkpoint that was prepared and not committed.
    pub pending_checkpoint: Option<String>,
    /// During a handoff, the worker that has asked for it.
    pub successor: Option<String>,
    /// The keys of all its parents.
    pub parents: Vec<String>,
    /// The parents that are unfinished or damaged. Before its first checkpoint, a key that is no shard also waits for
    /// those that have no row.
    pub waits_for: Vec<String>,
    /// Whether its holder was seen to renew it or to let it expire. `None` if neither.
    pub live: Option<bool>,
    /// Whether its checkpoint was seen to move.
    pub progressed: bool,
    /// How long its holder and successor were seen to stay the same.
    pub owners_still_ms: Millis,
    /// How long its checkpoint was seen to stay the same.
    pub checkpoint_still_ms: Millis,
    /// Its holder's lease duration. KCL records none.
    pub lease_duration_ms: Option<Millis>,
    /// Whether its holder's heartbeats keep it, so that its row is not renewed.
    pub long: bool,
    /// Whether its holder is stopping.
    pub leaving: bool,
    /// What it counts for in balancing.
    pub weight: u32,
    /// Whether an operator has paused it.
    pub paused: bool,
    /// Whether an operator has moved it to its holder, so that balancing leaves it there.
    pub moved: bool,
    /// Whether it is a Kinesis shard.
    pub is_shard: bool,
    /// KCL's stream identifier, in a table with several streams.
    pub stream: Option<String>,
    /// How often in a row its work has failed.
    pub failures: u64,
    /// The last failure's type and code, or the start of its text, with its time and its worker.
    pub last_error: Option<String>,
    /// When its holder claimed it. This and the next three are in milliseconds from the Unix epoch, by a worker's clock.
    pub held_since_ms: Option<Millis>,
    /// When it was last checkpointed.
    pub progress_at_ms: Option<Millis>,
    /// When its handler last returned without an error.
    pub succeeded_at_ms: Option<Millis>,
    /// When its back-off ends.
    pub retry_at_ms: Option<Millis>,
    /// How far its checkpoint is behind the shard's newest record, if the stream was asked.
    pub lag_ms: Option<Millis>,
    #[serde(skip)]
    pub(super) hash_range: Option<HashRange>,
    /// When a handoff counts as stuck.
    #[serde(skip)]
    pub(super) handoff_timeout_ms: Millis,
}

/// What the rows say of one worker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerStatus {
    /// As it appears in the table.
    pub id: String,
    /// The leases that it runs, those that it is handing over included.
    pub held: usize,
    /// The sum of their weights.
    pub load: u64,
    /// How much it can carry, compared with its peers.
    pub capacity: u32,
    /// The most leases that it holds, if its worker row states that.
    pub max_leases: Option<u32>,
    /// The address that it states.
    pub address: Option<String>,
    /// Whether it hands every lease over, and stays up.
    pub draining: bool,
    /// The leases that it has let expire.
    pub expired: usize,
    /// The leases that it has asked for.
    pub incoming: usize,
    /// The leases that it has been asked for.
    pub outgoing: usize,
    /// Whether it is stopping.
    pub leaving: bool,
    /// Whether it sends heartbeats.
    pub heartbeats: bool,
    /// Whether its heartbeats were seen to go on or to stop. `None` if neither.
    pub live: Option<bool>,
}

impl WorkerStatus {
    pub(super) fn new(id: &str) -> WorkerStatus {
        let heartbeats = marked::duration_of(id).is_some();
        WorkerStatus { id: id.to_owned(), heartbeats, capacity: 1, ..WorkerStatus::default() }
    }
}

impl LeaseStatus {
    fn new(lease: &Lease, table: &Table) -> LeaseStatus {
        let parents = lease.parent_keys();
        let is_unfinished = |key: &&String| match table.leases.get(*key) {
            Some(parent) => !parent.is_finished(),
            None => table.problems.contains_key(*key) || (!lease.is_shard && lease.cursor.is_none()),
        };
        let waits_for = parents.iter().filter(is_unfinished).filter(|_| !lease.is_finished()).cloned().collect();
        LeaseStatus {
            key: lease.key.clone(),
            holder: lease.holder().map(Into::into),
            state: LeaseState::Unowned,
            counter: lease.counter,
            checkpoint: lease.checkpoint(),
            pending_checkpoint: lease.pending_checkpoint(),
            successor: lease.owner.clone().filter(|_| lease.checkpoint_owner.is_some()),
            parents,
            waits_for,
            live: None,
            progressed: false,
            owners_still_ms: 0,
            checkpoint_still_ms: 0,
            lease_duration_ms: stated_duration(lease).filter(|_| lease.written_by_leasekit && lease.holder().is_some()),
            long: lease.is_long(),
            leaving: lease.leaving,
            weight: lease.weight(),
            paused: lease.is_paused(),
            moved: lease.placement.is_pinned,
            is_shard: lease.is_shard,
            stream: lease.stream.clone(),
            failures: lease.failures.count,
            last_error: (lease.failures.count > 0).then(|| lease.failures.error.clone()),
            held_since_ms: lease.times.held_at.filter(|_| lease.holder().is_some() && lease.written_by_leasekit),
            progress_at_ms: lease.times.progress_at,
            succeeded_at_ms: lease.times.succeeded_at,
            retry_at_ms: lease.back_off.filter(|_| lease.has_back_off()).map(|back_off| back_off.until),
            lag_ms: None,
            hash_range: lease.hash_range.filter(|range| *range != NO_RANGE),
            handoff_timeout_ms: 0,
        }
    }

    /// Its shard id, if it can be a shard of the stream with this name or ARN. Only multi-stream keys name a stream.
    pub fn shard_of(&self, stream: &str) -> Option<&str> {
        let name = stream.rsplit('/').next();
        let is_named = |identifier: &String| identifier.split(':').nth(1) == name || names_stream(identifier, stream);
        let is_of_stream = self.stream.as_ref().is_none_or(is_named);
        self.key.rsplit(':').next().filter(|_| self.is_shard && is_of_stream)
    }

    /// What measures its lag, if it is an unfinished shard among these of `stream`, which are in order.
    #[doc(hidden)]
    pub fn lag_probe(&self, stream: &str, shards: &[Shard]) -> Option<LagProbe> {
        let id = self.shard_of(stream).filter(|_| self.state != LeaseState::Finished)?;
        shards.binary_search_by(|shard| (*shard.id).cmp(id)).ok()?;
        LagProbe::of_checkpoint(stream, id, self.checkpoint.as_ref()?)
    }

    /// Whether someone runs it, as far as is known.
    pub(super) fn is_at_work(&self) -> bool {
        matches!(self.state, LeaseState::Held | LeaseState::Handoff)
    }
}

impl Status {
    /// Judges rows from one scan. They carry no time, so nothing is expired.
    pub fn from_rows(rows: &[Row]) -> Status {
        Status::new(&Table::from_rows(rows), None, |_, _| ())
    }

    pub(super) fn new(table: &Table, watched_ms: Option<Millis>, recall: impl Fn(&Lease, &mut LeaseStatus)) -> Status {
        let judge = |lease: &Lease| {
            let mut status = LeaseStatus::new(lease, table);
            recall(lease, &mut status);
            status.state = match lease.holder() {
                _ if lease.is_finished() => LeaseState::Finished,
                None if lease.is_paused() => LeaseState::Paused,
                _ if !status.waits_for.is_empty() => LeaseState::Blocked,
                None => LeaseState::Unowned,
                Some(_) if status.live == Some(false) => LeaseState::Expired,
                Some(_) if lease.checkpoint_owner.is_some() => LeaseState::Handoff,
                Some(_) => LeaseState::Held,
            };
            status
        };
        let leases: Vec<LeaseStatus> = table.leases.values().map(judge).collect();
        Status {
            workers: workers(&leases),
            leases,
            locks: table.locks.values().map(Lock::status).collect(),
            problems: table.problems.values().cloned().collect(),
            watched_ms,
        }
    }
}

fn workers(leases: &[LeaseStatus]) -> Vec<WorkerStatus> {
    let mut workers: BTreeMap<&String, WorkerStatus> = BTreeMap::new();
    for lease in leases.iter().filter(|lease| lease.is_at_work() || lease.state == LeaseState::Expired) {
        let Some(holder) = &lease.holder else { continue };
        let worker = workers.entry(holder).or_insert_with(|| WorkerStatus::new(holder));
        worker.load += if lease.is_at_work() { lease.weight.into() } else { 0 };
        *if lease.is_at_work() { &mut worker.held } else { &mut worker.expired } += 1;
        worker.leaving |= lease.leaving;
        if let Some(successor) = lease.successor.as_ref().filter(|_| lease.is_at_work()) {
            worker.outgoing += 1;
            workers.entry(successor).or_insert_with(|| WorkerStatus::new(successor)).incoming += 1;
        }
    }
    workers.into_values().collect()
}
