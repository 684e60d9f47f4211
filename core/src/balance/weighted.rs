//! Placing keys of different weights on workers of different capacities, with few moves.
//!
//! A worker's *share* is its capacity times the *level*, which follows from the weights and capacities alone. A key
//! *fits* if it and the heavier keys on its worker are within a tenth above the share. There are two kinds of move:
//!
//! - *Evening out* brings two workers nearer to each other, and leaves the receiver with keys that all fit.
//! - *Making room* takes a key that does not fit to where it fits better, and leaves every heavier key as it was.
//!
//! So no key is ever worse off except for a heavier one, and the moves come to an end.

use super::sorted;
use crate::base::hash::rank_for;

/// Evening out stops this near to the share. That leaves room for stored weights that are a little off.
const TOLERANCE: f64 = 0.05;
/// Making room moves more weight than it evens out, so it starts only above this part of the share.
const FIT: f64 = 1.1;
/// What is left after these is moved by a later plan.
const MOST_ROUNDS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Worker {
    rank: u32,
    capacity: f64,
    cap: usize,
    count: usize,
    /// Whether it is at its cap before any key moves.
    is_full: bool,
    /// A whole number, and so exact in any order of adding.
    load: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    pub weight: u32,
    pub rank: u32,
    /// The index of its worker.
    pub place: Option<usize>,
    /// Whether it has to stay where it is.
    pub is_fixed: bool,
}

impl Worker {
    pub fn new(rank: u32, capacity: u32, cap: usize) -> Worker {
        Worker { rank, capacity: capacity.into(), cap, count: 0, is_full: false, load: 0.0 }
    }

    /// Its load for each unit of capacity, with `weight` more.
    fn level_with(&self, weight: f64) -> f64 {
        (self.load + weight) / self.capacity
    }

    fn has_room(&self) -> bool {
        !self.is_full && self.count < self.cap
    }
}

/// Sets each key's place to where it should be. A key for which no worker has room gets none.
pub(crate) fn place(workers: &mut [Worker], keys: &mut [Key]) {
    let heaviest_first = in_order(keys.iter().map(|key| u64::from(!key.weight) << 32 | u64::from(key.rank)).zip(0..));
    let level = level(workers, heaviest_first.iter().map(|&key| keys[key].weight.into()));
    let mut fleet = Fleet { workers, keys, level };
    fleet.place_the_unplaced(&heaviest_first);
    // The room that a full worker makes is for a later plan. Otherwise two of them could each wait for the other to take first.
    for worker in fleet.workers.iter_mut() {
        worker.is_full = !worker.has_room();
    }
    // A key that does not fit, and that would fill most of any receiver's room, leaves first. Then the light keys
    // beside it can stay.
    let most_room = fleet.with_room().map(|(_, worker)| fleet.room_of(worker)).fold(0.0, f64::max);
    fleet.make_room(&heaviest_first, most_room / 2.0);
    for _ in 0..MOST_ROUNDS {
        fleet.even_out();
        if !fleet.make_room(&heaviest_first, 0.0) {
            break;
        }
    }
}

/// Indexes, by the number that each comes with.
fn in_order(numbered: impl Iterator<Item = (u64, usize)>) -> Vec<usize> {
    sorted(numbered).into_iter().map(|(_, index)| index).collect()
}

/// The fair load for a unit of capacity. A key above the largest share has that worker to itself, and neither counts.
fn level(workers: &[Worker], heaviest_first: impl Iterator<Item = f64> + Clone) -> f64 {
    let open = workers.iter().zip(0..).filter(|(worker, _)| worker.cap > 0);
    let largest_first = in_order(open.map(|(worker, index)| (!(worker.capacity as u64), index)));
    let capacities = || largest_first.iter().map(|&index| workers[index].capacity);
    let (mut load, mut capacity) = (heaviest_first.clone().sum::<f64>(), capacities().sum::<f64>());
    for (weight, largest) in heaviest_first.zip(capacities()) {
        if weight * capacity <= load * largest {
            break;
        }
        (load, capacity) = (load - weight, capacity - largest);
    }
    load / capacity.max(1.0)
}

/// The index with the lowest score, and the first of equals.
fn lowest<T: PartialOrd>(scores: impl Iterator<Item = (usize, T)>) -> Option<usize> {
    scores.reduce(|best, next| if next.1 < best.1 { next } else { best }).map(|(index, _)| index)
}

struct Fleet<'a> {
    workers: &'a mut [Worker],
    keys: &'a mut [Key],
    level: f64,
}

/// The keys that one worker could give away, the next one last.
struct Movable {
    keys: Vec<usize>,
    /// None of them is lighter.
    least_weight: f64,
}

impl Fleet<'_> {
    fn weight(&self, key: usize) -> f64 {
        self.keys[key].weight.into()
    }

    fn with_room(&self) -> impl Iterator<Item = (usize, &Worker)> {
        self.workers.iter().enumerate().filter(|(_, worker)| worker.has_room())
    }

    fn put(&mut self, key: usize, to: usize) {
        let weight = self.weight(key);
        if let Some(from) = self.keys[key].place.replace(to) {
            self.workers[from].load -= weight;
            self.workers[from].count -= 1;
        }
        self.workers[to].load += weight;
        self.workers[to].count += 1;
    }

    /// That includes the lightest keys of a worker above its cap.
    fn place_the_unplaced(&mut self, heaviest_first: &[usize]) {
        for is_fixed in [true, false] {
            for &key in heaviest_first {
                if let Some(place) = self.keys[key].place.filter(|_| self.keys[key].is_fixed == is_fixed) {
                    self.keys[key].place = None;
                    if is_fixed || self.workers[place].has_room() {
                        self.put(key, place);
                    }
                }
            }
        }
        for &key in heaviest_first {
            if self.keys[key].place.is_none() {
                let levels = self.with_room().map(|(index, worker)| (index, worker.level_with(self.weight(key))));
                let Some(to) = lowest(levels) else { return };
                self.put(key, to);
            }
        }
    }

    fn is_over(&self, worker: &Worker) -> bool {
        worker.count > 1 && worker.level_with(0.0) > self.level * (1.0 + TOLERANCE)
    }

    fn is_under(&self, worker: &Worker) -> bool {
        worker.has_room() && worker.level_with(0.0) < self.level * (1.0 - TOLERANCE)
    }

    /// The most weight that evening out may give it.
    fn room_of(&self, worker: &Worker) -> f64 {
        worker.capacity * self.level * (1.0 + TOLERANCE) - worker.load
    }

    /// The heaviest key that may go from `donor` to `receiver`.
    fn heaviest_move(&self, donor: &Worker, receiver: &Worker, spares_donor: bool) -> f64 {
        let gap = donor.level_with(0.0) - receiver.level_with(0.0);
        // At twice the weight that would make them equal, they would only change roles.
        let helps = 1.95 * gap / (1.0 / donor.capacity + 1.0 / receiver.capacity);
        let room = self.room_of(receiver);
        let spare = if spares_donor { donor.load - donor.capacity * self.level * (1.0 - TOLERANCE) } else { room };
        if self.is_over(donor) || self.is_under(receiver) { helps.min(room).min(spare) } else { 0.0 }
    }

    /// Each donor gives in its own order, not by weight, so that every worker keeps a mix of heavy and light keys.
    fn movable(&self) -> Vec<Movable> {
        let mut held = vec![Vec::new(); self.workers.len()];
        for (index, key) in self.keys.iter().enumerate().filter(|(_, key)| !key.is_fixed) {
            if let Some(place) = key.place {
                held[place].push((rank_for(self.workers[place].rank, key.rank), index));
            }
        }
        held.into_iter().map(|keys| Movable { keys: in_order(keys.into_iter()), least_weight: 1.0 }).collect()
    }

    fn even_out(&mut self) {
        if !self.workers.iter().any(|worker| self.is_over(worker) || self.is_under(worker)) {
            return;
        }
        let mut movable = self.movable();
        // A donor that ends below its share would have to be given keys in turn, so that is the last resort.
        for spares_donor in [true, false] {
            let mut is_done = vec![false; self.workers.len()];
            loop {
                let open = self.with_room().filter(|(index, _)| !is_done[*index]);
                let Some(to) = lowest(open.map(|(index, worker)| (index, worker.level_with(0.0)))) else { break };
                let most = |from: usize| self.heaviest_move(&self.workers[from], &self.workers[to], spares_donor);
                let donors = (0..self.workers.len()).filter(|&from| movable[from].least_weight <= most(from));
                let Some(from) = lowest(donors.map(|from| (from, -self.workers[from].level_with(0.0)))) else {
                    is_done[to] = true;
                    continue;
                };
                let (most, Movable { keys, least_weight }) = (most(from), &mut movable[from]);
                match keys.iter().rposition(|&key| self.weight(key) <= most) {
                    Some(position) => self.put(keys.remove(position), to),
                    None => *least_weight = keys.iter().map(|&key| self.weight(key)).fold(f64::INFINITY, f64::min),
                }
            }
        }
    }

    /// It moves just the keys that weigh more than `above`, or would not even fit alone. Returns whether it moved any.
    fn make_room(&mut self, heaviest_first: &[usize], above: f64) -> bool {
        let fit = self.level * FIT;
        // The load of the keys so far, which are the heavier ones.
        let mut heavier = vec![0.0; self.workers.len()];
        // Evening out gets the first try at what these now have too much.
        let mut has_received = vec![false; self.workers.len()];
        for &key in heaviest_first {
            let (weight, Key { place: Some(mut place), is_fixed, .. }) = (self.weight(key), self.keys[key]) else {
                continue;
            };
            let cost = |index: usize| fit.max((heavier[index] + weight) / self.workers[index].capacity);
            let from = &self.workers[place];
            if cost(place) > fit && !is_fixed && !has_received[place] && weight > above.min(fit * from.capacity) {
                let is_better = |(index, worker): &(usize, &Worker)| {
                    let is_lighter = worker.level_with(0.0) * (1.0 + TOLERANCE) < from.level_with(0.0);
                    is_lighter && (cost(*index) == fit || cost(*index) * (1.0 + TOLERANCE) < cost(place))
                };
                let better = self.with_room().filter(is_better);
                if let Some(to) =
                    lowest(better.map(|(index, worker)| (index, (cost(index), worker.level_with(weight)))))
                {
                    self.put(key, to);
                    (place, has_received[to]) = (to, true);
                }
            }
            heavier[place] += weight;
        }
        has_received.contains(&true)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn settle(workers: &[Worker], keys: &mut [Key]) -> Vec<Worker> {
        for _ in 0..20 {
            let (mut planned, before) = (workers.to_vec(), keys.to_vec());
            place(&mut planned, keys);
            if keys.iter().zip(before).all(|(key, before)| key.place == before.place) {
                return planned;
            }
        }
        panic!("the keys never come to rest");
    }

    fn keys_on(place: usize, weights: impl IntoIterator<Item = u32>) -> Vec<Key> {
        let key = |(weight, rank)| Key { weight, rank, place: Some(place), is_fixed: false };
        weights.into_iter().zip(0..).map(key).collect()
    }

    #[test]
    fn a_key_too_heavy_to_share_gets_the_largest_worker_to_itself() {
        let workers = [1, 2, 1].map(|capacity| Worker::new(0, capacity, usize::MAX));
        let workers = settle(&workers, &mut keys_on(0, [1000].into_iter().chain([1; 100])));
        assert_eq!(workers[1].load, 1000.0);
        assert!((47.5..=52.5).contains(&workers[0].load), "{workers:?}");
    }

    #[test]
    fn two_heavy_keys_part_although_no_single_move_would_help() {
        let mut keys = [keys_on(0, [60, 60]), keys_on(1, [1; 80])].concat();
        let workers = settle(&[Worker::new(0, 1, usize::MAX); 2], &mut keys);
        assert!(workers.iter().all(|worker| (95.0..=105.0).contains(&worker.load)), "{workers:?}");
    }

    #[test]
    fn keys_that_grow_on_one_worker_are_spread_with_the_fewest_moves() {
        let before =
            [keys_on(0, [3, 3, 3, 3, 1, 1]), keys_on(1, [1; 6]), keys_on(2, [1; 6]), keys_on(3, [1; 6])].concat();
        let (mut workers, mut keys) = ([Worker::new(0, 1, usize::MAX); 4], before.clone());
        place(&mut workers, &mut keys);
        assert_eq!(workers.map(|worker| worker.load), [8.0; 4]);
        assert_eq!(keys.iter().zip(before).filter(|(key, before)| key.place != before.place).count(), 4);
    }

    proptest! {
        #[test]
        fn any_fleet_comes_to_rest_within_its_caps(
            fleet in prop::collection::vec((1..5u32, prop_oneof![0..20usize, Just(usize::MAX)]), 1..8),
            keys in prop::collection::vec((prop_oneof![1..5u32, 1..500u32], prop::option::of(0..8usize)), 0..60),
        ) {
            let workers: Vec<_> = fleet.iter().zip(0..).map(|(it, rank)| Worker::new(rank, it.0, it.1)).collect();
            let key = |(&(weight, place), rank): (&(u32, Option<usize>), u32)| {
                Key { weight, rank, place: place.map(|place| place % workers.len()), is_fixed: false }
            };
            let mut keys: Vec<Key> = keys.iter().zip(0..).map(key).collect();
            let mut planned = keys.clone();
            place(&mut workers.clone(), &mut planned);
            for (after, before) in planned.iter().zip(&keys) {
                let Some(to) = after.place.filter(|_| after.place != before.place) else { continue };
                let count = keys.iter().filter(|key| key.place == Some(to)).count();
                prop_assert!(count < workers[to].cap, "a full worker is to take a key");
            }

            let workers = settle(&workers, &mut keys);
            prop_assert!(workers.iter().all(|worker| worker.count <= worker.cap));
            prop_assert!(keys.iter().all(|key| key.place.is_some()) || !workers.iter().any(Worker::has_room));
        }
    }
}
