//! Each benchmark case, with a limit on every figure. Time is virtual, so the machine's speed plays no part.

use leasekit_sim::{
    Sickness,
    bench::{self, Figures, Run},
};

#[track_caller]
fn at_most(case: impl Fn(Run) -> Figures, limits: &[f64]) {
    check(false, &case, limits);
    check(true, &case, limits);
}

#[track_caller]
fn check(heartbeats: bool, case: impl Fn(Run) -> Figures, limits: &[f64]) {
    for run in (0..3).map(|seed| Run { seed, heartbeats }) {
        let figures = case(run);
        assert_eq!(figures.len(), limits.len(), "every figure has a limit");
        for ((name, value), limit) in figures.iter().zip(limits) {
            assert!(value <= limit, "in {run:?}, {name} is {value}, above {limit}");
        }
    }
}

#[test]
fn joining_balances_within_8_seconds() {
    at_most(|run| bench::join(run, 1000, 10, 10, 20_000), &[8.0, 1.35, 0.0]);
    at_most(|run| bench::join(run, 1000, 10, 10, 0), &[8.0, 1.05, 0.0]);
    at_most(|run| bench::join(run, 1000, 0, 10, 20_000), &[8.0, 2.4, 0.0]);
    at_most(|run| bench::join(run, 100, 1, 1, 20_000), &[8.0, 1.0, 0.0]);
    at_most(|run| bench::join(run, 64, 8, 4, 20_000), &[8.0, 1.2, 0.0]);
}

#[test]
fn a_crash_is_mended_within_16_seconds() {
    at_most(|run| bench::crash(run, 1000, 10), &[16.0, 0.0]);
}

#[test]
fn in_a_small_fleet_it_is_mended_within_12_seconds() {
    at_most(|run| bench::crash(run, 24, 4), &[12.0, 0.0]);
}

#[test]
fn a_rolling_restart_leaves_no_lease_idle_for_a_second() {
    at_most(bench::rolling_restart, &[1.0, 0.0]);
}

#[test]
fn a_sick_worker_costs_the_fleet_under_two_percent() {
    for sickness in [Sickness::Handlers(0), Sickness::Handlers(100), Sickness::Handlers(5000), Sickness::Writes] {
        at_most(|run| bench::beside_sick(run, sickness), &[2.0]);
    }
}

#[test]
fn short_jobs_run_side_by_side() {
    at_most(bench::short_jobs, &[1.25]);
}

#[test]
fn rest_is_cheap() {
    at_most(|run| bench::cost(run, 1000, 20, None), &[1.1, 1750.0]);
    at_most(|run| bench::cost(run, 1000, 20, Some(3000)), &[0.65, 2100.0]);
}

#[test]
fn with_heartbeats_the_bill_follows_the_workers() {
    check(true, |run| bench::cost(run, 100, 10, None), &[1.0 / 6.0, 25.0]);
    check(true, |run| bench::cost(run, 1000, 10, None), &[1.0 / 60.0, 25.0]);
    check(true, |run| bench::cost(run, 10_000, 10, None), &[1.0 / 150.0, 50.0]);
}

#[test]
fn with_heartbeats_a_crash_is_mended_within_13_seconds_and_a_join_within_6() {
    check(true, |run| bench::crash(run, 1000, 10), &[13.0, 0.0]);
    check(true, |run| bench::join(run, 1000, 10, 1, 0), &[6.0, 1.05, 0.0]);
}

#[test]
fn with_heartbeats_a_second_worker_has_its_half_soon_after_the_first_ones_next_watch() {
    check(true, |run| bench::join(run, 100, 1, 1, 20_000), &[2.8, 1.0, 0.0]);
}

#[test]
fn with_heartbeats_churn_reads_at_most_twice_as_much() {
    for returns in [1, 10, 100] {
        check(true, |run| bench::churn(run.seed, returns), &[2.0]);
    }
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
