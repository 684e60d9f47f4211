//! What the status, the doctor and a worker's own events say of planted faults.

use leasekit_core::{
    operate::{FindingKind, Job, LeaseState, Report, Settings, Severity},
    store::Row,
    worker::Event,
};
use leasekit_sim::{Fleet, Mishap, kcl::Version, seconds, table::shard_row};
use serde_json::json;

use crate::support::{empty, settle, shards, throttled, with};

fn look(fleet: &mut Fleet, job: Job) -> (Report, u64) {
    let began = fleet.now();
    let report = fleet.operate(job, Settings::default(), Mishap::None).result.unwrap().unwrap();
    (report, fleet.now() - began)
}

fn findings(fleet: &mut Fleet) -> Vec<(FindingKind, Severity, usize)> {
    let (Report::Diagnosis(diagnosis), _) = look(fleet, Job::Doctor) else { panic!("a diagnosis") };
    diagnosis.findings.iter().map(|finding| (finding.kind, finding.severity, finding.keys.len())).collect()
}

fn working(seed: u64) -> Fleet {
    let mut fleet = empty(seed).with_keys(6);
    fleet.behaviour.checkpoint_every = Some(seconds(2));
    fleet
}

fn ranged(key: &str, checkpoint: &str, parents: &[&str], start: u128, end: u128) -> Row {
    let row = with(&shard_row(key, checkpoint, parents), "startingHashKey", json!({ "S": start.to_string() }));
    with(&row, "endingHashKey", json!({ "S": end.to_string() }))
}

#[test]
fn status_is_quick_on_a_live_fleet_and_takes_a_duration_to_call_a_lease_expired() {
    let mut fleet = shards(1, 6);
    settle(&mut fleet, 2);
    for (state, times) in [(LeaseState::Held, 4000..4200), (LeaseState::Expired, 10_000..10_200)] {
        let (Report::Status(status), took) = look(&mut fleet, Job::Status) else { panic!("a status") };
        assert!(status.leases.iter().all(|lease| lease.state == state) && times.contains(&took), "{took} ms");
        assert_eq!(status.workers.iter().map(|worker| worker.held + worker.expired).collect::<Vec<_>>(), [3, 3]);
        fleet.crash(0);
        fleet.crash(1);
        fleet.run_for(100);
    }
}

#[test]
fn a_sound_fleet_has_no_finding_even_while_workers_come_and_go() {
    for seed in 0..20 {
        let mut fleet = working(seed);
        settle(&mut fleet, 2);
        assert_eq!(findings(&mut fleet), []);
        fleet.start("new");
        fleet.stop(0, false);
        fleet.run_for(seed * 400);
        assert!(findings(&mut fleet).iter().all(|(_, severity, _)| *severity == Severity::Note), "seed {seed}");
    }
}

#[test]
fn the_doctor_finds_what_is_wrong_with_the_workers() {
    let mut fleet = working(2);
    fleet.settings.max_leases = Some(2);
    fleet.start("a");
    fleet.start("b");
    fleet.run_for(seconds(30));
    fleet.crash(1);
    let expected = [(FindingKind::Expired, Severity::Error, 2), (FindingKind::Unowned, Severity::Error, 2)];
    assert_eq!(findings(&mut fleet), expected);

    fleet.start_with("c", |spec| (spec.settings.max_leases, spec.settings.lease_duration_ms) = (None, Some(5000)));
    fleet.run_for(seconds(60));
    let expected =
        [(FindingKind::MixedDurations, Severity::Warning, 0), (FindingKind::Imbalance, Severity::Warning, 0)];
    assert_eq!(findings(&mut fleet), expected);

    let mut fleet = empty(3).with_keys(2);
    settle(&mut fleet, 1);
    assert_eq!(findings(&mut fleet), [(FindingKind::StillCheckpoint, Severity::Note, 2)]);
}

#[test]
fn the_doctor_finds_a_handoff_that_kcl_2_ignores_and_an_eviction_ends_it() {
    let mut fleet = empty(4);
    fleet.put("s", ranged("s", "1", &[], 0, u128::MAX));
    let peer = fleet.start_kcl("java", Version::Two);
    fleet.run_until(seconds(60), |fleet| !fleet.kcl_keys(peer).is_empty());
    let row = with(fleet.table.row("s").unwrap(), "checkpointOwner", json!({ "S": "java" }));
    fleet.put("s", with(&row, "leaseOwner", json!({ "S": "gone" })));
    assert!(findings(&mut fleet).contains(&(FindingKind::StuckHandoff, Severity::Warning, 1)));

    let mut settings = Settings::default();
    settings.execute = true;
    fleet.operate(Job::Evict { key: "s".into() }, settings, Mishap::None);
    assert_eq!(fleet.table.lease("s").unwrap().checkpoint_owner, None);
}

#[test]
fn the_doctor_finds_what_is_wrong_with_the_rows() {
    let mut fleet = empty(5);
    fleet.behaviour.checkpoint_every = Some(seconds(2));
    fleet.put("ended", ranged("ended", "SHARD_END", &[], 0, 99));
    fleet.put("half", ranged("half", "5", &["ended"], 0, 49));
    fleet.put("bad", with(&shard_row("bad", "1", &[]), "leaseCounter", json!({ "S": "x" })));
    for (key, parent) in [("child", "bad"), ("grandchild", "child"), ("hen", "egg"), ("egg", "hen")] {
        fleet.put(key, ranged(key, "TRIM_HORIZON", &[parent], 100, u128::MAX));
    }
    fleet.start("a");
    fleet.run_for(seconds(10));
    let kinds = [(FindingKind::BadRow, 1), (FindingKind::NeverStarts, 4), (FindingKind::Hole, 1)];
    assert_eq!(findings(&mut fleet), kinds.map(|(kind, keys)| (kind, Severity::Error, keys)));
}

#[test]
fn a_worker_says_when_it_is_throttled_or_stalled_and_not_otherwise() {
    let mut fleet = shards(6, 2);
    let a = settle(&mut fleet, 1)[0];
    let news = |fleet: &Fleet| -> Vec<Event> {
        let is_news = |event: &&Event| matches!(event, Event::Stalled { .. } | Event::Throttled { .. });
        fleet.events(a).iter().filter(is_news).cloned().collect()
    };
    fleet.pause(a, seconds(4));
    fleet.run_for(seconds(20));
    assert_eq!(news(&fleet), []);

    fleet.pause(a, seconds(9));
    fleet.run_for(seconds(20));
    assert!(matches!(news(&fleet)[..], [Event::Stalled { late_ms: 5600..=9010 }]));

    let until = fleet.now() + seconds(4);
    fleet.intercept(move |call| (call.time < until).then(throttled));
    fleet.run_for(seconds(20));
    assert!(matches!(news(&fleet)[1..], [Event::Throttled { .. }]));
}
