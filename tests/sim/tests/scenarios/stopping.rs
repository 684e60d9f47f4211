use leasekit_sim::{Behaviour, seconds};

use crate::support::*;

#[test]
fn a_clean_stop_frees_every_lease_although_one_release_fails() {
    let mut fleet = shards(1, 8);
    fleet.settings.lease_duration_ms = Some(seconds(30));
    fleet.behaviour.reaction = seconds(2);
    let a = settle(&mut fleet, 1)[0];
    fleet.intercept(|call| {
        (call.from == "a" && kind(call.request) == Kind::Release && writes_to(call.request, "s3")).then(throttled)
    });
    fleet.stop(a, false);
    fleet.run_for(2_200);
    let b = fleet.start("b");
    fleet.run_for(seconds(4));
    assert_eq!((fleet.count(b), fleet.holder("s3")), (7, None), "the others do not wait for the one that fails");

    fleet.run_until(seconds(30), |fleet| !fleet.is_alive(a) && fleet.count(b) == 8);
    assert!(
        fleet.checker.holds.iter().filter(|hold| hold.pid == b).all(|hold| hold.resumed_from == 1),
        "nothing is replayed"
    );
}

#[test]
fn a_worker_that_is_alone_releases_at_once() {
    let mut fleet = shards(2, 5);
    let a = settle(&mut fleet, 1)[0];
    fleet.stop(a, false);
    fleet.run_until(50, |fleet| !fleet.is_alive(a));
    assert!(fleet.table.leases().all(|lease| lease.owner.is_none()));
}

#[test]
fn a_leaving_worker_works_on_until_its_peers_ask() {
    let mut fleet = shards(3, 12);
    let a = settle(&mut fleet, 3)[0];
    fleet.stop(a, false);
    fleet.run_until(seconds(7), |fleet| !fleet.is_alive(a));
    fleet.run_for(seconds(1));
    assert_eq!((fleet.counts(), fleet.starts()), (vec![6, 6], 16));
    for later in &fleet.checker.holds[12..] {
        let earlier = fleet.checker.holds_of(&later.key).next().unwrap();
        assert!(later.started_at - earlier.returned_at.unwrap() < 500);
        assert_eq!(later.resumed_from, earlier.processed);
    }
}

#[test]
fn a_whole_fleet_that_stops_does_not_wait_for_itself() {
    let mut fleet = shards(4, 12);
    settle(&mut fleet, 4).into_iter().for_each(|pid| fleet.stop(pid, false));
    fleet.run_until(1_200, |fleet| !fleet.is_anyone_stopping());
    assert!(fleet.table.leases().all(|lease| lease.holder().is_none() && !lease.leaving));
}

#[test]
fn a_stop_ends_although_the_store_is_gone_and_the_handlers_hang() {
    let mut fleet = shards(5, 4);
    fleet.behaviour = Behaviour { hangs: (1000, seconds(100_000)), ..Behaviour::default() };
    let a = settle(&mut fleet, 2)[0];
    fleet.cut_off(a, seconds(1000));
    fleet.stop(a, false);
    fleet.run_until(17_100, |fleet| !fleet.is_alive(a));
}

#[test]
fn a_claim_that_lands_during_the_stop_is_released_and_never_run() {
    let mut fleet = shards(6, 1);
    let slow = leasekit_sim::network::CallFaults { reply_delay: 500, ..Default::default() };
    fleet.intercept(move |call| (kind(call.request) == Kind::Claim).then_some(slow));
    let a = fleet.start("a");
    fleet.run_until(seconds(1), |fleet| fleet.table.lease("s0").unwrap().owner.is_some());
    let token = fleet.table.lease("s0").unwrap().counter;
    fleet.stop(a, false);
    fleet.run_until(seconds(1), |fleet| !fleet.is_alive(a));
    let row = fleet.table.lease("s0").unwrap();
    assert_eq!((fleet.starts(), row.counter, row.owner), (0, token + 1, None));
}

#[test]
fn the_leaving_mark_follows_a_write_that_is_in_flight() {
    let mut fleet = shards(7, 2);
    let a = settle(&mut fleet, 2)[0];
    let key = ["s0", "s1"].into_iter().find(|key| fleet.holder(key) == Some(a)).unwrap();
    fleet.process(key, 1, true);
    fleet.stop(a, false);
    fleet.run_until(50, |fleet| fleet.table.lease(key).unwrap().leaving);
}
