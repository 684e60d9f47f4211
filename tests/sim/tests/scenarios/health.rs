//! What a worker says of itself and of its keys is true.

use leasekit_core::worker::{Event, WorkerState};
use leasekit_sim::{Fleet, Pid, Sickness, network::CallFaults, seconds};

use crate::support::empty;

const KEYS: [&str; 4] = ["k0", "k1", "k2", "k3"];

fn in_both_modes(scenario: impl Fn(Fleet, Pid)) {
    for heartbeats in [false, true] {
        let mut fleet = empty(1).with_keys(KEYS.len());
        fleet.settings.heartbeats = heartbeats;
        let pid = fleet.start("a");
        fleet.run_for(seconds(120));
        scenario(fleet, pid);
    }
}

fn fail(fleet: &mut Fleet, keys: &[&str]) {
    keys.iter().for_each(|key| fleet.throw(key));
    fleet.run_until(seconds(20), |fleet| keys.iter().all(|key| fleet.holder(key).is_some()));
}

fn state(fleet: &Fleet, pid: Pid) -> WorkerState {
    fleet.snapshot(pid).unwrap().state
}

fn failures(fleet: &Fleet) -> u64 {
    fleet.table.lease("k0").unwrap().failures.count
}

#[test]
fn a_checkpoint_clears_a_keys_failures_in_the_same_write() {
    in_both_modes(|mut fleet, _| {
        (0..3).for_each(|_| fail(&mut fleet, &["k0"]));
        assert_eq!(failures(&fleet), 3);
        fleet.process("k0", 1, true);
        fleet.run_until(100, |fleet| fleet.table.lease("k0").unwrap().cursor.is_some());
        assert_eq!(failures(&fleet), 0);
    });
}

#[test]
fn the_same_checkpoint_again_is_no_progress() {
    in_both_modes(|mut fleet, _| {
        for _ in 0..3 {
            fleet.process("k0", 1, true);
            fleet.run_for(100);
            fail(&mut fleet, &["k0"]);
        }
        assert_eq!(failures(&fleet), 3);
    });
}

#[test]
fn a_handler_that_outlasts_its_failures_clears_them_without_a_checkpoint() {
    in_both_modes(|mut fleet, _| {
        (0..3).for_each(|_| fail(&mut fleet, &["k0"]));
        fleet.run_until(seconds(15), |fleet| failures(fleet) == 0);
    });
}

#[test]
fn a_worker_whose_handlers_all_threw_once_is_healthy_at_the_first_checkpoint() {
    in_both_modes(|mut fleet, pid| {
        fail(&mut fleet, &KEYS);
        assert_eq!(state(&fleet, pid), WorkerState::Failing);
        fleet.process("k0", 1, true);
        assert_eq!(state(&fleet, pid), WorkerState::Working);
        // It has just made progress, so the next stumble is not even shown.
        fail(&mut fleet, &KEYS);
        assert_eq!(state(&fleet, pid), WorkerState::Working);
    });
}

#[test]
fn without_checkpoints_it_is_healthy_after_half_a_lease_duration() {
    in_both_modes(|mut fleet, pid| {
        fail(&mut fleet, &KEYS);
        fleet.run_for(seconds(5));
        assert_eq!(state(&fleet, pid), WorkerState::Working);
    });
}

#[test]
fn one_quiet_handler_does_not_hide_that_all_others_keep_failing() {
    in_both_modes(|mut fleet, pid| {
        for _ in 0..4 {
            fail(&mut fleet, &KEYS[1..]);
            assert_eq!(state(&fleet, pid), WorkerState::Failing);
        }
    });
}

#[test]
fn a_row_gets_an_errors_text_only_by_option() {
    for stores_text in [false, true] {
        let mut fleet = empty(2).with_keys(1);
        fleet.settings.store_error_text = stores_text;
        let pid = fleet.start_with("a", |spec| spec.sickness = Some(Sickness::Handlers(100)));
        fleet.run_for(seconds(1));
        assert_eq!(fleet.table.row("k0").unwrap().as_str().contains("password"), stores_text);
        let note = fleet.table.lease("k0").unwrap().failures.error;
        assert!(note.contains(", at 20") && note.ends_with(&format!("Z on {}", fleet.id(pid))), "{note}");
    }
}

#[test]
fn a_worker_that_is_always_run_late_says_so_and_does_not_blame_its_store() {
    in_both_modes(|mut fleet, pid| {
        let count =
            |fleet: &Fleet| fleet.events(pid).iter().filter(|it| matches!(it, Event::Overloaded { .. })).count();
        assert_eq!(count(&fleet), 0);
        for _ in 0..60 {
            fleet.pause(pid, 500);
            fleet.run_for(520);
        }
        assert_eq!((count(&fleet), fleet.count(pid)), (1, 4));

        fleet.intercept(|_| Some(CallFaults { lose_reply: true, ..CallFaults::default() }));
        let requests = |fleet: &Fleet| fleet.table.usage.writes + fleet.workers.usage.writes;
        let before = requests(&fleet);
        fleet.run_until(seconds(10), |fleet| requests(fleet) > before);
        fleet.intercept(|_| None);
        fleet.pause(pid, seconds(4));
        fleet.run_for(seconds(5));
        let error =
            |event: &Event| if let Event::StoreFailed { error } = event { Some(error.to_string()) } else { None };
        let errors: Vec<String> = fleet.events(pid).iter().filter_map(error).collect();
        assert!(!errors.is_empty() && errors.iter().all(|error| error.contains("ms late")), "{errors:?}");
    });
}
