//! Which leases a worker should try to get. A plan grants nothing: only the conditional write does.
//! It may use `fleet` and the layers below that.

mod assignment;
mod balanced;
mod by_count;
mod by_weight;
mod full_peers;
pub mod kcl;
mod load;
mod quota;
pub(crate) mod weighted;

pub(crate) use balanced::Balanced;
pub(crate) use full_peers::Record as FullPeer;

use crate::{
    Millis,
    base::sort::sorted,
    fleet::view::{Name, TableView},
};

/// What this worker knows of a key that its row does not show yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum LocalState {
    #[default]
    None,
    /// This worker is getting it.
    Mine,
    /// This worker cannot run it now: its last handler has not returned, or failed a moment ago.
    Unavailable,
}

/// What a worker row says of how much its worker can carry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Size {
    pub name: Name,
    pub capacity: u32,
    pub cap: usize,
}

/// Everything that a plan is made from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlanInput<'a> {
    pub table: &'a TableView,
    /// One for each of the view's entries.
    pub local_states: &'a [LocalState],
    /// Workers that get a share although no row may show them.
    pub joined: &'a [Name],
    /// Workers that get none, whatever their rows show.
    pub leaving: &'a [Name],
    /// Empty unless every worker that takes leases reads the worker rows. Only then do weights count.
    pub sizes: &'a [Size],
    /// When the scan behind this view began.
    pub scanned_at: Millis,
    /// How long a peer gets to make its moves. It has to scan first, which takes it as long as this worker.
    pub peer_timeout: Millis,
    /// The most leases that this worker may have.
    pub cap: usize,
    /// Whether the fleet has had time to see this worker. Until then it asks for one lease, which announces it.
    pub announced: bool,
}

/// One lease to go for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Take {
    /// The view's entry.
    pub index: usize,
    /// Whether it has a live holder, which must be asked.
    pub by_handoff: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub takes: Vec<Take>,
    /// How many runnable leases this worker has or has been promised.
    pub mine: usize,
    /// How many other workers are alive and staying.
    pub peers: usize,
    /// Whether part of this worker's share is out of reach until someone else's move ends.
    pub waiting: bool,
    /// Whether a peer should be about to ask this worker for a lease.
    pub expects_request: bool,
    /// When the next row expires, of those that have been seen standing still.
    pub next_expiry: Option<Millis>,
}
