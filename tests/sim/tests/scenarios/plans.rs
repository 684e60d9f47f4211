//! Fleets that follow stateless plans.

use leasekit_core::plan::Planner;
use leasekit_sim::{
    Fleet,
    network::FaultRates,
    planned::{MemoFaults, PlannedFleet},
    seconds,
};

fn world(seed: u64, rows: usize) -> PlannedFleet {
    let mut fleet = Fleet::new(seed);
    for key in (0..rows).map(|n| format!("k{n}")) {
        let row = serde_json::json!({
            "leaseKey": { "S": key }, "leaseCounter": { "N": "0" }, "ownerSwitchesSinceCheckpoint": { "N": "0" },
            "checkpoint": { "S": "TRIM_HORIZON" }, "leasekitCursor": { "NULL": true },
        });
        fleet.put(&key, row.to_string().into());
    }
    PlannedFleet::new(fleet)
}

/// Two minutes of crashes, pauses, bad fault rates and bad memos.
fn storm(world: &mut PlannedFleet) {
    let rng = &mut world.fleet.rng;
    let mut rate = || [0, 100, 400][rng.usize(..3)];
    world.memo_faults = MemoFaults { lost: rate(), old: rate(), damaged: rate() };
    world.shares_memo = rng.bool();
    world.fleet.fault_rates = FaultRates::random(rng, seconds(10));
    (0..3).for_each(|_| _ = world.start(None));
    for _ in 0..24 {
        let members = world.members();
        let rng = &mut world.fleet.rng;
        let (victim, pause) = (members[rng.usize(..members.len())], rng.u64(..seconds(15)));
        match rng.u32(..5) {
            0 if members.len() > 2 => world.crash(victim),
            1 if members.len() < 5 => _ = world.start(None),
            2 | 3 => world.pause(victim, pause),
            _ => {}
        }
        world.run_for(seconds(5));
    }
    (world.memo_faults, world.fleet.fault_rates) = Default::default();
}

#[track_caller]
fn assert_settles(world: &mut PlannedFleet, rows: usize, seed: u64) -> Vec<usize> {
    world.run_for(seconds(120));
    let starts = |world: &PlannedFleet| world.judge.holds.len() + world.fleet.starts();
    let settled = starts(world);
    world.run_for(seconds(30));
    assert!(world.judge.violation.is_none(), "seed {seed}: {:?}", world.judge.violation);
    assert_eq!((world.counts().iter().sum::<usize>(), starts(world)), (rows, settled), "seed {seed}: held, and starts");
    world.counts()
}

#[test]
fn followers_keep_every_promise_alone_and_beside_workers() {
    for seed in 0..std::env::var("LEASEKIT_PLAN_SEEDS").map_or(300, |count| count.parse().unwrap()) {
        let rows = 1 + seed as usize % 12;
        let mut world = world(seed, rows);
        world.true_skew = [0, 250, 1_000, 4_000][world.fleet.rng.usize(..4)];
        world.settings.max_clock_skew_ms = Some(world.true_skew);
        if seed % 5 < 2 {
            world.fleet.start("worker");
        }
        storm(&mut world);
        let counts = assert_settles(&mut world, rows, seed);
        assert!(counts[counts.len() - 1] - counts[0] <= 1, "seed {seed}: {counts:?}");
    }
}

#[test]
fn clocks_that_are_worse_than_stated_do_break_the_first_promise() {
    let breaks = |seed| {
        let mut world = world(seed, 8);
        (world.true_skew, world.settings.max_clock_skew_ms) = (4_000, Some(0));
        storm(&mut world);
        world.judge.violation.is_some_and(|violation| violation.promise == 1)
    };
    assert!((0..20).any(breaks), "the storm would not notice a plan that ignored the skew");
}

#[test]
fn the_kcl_planner_keeps_checkpoints_and_settles() {
    for seed in 0..30 {
        let mut world = world(seed, 8);
        (world.settings.planner, world.judge.allows_steals) = (Planner::Kcl, true);
        storm(&mut world);
        assert_settles(&mut world, 8, seed);
    }
}

#[test]
fn without_any_memo_a_dead_holder_keeps_its_last_lease() {
    let mut world = world(1, 1);
    world.memo_faults.lost = 1000;
    let dead = world.start(None);
    world.run_for(seconds(5));
    world.crash(dead);
    world.start(None);
    world.run_for(seconds(120));
    assert_eq!(world.counts(), [0]);
    world.memo_faults.lost = 0;
    world.run_for(seconds(20));
    assert_eq!(world.counts(), [1]);
}

#[test]
fn the_rest_of_the_fleet_shares_what_a_capped_follower_leaves() {
    for seed in 0..20 {
        let mut world = world(seed, 13);
        world.shares_memo = seed % 2 == 0;
        for cap in [None, Some(1), None] {
            world.start(cap);
            world.run_for(seconds(3));
        }
        assert_eq!(assert_settles(&mut world, 13, seed), [1, 6, 6], "seed {seed}");
    }
}
