//! Keys that are jobs: they end, fail, and wait for room under a cap.

use leasekit_core::worker::{Event, Key, Keys};
use leasekit_sim::{Behaviour, seconds};

use crate::support::empty;

#[test]
fn jobs_fill_the_cap_without_a_scan_for_each() {
    for workers in [1, 3] {
        let mut fleet = empty(1).with_keys(100 * workers);
        fleet.behaviour.job = Some((500, true));
        (fleet.settings.max_leases, fleet.settings.lease_duration_ms) = (Some(8), Some(seconds(30)));
        let pids: Vec<_> = (0..workers).map(|_| fleet.start("a")).collect();
        let took = fleet.run_until(seconds(60), |fleet| fleet.runnable().is_empty());
        let scans = fleet.snapshot(pids[0]).unwrap().counts.requests.scan;
        assert!(took < 7500 && scans < 20 && fleet.starts() == 100 * workers, "{took} ms, {scans} scans");
    }
}

#[test]
fn every_key_gets_its_turn_under_a_cap() {
    let mut fleet = empty(2).with_keys(30);
    fleet.behaviour.job = Some((400, false));
    fleet.settings.max_leases = Some(3);
    fleet.start("a");
    fleet.run_for(seconds(30));
    let runs: Vec<usize> = (0..30).map(|n| fleet.checker.holds_of(&format!("k{n}")).count()).collect();
    assert!(runs.iter().all(|count| (6..=9).contains(count)), "{runs:?}");
}

#[test]
fn a_batch_with_a_broken_job_ends_and_names_it() {
    let mut fleet = empty(3);
    fleet.settings.keys = Keys::Fixed(vec!["a".into(), "bad".into(), Key::new("later").after(["bad"])]);
    fleet.settings.max_attempts = Some(3);
    (fleet.behaviour.job, fleet.behaviour.broken_key) = (Some((500, true)), Some("bad"));
    let pid = fleet.start("a");
    fleet.run_until(seconds(30), |fleet| !fleet.is_alive(pid));
    assert_eq!(fleet.gave_up(pid), ["bad"]);
    assert!(fleet.events(pid).contains(&Event::GaveUp { key: "bad".into(), attempts: 3 }));
    assert_eq!((fleet.starts(), fleet.table.lease("bad").unwrap().failures.count), (4, 3));
    assert!(fleet.table.lease("a").unwrap().is_finished());
}

#[test]
fn keys_that_return_at_once_with_no_progress_rest_until_one_has_work() {
    for heartbeats in [false, true] {
        let mut fleet = empty(4).with_keys(100);
        (fleet.settings.max_leases, fleet.settings.heartbeats) = (Some(8), heartbeats);
        fleet.behaviour.job = Some((5, false));
        fleet.start("a");
        fleet.run_for(seconds(40));
        let starts = fleet.starts();
        fleet.run_for(seconds(60));
        assert!((100..=200).contains(&(fleet.starts() - starts)), "{} runs", fleet.starts() - starts);

        // Each handler now checkpoints, and returns just as soon.
        fleet.behaviour = Behaviour { checkpoint_every: Some(1), returns: 1000, ..Behaviour::default() };
        fleet.run_for(seconds(36));
        let runs = fleet.checker.holds_of("k0").count();
        fleet.run_for(seconds(10));
        assert!(fleet.checker.holds_of("k0").count() >= runs + 4);
    }
}
