//! A worker whose requests are served more slowly than its leases need, by a starved process or a small table.

use leasekit_core::{Millis, store::Request, worker::Event};
use leasekit_sim::{
    Fleet, Pid,
    network::{Call, CallFaults},
    seconds,
};

use crate::support::*;

const LEASES: usize = 500;

/// Refuses the writes beyond a rate, with a burst of one second.
fn quota(per_second: Millis) -> impl FnMut(Call<'_>) -> Option<CallFaults> {
    let mut spent_until = 0;
    move |call| {
        let is_write = matches!(call.request, Request::Write(_));
        if is_write && spent_until > call.time + 1000 {
            return Some(throttled());
        }
        spent_until = call.time.max(spent_until) + Millis::from(is_write) * 1000 / per_second;
        None
    }
}

/// The fewest leases that the worker held, and how many it lost, in one minute that follows two for settling.
fn steady_state(fleet: &mut Fleet, pid: Pid) -> (Millis, usize) {
    fleet.run_for(seconds(120));
    let (mut fewest, lost_before) = (usize::MAX, losses(fleet, pid).len());
    for _ in 0..60 {
        fleet.run_for(seconds(1));
        fewest = fewest.min(fleet.count(pid));
    }
    (fewest as Millis, losses(fleet, pid).len() - lost_before)
}

fn says_overloaded(fleet: &Fleet, pid: Pid) -> bool {
    fleet.events(pid).iter().any(|event| matches!(event, Event::Overloaded { untaken: 1.. }))
}

#[test]
fn a_worker_that_is_served_slowly_keeps_as_many_leases_as_it_can_renew() {
    for per_second in [10, 25, 50] {
        for was_fast in [false, true] {
            let mut fleet = shards(per_second, LEASES);
            let a = if was_fast { settle(&mut fleet, 1)[0] } else { fleet.start("a") };
            fleet.intercept(queue(per_second));
            let (held, lost) = steady_state(&mut fleet, a);
            assert!(held >= 4 * per_second && lost == 0, "at {per_second} a second it held {held} and lost {lost}");
            assert!(says_overloaded(&fleet, a));

            fleet.intercept(|_| None);
            fleet.run_until(seconds(5), Fleet::is_balanced);
        }
    }
}

#[test]
fn claims_leave_a_throttled_table_to_renewals() {
    for per_second in [10, 25, 100] {
        let mut fleet = shards(per_second, LEASES);
        fleet.intercept(quota(per_second));
        let a = fleet.start("a");
        let (held, lost) = steady_state(&mut fleet, a);
        assert!(held >= 3 * per_second && lost <= 15, "at {per_second} a second it held {held} and lost {lost}");
    }
}

#[test]
fn a_peer_takes_what_a_slow_worker_cannot_renew() {
    let mut fleet = shards(1, LEASES);
    let a = settle(&mut fleet, 2)[0];
    fleet.intercept(queue(25));
    let (held, lost) = steady_state(&mut fleet, a);
    assert!(held >= 80 && lost == 0, "it held {held} and lost {lost}");
    assert_eq!(fleet.counts().iter().sum::<usize>(), LEASES);
}

#[test]
fn a_store_that_turns_slow_and_loses_requests_holds_no_worker_back() {
    let mut fleet = shards(1, LEASES);
    let a = settle(&mut fleet, 1)[0];
    let mut writes = 0;
    fleet.intercept(move |call| {
        writes += usize::from(matches!(call.request, Request::Write(_)));
        Some(CallFaults { lose_request: writes % 100 == 99, reply_delay: 600, ..CallFaults::default() })
    });
    let (held, _) = steady_state(&mut fleet, a);
    assert!(held >= 495 && !says_overloaded(&fleet, a), "it held {held}");
}

#[test]
fn a_worker_far_from_its_store_gets_every_lease_back_after_an_outage() {
    let mut fleet = shards(1, 200);
    fleet.intercept(|_| Some(CallFaults { reply_delay: 2000, ..CallFaults::default() }));
    let a = fleet.start("a");
    fleet.run_until(seconds(40), Fleet::is_balanced);
    fleet.cut_off(a, seconds(30));
    fleet.run_for(seconds(30));
    assert_eq!(fleet.count(a), 0);
    fleet.run_until(seconds(60), Fleet::is_balanced);
}

#[test]
fn an_overloaded_worker_counts_only_the_leases_that_still_wait() {
    let mut fleet = shards(1, LEASES);
    fleet.intercept(queue(25));
    let a = fleet.start("a");
    let (held, _) = steady_state(&mut fleet, a);
    let waiting = |event: &Event| if let Event::Overloaded { untaken } = event { Some(*untaken) } else { None };
    assert_eq!(fleet.events(a).iter().rev().find_map(waiting), Some(LEASES as u64 - held));

    let free: Vec<String> = fleet.table.leases().filter(|lease| lease.owner.is_none()).map(|lease| lease.key).collect();
    free.iter().for_each(|key| fleet.delete(key));
    fleet.run_for(seconds(60));
    let told = fleet.events(a).len();
    fleet.run_for(seconds(30));
    assert!(
        fleet.events(a)[told..]
            .iter()
            .filter_map(waiting)
            .all(|untaken| untaken <= LEASES as u64 - held - free.len() as u64)
    );
}
