//! The benchmark's cases. Every fleet is checked as it runs, so a lease held twice ends the benchmark.

use leasekit_core::Millis;

use super::{Figures, Run};
use crate::{
    Fleet, Sickness,
    checker::Hold,
    kcl::sequence_number,
    seconds,
    table::{Pages, Usage, item_size, shard_row},
};

/// A fleet counts as settled once nothing has moved for this long.
const STILL: Millis = seconds(30);

fn shard_key(number: usize) -> String {
    format!("shardId-{number:012}")
}

/// A table of real-sized shards. Handlers take up to 100 ms to wind up.
pub(super) fn shards(run: Run, leases: usize) -> Fleet {
    let mut fleet = run.fleet();
    fleet.table.pages = Pages::Shared(0);
    fleet.behaviour.reaction = 100;
    for key in (0..leases).map(shard_key) {
        fleet.put(&key, shard_row(&key, &sequence_number(0), &[]));
    }
    fleet
}

/// Starts workers at random moments within `spread`, and returns at the last.
pub(super) fn start_over(fleet: &mut Fleet, workers: usize, spread: Millis) {
    let mut starts: Vec<Millis> = (0..workers).map(|_| fleet.now() + fleet.rng.u64(..=spread)).collect();
    starts.sort_unstable();
    for at in starts {
        fleet.run_for(at - fleet.now());
        fleet.start("worker");
    }
}

/// Runs until the fleet is balanced for good, and returns when its last hold started.
fn settle(fleet: &mut Fleet, leases: usize) -> Millis {
    let limit = fleet.now() + seconds(900);
    loop {
        fleet.run_for(seconds(1));
        let last_start = fleet.checker.holds.last().map_or(0, |hold| hold.started_at);
        if fleet.now() >= last_start + STILL && fleet.is_balanced_over(leases) {
            return last_start;
        }
        assert!(fleet.now() < limit, "the fleet never settles: {:?}", fleet.counts());
    }
}

/// Workers that started at different times, so that their scans are out of step.
fn settled(run: Run, leases: usize, workers: usize) -> Fleet {
    let mut fleet = shards(run, leases);
    if workers > 0 {
        start_over(&mut fleet, workers, seconds(5));
        settle(&mut fleet, leases);
        let phase = fleet.rng.u64(..seconds(5));
        fleet.run_for(phase);
    }
    fleet
}

fn in_seconds(duration: Millis) -> f64 {
    duration as f64 / 1000.0
}

/// Each hold with the one that followed it on its key.
fn successions(fleet: &Fleet, leases: usize) -> impl Iterator<Item = (&Hold, &Hold)> {
    (0..leases).flat_map(|number| {
        let holds: Vec<&Hold> = fleet.checker.holds_of(&shard_key(number)).collect();
        (1..holds.len()).map(move |at| (holds[at - 1], holds[at]))
    })
}

fn overlap((earlier, later): (&Hold, &Hold)) -> Millis {
    earlier.returned_at.expect("its handler has returned").saturating_sub(later.started_at)
}

/// `joiners` start within `spread` beside a settled fleet of `workers`.
pub fn join(run: Run, leases: usize, workers: usize, joiners: usize, spread: Millis) -> Figures {
    let mut fleet = settled(run, leases, workers);
    let before = fleet.starts();
    start_over(&mut fleet, joiners, spread);
    let last_join = fleet.now();
    let balanced_at = settle(&mut fleet, leases);
    let (share, odd) = (leases / (workers + joiners), leases % (workers + joiners));
    let fewest = share * joiners + odd.saturating_sub(workers);
    vec![
        ("seconds", in_seconds(balanced_at.saturating_sub(last_join))),
        ("moves", (fleet.starts() - before) as f64 / fewest as f64),
        ("twice", in_seconds(successions(&fleet, leases).map(overlap).sum())),
    ]
}

/// One of the workers is killed.
pub fn crash(run: Run, leases: usize, workers: usize) -> Figures {
    let mut fleet = settled(run, leases, workers);
    let (before, crashed_at, victim) = (fleet.starts(), fleet.now(), fleet.rng.usize(..workers));
    let orphans = fleet.count(victim);
    fleet.crash(victim);
    let balanced_at = settle(&mut fleet, leases);
    vec![("seconds", in_seconds(balanced_at - crashed_at)), ("otherMoves", (fleet.starts() - before - orphans) as f64)]
}

/// Each worker in turn stops cleanly, and its replacement starts two seconds after it has exited.
pub fn rolling_restart(run: Run) -> Figures {
    let mut fleet = settled(run, 1000, 10);
    let began = fleet.now();
    for pid in 0..10 {
        fleet.stop(pid, false);
        fleet.run_until(seconds(60), |fleet| !fleet.is_alive(pid));
        fleet.run_for(seconds(2));
        fleet.start("worker");
        let ready_after = fleet.rng.u64(seconds(1)..=seconds(10));
        fleet.run_for(ready_after);
    }
    settle(&mut fleet, 1000);

    let (mut gaps, mut replayed) = (Vec::new(), 0);
    for (earlier, later) in successions(&fleet, 1000).filter(|(_, later)| later.started_at >= began) {
        gaps.push(later.started_at - earlier.returned_at.expect("its handler has returned"));
        replayed += earlier.processed - later.resumed_from;
    }
    gaps.sort_unstable();
    vec![("gap", in_seconds(gaps[gaps.len() * 99 / 100])), ("replayed", replayed as f64)]
}

/// One sick worker joins a healthy one. The figure is the share of the time from 5 D to 65 D that keys went without work.
pub fn beside_sick(run: Run, sickness: Sickness) -> Figures {
    const KEYS: usize = 40;
    let mut fleet = settled(run, KEYS, 1);
    fleet.start_with("sick", |spec| spec.sickness = Some(sickness));
    fleet.run_for(seconds(50));
    let (mut idle, samples) = (0, 6000);
    for _ in 0..samples {
        fleet.run_for(100);
        idle += KEYS - fleet.count(0);
    }
    vec![("idle", 100.0 * idle as f64 / (KEYS * samples) as f64)]
}

/// One worker runs 1,000 jobs of 0.5 s, eight at a time.
pub fn short_jobs(run: Run) -> Figures {
    let mut fleet = run.fleet().with_keys(1000);
    fleet.behaviour.job = Some((500, true));
    fleet.settings.max_leases = Some(8);
    let pid = fleet.start("worker");
    let took = fleet.run_until(seconds(3600), |fleet| !fleet.is_alive(pid));
    assert!(fleet.runnable().is_empty(), "every job is done");
    vec![("overIdeal", took as f64 / (1000.0 * 500.0 / 8.0))]
}

/// A settled fleet with uneven counts is left alone.
pub fn hour_at_rest(run: Run) -> Figures {
    let mut fleet = settled(run, 100, 7);
    let before = fleet.starts();
    fleet.run_for(seconds(3600));
    vec![("idleMoves", (fleet.starts() - before) as f64)]
}

fn usage_over(fleet: &mut Fleet, duration: Millis) -> [Usage; 2] {
    (fleet.table.usage, fleet.workers.usage) = Default::default();
    fleet.run_for(duration);
    [fleet.table.usage, fleet.workers.usage]
}

/// Our counted requests over KCL's measured rates: 18.1 renewals a lease and 3 scans a worker each minute.
pub fn cost(run: Run, leases: usize, workers: usize, checkpoint_every: Option<Millis>) -> Figures {
    let mut fleet = shards(run, leases);
    fleet.behaviour.checkpoint_every = checkpoint_every;
    if leases > 10_000 {
        // About a megabyte a page, and up to half a second stale.
        (fleet.table.page_rows, fleet.table.pages) = (3000, Pages::Shared(500));
    }
    // KCL's rows lack our attributes, and have an owner with a name as long as a UUID.
    let kcl_row = item_size(fleet.table.row(&shard_key(0)).expect("it was stored")) + "leaseOwner".len() + 36;
    start_over(&mut fleet, workers, 0);
    settle(&mut fleet, leases);
    let counted: f64 = usage_over(&mut fleet, seconds(60)).iter().map(Usage::cost).sum();
    // A long row is renewed every eight hours, which no minute so soon after the start shows.
    let ours = counted + 5.0 * fleet.long_rows() as f64 / (8.0 * 60.0);

    let checkpoints = checkpoint_every.map_or(0.0, |every| 60_000.0 / every as f64);
    let scans = workers as f64 * 3.0 * (leases * kcl_row).div_ceil(4096) as f64 / 2.0;
    vec![("cost", ours / (5.0 * leases as f64 * (18.1 + checkpoints) + scans)), ("units", ours / 60.0)]
}

/// Of 1,000 handlers on 10 workers, so many return each second. The figure is the reads with heartbeats over those without.
pub fn churn(seed: u64, returns: u32) -> Figures {
    let reads = |heartbeats| {
        let mut fleet = shards(Run { seed, heartbeats }, 1000);
        fleet.behaviour.checkpoint_every = Some(1000);
        start_over(&mut fleet, 10, seconds(5));
        settle(&mut fleet, 1000);
        fleet.behaviour.returns = returns;
        usage_over(&mut fleet, seconds(120)).iter().map(|usage| usage.gets as f64 + usage.scan_units).sum::<f64>()
    };
    vec![("reads", reads(true) / reads(false))]
}
