//! The assignment when every key and every worker counts alike.
//!
//! The leases that should move form a pool, in an order that every worker agrees on. When a member takes part of its
//! block, both the pool and its deficit shrink by that part, so the other blocks stay as they were. That is why
//! workers that scan at different times rarely go for the same lease.

use std::collections::BinaryHeap;

use super::{
    LocalState, PlanInput,
    assignment::{Assignment, Offer, Origin},
    load::{FleetLoad, charged_to},
    quota::{Member, set_quotas},
};
use crate::{
    base::hash::rank_for,
    fleet::view::{Entry, NOBODY},
};

pub(super) fn assign(input: &PlanInput<'_>, load: &FleetLoad, mut members: Vec<Member>) -> Assignment {
    let level = set_quotas(&mut members, load.total());
    let is_settled = members.iter().all(|member| member.deficit() == 0);
    let pool = if is_settled { Vec::new() } else { pool(input, load, &members) };
    Assignment { members, level, pool }
}

/// Every lease that should move.
fn pool(input: &PlanInput<'_>, load: &FleetLoad, members: &[Member]) -> Vec<Offer> {
    let table = input.table;
    let offer = |origin, index, entry: &Entry, is_ready| Offer { origin, rank: entry.rank, index, is_ready };
    let mut pool: Vec<Offer> =
        load.orphans.iter().map(|&index| offer(Origin::Idle, index, table.at(index).1, true)).collect();

    // Workers that are silent or leaving keep nothing.
    let mut keeps = vec![0; load.workers.len()];
    for member in members.iter() {
        keeps[member.name as usize] = member.quota;
    }

    let mut holdings: Vec<Vec<(bool, u64, usize)>> = vec![Vec::new(); load.workers.len()];
    for (index, (entry, &local)) in table.entries().zip(input.local_states).enumerate() {
        let Some(donor) = charged_to(input, entry, local).filter(|donor| *donor != NOBODY) else { continue };
        let worker = &load.workers[donor as usize];
        if worker.is_silent() {
            pool.push(offer(Origin::Idle, index, entry, false));
        } else if worker.count > keeps[donor as usize] {
            let is_pinned = entry.placement.is_pinned && keeps[donor as usize] > 0;
            let can_move = !entry.in_handoff() && local == LocalState::None && !is_pinned;
            holdings[donor as usize].push((can_move, rank_for(table.names.rank(donor), entry.rank), index));
        }
    }
    // A donor keeps what cannot move, then the first in its own order: the same set in everyone's view.
    for (held, keep) in holdings.into_iter().zip(keeps).filter(|(held, _)| !held.is_empty()) {
        let (count, mut held) = (held.len(), BinaryHeap::from(held));
        let surplus = std::iter::from_fn(|| held.pop()).take(count - keep);
        pool.extend(surplus.map(|(can_move, _, index)| offer(Origin::Donor, index, table.at(index).1, can_move)));
    }
    pool.sort_unstable();
    pool
}
