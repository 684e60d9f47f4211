//! One seed of each benchmark case, held to its target. Time is virtual, so the machine's speed plays no part.

use leasekit_sim::bench::{self, Figures};

#[track_caller]
fn at_most(figures: &Figures, limits: &[f64]) {
    for ((name, value), limit) in figures.iter().zip(limits) {
        assert!(value <= limit, "{name} is {value}, above {limit}");
    }
}

#[test]
fn joining_balances_within_8_seconds() {
    at_most(&bench::join(0, 1000, 10, 10, 20_000), &[8.0, 1.35, 0.0]);
    at_most(&bench::join(0, 1000, 10, 10, 0), &[8.0, 1.05]);
    at_most(&bench::join(0, 1000, 0, 10, 20_000), &[8.0]);
    at_most(&bench::join(0, 100, 1, 1, 20_000), &[8.0]);
    at_most(&bench::join(0, 64, 8, 4, 20_000), &[8.0]);
}

#[test]
fn a_crash_is_mended_within_16_seconds() {
    at_most(&bench::crash(0), &[16.0, 0.0]);
}

#[test]
fn a_rolling_restart_leaves_no_lease_idle_for_a_second() {
    at_most(&bench::rolling_restart(0), &[1.0, 0.0]);
}

#[test]
fn rest_is_cheap() {
    at_most(&bench::cost(0, None), &[1.1]);
    at_most(&bench::cost(0, Some(3000)), &[0.65]);
}

#[test]
fn renewals_are_spread_over_their_interval() {
    let mut fleet = crate::support::shards(0, 2000);
    fleet.table.pages = leasekit_sim::table::Pages::Shared(0);
    fleet.behaviour.checkpoint_every = None;
    fleet.start("a");
    fleet.run_for(60_000);
    let writes_in_100_ms = |_| {
        let before = fleet.table.usage.writes;
        fleet.run_for(100);
        fleet.table.usage.writes - before
    };
    let writes: Vec<u64> = (0..100).map(writes_in_100_ms).collect();
    // An even spread has 60.
    assert!(writes.iter().sum::<u64>() > 5_900 && writes.iter().all(|count| *count <= 120), "{writes:?}");
}
