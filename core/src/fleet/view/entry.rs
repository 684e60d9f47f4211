//! What a worker remembers of one row.

use super::names::{NOBODY, Name};
use crate::{
    Millis,
    lease::placement::{Placement, Weights},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// A key without a row.
    Missing,
    Open,
    Finished,
    /// Damaged, or not a lease. It is never written and blocks its children.
    Unusable,
}

#[derive(Debug)]
pub(crate) struct Lineage {
    pub parents: Vec<String>,
    pub known_since: Millis,
    /// Whether a scan has begun so long after that, that it would have found every parent's row.
    pub absence_is_real: bool,
}

#[derive(Debug)]
pub(crate) struct Entry {
    pub counter: u64,
    /// When the first response with this counter and holder arrived.
    pub first_seen: Millis,
    /// When the latest response that showed the row arrived.
    pub last_seen: Millis,
    /// How long the row is known to have stood still.
    pub still_for: u32,
    /// How long it must stand still to expire: the longer of this worker's lease duration and the row's.
    /// It is 0 once the holder of a long row is gone.
    pub wait: u32,
    pub owner: Name,
    pub checkpoint_owner: Name,
    pub rank: u32,
    pub state: State,
    pub written_by_leasekit: bool,
    /// Whether its holder's heartbeats keep it.
    pub is_long: bool,
    pub leaving: bool,
    pub listed: bool,
    /// The weight in this worker's list, or 0.
    pub listed_weight: u32,
    pub placement: Placement,
    pub is_shard: bool,
    /// Whether it has a checkpoint.
    pub started: bool,
    pub is_failing: bool,
    pub blocked: bool,
    pub is_wait_reported: bool,
    /// Whether its row has had the parents of the present list. Workers whose lists differ must not write in turns.
    pub are_parents_stored: bool,
    pub lineage: Option<Box<Lineage>>,
}

impl Entry {
    pub fn missing(rank: u32, now: Millis) -> Entry {
        Entry {
            counter: 0,
            first_seen: now,
            last_seen: now,
            still_for: 0,
            wait: 0,
            owner: NOBODY,
            checkpoint_owner: NOBODY,
            rank,
            state: State::Missing,
            written_by_leasekit: false,
            is_long: false,
            leaving: false,
            listed: false,
            listed_weight: 0,
            placement: Placement::default(),
            is_shard: false,
            started: false,
            is_failing: false,
            blocked: false,
            is_wait_reported: false,
            are_parents_stored: false,
            lineage: None,
        }
    }

    pub fn holder(&self) -> Name {
        if self.in_handoff() { self.checkpoint_owner } else { self.owner }
    }

    pub fn in_handoff(&self) -> bool {
        self.checkpoint_owner != NOBODY
    }

    pub fn is_free(&self) -> bool {
        self.holder() == NOBODY
    }

    /// True only once a request sent after the deadline has found the row unchanged.
    pub fn is_expired(&self) -> bool {
        !self.is_free() && self.still_for >= self.wait
    }

    /// Whether it is long and its holder is gone. It then counts as expired.
    pub fn is_abandoned(&self) -> bool {
        self.is_long && self.wait == 0
    }

    /// What peers must hear of when it changes. Renewals and checkpoints are no part of it.
    pub(super) fn outline(&self) -> (Name, Name, State, bool, Placement) {
        (self.owner, self.checkpoint_owner, self.state, self.written_by_leasekit, self.placement)
    }

    /// The weights that its row should have, going by this worker's list.
    pub fn listed_weights(&self) -> Weights {
        let stored = self.placement.weights;
        if self.listed { Weights { listed: self.listed_weight, ..stored } } else { stored }
    }

    /// What it counts for in a plan. While it is held only its row counts, which every worker reads alike.
    pub fn weight(&self) -> u32 {
        if self.is_free() { self.listed_weights() } else { self.placement.weights }.effective()
    }

    /// When a claim becomes safe, if the row does not change.
    pub fn claimable_at(&self) -> Millis {
        self.first_seen + if self.is_free() { 0 } else { Millis::from(self.wait) }
    }
}
