//! One store has one number of buckets.

use leasekit_core::{
    fleet::directory::buckets,
    worker::{Event, Key, Keys},
};
use leasekit_sim::{Fleet, Pid, seconds};
use serde_json::json;

use crate::support::{empty, losses};

fn start(fleet: &mut Fleet, count: u64) -> Pid {
    fleet.settings.keys = Keys::Fixed(buckets(count).unwrap().keys().into_iter().map(Key::new).collect());
    fleet.start(&format!("of-{count}"))
}

/// A worker that states no number, as one of an earlier version, because it shares the rows that exist.
fn start_earlier(fleet: &mut Fleet, count: u64) -> Pid {
    for key in buckets(count).unwrap().keys() {
        fleet.put(&key, leasekit_sim::table::shard_row(&key, "TRIM_HORIZON", &[]));
        fleet.edit(&key, "leasekitCursor", json!({ "NULL": true }));
    }
    fleet.settings.keys = Keys::Existing;
    let pid = fleet.start("earlier");
    fleet.run_until(seconds(30), |fleet| fleet.count(pid) == count as usize);
    pid
}

fn has_held(fleet: &Fleet, pid: Pid) -> bool {
    fleet.events(pid).iter().any(|event| matches!(event, Event::Acquired { .. }))
}

fn is_refused(fleet: &Fleet, pid: Pid) -> bool {
    !has_held(fleet, pid) && fleet.failure(pid).is_some_and(|error| error.message.contains("leasekit rebucket"))
}

fn fleets(seeds: u64) -> impl Iterator<Item = Fleet> {
    (0..seeds).map(|seed| {
        let mut fleet = empty(seed);
        fleet.settings.heartbeats = seed % 2 == 1;
        fleet
    })
}

#[test]
fn of_two_numbers_that_start_together_only_one_ever_holds_a_key() {
    for mut fleet in fleets(20) {
        let (four, five) = (start(&mut fleet, 4), start(&mut fleet, 5));
        fleet.run_for(seconds(30));
        let (winner, count, loser) = if has_held(&fleet, four) { (four, 4, five) } else { (five, 5, four) };
        assert!(is_refused(&fleet, loser));
        assert_eq!(fleet.count(winner), count);
    }
}

#[test]
fn a_later_worker_with_another_number_is_refused_and_disturbs_nobody() {
    for mut fleet in fleets(2) {
        let pids = [start(&mut fleet, 4), start(&mut fleet, 4)];
        fleet.run_for(seconds(30));
        let others = [start(&mut fleet, 5), start(&mut fleet, 3)];
        fleet.run_for(seconds(30));
        assert!(others.iter().all(|pid| is_refused(&fleet, *pid)));
        assert!(pids.iter().all(|pid| fleet.count(*pid) == 2 && losses(&fleet, *pid).is_empty()));
    }
}

#[test]
fn rows_without_a_number_get_it_while_their_holder_works_on() {
    for mut fleet in fleets(2) {
        let earlier = start_earlier(&mut fleet, 4);
        let later = start(&mut fleet, 4);
        fleet.run_until(seconds(30), |fleet| fleet.count(later) == 2);
        let other = start(&mut fleet, 5);
        fleet.run_for(seconds(20));
        assert!(is_refused(&fleet, other) && losses(&fleet, earlier).is_empty());
    }
}

#[test]
fn beside_workers_that_state_no_number_and_have_another_it_waits_until_they_are_gone() {
    for count in [3, 5] {
        for mut fleet in fleets(2) {
            let earlier = start_earlier(&mut fleet, 4);
            let later = start(&mut fleet, count);
            fleet.run_for(seconds(60));
            assert!(!has_held(&fleet, later) && fleet.count(earlier) == 4);
            assert!(fleet.events(later).iter().any(|event| event.to_string().contains("takes nothing until")));
            fleet.crash(earlier);
            fleet.run_until(seconds(40), |fleet| fleet.count(later) == count as usize);
        }
    }
}

#[test]
fn the_number_comes_back_after_its_row_is_deleted() {
    for mut fleet in fleets(2) {
        let worker = start(&mut fleet, 4);
        fleet.run_for(seconds(20));
        fleet.delete("bucket-0");
        fleet.run_for(seconds(120));
        let other = start(&mut fleet, 5);
        fleet.run_for(seconds(20));
        assert!(is_refused(&fleet, other) && fleet.count(worker) == 4);
    }
}

#[test]
fn a_worker_that_finds_the_number_changed_stops() {
    for mut fleet in fleets(2) {
        let worker = start(&mut fleet, 4);
        fleet.run_for(seconds(20));
        fleet.edit("bucket-0", "leasekitBuckets", json!({ "N": "5" }));
        fleet.run_until(seconds(60), |fleet| fleet.failure(worker).is_some());
    }
}
