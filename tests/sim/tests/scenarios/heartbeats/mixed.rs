//! Beside workers that send no heartbeats.

use leasekit_core::base::limits::MAX_DURATION_MS;
use leasekit_sim::{kcl::Version, seconds};

use super::*;

fn replace_each(fleet: &mut Fleet, heartbeats: bool) {
    fleet.settings.heartbeats = heartbeats;
    for pid in fleet.members() {
        fleet.start("next");
        fleet.run_for(seconds(2));
        fleet.stop(pid, false);
        fleet.run_until(seconds(30), |fleet| !fleet.is_alive(pid));
    }
}

#[test]
fn a_rolling_deploy_turns_heartbeats_on_and_off_and_repeats_no_work() {
    for seed in 0..20 {
        let mut fleet = empty(seed).with_keys(KEYS);
        fleet.behaviour.checkpoint_every = Some(seconds(3));
        settle(&mut fleet, 3);
        for (heartbeats, long_rows) in [(true, KEYS), (false, 0), (true, KEYS)] {
            replace_each(&mut fleet, heartbeats);
            assert_settles(&mut fleet, 20);
            assert_eq!(fleet.long_rows(), long_rows, "seed {seed}");
        }
        for key in fleet.runnable() {
            let holds: Vec<_> = fleet.checker.holds_of(&key).collect();
            assert!(holds.windows(2).all(|pair| pair[0].processed == pair[1].resumed_from), "seed {seed}: {key}");
        }
    }
}

#[test]
fn the_first_worker_with_heartbeats_in_a_fleet_stays_short_so_its_death_strands_nothing() {
    let mut fleet = empty(1).with_keys(KEYS);
    settle(&mut fleet, 2);
    let canary = fleet.start_with("canary", |spec| spec.settings.heartbeats = true);
    assert_settles(&mut fleet, 10);
    assert_eq!(fleet.long_rows(), 0);
    fleet.crash(canary);
    fleet.run_until(seconds(16), Fleet::is_balanced);
}

#[test]
fn clean_stops_leave_no_long_row_even_after_a_death() {
    for (seed, hurry) in (0..20).zip([true, false].repeat(10)) {
        let mut fleet = resting(seed);
        fleet.crash(0);
        fleet.run_for(seconds(13));
        fleet.stop(1, hurry);
        fleet.stop(2, hurry);
        fleet.run_until(seconds(20), |fleet| !fleet.is_anyone_stopping());
        assert_eq!(fleet.long_rows(), 0);
        start_short(&mut fleet, "short");
        fleet.run_until(seconds(12), Fleet::is_balanced);
    }
}

#[test]
fn a_worker_without_heartbeats_gets_its_share_and_takes_no_long_row_by_force() {
    for seed in 0..10 {
        let mut fleet = resting(seed);
        let short = start_short(&mut fleet, "short");
        fleet.run_until(seconds(45), |fleet| fleet.count(short) == KEYS / 4);
        assert_settles(&mut fleet, 10);
        fleet.crash(short);
        fleet.run_until(seconds(16), Fleet::is_balanced);
    }
}

#[test]
fn the_long_rows_of_the_dead_are_freed_for_workers_that_cannot_tell() {
    let mut fleet = resting(2);
    fleet.start_with("full", |spec| spec.settings.max_leases = Some(1));
    let short = start_short(&mut fleet, "short");
    assert_settles(&mut fleet, 60);
    (0..3).for_each(|pid| fleet.crash(pid));
    fleet.run_until(seconds(50), |fleet| fleet.count(short) == KEYS - 1);
}

#[test]
fn a_worker_whose_lease_duration_is_a_day_is_not_taken_for_one_with_heartbeats() {
    let mut fleet = empty(3).with_keys(KEYS);
    let slow = fleet.start_with("slow", |spec| spec.settings.lease_duration_ms = Some(MAX_DURATION_MS));
    fleet.run_until(seconds(3 * 3600), |fleet| fleet.count(slow) == KEYS);
    fleet.settings.heartbeats = true;
    fleet.start("a");
    fleet.run_for(seconds(600));
    assert_eq!(fleet.count(slow), KEYS, "it has not been asked yet, and nothing has expired");
}

#[test]
fn beside_kcl_the_rows_stay_short() {
    for (seed, version) in (0..6).zip([Version::Two, Version::Three, Version::Native].repeat(2)) {
        let mut fleet = shards(seed, KEYS);
        fleet.settings.heartbeats = true;
        fleet.start_kcl("kcl", version);
        fleet.run_for(seconds(30));
        let pid = fleet.start("a");
        for _ in 0..300 {
            fleet.run_for(seconds(1));
            assert_eq!(fleet.long_rows(), 0);
        }
        assert!(fleet.count(pid) > 0);
    }
}

#[test]
fn when_kcl_arrives_the_rows_turn_short_and_those_that_it_leaves_expire() {
    for seed in 0..10 {
        let mut fleet = resting_on_shards(seed);
        let kcl = fleet.start_kcl("kcl", Version::Three);
        fleet.run_for(seconds(400));
        assert_eq!((fleet.long_rows(), fleet.kcl_keys(kcl).len()), (0, KEYS / 4), "seed {seed}");
        fleet.crash_kcl(kcl);
        fleet.run_until(seconds(16), Fleet::is_balanced);
    }
}
