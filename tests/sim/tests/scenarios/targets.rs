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
    at_most(&bench::join(0, 1000, 10, 10, 20_000), &[8.0, 1.35]);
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
    at_most(&bench::rolling_restart(0), &[1.0, f64::MAX, 0.0]);
}

#[test]
fn rest_is_cheap() {
    at_most(&bench::cost(0, None), &[1.1]);
    at_most(&bench::cost(0, Some(3000)), &[0.65]);
}
