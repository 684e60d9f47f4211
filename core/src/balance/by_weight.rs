//! The assignment when weights or capacities differ: the view in the terms of [`weighted`], and back.

use super::{
    LocalState, PlanInput,
    assignment::{Assignment, Offer, Origin},
    load::{FleetLoad, charged_to},
    quota::Member,
    weighted::{self, Key, Worker},
};
use crate::fleet::view::{ME, NOBODY};

pub(super) fn assign(input: &PlanInput<'_>, load: &FleetLoad, mut members: Vec<Member>) -> Assignment {
    let table = input.table;
    // One without a worker row is an operator, or so new that its capacity is not known yet.
    members.retain(|member| member.name == ME || load.workers[member.name as usize].size.is_some());
    let (mut places, mut workers) = (vec![None; load.workers.len()], Vec::new());
    for (place, member) in members.iter().enumerate() {
        places[member.name as usize] = Some(place);
        let capacity = load.workers[member.name as usize].size.map_or(1, |size| size.capacity);
        workers.push(Worker::new(table.names.rank(member.name), capacity, member.cap));
    }

    let (mut keys, mut offers) = (Vec::new(), Vec::new());
    for (index, (entry, &local)) in table.entries().zip(input.local_states).enumerate() {
        let Some(owner) = charged_to(input, entry, local) else { continue };
        let is_settled = !entry.in_handoff() && local == LocalState::None;
        let (place, origin, is_ready) = match load.workers.get(owner as usize) {
            None => (None, Origin::Idle, true),
            Some(worker) if worker.is_silent() => (None, Origin::Idle, false),
            Some(worker) if worker.leaving && owner != ME => (None, Origin::Donor, is_settled),
            Some(_) => match [owner, entry.holder()].iter().find_map(|name| places.get(*name as usize).copied()?) {
                Some(place) => (Some(place), Origin::Donor, is_settled),
                None => continue,
            },
        };
        let is_fixed = owner != NOBODY && (!is_settled || entry.placement.is_pinned);
        keys.push(Key { weight: entry.weight(), rank: entry.rank, place, is_fixed });
        offers.push((place, Offer { origin, rank: entry.rank, index, is_ready }));
    }
    weighted::place(&mut workers, &mut keys);

    let mut blocks = vec![Vec::new(); members.len()];
    for (key, (from, offer)) in keys.iter().zip(offers) {
        if let Some(to) = key.place.filter(|_| key.place != from) {
            blocks[to].push(offer);
        }
    }
    for (member, block) in members.iter_mut().zip(&blocks) {
        member.quota = member.count + block.len();
    }
    Assignment { members, level: usize::MAX, pool: blocks.concat() }
}
