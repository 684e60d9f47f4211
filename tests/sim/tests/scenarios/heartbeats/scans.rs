//! How often the keys are scanned while the fleet keeps changing.

use std::{cell::Cell, rc::Rc};

use leasekit_core::worker::Keys;
use leasekit_sim::network::{CallFaults, Side};

use super::*;

/// Workers come and die until the time `end`. Returns how many scans `a` began after `from`, each slowed by `delay`.
fn scans_amid_deaths(fleet: &mut Fleet, delay: u64, from: u64, end: u64) -> u32 {
    let scans = Rc::new(Cell::new(0));
    let count = scans.clone();
    fleet.intercept(move |call| {
        let is_scan = call.from == "a" && matches!(call.request, Request::Scan { after: None });
        count.set(count.get() + u32::from(is_scan && call.time > from));
        (is_scan && delay > 0).then(|| CallFaults { reply_delay: delay, ..CallFaults::default() })
    });
    while fleet.now() < end {
        let pid = fleet.start_with("idle", |spec| spec.settings.keys = Keys::Prefixed(vec!["other".into()]));
        fleet.run_for(seconds(4));
        fleet.crash(pid);
    }
    scans.get()
}

#[test]
fn slow_scans_leave_the_store_time_for_writes() {
    let scans = scans_amid_deaths(&mut resting(1), seconds(3), seconds(100), seconds(280));
    assert!((5..=11).contains(&scans), "{scans}");
}

#[test]
fn a_scan_that_an_outage_held_up_does_not_put_the_next_ones_off() {
    let mut fleet = resting(2);
    let back_at = fleet.now() + seconds(60);
    fleet.throttle(Side::Keys, seconds(60));
    let scans = scans_amid_deaths(&mut fleet, 0, back_at + seconds(10), back_at + seconds(40));
    assert!(scans >= 3, "{scans}");
}

#[test]
fn a_large_table_is_audited_less_often() {
    let mut fleet = Fleet::new(6).with_keys(10_001);
    fleet.settings.heartbeats = true;
    fleet.start("a");
    fleet.run_for(seconds(180));
    let plans = |fleet: &Fleet| fleet.ask(0, |worker, now| worker.snapshot(now).counts.plans);
    let before = plans(&fleet);
    fleet.run_for(seconds(240));
    assert_eq!(plans(&fleet) - before, 4, "one audit in 6 D");
}

#[test]
fn a_fleet_at_rest_plans_only_at_its_audits_and_wakes_for_a_change() {
    let mut fleet = resting(5);
    let plans = |fleet: &Fleet| fleet.ask(0, |worker, now| worker.snapshot(now).counts);
    fleet.run_for(seconds(60));
    let before = plans(&fleet);
    fleet.run_for(seconds(900));
    let after = plans(&fleet);
    assert!(after.requests.watch - before.requests.watch > 400);
    assert_eq!(after.plans - before.plans, 10, "one audit in 9 D");

    fleet.start("newcomer");
    fleet.run_until(seconds(10), |fleet| fleet.counts() == [6, 6, 6, 6]);
    fleet.run_for(seconds(60));
    fleet.crash(1);
    fleet.run_until(seconds(20), |fleet| fleet.counts() == [8, 8, 8]);
}

#[test]
fn a_fleet_at_rest_wakes_for_a_drain_that_only_a_worker_row_shows() {
    for seed in 0..6 {
        let mut fleet = resting(seed);
        fleet.run_for(seconds(100 + 5 * seed));
        fleet.drain(0, true);
        fleet.run_until(seconds(5), |fleet| fleet.counts().into_iter().max() == Some(12));
    }
}
