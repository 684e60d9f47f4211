//! The default planner: everyone computes the whole assignment, and makes only their own moves.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    LocalState, Plan, PlanInput, Take,
    assignment::{Assignment, Offer, Origin},
    by_count, by_weight,
    full_peers::{FullPeers, PeerProgress, Record},
    load::{FleetLoad, WorkerLoad},
    quota::Member,
    sorted,
};
use crate::{
    base::hash::{Map, rank_for},
    fleet::view::ME,
};

#[derive(Debug, Default)]
pub(crate) struct Balanced {
    full_peers: FullPeers,
}

impl Balanced {
    /// A planner that goes on from [`Balanced::into_full_peers`].
    pub fn resume(full_peers: Map<String, Record>) -> Balanced {
        Balanced { full_peers: FullPeers(full_peers) }
    }

    pub fn into_full_peers(self) -> Map<String, Record> {
        self.full_peers.0
    }

    /// Whether a peer has yet to take its part, or to run out of time for that.
    pub fn awaits_peers(&self) -> bool {
        self.full_peers.0.values().any(|record| record.idle_since.is_some())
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
            let choice = if load.goes_by_weight { block } else { &assignment.pool };
            let first = choice.iter().filter(is_open).min_by_key(|offer| (offer.origin, my_order(offer.index)));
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

        let is_mine_to_give = |offer: &Offer| {
            offer.origin == Origin::Donor && offer.is_ready && input.table.at(offer.index).1.owner == ME
        };
        Plan {
            takes,
            mine: me.count,
            peers: assignment.members.len() - 1,
            waiting: block.iter().any(|offer| offer.origin == Origin::Donor && !offer.is_ready),
            expects_request: assignment.pool.iter().any(is_mine_to_give),
            next_expiry: load.next_expiry,
        }
    }

    fn assign(&self, input: &PlanInput<'_>, load: &FleetLoad) -> Assignment {
        let names = &input.table.names;
        let in_order = sorted(load.members().map(|name| (names.rank(name), names.id(name), name)));
        let members: Vec<Member> = (in_order.into_iter())
            .map(|(_, id, name)| {
                let WorkerLoad { count, pinned, size, .. } = load.workers[name as usize];
                let stated = size.map_or(usize::MAX, |size| size.cap);
                let peer_cap = || self.full_peers.cap(id.unwrap_or_default(), count).min(stated);
                Member { name, count, pinned, cap: if name == ME { input.cap } else { peer_cap() }, quota: 0 }
            })
            .collect();
        if load.goes_by_weight {
            by_weight::assign(input, load, members)
        } else {
            by_count::assign(input, load, members)
        }
    }
}
