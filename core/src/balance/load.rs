//! Who is in the fleet and what each has, judged from the rows.

use super::{LocalState, PlanInput, Size};
use crate::{
    Millis,
    base::time::Timing,
    fleet::view::{Entry, ME, NOBODY, Name},
};

/// What the rows say of one worker.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct WorkerLoad {
    /// The runnable leases that it has or has been promised.
    pub count: usize,
    pub pinned: usize,
    pub size: Option<Size>,
    holds: bool,
    renews: bool,
    pub leaving: bool,
    /// Whether it is a member even with nothing.
    is_known: bool,
}

impl WorkerLoad {
    /// A dead worker's rows expire one scan apart. Judging it as a whole shares them out in one go.
    pub fn is_silent(&self) -> bool {
        self.holds && !self.renews
    }
}

#[derive(Debug)]
pub(super) struct FleetLoad {
    /// By [`Name`].
    pub workers: Vec<WorkerLoad>,
    /// The entries that are free or expired.
    pub orphans: Vec<usize>,
    pub next_expiry: Option<Millis>,
    /// Whether weights or capacities differ, and every worker knows them.
    pub goes_by_weight: bool,
}

/// Whose load an entry is: `NOBODY`'s if it is an orphan, and no one's at all if it does not count.
pub(super) fn charged_to(input: &PlanInput<'_>, entry: &Entry, local: LocalState) -> Option<Name> {
    if !input.table.is_runnable(entry) {
        return None;
    }
    let owner = match entry.owner {
        _ if entry.is_expired() => NOBODY,
        NOBODY => entry.holder(),
        owner => owner,
    };
    match local {
        LocalState::Mine => Some(ME),
        LocalState::Unavailable if owner == NOBODY || owner == ME => None,
        _ => Some(owner),
    }
}

impl FleetLoad {
    pub fn take(input: &PlanInput<'_>) -> FleetLoad {
        let workers = vec![WorkerLoad::default(); input.table.names.len()];
        let mut load = FleetLoad { workers, orphans: Vec::new(), next_expiry: None, goes_by_weight: false };
        for size in input.sizes {
            load.workers[size.name as usize].size = Some(*size);
        }
        let mut weight = None;
        for &name in input.joined {
            load.workers[name as usize].is_known = true;
        }
        for &name in input.leaving {
            load.workers[name as usize].leaving = true;
        }
        for (index, (entry, &local)) in input.table.entries().zip(input.local_states).enumerate() {
            match charged_to(input, entry, local) {
                None => continue,
                Some(NOBODY) => load.orphans.push(index),
                Some(owner) => {
                    let worker = &mut load.workers[owner as usize];
                    worker.count += 1;
                    worker.pinned += usize::from(entry.placement.is_pinned && entry.owner == owner);
                }
            }
            load.goes_by_weight |= !input.sizes.is_empty() && *weight.get_or_insert(entry.weight()) != entry.weight();
            if entry.is_free() || entry.holder() == ME {
                continue;
            }
            let holder = &mut load.workers[entry.holder() as usize];
            holder.holds = true;
            holder.renews |=
                Millis::from(entry.still_for) < Timing { duration: entry.wait.into() }.missed_renewal_after();
            holder.leaving |= entry.leaving;
            if entry.still_for > 0 && !entry.is_expired() {
                let expiry = entry.claimable_at();
                load.next_expiry = Some(load.next_expiry.map_or(expiry, |earliest| earliest.min(expiry)));
            }
        }
        let capacities = || load.members().filter_map(|name| Some(load.workers[name as usize].size?.capacity));
        let capacities_differ = capacities().min() != capacities().max();
        load.goes_by_weight |= capacities_differ;
        load
    }

    /// The workers that share the work: this one, and each that has some and is alive and staying.
    pub fn members(&self) -> impl Iterator<Item = Name> {
        let stays =
            |worker: &WorkerLoad| (worker.count > 0 || worker.is_known) && !worker.is_silent() && !worker.leaving;
        (0..).zip(&self.workers).filter(move |(name, worker)| *name == ME || stays(worker)).map(|(name, _)| name)
    }

    pub fn total(&self) -> usize {
        self.orphans.len() + self.workers.iter().map(|worker| worker.count).sum::<usize>()
    }
}
