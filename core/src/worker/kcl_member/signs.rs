//! What the lease table alone shows of KCL.

use super::{LOCK_KEY, VERSION_KEY};
use crate::fleet::view::{ME, NOBODY, State, TableView};

#[derive(Debug, Default)]
pub(super) struct KclSigns {
    /// Whether any row was last written by something other than a leasekit worker.
    pub foreign: bool,
    /// Whether KCL 3.5 keeps its leader lock in the lease table.
    pub has_lock: bool,
    /// Whether it keeps its client version there.
    pub has_version: bool,
    /// The live foreign worker with the most leases, and how many it has.
    pub busiest: Option<(String, usize)>,
    /// How many leases this worker runs or is about to.
    pub mine: usize,
}

impl KclSigns {
    pub fn find(table: &TableView) -> KclSigns {
        let has_other = |key| table.get(key).is_some_and(|entry| entry.state == State::Unusable);
        let mut signs =
            KclSigns { has_lock: has_other(LOCK_KEY), has_version: has_other(VERSION_KEY), ..KclSigns::default() };
        signs.foreign = signs.has_lock || signs.has_version;
        let mut loads = Vec::new();
        for entry in table.entries().filter(|entry| matches!(entry.state, State::Open | State::Finished)) {
            signs.foreign |= !entry.written_by_leasekit;
            match entry.holder() {
                ME => signs.mine += usize::from(table.is_runnable(entry)),
                holder if holder == NOBODY || entry.written_by_leasekit || entry.is_expired() => {}
                holder => {
                    loads.resize(table.names.len(), 0);
                    loads[holder as usize] += 1;
                }
            }
        }
        let busiest = (0..).zip(loads).max_by_key(|(_, load)| *load);
        signs.busiest = busiest.and_then(|(name, load)| Some((table.names.id(name)?.to_owned(), load)));
        signs
    }
}
