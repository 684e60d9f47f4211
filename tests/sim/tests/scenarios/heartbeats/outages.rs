//! Either table is out of reach, for one worker or for all.

use leasekit_core::{store::Request, worker::Event};
use leasekit_sim::{
    network::{CallFaults, Side},
    seconds,
};

use super::*;
use crate::support::{losses, writes_to};

#[test]
fn a_worker_that_is_cut_off_from_either_table_stops_says_which_and_comes_back() {
    for (seed, (side, table)) in (0..10).zip([(Side::Workers, "worker rows"), (Side::Keys, "lease table")].repeat(5)) {
        let mut fleet = resting(seed);
        let former_id = fleet.id(0).to_owned();
        fleet.cut_off_from(0, side, seconds(90));
        // Its keys are safe with it for as long as its heartbeats are, and at rest it reads one key in 10 s.
        fleet.run_until(seconds(if side == Side::Workers { 9 } else { 32 }), |fleet| fleet.count(0) == 0);
        fleet.run_until(seconds(4), |fleet| fleet.count(1) + fleet.count(2) == KEYS);
        assert!(lapses(&fleet, 0)[0].contains(table), "{:?}", lapses(&fleet, 0));

        let starts = fleet.starts();
        fleet.run_for(seconds(50));
        assert_eq!(fleet.starts(), starts, "it takes nothing while it is cut off");
        assert_settles(&mut fleet, 70);
        assert_ne!(fleet.id(0), former_id);
    }
}

#[test]
fn a_failure_of_the_worker_rows_names_that_table() {
    let mut fleet = resting(1);
    fleet.throttle(Side::Workers, seconds(3));
    fleet.run_for(seconds(20));
    assert!(
        matches!(fleet.events(0).last(), Some(Event::Throttled { error }) if error.message.contains("worker rows"))
    );
    assert_eq!(losses(&fleet, 0), []);
}

#[test]
fn a_throttled_lease_table_ends_no_hold() {
    let mut fleet = resting(2);
    let starts = fleet.starts();
    fleet.throttle(Side::Keys, seconds(120));
    fleet.run_for(seconds(150));
    assert!(fleet.is_balanced() && fleet.starts() == starts);
}

#[test]
fn when_the_whole_fleet_lapses_each_worker_gets_its_own_keys_back() {
    for seed in 0..20 {
        let mut fleet = resting(seed);
        let holdings = |fleet: &Fleet| [0, 1, 2].map(|pid| keys_of(fleet, pid));
        let before = holdings(&fleet);
        fleet.throttle(Side::Workers, seconds(25));
        fleet.run_for(seconds(25));
        assert_eq!(fleet.counts(), [0, 0, 0]);
        fleet.run_until(seconds(4), Fleet::is_balanced);
        fleet.run_for(seconds(60));
        assert_eq!(holdings(&fleet), before, "seed {seed}");
    }
}

#[test]
fn a_paused_worker_is_fenced_and_never_resumes_its_holds() {
    let mut fleet = resting(3);
    let id = fleet.id(0).to_owned();
    fleet.pause(0, seconds(20));
    fleet.run_for(seconds(13));
    assert_eq!((end_of(&fleet, &id).as_deref(), fleet.counts()), (Some("fenced"), vec![0, 12, 12]));
    assert_settles(&mut fleet, 20);
    assert_eq!(losses(&fleet, 0).len(), KEYS / 3);
}

#[test]
fn one_row_that_cannot_be_written_costs_only_its_own_hold() {
    let mut fleet = resting(4);
    let key = keys_of(&fleet, 0).remove(0);
    let (broken, until) = (key.clone(), fleet.now() + seconds(40));
    let lost = CallFaults { lose_request: true, loudly: true, ..CallFaults::default() };
    fleet.intercept(move |call| (call.time < until && writes_to(call.request, &broken)).then_some(lost));
    fleet.process(&key, 1, true);
    fleet.run_for(seconds(60));
    assert_settles(&mut fleet, 0);
    assert_eq!(losses(&fleet, 0).into_iter().map(|(key, _)| key).collect::<Vec<_>>(), [key]);
}

#[test]
fn a_worker_that_can_read_keys_but_not_write_them_gives_them_up() {
    let mut fleet = empty(5).with_keys(KEYS);
    fleet.behaviour.checkpoint_every = Some(seconds(2));
    let mut fleet = at_rest(fleet);
    let lost = CallFaults { lose_request: true, ..CallFaults::default() };
    fleet.intercept(move |call| (call.from == "a" && matches!(call.request, Request::Write(_))).then_some(lost));
    fleet.run_until(seconds(25), |fleet| fleet.count(1) + fleet.count(2) == KEYS);
}

#[test]
fn a_stop_that_cannot_release_its_rows_says_so_and_its_peers_take_them() {
    let mut fleet = resting(6);
    fleet.cut_off_from(0, Side::Keys, seconds(600));
    fleet.stop(0, true);
    fleet.run_until(seconds(25), |fleet| !fleet.is_alive(0));
    assert!(matches!(fleet.events(0).last(), Some(Event::Warning { text, .. }) if text.contains("leasekit rescue")));
    fleet.run_until(seconds(13), Fleet::is_balanced);
}

#[test]
fn a_worker_that_cannot_join_writes_no_key() {
    let mut fleet = empty(7).with_keys(KEYS);
    fleet.settings.heartbeats = true;
    fleet.intercept(|call| worker_write(call.request).map(|_| CallFaults { lose_request: true, ..Default::default() }));
    fleet.start("a");
    fleet.run_for(seconds(60));
    assert_eq!(fleet.table.usage.writes, 0);
}
