//! Rows that change behind the workers' backs.

use leasekit_core::worker::{Key, Keys};
use leasekit_sim::{kcl::sequence_number, network::Side, seconds, table::shard_row};
use serde_json::json;

use super::*;
use crate::support::{owned_by, with};

#[test]
fn a_deleted_long_row_is_not_run_by_a_peer_while_its_holder_may_still_work() {
    for seed in 0..20 {
        let mut fleet = resting(seed);
        let key = keys_of(&fleet, 0).remove(0);
        // Throttled reads keep the holder alive, and from learning of the deletion.
        let until = fleet.now() + seconds(100);
        let is_blind = move |from: &str, time| from == "a" && time < until;
        fleet.intercept(move |call| {
            (is_blind(call.from, call.time) && Side::of(call.request) == Side::Keys).then(crate::support::throttled)
        });
        fleet.delete(&key);
        fleet.run_for(seconds(100));
        assert_eq!(fleet.holder(&key), Some(0));
        assert_eq!(fleet.checker.excused_overlaps, 0, "seed {seed}");
        fleet.run_for(seconds(100));
        assert_settles(&mut fleet, 0);
        assert!(fleet.table.lease(&key).is_some() && fleet.checker.excused_overlaps == 0);
    }
}

#[test]
fn a_worker_whose_own_row_is_deleted_stops_at_its_next_heartbeat_and_joins_again() {
    let mut fleet = resting(1);
    fleet.delete_worker_row(0);
    fleet.run_until(seconds(4), |fleet| !lapses(fleet, 0).is_empty());
    assert!(lapses(&fleet, 0)[0].contains("fenced or deleted"));
    assert_settles(&mut fleet, 10);
}

#[test]
fn a_worker_that_is_fenced_too_early_stops_at_its_next_heartbeat() {
    let mut fleet = resting(1);
    let (id, now) = (fleet.id(0).to_owned(), fleet.now());
    (1..3).for_each(|pid| fleet.crash(pid));
    let fenced = with(fleet.workers.row(&id).unwrap(), "dead", json!({ "S": "fenced" }));
    fleet.workers.put(&id, Some(fenced), now);
    fleet.run_until(seconds(4), |fleet| !lapses(fleet, 0).is_empty());
}

#[test]
fn a_row_stays_short_while_the_holder_of_the_deleted_one_is_waited_out() {
    let mut fleet = resting(2);
    let slow = fleet.start_with("slow", |spec| {
        (spec.settings.heartbeats, spec.settings.lease_duration_ms) = (false, Some(seconds(60)));
    });
    assert_settles(&mut fleet, 300);
    let key = keys_of(&fleet, slow).remove(0);
    let long_rows = fleet.long_rows();
    fleet.cut_off(slow, seconds(600));
    fleet.delete(&key);
    fleet.run_until(seconds(15), |fleet| fleet.table.lease(&key).is_some());
    fleet.run_for(seconds(15));
    assert_eq!(fleet.long_rows(), long_rows);
}

#[test]
fn a_row_of_kcl_shortens_no_row_under_a_hold() {
    let mut fleet = shards(3, KEYS);
    fleet.behaviour.checkpoint_every = Some(seconds(1));
    let mut fleet = at_rest(fleet);
    fleet.put("added", owned_by(&shard_row("added", "TRIM_HORIZON", &[]), "kcl"));
    for _ in 0..60 {
        fleet.run_for(seconds(1));
        assert!(fleet.long_rows() >= KEYS);
    }
}

#[test]
fn a_missing_worker_row_frees_no_key_before_its_last_heartbeat_has_run_out() {
    for seed in 0..20 {
        let mut fleet = resting(seed);
        fleet.run_for(seed * 170);
        fleet.cut_off(0, seconds(600));
        fleet.delete_worker_row(0);
        fleet.crash(1);
        fleet.crash(2);
        // It never saw the row.
        let newcomer = fleet.start("new");
        fleet.run_until(seconds(15), |fleet| fleet.count(newcomer) == KEYS);
    }
}

#[test]
fn a_row_that_another_program_adds_is_found_by_the_next_audit() {
    let mut fleet = resting_on_shards(2);
    fleet.put("added", shard_row("added", "TRIM_HORIZON", &[]));
    fleet.run_until(seconds(37), |fleet| fleet.holder("added").is_some());
}

#[test]
fn a_child_starts_as_soon_as_its_parent_finishes() {
    let mut fleet = empty(3).with_keys(KEYS);
    let Keys::Fixed(keys) = &mut fleet.settings.keys else { unreachable!() };
    let mut child = Key::new("child");
    child.parents.push("k0".into());
    keys.push(child);
    let mut fleet = at_rest(fleet);
    fleet.finish("k0");
    fleet.run_until(seconds(4), |fleet| fleet.holder("child").is_some());
}

/// Enough rows that a change is read by a get, and not by a scan.
fn many_shards(seed: u64) -> Fleet {
    let mut fleet = shards(seed, 600);
    fleet.put("parent", shard_row("parent", "SHARD_END", &[]));
    fleet.put("child", shard_row("child", "TRIM_HORIZON", &["parent"]));
    at_rest(fleet)
}

#[test]
fn a_child_is_not_claimed_after_a_rewind_of_its_parent_that_nobody_announced() {
    for seed in 0..5 {
        let mut fleet = many_shards(seed);
        fleet.edit("parent", "checkpoint", json!({ "S": sequence_number(1) }));
        let holds = fleet.checker.holds_of("child").count();
        fleet.throw("child");
        fleet.run_until(seconds(10), |fleet| fleet.holder("parent").is_some());
        fleet.run_for(seconds(60));
        assert_eq!(fleet.checker.holds_of("child").count(), holds, "seed {seed}");
    }
}

#[test]
fn a_child_that_is_seen_before_its_parent_waits() {
    for seed in 0..10 {
        let mut fleet = resting_on_shards(seed);
        fleet.put("child", shard_row("child", "TRIM_HORIZON", &["parent"]));
        fleet.put("parent", shard_row("parent", "TRIM_HORIZON", &[]));
        let stale = leasekit_sim::network::CallFaults { staleness: seconds(2), ..Default::default() };
        fleet.intercept(move |_| Some(stale));
        fleet.start("new");
        fleet.run_for(seconds(60));
        assert!(fleet.holder("parent").is_some() && fleet.checker.holds_of("child").next().is_none());
    }
}

#[test]
fn a_long_row_that_a_failover_has_taken_back_is_found_by_its_holders_audit() {
    let mut fleet = resting(3);
    let starts = fleet.starts();
    fleet.edit("k0", "leaseCounter", serde_json::json!({ "N": "7" }));
    fleet.run_until(seconds(120), |fleet| fleet.starts() > starts);
}
