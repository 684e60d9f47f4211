//! Balancing by weight, and the directory: 1,000 keys with Zipf weights, on workers of the capacities 1 and 2.

use std::collections::BTreeMap;

use leasekit_core::{
    Millis,
    worker::{Key, Keys},
};
use serde_json::{Value, json};

use super::{Figures, Run, SEEDS, cases::start_over};
use crate::{Fleet, Pid, Router, fair_level, seconds};

const KEYS: usize = 1000;
const WORKERS: usize = 20;
const TOLERANCE: f64 = 0.1;
const STILL: Millis = seconds(60);

/// A fleet, with the true weight of each key.
struct Weighted {
    fleet: Fleet,
    weights: BTreeMap<String, f64>,
    capacities: BTreeMap<Pid, f64>,
}

impl Weighted {
    /// The key of rank n weighs 1/n to the power of `skew`. The list states the weights, or handlers report them.
    fn new(seed: u64, skew: f64, is_reported: bool) -> Weighted {
        let mut fleet = Run { seed, heartbeats: true }.fleet();
        fleet.behaviour.reaction = 100;
        let weigh = |rank: usize| (format!("tenant-{seed}-{rank}"), (100_000.0 / (rank as f64).powf(skew)).round());
        let weights: BTreeMap<String, f64> = (1..=KEYS).map(weigh).collect();
        let key = |(key, weight): (&String, &f64)| {
            if is_reported { Key::new(key) } else { Key::new(key).weight(*weight as u32) }
        };
        fleet.settings.keys = Keys::Fixed(weights.iter().map(key).collect());
        if is_reported {
            fleet.loads = weights.clone();
        }
        Weighted { fleet, weights, capacities: BTreeMap::new() }
    }

    fn start(&mut self, capacity: u64) {
        let pid = self.fleet.start_with("worker", |spec| spec.settings.capacity = Some(capacity));
        self.capacities.insert(pid, capacity as f64);
    }

    /// Workers of both sizes in turn, a little apart, so that their timers are out of step.
    fn start_many(&mut self, count: usize) {
        for number in 0..count as u64 {
            self.start(1 + number % 2);
            let pause = self.fleet.rng.u64(..500);
            self.fleet.run_for(pause);
        }
    }

    fn last_start(&self) -> Millis {
        self.fleet.checker.holds.last().map_or(0, |hold| hold.started_at)
    }

    fn settle(&mut self) {
        let began = self.fleet.now();
        while self.fleet.now() < began.max(self.last_start()) + STILL {
            self.fleet.run_for(seconds(1));
            assert!(self.fleet.now() < began + seconds(900), "the fleet never settles");
        }
        assert_eq!(self.fleet.counts().iter().sum::<usize>(), KEYS);
    }

    fn level(&self) -> f64 {
        fair_level(self.weights.values().copied().collect(), self.capacities.values().copied().collect())
    }

    fn largest_capacity(&self) -> f64 {
        self.capacities.values().copied().fold(0.0, f64::max)
    }

    fn weights_of(&self, pid: Pid) -> Vec<f64> {
        self.fleet.keys_of(pid).iter().map(|key| self.weights[*key]).collect()
    }

    /// In percent of a share. A key above every share is as well off as it can be alone on a worker of the largest size.
    fn worst_deviation(&self) -> f64 {
        let level = self.level();
        let deviation = |(&pid, &capacity): (&Pid, &f64)| match self.weights_of(pid)[..] {
            [weight] if capacity == self.largest_capacity() && weight > level * capacity => 0.0,
            ref weights => (weights.iter().sum::<f64>() / capacity / level - 1.0).abs(),
        };
        100.0 * self.capacities.iter().map(deviation).fold(0.0, f64::max)
    }

    /// No placement within the tolerance can move less: what must leave the workers, or what must reach them.
    fn least_to_move(&self) -> f64 {
        let (level, mut leaving, mut arriving) = (self.level(), 0.0, 0.0);
        for (&pid, &capacity) in &self.capacities {
            let (weights, share) = (self.weights_of(pid), level * capacity);
            let most = share * (1.0 + TOLERANCE);
            let (heavy, light): (Vec<f64>, Vec<f64>) = weights.iter().partition(|weight| **weight > most);
            let (heavy_load, light_load) = (heavy.iter().sum::<f64>(), light.iter().sum::<f64>());
            if capacity == self.largest_capacity() && !heavy.is_empty() {
                leaving += heavy_load + light_load - heavy.iter().copied().fold(0.0, f64::max);
            } else {
                leaving += heavy_load + (light_load - most).max(0.0);
                arriving += (share * (1.0 - TOLERANCE) - light_load).max(0.0);
            }
        }
        f64::max(leaving, arriving)
    }

    /// Runs until nothing moves any more, and says how that went.
    fn rebalance(&mut self) -> Figures {
        let (began, starts, least) = (self.fleet.now(), self.fleet.starts(), self.least_to_move());
        self.settle();
        let moved: f64 = self.fleet.checker.holds[starts..].iter().map(|hold| self.weights[&hold.key]).sum();
        let took = self.last_start().saturating_sub(began) as f64 / 1000.0;
        vec![("seconds", took), ("deviation", self.worst_deviation()), ("moved", moved / least)]
    }
}

/// The twentieth worker joins a fleet at rest.
pub fn join(seed: u64, skew: f64, capacity: u64) -> Figures {
    let mut run = Weighted::new(seed, skew, false);
    run.start_many(WORKERS - 2);
    run.start(3 - capacity);
    run.settle();
    run.start(capacity);
    run.rebalance()
}

/// An hour in which every handler reports its load, with up to 20% of noise, every `interval`.
pub fn noise(seed: u64, interval: Millis) -> Figures {
    let mut run = Weighted::new(seed, 1.0, true);
    run.start_many(WORKERS);
    while run.fleet.now() < seconds(3660) {
        run.fleet.report_loads(0.2);
        run.fleet.run_for(interval);
    }
    let moves = run.fleet.checker.holds.iter().filter(|hold| hold.started_at > seconds(60)).count();
    vec![("moves", moves as f64), ("deviation", run.worst_deviation())]
}

/// The key of this rank becomes 50 times heavier.
pub fn spike(seed: u64, rank: usize) -> Figures {
    let mut run = Weighted::new(seed, 1.0, true);
    run.start_many(WORKERS);
    run.settle();
    let key = format!("tenant-{seed}-{rank}");
    run.weights.entry(key).and_modify(|weight| *weight *= 50.0);
    run.fleet.loads = run.weights.clone();
    run.fleet.report_loads(0.0);
    run.rebalance()
}

/// Of 24 keys on four workers, four of one worker become three times heavier. Each reports every 5 s, with a tenth of noise.
pub fn skew(seed: u64) -> Figures {
    let mut fleet = Run { seed, heartbeats: true }.fleet().with_keys(24);
    fleet.loads = (0..24).map(|number| (format!("k{number}"), 1.0)).collect();
    start_over(&mut fleet, 4, seconds(5));
    let phase = fleet.rng.u64(..seconds(5));
    fleet.run_for(seconds(60) + phase);
    let (began, starts) = (fleet.now(), fleet.starts());
    let heavy: Vec<String> = fleet.keys_of(0).into_iter().take(4).map(Into::into).collect();
    fleet.loads.extend(heavy.into_iter().map(|key| (key, 3.0)));
    for _ in 0..24 {
        fleet.run_for(seconds(5));
        fleet.report_loads(0.1);
    }
    let moves = &fleet.checker.holds[starts..];
    let took = moves.last().expect("the load is evened").started_at - began;
    vec![("seconds", took as f64 / 1000.0), ("moves", moves.len() as f64)]
}

/// How long a directory names a former holder, after a join and after one key has moved.
pub fn directory(seed: u64) -> Figures {
    let (mut run, mut router) = (Weighted::new(seed, 1.0, false), Router::default());
    run.start_many(WORKERS - 1);
    run.settle();
    run.fleet.run_with(&mut router, seconds(10));
    let mut longest = 0;
    for is_join in [true, false] {
        let starts = run.fleet.starts();
        if is_join {
            run.start(2)
        } else {
            run.fleet.throw(&format!("tenant-{seed}-500"))
        }
        for _ in 0..3000 {
            run.fleet.run_with(&mut router, 10);
            let fleet = &run.fleet;
            let current = fleet.checker.holds[starts..].iter().filter(|hold| hold.ended_at.is_none());
            let wrong = current.filter(|hold| !router.is_right(fleet, &hold.key));
            longest = wrong.map(|hold| fleet.now() - hold.started_at).fold(longest, Millis::max);
        }
        assert!(run.fleet.starts() > starts && run.weights.keys().all(|key| router.is_right(&run.fleet, key)));
    }
    vec![("seconds", longest as f64 / 1000.0)]
}

/// Every case's figures for every seed, by the names that tests/bench/parts/weights.js explains.
pub fn report() -> Value {
    let runs = |case: &dyn Fn(u64) -> Figures| (0..SEEDS).map(|seed| Value::from_iter(case(seed))).collect::<Value>();
    json!({
        "small": runs(&|seed| join(seed, 1.0, 1)),
        "large": runs(&|seed| join(seed, 1.0, 2)),
        "flatter": runs(&|seed| join(seed, 0.7, 1 + seed % 2)),
        "spike": runs(&|seed| spike(seed, 100)),
        "hugeSpike": runs(&|seed| spike(seed, 10)),
        "noise": runs(&|seed| noise(seed, seconds(1))),
        "slowNoise": runs(&|seed| noise(seed, seconds(10))),
        "directory": runs(&directory),
    })
}
