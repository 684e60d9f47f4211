//! The part of a row that a scan keeps.

use super::{
    Lease, Problem,
    back_off::BackOff,
    marked::{self, DAY},
    placement::Placement,
};
use crate::Millis;

/// What one response showed of one row.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Seen<'a> {
    Lease(Sighting<'a>),
    /// A row with this key that is not a lease.
    Other(&'a str),
    Bad(&'a Problem),
}

/// The part of a lease that planning needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sighting<'a> {
    pub key: &'a str,
    pub counter: u64,
    pub owner: Option<&'a str>,
    pub checkpoint_owner: Option<&'a str>,
    pub duration_ms: Option<Millis>,
    pub written_by_leasekit: bool,
    pub leaving: bool,
    pub finished: bool,
    pub is_shard: bool,
    /// Whether it has a checkpoint.
    pub started: bool,
    pub parents: &'a [String],
    pub stream: Option<&'a str>,
    pub placement: Placement,
    pub back_off: Option<BackOff>,
    /// Whether its last try has failed.
    pub is_failing: bool,
}

impl Sighting<'_> {
    /// How long the holder may work on. KCL takes a long row without touching what it states, so that says nothing.
    pub fn stated_duration(&self) -> Option<Millis> {
        self.duration_ms.filter(|duration| *duration != DAY || self.written_by_leasekit)
    }

    /// Whether the holder's heartbeats keep the row.
    pub fn is_long(&self) -> bool {
        self.stated_duration() == Some(DAY)
            && self.checkpoint_owner.or(self.owner).and_then(marked::duration_of).is_some()
    }
}

impl<'a> From<&'a Lease> for Sighting<'a> {
    fn from(lease: &'a Lease) -> Sighting<'a> {
        Sighting {
            key: &lease.key,
            counter: lease.counter,
            owner: lease.owner.as_deref(),
            checkpoint_owner: lease.checkpoint_owner.as_deref(),
            duration_ms: lease.duration_ms,
            written_by_leasekit: lease.written_by_leasekit,
            leaving: lease.leaving,
            finished: lease.is_finished(),
            is_shard: lease.is_shard,
            started: lease.cursor.is_some() || lease.position.is_record(),
            parents: &lease.parents,
            stream: lease.stream.as_deref(),
            placement: lease.placement,
            back_off: lease.back_off.filter(|back_off| back_off.counter == lease.counter),
            is_failing: lease.failures.count > 0,
        }
    }
}
