//! The fleet backs off as one, and a key that fails on one worker gets to another.

use leasekit_core::{
    base::Retry,
    operate::{Job, Settings},
};
use leasekit_sim::{Fleet, Mishap, Sickness, seconds};

use crate::support::empty;

fn with_broken_key(heartbeats: bool, retry: Retry) -> Fleet {
    let mut fleet = empty(1).with_keys(7);
    (fleet.settings.heartbeats, fleet.settings.retry, fleet.behaviour.broken_key) = (heartbeats, retry, Some("k3"));
    for name in ["a", "b", "c"] {
        fleet.start(name);
    }
    fleet
}

fn failures(fleet: &Fleet) -> u64 {
    fleet.table.lease("k3").map_or(0, |lease| lease.failures.count)
}

#[test]
fn three_workers_try_a_broken_key_as_often_as_one_would() {
    for heartbeats in [false, true] {
        let mut fleet = with_broken_key(heartbeats, Retry::default());
        fleet.run_for(seconds(900));
        assert!((15..=22).contains(&failures(&fleet)), "{} tries", failures(&fleet));
    }
}

#[test]
fn no_worker_tries_sooner_than_the_policy_says_unless_an_operator_resumes_the_key() {
    for heartbeats in [false, true] {
        let retry = Retry { min_ms: Some(seconds(300)), max_ms: Some(seconds(3600)) };
        let mut fleet = with_broken_key(heartbeats, retry);
        fleet.run_until(seconds(60), |fleet| failures(fleet) == 1);
        fleet.start("new");
        assert!(fleet.run_until(seconds(330), |fleet| failures(fleet) == 2) >= seconds(300));

        fleet.behaviour.broken_key = None;
        fleet.run_for(seconds(30));
        let mut settings = Settings::default();
        (settings.execute, settings.worker_rows) = (true, heartbeats);
        fleet.operate(Job::Resume { key: "k3".into() }, settings, Mishap::None);
        fleet.run_until(seconds(20), |fleet| fleet.holder("k3").is_some());
    }
}

#[test]
fn a_clock_that_is_far_behind_adds_no_more_than_the_back_off() {
    let mut fleet = empty(1).with_keys(1);
    (fleet.settings.retry.min_ms, fleet.behaviour.broken_key) = (Some(seconds(30)), Some("k0"));
    let ahead = fleet.start("ahead");
    fleet.jump_wall_clock(ahead, 86_400_000);
    fleet.run_until(seconds(60), |fleet| fleet.table.lease("k0").is_some_and(|it| it.failures.count == 1));
    fleet.crash(ahead);
    fleet.behaviour.broken_key = None;
    fleet.start("b");
    fleet.run_until(seconds(35), |fleet| fleet.holder("k0").is_some());
}

#[test]
fn a_key_that_has_failed_everywhere_still_leaves_a_sick_worker() {
    let mut fleet = with_broken_key(false, Retry::default());
    fleet.start_with("sick", |spec| spec.sickness = Some(Sickness::Handlers(100)));
    fleet.run_for(seconds(300));
    fleet.behaviour.broken_key = None;
    fleet.run_until(seconds(180), |fleet| failures(fleet) == 0);
}
