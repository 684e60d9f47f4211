//! Balancing by weight and capacity.

use leasekit_core::worker::{Key, Keys};
use leasekit_sim::bench::{Figures, weights as bench};
use serde_json::json;

use super::*;

/// 300 tenants, of which the first six weigh 100.
fn tenants(seed: u64) -> Fleet {
    let mut fleet = empty(seed);
    fleet.settings.heartbeats = true;
    fleet.settings.keys = Keys::Fixed(listed(100));
    fleet
}

fn listed(heavy: u32) -> Vec<Key> {
    (0..300).map(|n| Key::new(format!("k{n}")).weight(if n < 6 { heavy } else { 1 })).collect()
}

#[track_caller]
fn assert_loads(fleet: &Fleet, shares: &[(Pid, u64)]) {
    for &(pid, share) in shares {
        assert!(fleet.load(pid).abs_diff(share) * 10 <= share, "worker {pid} has {}, not {share}", fleet.load(pid));
    }
}

#[track_caller]
fn at_most(figures: Figures, limits: &[f64]) {
    assert_eq!(figures.len(), limits.len());
    assert!(figures.iter().zip(limits).all(|((_, value), limit)| value <= limit), "{figures:?}");
}

#[test]
fn six_heavy_tenants_among_300_leave_three_workers_even() {
    for seed in 0..10 {
        let mut fleet = tenants(seed);
        for name in ["a", "b", "c"] {
            fleet.start(name);
            fleet.run_for(seed * 1500);
        }
        assert_settles(&mut fleet, 30);
        assert_loads(&fleet, &[(0, 298), (1, 298), (2, 298)]);
        assert_eq!(findings(&mut fleet), []);
        assert_eq!(status(&mut fleet).workers.iter().map(|worker| worker.load).sum::<u64>(), 894);
    }
}

#[test]
fn capacities_alone_divide_equal_keys() {
    let mut fleet = empty(1).with_keys(120);
    fleet.settings.heartbeats = true;
    for capacity in 1..=3 {
        fleet.start_with("a", |spec| spec.settings.capacity = Some(capacity));
    }
    assert_settles(&mut fleet, 30);
    assert_loads(&fleet, &[(0, 20), (1, 40), (2, 60)]);
    assert_eq!(findings(&mut fleet), []);
}

#[test]
fn a_crash_moves_little_but_the_dead_workers_keys() {
    let mut fleet = tenants(2);
    settle(&mut fleet, 4);
    let (starts, orphans) = (fleet.starts(), fleet.count(0));
    fleet.crash(0);
    assert_settles(&mut fleet, 25);
    assert_loads(&fleet, &[(1, 298), (2, 298), (3, 298)]);
    assert!(fleet.starts() - starts <= orphans + 100, "{} moves for {orphans} keys", fleet.starts() - starts);
}

#[test]
fn a_changed_list_changes_the_stored_weights_and_a_weight_that_is_dropped_goes() {
    let mut fleet = tenants(3);
    (fleet.settings.keys, fleet.listing) = (Keys::Polled, Some(listed(100)));
    settle(&mut fleet, 3);
    fleet.listing = Some(listed(20));
    fleet.run_for(seconds(30));
    assert_loads(&fleet, &[(0, 138), (1, 138), (2, 138)]);
    fleet.listing = Some((0..300).map(|n| Key::new(format!("k{n}"))).collect());
    fleet.run_for(seconds(30));
    assert_eq!(fleet.counts(), [100, 100, 100]);
    assert!(!fleet.table.row("k0").unwrap().as_str().contains("leasekitWeight"));
}

#[test]
fn a_new_holder_starts_from_the_measured_weight_and_drops_it_after_a_silent_hour() {
    let mut fleet = tenants(4);
    fleet.loads.insert("k0".into(), 400.0);
    settle(&mut fleet, 2);
    fleet.run_for(seconds(60));
    let weight = |fleet: &Fleet| fleet.table.lease("k0").unwrap().weight();
    assert_eq!(weight(&fleet), 400);
    fleet.loads.clear();
    fleet.crash(fleet.holder("k0").unwrap());
    fleet.run_for(seconds(3000));
    assert_eq!(weight(&fleet), 400);
    fleet.run_for(seconds(700));
    assert_eq!(weight(&fleet), 100);
}

fn weights_after(fleet: &mut Fleet, times: [u64; 2]) -> [u32; 2] {
    times.map(|time| {
        fleet.run_for(seconds(time));
        fleet.table.lease("k0").unwrap().weight()
    })
}

#[test]
fn a_first_weight_is_measured_for_longer_than_a_jump() {
    let mut fleet = tenants(4);
    fleet.loads.insert("k0".into(), 2000.0);
    fleet.start("a");
    assert_eq!(weights_after(&mut fleet, [29, 11]), [100, 2000]);
    fleet.loads.insert("k0".into(), 50_000.0);
    fleet.report_loads(0.0);
    let [early, late] = weights_after(&mut fleet, [19, 10]);
    assert!(early == 2000 && late > 40_000, "{early}, then {late}");
}

#[test]
fn a_first_weight_is_measured_as_long_if_the_reports_begin_late() {
    let mut fleet = tenants(4);
    fleet.start("a");
    fleet.run_for(seconds(60));
    fleet.loads.insert("k0".into(), 2000.0);
    fleet.report_loads(0.0);
    assert_eq!(weights_after(&mut fleet, [29, 11]), [100, 2000]);
}

#[test]
fn a_slow_rise_is_followed_too() {
    let mut fleet = resting(5);
    fleet.loads = (0..KEYS).map(|n| (format!("k{n}"), 100.0)).collect();
    let rising = keys_of(&fleet, 0);
    for _ in 0..70 {
        for key in &rising {
            fleet.loads.entry(key.clone()).and_modify(|load| *load *= 1.01);
        }
        fleet.report_loads(0.0);
        fleet.run_for(seconds(60));
    }
    let load = |pid| keys_of(&fleet, pid).iter().map(|key| fleet.loads[key]).sum::<f64>();
    assert!((0..3).all(|pid| (load(pid) / 1068.0 - 1.0).abs() < 0.2), "{:?}", [0, 1, 2].map(load));
}

#[test]
fn beside_a_worker_without_heartbeats_it_goes_by_count_and_the_doctor_says_why() {
    let mut fleet = tenants(6);
    settle(&mut fleet, 2);
    let short = fleet.start_with("old", |spec| {
        spec.settings.heartbeats = false;
        spec.settings.keys = Keys::Existing;
    });
    fleet.run_for(seconds(90));
    assert_eq!(fleet.counts(), [100, 100, 100]);
    let Report::Diagnosis(diagnosis) = run(&mut fleet, Job::Doctor, false) else { panic!("a diagnosis") };
    let finding = diagnosis.findings.iter().find(|finding| finding.kind == FindingKind::ByCount).unwrap();
    assert!(finding.message.contains(fleet.id(short)), "{finding:?}");
    fleet.stop(short, false);
    fleet.run_for(seconds(40));
    assert_loads(&fleet, &[(0, 447), (1, 447)]);
}

#[test]
fn an_operator_at_work_does_not_turn_the_fleet_to_counting() {
    let mut fleet = tenants(7);
    fleet.start("a");
    fleet.run_for(seconds(10));
    settle(&mut fleet, 2);
    (fleet.behaviour.hangs, fleet.behaviour.reaction) = ((1000, seconds(9)), 0);
    let starts = fleet.starts();
    for key in ["k0", "k100", "k200"] {
        change(&mut fleet, Job::Evict { key: key.into() }, true);
        fleet.run_for(seconds(20));
    }
    assert_eq!(fleet.starts() - starts, 3);
}

#[test]
fn the_doctor_finds_loads_that_stay_apart() {
    let mut fleet = tenants(8);
    fleet.start("a");
    fleet.start_with("picky", |spec| spec.settings.keys = Keys::Fixed(listed(100)[290..].to_vec()));
    fleet.run_for(seconds(90));
    assert_eq!(findings(&mut fleet), [(FindingKind::Imbalance, 0)]);
}

#[test]
fn nonsense_spoils_only_its_own_row() {
    let mut fleet = tenants(9);
    settle(&mut fleet, 3);
    let starts = fleet.starts();
    let id = fleet.id(0).to_owned();
    let row = crate::support::with(fleet.workers.row(&id).unwrap(), "capacity", json!({ "N": "-3" }));
    let row = crate::support::with(&row, "address", json!({ "S": "x".repeat(257) }));
    fleet.workers.put(&id, Some(row), fleet.now());
    for (key, nonsense) in [("k7", json!({ "N": "0" })), ("k8", json!({ "N": "1e99" })), ("k9", json!({ "S": "5" }))] {
        fleet.edit(key, "leasekitWeight", nonsense);
    }
    fleet.run_for(seconds(90));
    assert_eq!((fleet.starts(), fleet.counts().iter().sum()), (starts, 297));
    let status = status(&mut fleet);
    assert!(status.problems.len() == 3 && status.problems.iter().all(|it| it.message.contains("1 to 1000000000")));
    assert!(status.workers.iter().all(|it| (it.live, it.capacity, &it.address) == (Some(true), 1, &None)));
}

#[test]
fn a_join_is_within_a_tenth_in_three_durations_and_moves_little() {
    for (seed, skew, capacity) in [(0, 1.0, 1), (1, 1.0, 2), (2, 0.7, 2)] {
        at_most(bench::join(seed, skew, capacity), &[30.0, 10.0, 1.5]);
    }
}

#[test]
fn an_hour_of_noise_moves_nothing() {
    at_most(bench::noise(0, seconds(2)), &[0.0, 10.0]);
}

#[test]
fn a_key_that_becomes_50_times_heavier_is_balanced_around_in_six_durations() {
    at_most(bench::spike(0, 100)[..2].to_vec(), &[60.0, 10.0]);
    for seed in 0..20 {
        at_most(bench::skew(seed), &[45.0, 5.0]);
    }
}

#[test]
fn a_directory_is_right_within_half_a_duration_of_a_move() {
    at_most(bench::directory(0), &[5.0]);
}
