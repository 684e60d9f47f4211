//! The default planner: everyone computes the whole assignment, and makes only their own moves.
//!
//! The leases that should move form a pool, in an order that every worker agrees on, and the
//! members that are short take consecutive blocks of it. When a member takes part of its block, both
//! the pool and its deficit shrink by that part, so the other blocks stay as they were. That is why
//! workers that scan at different times rarely go for the same lease.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    LocalState, Plan, PlanInput, Take,
    full_peers::{FullPeers, PeerProgress, Record},
    load::{FleetLoad, charged_to},
    quota::{Member, set_quotas},
};
use crate::{
    base::hash::{Map, rank_for},
    view::{Entry, ME, NOBODY},
};

#[derive(Debug, Default)]
pub(crate) struct Balanced {
    full_peers: FullPeers,
}

/// Where a lease in the pool comes from, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// It is free or expired, or its holder has gone silent.
    Idle,
    /// Its holder is leaving, or has more than its share.
    Donor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    origin: Origin,
    rank: u32,
    index: usize,
    /// Whether it can be claimed or requested now.
    is_ready: bool,
}

impl Offer {
    fn take(&self) -> Take {
        Take { index: self.index, by_handoff: self.origin == Origin::Donor }
    }
}

/// Who should get what.
struct Assignment {
    members: Vec<Member>,
    level: usize,
    pool: Vec<Offer>,
}

impl Assignment {
    fn blocks(&self) -> impl Iterator<Item = (&Member, &[Offer])> {
        let mut rest = &self.pool[..];
        self.members.iter().map(move |member| {
            let block;
            (block, rest) = rest.split_at(member.deficit().min(rest.len()));
            (member, block)
        })
    }
}

impl Balanced {
    /// A planner that goes on from [`Balanced::into_full_peers`].
    pub fn resume(full_peers: Map<String, Record>) -> Balanced {
        Balanced { full_peers: FullPeers(full_peers) }
    }

    pub fn into_full_peers(self) -> Map<String, Record> {
        self.full_peers.0
    }

    pub fn plan(&mut self, input: &PlanInput<'_>) -> Plan {
        let names = &input.table.names;
        let load = FleetLoad::take(input);
        let mut assignment = self.assign(input, &load);

        let peers = assignment.blocks().filter(|(member, _)| member.name != ME).map(|(member, block)| PeerProgress {
            id: names.id(member.name).unwrap_or_default(),
            count: member.count,
            is_expected: block.iter().any(|offer| offer.is_ready),
        });
        if self.full_peers.update(peers, assignment.level, input.scanned_at, input.peer_timeout) {
            assignment = self.assign(input, &load);
        }

        let (me, block) = assignment.blocks().find(|(member, _)| member.name == ME).expect("I am always a member");
        let is_open = |offer: &&Offer| offer.is_ready && input.local_states[offer.index] == LocalState::None;
        let my_order = |index: usize| rank_for(names.rank(ME), input.table.at(index).1.rank);
        let mut takes: Vec<Take> = if input.announced {
            block.iter().filter(is_open).map(Offer::take).collect()
        } else {
            // Newcomers cannot see each other, so each picks in its own order, from the whole pool.
            let first =
                assignment.pool.iter().filter(is_open).min_by_key(|offer| (offer.origin, my_order(offer.index)));
            first.filter(|_| me.count == 0 && me.quota > 0).map(Offer::take).into_iter().collect()
        };

        if takes.is_empty() && input.announced {
            // An orphan that its planned taker has left lying is open to anyone.
            let due_at = |index: usize| input.table.at(index).1.claimable_at() + input.peer_timeout;
            let overdue = load.orphans.iter().filter(|&&index| due_at(index) <= input.scanned_at);
            let mut overdue: BinaryHeap<_> = overdue.map(|&index| Reverse((my_order(index), index))).collect();
            let share = overdue.len().div_ceil(assignment.members.len()).min(me.cap.saturating_sub(me.count));
            let first = std::iter::from_fn(|| overdue.pop()).take(share);
            takes.extend(first.map(|Reverse((_, index))| Take { index, by_handoff: false }));
        }

        Plan {
            takes,
            mine: me.count,
            peers: assignment.members.len() - 1,
            waiting: block.iter().any(|offer| offer.origin == Origin::Donor && !offer.is_ready),
            next_expiry: load.next_expiry,
        }
    }

    fn assign(&self, input: &PlanInput<'_>, load: &FleetLoad) -> Assignment {
        let names = &input.table.names;
        let mut in_order: Vec<_> = load.members().map(|name| (names.rank(name), names.id(name), name)).collect();
        in_order.sort_unstable();
        let mut members: Vec<Member> = (in_order.into_iter())
            .map(|(_, id, name)| {
                let count = load.workers[name as usize].count;
                let peer_cap = || self.full_peers.cap(id.unwrap_or_default(), count);
                Member { name, count, cap: if name == ME { input.cap } else { peer_cap() }, quota: 0 }
            })
            .collect();
        let level = set_quotas(&mut members, load.total());
        let is_settled = members.iter().all(|member| member.deficit() == 0);
        let pool = if is_settled { Vec::new() } else { pool(input, load, &members) };
        Assignment { members, level, pool }
    }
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
            let can_move = !entry.in_handoff() && local == LocalState::None;
            holdings[donor as usize].push((can_move, rank_for(table.names.rank(donor), entry.rank), index));
        }
    }
    // A donor keeps what cannot move, then the first in its own order: the same set in everyone's view.
    for (mut held, keep) in holdings.into_iter().zip(keeps).filter(|(held, _)| !held.is_empty()) {
        held.select_nth_unstable(keep);
        let surplus = held[keep..].iter();
        pool.extend(surplus.map(|&(can_move, _, index)| offer(Origin::Donor, index, table.at(index).1, can_move)));
    }
    pool.sort_unstable();
    pool
}
