//! Finding a key's holder, from a worker and from a directory.

use leasekit_core::fleet::directory::Report::Ready;
use leasekit_sim::Router;

use super::*;

fn start_at(fleet: &mut Fleet, address: &str) -> Pid {
    fleet.start_with("w", |spec| spec.settings.address = Some(address.into()))
}

fn is_right(fleet: &Fleet, router: &Router) -> bool {
    (0..KEYS).all(|n| router.is_right(fleet, &format!("k{n}")))
}

#[test]
fn every_worker_and_the_operator_know_each_holder_and_its_address() {
    let mut fleet = empty(1).with_keys(KEYS);
    fleet.settings.heartbeats = true;
    let addresses = ["http://a:1", "\"\u{1b}[31m", "é"];
    for address in addresses {
        start_at(&mut fleet, address);
    }
    assert_settles(&mut fleet, 30);
    for key in fleet.runnable() {
        let holder = fleet.holder(&key).unwrap();
        let Report::Holder(found) = run(&mut fleet, Job::Holder { key: key.clone() }, false) else {
            panic!("a holder")
        };
        assert_eq!(
            found.as_ref().map(|it| (&*it.holder, it.address.as_deref())),
            Some((fleet.id(holder), Some(addresses[holder])))
        );
        assert!((0..3).all(|pid| fleet.ask(pid, |worker, now| worker.holder_of(&key, now)) == found));
        assert!(
            (0..3).all(|pid| fleet.ask(pid, |worker, now| worker.held_keys(now)).contains(&key) == (pid == holder))
        );
    }
}

#[test]
fn a_worker_that_has_stalled_past_its_holds_names_itself_for_none() {
    let mut fleet = resting(2);
    let key = keys_of(&fleet, 0).remove(0);
    fleet.pause(0, seconds(30));
    fleet.run_for(seconds(10));
    assert_eq!(fleet.ask(0, |worker, now| (worker.holder_of(&key, now), worker.held_keys(now))), (None, Vec::new()));
}

#[test]
fn a_directory_follows_a_fleet_from_its_start_through_a_crash_to_its_end() {
    for (seed, heartbeats) in (0..10).zip([true, false].into_iter().cycle()) {
        let (mut fleet, mut router) = (empty(seed).with_keys(KEYS), Router::default());
        (fleet.settings.heartbeats, router.staleness) = (heartbeats, 1000);
        fleet.run_with(&mut router, seconds(5));
        assert_eq!(router.reports, [Ready]);
        let events: [fn(&mut Fleet); 4] = [
            |fleet| _ = ["a", "b", "c"].map(|name| fleet.start(name)),
            |fleet| fleet.crash(0),
            |fleet| fleet.stop(1, false),
            |fleet| fleet.crash(2),
        ];
        for event in events {
            event(&mut fleet);
            fleet.run_with(&mut router, seconds(25));
            assert!(is_right(&fleet, &router), "seed {seed} at {}", fleet.now());
        }
    }
}

#[test]
fn a_directory_scans_rarely_at_rest_and_often_beside_a_worker_without_heartbeats() {
    let (mut fleet, mut router) = (resting(3), Router::default());
    fleet.run_with(&mut router, seconds(10));
    router.pages = 0;
    fleet.run_with(&mut router, seconds(600));
    assert!(router.pages <= 2, "{} scans", router.pages);

    let short = start_short(&mut fleet, "short");
    fleet.run_with(&mut router, seconds(60));
    assert!(fleet.count(short) > 0 && is_right(&fleet, &router));
    fleet.stop(short, true);
    fleet.run_with(&mut router, seconds(15));
    assert!(is_right(&fleet, &router));
}
