//! No key starts before its parents have finished, however it came by them.

use leasekit_core::{
    operate::{Error, FindingKind, Job, LeaseState, Report, Settings},
    worker::{Key, Keys},
};
use leasekit_sim::{Fleet, Mishap, Pid, seconds, table::key_row};

use crate::support::empty;

fn in_both_modes(scenario: impl Fn(Fleet)) {
    for heartbeats in [false, true] {
        let mut fleet = empty(1);
        (fleet.settings.heartbeats, fleet.settings.keys) = (heartbeats, Keys::Polled);
        scenario(fleet);
    }
}

fn family(parent: &str) -> Option<Vec<Key>> {
    Some(vec!["extract".into(), Key::new("load").after([parent])])
}

fn start_with_keys(fleet: &mut Fleet, keys: Keys) -> Pid {
    fleet.start_with("other", |spec| spec.settings.keys = keys)
}

fn has_run(fleet: &Fleet, key: &str) -> bool {
    fleet.checker.holds_of(key).count() > 0
}

/// The state of `load`, and the message of each finding about a parent.
fn diagnose(fleet: &mut Fleet) -> (LeaseState, Vec<String>) {
    let report = fleet.operate(Job::Doctor, Settings::default(), Mishap::None).result;
    let Some(Ok(Report::Diagnosis(diagnosis))) = report else { panic!("a diagnosis") };
    let kinds = [FindingKind::MissingParent, FindingKind::NeverStarts];
    let findings = diagnosis.findings.into_iter().filter(|finding| kinds.contains(&finding.kind));
    let load = diagnosis.status.leases.iter().find(|lease| lease.key == "load").unwrap();
    (load.state, findings.map(|finding| finding.message).collect())
}

fn remove(fleet: &mut Fleet, key: &str) -> Result<Report, Error> {
    let mut settings = Settings::default();
    settings.execute = true;
    fleet.operate(Job::Remove { key: key.into() }, settings, Mishap::None).result.unwrap()
}

#[test]
fn a_key_that_has_a_row_waits_for_the_parents_that_it_is_given_later() {
    in_both_modes(|mut fleet| {
        fleet.put("load", key_row("load"));
        fleet.listing = family("extract");
        fleet.start("a");
        fleet.run_for(seconds(10));
        // The row now tells even a worker that has no list.
        start_with_keys(&mut fleet, Keys::Existing);
        fleet.run_for(seconds(30));
        assert_eq!(diagnose(&mut fleet), (LeaseState::Blocked, vec![]));
        assert!(!has_run(&fleet, "load"));
        fleet.finish("extract");
        fleet.run_until(seconds(10), |fleet| has_run(fleet, "load"));
    });
}

#[test]
fn a_key_that_keeps_returning_is_not_started_again_once_it_has_a_parent() {
    in_both_modes(|mut fleet| {
        fleet.listing = Some(vec!["load".into()]);
        (fleet.settings.max_leases, fleet.behaviour.job) = (Some(1), Some((400, false)));
        fleet.start("a");
        fleet.run_for(seconds(10));
        fleet.listing = family("extract");
        fleet.run_for(seconds(6));
        let runs = fleet.checker.holds_of("load").count();
        fleet.run_for(seconds(30));
        assert_eq!(fleet.checker.holds_of("load").count(), runs);
    });
}

#[test]
fn a_mistyped_parent_holds_its_child_up_until_it_is_corrected_or_dropped() {
    for mended in [family("extract"), Some(vec!["extract".into(), "load".into()])] {
        in_both_modes(|mut fleet| {
            fleet.listing = family("extrct");
            fleet.start("a");
            start_with_keys(&mut fleet, Keys::Existing);
            fleet.run_for(seconds(30));
            let why = r#"1 lease cannot start, because a parent has no row; "load" waits for "extrct""#;
            assert_eq!(diagnose(&mut fleet), (LeaseState::Blocked, vec![why.to_owned()]));
            assert!(!has_run(&fleet, "load"));

            fleet.listing = mended.clone();
            fleet.run_for(seconds(30));
            assert_eq!(diagnose(&mut fleet).1, [""; 0]);
            assert_eq!(has_run(&fleet, "load"), mended != family("extract"));
            fleet.finish("extract");
            fleet.run_until(seconds(10), |fleet| has_run(fleet, "load"));
        });
    }
}

#[test]
fn a_child_waits_for_a_parent_that_another_worker_lists_later() {
    in_both_modes(|mut fleet| {
        fleet.listing = Some(vec![Key::new("load").after(["extract"])]);
        fleet.start("a");
        fleet.run_for(seconds(60));
        start_with_keys(&mut fleet, Keys::Fixed(vec!["extract".into()]));
        fleet.run_for(seconds(30));
        assert!(!has_run(&fleet, "load"));
        fleet.finish("extract");
        fleet.run_until(seconds(10), |fleet| has_run(fleet, "load"));
    });
}

#[test]
fn a_child_with_a_checkpoint_goes_on_without_its_parents_row() {
    in_both_modes(|mut fleet| {
        fleet.put("load", key_row("load"));
        fleet.edit("load", "leasekitCursor", serde_json::json!({ "S": "7" }));
        fleet.listing = family("cleaned-up");
        fleet.start("a");
        fleet.run_until(seconds(10), |fleet| has_run(fleet, "load"));
        assert_eq!(diagnose(&mut fleet), (LeaseState::Held, vec![]));
    });
}

#[test]
fn workers_that_disagree_on_a_parent_do_not_write_in_turns() {
    let mut fleet = empty(2);
    for parent in ["one", "two"] {
        start_with_keys(&mut fleet, Keys::Fixed(vec![Key::new("load").after([parent])]));
    }
    fleet.run_for(seconds(60));
    let writes = fleet.table.usage.writes;
    fleet.run_for(seconds(60));
    assert_eq!((fleet.table.usage.writes, fleet.starts()), (writes, 0));
}

#[test]
fn a_finished_parent_cannot_be_removed_before_its_child_is_finished() {
    in_both_modes(|mut fleet| {
        fleet.listing = family("extract");
        fleet.start("a");
        fleet.run_for(seconds(10));
        fleet.finish("extract");
        fleet.run_until(seconds(10), |fleet| has_run(fleet, "load"));
        let refusal = remove(&mut fleet, "extract");
        assert!(matches!(&refusal, Err(Error::Refused(why)) if why.contains("\"load\"")), "{refusal:?}");
        assert!(fleet.table.lease("extract").unwrap().is_finished());

        fleet.finish("load");
        fleet.listing = Some(vec!["load".into()]);
        fleet.run_for(seconds(10));
        remove(&mut fleet, "extract").unwrap();
        assert!(fleet.table.row("extract").is_none());
    });
}

#[test]
fn a_key_without_a_row_has_no_holder() {
    let result = empty(3).operate(Job::Holder { key: "unknown".into() }, Settings::default(), Mishap::None).result;
    assert_eq!(result, Some(Ok(Report::Holder(None))));
}
