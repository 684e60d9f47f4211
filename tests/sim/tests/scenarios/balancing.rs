use leasekit_sim::{Fleet, bench, seconds, table::shard_row};

use crate::support::*;

#[test]
fn finished_shards_are_nobodys_load_and_are_not_renewed() {
    let mut fleet = shards(1, 8);
    let workers: Vec<_> = ["a", "b", "c", "d"].map(|name| fleet.start(name)).into();
    for (n, owner) in [3, 3, 3, 0].into_iter().enumerate() {
        let key = format!("done{n}");
        fleet.put(&key, owned_by(&shard_row(&key, "SHARD_END", &[]), fleet.id(workers[owner])));
    }
    fleet.run_for(seconds(10));
    assert_eq!(fleet.counts(), [2, 2, 2, 2]);

    let finished = |fleet: &Fleet| fleet.table.leases().filter(|lease| lease.is_finished()).collect::<Vec<_>>();
    let before = finished(&fleet);
    fleet.run_for(seconds(60));
    assert_eq!(finished(&fleet), before);
    assert_eq!(before.len(), 4);
}

#[test]
fn blocked_children_do_not_count_among_256_shards_on_41_workers() {
    let mut fleet = shards(2, 256);
    for n in 0..40 {
        fleet.put(&format!("child{n}"), shard_row(&format!("child{n}"), "TRIM_HORIZON", &[&format!("s{n}")]));
    }
    fleet.table.pages = leasekit_sim::table::Pages::Shared(0);
    settle(&mut fleet, 41);
    let counts = fleet.counts();
    assert_eq!((counts[0], counts[40], counts.iter().sum()), (6, 7, 256));

    let starts = fleet.starts();
    fleet.run_for(100 * seconds(5));
    assert_eq!(fleet.starts(), starts, "a hundred more rounds move nothing");
}

#[test]
fn a_newcomer_draws_on_several_donors_and_moves_only_its_share() {
    for seed in 0..20 {
        let mut fleet = shards(seed, 40);
        let donors = settle(&mut fleet, 5);
        let starts = fleet.starts();
        let newcomer = fleet.start("f");
        fleet.run_for(1_100);
        let promised = fleet.table.leases().filter(|lease| lease.owner.as_deref() == Some(fleet.id(newcomer)));
        assert_eq!(promised.count(), 6, "two rounds of planning ask for the whole share");

        fleet.run_for(seconds(60));
        assert_eq!((fleet.count(newcomer), fleet.starts() - starts), (6, 6));
        assert!(donors.iter().all(|&donor| fleet.count(donor) < 8), "every donor gave");
    }
}

#[test]
fn wobbling_load_figures_move_nothing_in_an_hour() {
    let mut fleet = shards(4, 12);
    settle(&mut fleet, 3);
    for _ in 0..360 {
        let key = format!("s{}", fleet.rng.usize(..12));
        let load = serde_json::json!({ "N": format!("0.0{}", fleet.rng.u8(20..30)) });
        fleet.put(&key, with(fleet.table.row(&key).unwrap(), "throughputKBps", load));
        fleet.run_for(seconds(10));
    }
    assert_eq!(fleet.starts(), 12);
}

#[test]
fn a_cold_start_gives_each_worker_its_share_without_a_single_move() {
    let mut fleet = empty(5).with_keys(100);
    settle(&mut fleet, 10);
    assert_eq!((fleet.counts(), fleet.starts()), (vec![10; 10], 100));
}

#[test]
fn newcomers_that_cannot_see_each_other_do_not_overshoot() {
    assert!(bench::join(bench::Run { seed: 6, heartbeats: false }, 200, 5, 5, 0).contains(&("moves", 1.0)));
}

#[test]
fn one_free_lease_does_not_stop_stealing() {
    let mut fleet = shards(7, 8);
    settle(&mut fleet, 2);
    fleet.put("new", shard_row("new", "TRIM_HORIZON", &[]));
    fleet.start("c");
    fleet.run_for(seconds(6));
    assert_eq!(fleet.counts(), [3, 3, 3]);
}

#[test]
fn two_two_and_none_is_not_balanced() {
    let mut fleet = shards(8, 4);
    settle(&mut fleet, 2);
    fleet.start("c");
    fleet.run_for(seconds(6));
    assert_eq!(fleet.counts(), [1, 1, 2]);
}

#[test]
fn the_rest_share_what_a_capped_worker_leaves() {
    let mut fleet = shards(9, 21);
    fleet.start_with("small", |spec| spec.settings.max_leases = Some(1));
    settle(&mut fleet, 2);
    assert_eq!(fleet.counts(), [1, 10, 10]);
}

#[test]
fn an_orphan_is_not_offered_to_each_full_worker_in_turn() {
    for seed in 0..5 {
        let mut fleet = shards(seed, 22);
        (0..20).for_each(|_| _ = fleet.start_with("small", |spec| spec.settings.max_leases = Some(1)));
        fleet.run_for(seconds(20));
        fleet.start("large");
        fleet.run_for(seconds(20));
        fleet.put("new", shard_row("new", "TRIM_HORIZON", &[]));
        fleet.run_until(seconds(18), |fleet| fleet.holder("new").is_some());
    }
}

#[test]
fn a_crash_moves_only_the_dead_workers_leases() {
    for seed in 0..20 {
        let mut fleet = shards(seed, 47);
        let victim = settle(&mut fleet, 5)[2];
        let (starts, orphans) = (fleet.starts(), fleet.count(victim));
        fleet.crash(victim);
        fleet.run_until(seconds(16), Fleet::is_balanced);
        fleet.run_for(seconds(30));
        assert_eq!(fleet.starts() - starts, orphans);
    }
}

#[test]
fn a_large_batch_of_claims_does_not_starve_the_first_renewals() {
    let mut fleet = shards(10, 2000);
    fleet.table.pages = leasekit_sim::table::Pages::Shared(0);
    // At this pace the claims alone take longer than a lease lasts.
    let slow = leasekit_sim::network::CallFaults { reply_delay: 200, ..Default::default() };
    fleet.intercept(move |call| (kind(call.request) == Kind::Claim).then_some(slow));
    let worker = fleet.start("a");
    assert!(fleet.run_until(seconds(30), |fleet| fleet.starts() == 2000) > seconds(10));
    assert_eq!((fleet.count(worker), losses(&fleet, worker)), (2000, vec![]));
}

#[test]
fn workers_with_different_lists_take_only_their_own_keys() {
    use leasekit_core::worker::Keys;
    let mut fleet = empty(11);
    let list = |keys: &[&str]| Keys::Fixed(keys.iter().map(|key| (*key).into()).collect());
    let old = fleet.start_with("old", |spec| spec.settings.keys = list(&["a", "b"]));
    let new = fleet.start_with("new", |spec| spec.settings.keys = list(&["b", "c", "d", "e", "f"]));
    fleet.run_for(seconds(60));
    assert_eq!(fleet.holder("a"), Some(old));
    assert!(["c", "d", "e", "f"].iter().all(|key| fleet.holder(key) == Some(new)));

    let starts = fleet.starts();
    fleet.run_for(seconds(300));
    assert_eq!((fleet.starts(), fleet.count(old) + fleet.count(new)), (starts, 6));
}

#[test]
fn busy_holders_do_not_starve_a_failover() {
    let mut fleet = Fleet::new(12).with_keys(100);
    fleet.behaviour.checkpoint_every = Some(25);
    let [a, b] = [fleet.start("a"), fleet.start("b")];
    fleet.intercept(|_| Some(leasekit_sim::network::CallFaults { reply_delay: 25, ..Default::default() }));
    fleet.run_until(seconds(5), |fleet| fleet.counts() == [50, 50]);
    fleet.crash(b);
    fleet.run_until(seconds(16), |fleet| fleet.count(a) == 100);
}

#[test]
fn handlers_that_outlive_their_holds_count_against_the_cap() {
    let mut fleet = shards(13, 6);
    fleet.settings.max_leases = Some(1);
    fleet.behaviour.hangs = (1000, seconds(100_000));
    let a = fleet.start("a");
    for _ in 0..4 {
        fleet.run_for(seconds(30));
        fleet.cut_off(a, seconds(12));
    }
    assert_eq!(fleet.checker.holds.iter().filter(|hold| hold.returned_at.is_none()).count(), 1);
}

#[test]
fn a_table_that_takes_seconds_to_scan_settles_too() {
    let mut fleet = shards(14, 2000);
    (fleet.table.page_rows, fleet.table.pages) = (500, leasekit_sim::table::Pages::Shared(500));
    let slow = leasekit_sim::network::CallFaults { reply_delay: 1_300, ..Default::default() };
    fleet.intercept(move |call| matches!(call.request, leasekit_core::store::Request::Scan { .. }).then_some(slow));
    for _ in 0..100 {
        fleet.start("worker");
        fleet.run_for(10);
    }
    let took = fleet.run_until(seconds(300), |fleet| fleet.is_balanced_over(2000));
    let starts = fleet.starts();
    fleet.run_for(seconds(60));
    assert!(took < seconds(90) && starts < 2400 && fleet.starts() == starts, "{took} ms and {starts} holds");
}
