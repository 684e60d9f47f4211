use leasekit_core::worker::{Event, Key, Keys};
use leasekit_sim::{network::CallFaults, seconds, table::shard_row};

use crate::support::*;

#[test]
fn a_child_waits_for_both_parents_and_the_worker_stops_when_all_is_finished() {
    let mut fleet = empty(1);
    fleet.settings.keys = Keys::Fixed(vec![Key::new("merged").after(["left", "right"]), "left".into(), "right".into()]);
    let a = settle(&mut fleet, 1)[0];
    let blocked = Event::Blocked { key: "merged".into(), parents: vec!["left".into(), "right".into()] };
    assert!(fleet.events(a).contains(&blocked));

    fleet.finish("left");
    fleet.run_for(seconds(30));
    assert_eq!((fleet.count(a), fleet.holder("merged")), (1, None));
    fleet.finish("right");
    fleet.run_until(200, |fleet| fleet.holder("merged") == Some(a));
    fleet.finish("merged");
    fleet.run_until(200, |fleet| !fleet.is_alive(a));
    assert!(fleet.table.leases().all(|lease| lease.is_finished() && lease.owner.is_none()));
}

#[test]
fn a_parent_that_one_scan_missed_still_blocks_but_one_that_is_gone_does_not() {
    let mut fleet = empty(2);
    fleet.table.page_rows = 1;
    fleet.intercept(|_| Some(CallFaults { reply_delay: 100, ..CallFaults::default() }));
    fleet.put("m", shard_row("m", "TRIM_HORIZON", &["cleaned-up"]));
    let a = fleet.start("a");
    // The scan has passed the place of "b" when that is created, and has yet to reach its child.
    fleet.run_for(50);
    fleet.put("b", shard_row("b", "TRIM_HORIZON", &[]));
    fleet.put("z", shard_row("z", "TRIM_HORIZON", &["b"]));
    fleet.run_for(seconds(30));
    assert_eq!(["b", "m"].map(|key| fleet.holder(key)), [Some(a); 2]);
    assert_eq!(fleet.checker.holds_of("z").count(), 0);
}

#[test]
fn a_failed_listing_removes_nothing_and_a_shorter_one_releases() {
    let mut fleet = empty(3);
    fleet.settings.keys = Keys::Polled;
    fleet.listing = Some(vec!["x".into(), "y".into()]);
    let a = settle(&mut fleet, 1)[0];
    for listing in [None, Some(vec![Key::new("")])] {
        fleet.listing = listing;
        let reports = fleet.events(a).len();
        fleet.run_for(seconds(30));
        assert_eq!(fleet.count(a), 2);
        assert!(matches!(fleet.events(a)[reports], Event::ListingFailed { .. }));
    }

    fleet.listing = Some(vec!["y".into(), "z".into()]);
    fleet.run_for(seconds(6));
    assert_eq!(["x", "y", "z"].map(|key| fleet.holder(key)), [None, Some(a), Some(a)]);
    assert_eq!(fleet.table.lease("x").unwrap().cursor.as_deref(), Some("1"), "its row and cursor stay");
}

#[test]
fn the_bad_keys_of_a_listing_are_reported_once_and_skipped() {
    let looped = [Key::new("hen").after(["egg"]), Key::new("egg").after(["hen"])];
    for bad in [&[Key::new("")][..], &[Key::new("x".repeat(1025))], &[Key::new("child").after([""])], &looped] {
        let mut fleet = empty(5);
        fleet.settings.keys = Keys::Polled;
        fleet.listing = Some([&["good".into()], bad].concat());
        let a = fleet.start("a");
        fleet.run_for(seconds(30));
        assert_eq!((fleet.holder("good"), fleet.table.leases().count()), (Some(a), 1));
        let is_warning = |event: &&Event| matches!(event, Event::Warning { text, .. } if text.contains("listing"));
        assert_eq!(fleet.events(a).iter().filter(is_warning).count(), 1, "{bad:?}");
    }
}

#[test]
fn a_listed_key_whose_weight_is_out_of_range_runs_without_it() {
    let mut fleet = empty(6);
    (fleet.settings.keys, fleet.settings.heartbeats) = (Keys::Polled, true);
    fleet.listing = Some(vec![Key::new("unused").weight(0)]);
    let a = fleet.start("a");
    fleet.run_until(seconds(10), |fleet| fleet.holder("unused") == Some(a));
    assert!(fleet.events(a).iter().any(|event| matches!(event, Event::Warning { key, .. } if key == "unused")));
}

#[test]
fn a_full_worker_creates_the_rows_that_it_cannot_hold() {
    let mut fleet = empty(4).with_keys(5);
    fleet.start_with("lister", |spec| spec.settings.max_leases = Some(1));
    fleet.run_for(seconds(1));
    let helper = fleet.start_with("helper", |spec| spec.settings.keys = Keys::Existing);
    fleet.run_until(seconds(20), |fleet| fleet.count(helper) == 4);
}
