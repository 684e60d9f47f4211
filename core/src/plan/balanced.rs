//! The default planner: everyone computes the whole assignment, and makes only their own moves.
//!
//! The leases that should move form a pool, in an order that every worker agrees on, and the
//! members that are short take consecutive blocks of it. When a member takes part of its block, both
//! the pool and its deficit shrink by that part, so the other blocks stay as they were. That is why
//! workers that scan at different times rarely go for the same lease.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    Mark, Plan, Situation, Take,
    census::{Census, charged_to},
    no_shows::{Attendance, NoShows, Record},
    quota::{Member, set_quotas},
};
use crate::{
    hash::{Map, rank_for, sorted},
    observer::{Entry, ME, NOBODY, Name},
};

#[derive(Debug, Default)]
pub(crate) struct Balanced {
    no_shows: NoShows,
    /// Workers that are known to be there although no row may show them.
    fleet: Vec<Name>,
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
    /// A planner that goes on from [`Balanced::into_no_shows`].
    pub fn resume(fleet: Vec<Name>, no_shows: Map<String, Record>) -> Balanced {
        Balanced { no_shows: NoShows(no_shows), fleet }
    }

    pub fn into_no_shows(self) -> Map<String, Record> {
        self.no_shows.0
    }

    pub fn plan(&mut self, situation: &Situation<'_>) -> Plan {
        let names = &situation.observer.names;
        let mut census = Census::take(situation);
        self.fleet.iter().for_each(|&name| census.tallies[name as usize].is_known = true);
        let mut assignment = self.assign(situation, &census);

        let peers = assignment.blocks().filter(|(member, _)| member.name != ME).map(|(member, block)| Attendance {
            id: names.id(member.name).unwrap_or_default(),
            count: member.count,
            is_expected: block.iter().any(|offer| offer.is_ready),
        });
        if self.no_shows.update(peers, assignment.level, situation.scanned_at, situation.patience) {
            assignment = self.assign(situation, &census);
        }

        let (me, block) = assignment.blocks().find(|(member, _)| member.name == ME).expect("I am always a member");
        let is_open = |offer: &&Offer| offer.is_ready && situation.marks[offer.index] == Mark::None;
        let my_order = |index: usize| rank_for(names.rank(ME), situation.observer.at(index).1.rank);
        let mut takes: Vec<Take> = if situation.announced {
            block.iter().filter(is_open).map(Offer::take).collect()
        } else {
            // Newcomers cannot see each other, so each picks in its own order, from the whole pool.
            let first =
                assignment.pool.iter().filter(is_open).min_by_key(|offer| (offer.origin, my_order(offer.index)));
            first.filter(|_| me.count == 0 && me.quota > 0).map(Offer::take).into_iter().collect()
        };

        if takes.is_empty() && situation.announced {
            // An orphan that its planned taker has left lying is open to anyone.
            let due_at = |index: usize| situation.observer.at(index).1.claimable_at() + situation.patience;
            let overdue = census.orphans.iter().filter(|&&index| due_at(index) <= situation.scanned_at);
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
            next_expiry: census.next_expiry,
        }
    }

    fn assign(&self, situation: &Situation<'_>, census: &Census) -> Assignment {
        let names = &situation.observer.names;
        let in_order = sorted(census.members().map(|name| (names.rank(name), names.id(name), name)));
        let mut members: Vec<Member> = (in_order.into_iter())
            .map(|(_, id, name)| {
                let count = census.tallies[name as usize].count;
                let peer_cap = || self.no_shows.cap(id.unwrap_or_default(), count);
                Member { name, count, cap: if name == ME { situation.cap } else { peer_cap() }, quota: 0 }
            })
            .collect();
        let level = set_quotas(&mut members, census.total());
        let is_settled = members.iter().all(|member| member.deficit() == 0);
        let pool = if is_settled { Vec::new() } else { pool(situation, census, &members) };
        Assignment { members, level, pool }
    }
}

/// Every lease that should move.
fn pool(situation: &Situation<'_>, census: &Census, members: &[Member]) -> Vec<Offer> {
    let observer = situation.observer;
    let offer = |origin, index, entry: &Entry, is_ready| Offer { origin, rank: entry.rank, index, is_ready };
    let mut pool: Vec<Offer> =
        census.orphans.iter().map(|&index| offer(Origin::Idle, index, observer.at(index).1, true)).collect();

    // Workers that are silent or leaving keep nothing.
    let mut keeps = vec![0; census.tallies.len()];
    members.iter().for_each(|member| keeps[member.name as usize] = member.quota);

    let mut holdings: Vec<Vec<(bool, u64, usize)>> = vec![Vec::new(); census.tallies.len()];
    for (index, (entry, &mark)) in observer.entries().zip(situation.marks).enumerate() {
        let Some(donor) = charged_to(situation, entry, mark).filter(|donor| *donor != NOBODY) else { continue };
        let tally = &census.tallies[donor as usize];
        if tally.is_silent() {
            pool.push(offer(Origin::Idle, index, entry, false));
        } else if tally.count > keeps[donor as usize] {
            let can_move = !entry.in_handoff() && mark == Mark::None;
            holdings[donor as usize].push((can_move, rank_for(observer.names.rank(donor), entry.rank), index));
        }
    }
    // A donor keeps what cannot move, then the first in its own order: the same set in everyone's view.
    for (mut held, keep) in holdings.into_iter().zip(keeps).filter(|(held, _)| !held.is_empty()) {
        held.select_nth_unstable(keep);
        let surplus = held[keep..].iter();
        pool.extend(surplus.map(|&(can_move, _, index)| offer(Origin::Donor, index, observer.at(index).1, can_move)));
    }
    in_order(&pool)
}

/// Sorts in linear time, so that a large table does not stall the host. Ranks are hashes, and fill buckets evenly.
fn in_order(offers: &[Offer]) -> Vec<Offer> {
    let buckets = offers.len() as u64 / 2 + 1;
    let bucket = |offer: &Offer| ((((offer.origin as u64) << 32 | u64::from(offer.rank)) * buckets) >> 33) as usize;
    let mut ends = vec![0; buckets as usize];
    offers.iter().for_each(|offer| ends[bucket(offer)] += 1);
    (1..ends.len()).for_each(|at| ends[at] += ends[at - 1]);

    let mut sorted = offers.to_vec();
    for offer in offers {
        let end = &mut ends[bucket(offer)];
        *end -= 1;
        sorted[*end] = *offer;
    }
    sorted.chunk_by_mut(|a, b| bucket(a) == bucket(b)).for_each(<[Offer]>::sort_unstable);
    sorted
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn buckets_give_the_order_of_a_sort(
            ranks in vec((any::<bool>(), prop_oneof![any::<u32>(), u32::MAX - 2.., 0..2u32]), 0..200),
        ) {
            let offer = |(index, (is_idle, rank))| {
                Offer { origin: if is_idle { Origin::Idle } else { Origin::Donor }, rank, index, is_ready: true }
            };
            let mut offers: Vec<Offer> = ranks.into_iter().enumerate().map(offer).collect();
            let bucketed = in_order(&offers);
            offers.sort_unstable();
            prop_assert_eq!(bucketed, offers);
        }
    }
}
