//! Workers that renew one row of their own, and whose key rows are long.

mod late;
mod lookup;
mod mixed;
mod operating;
mod outages;
mod overload;
mod rows;
mod scans;
mod steering;
mod weights;

use leasekit_core::{
    operate::{Changes, FindingKind, Job, Report, Settings, Status},
    store::{Edit, Request, Write},
    worker::Event,
};
use leasekit_sim::{Fleet, Mishap, Pid, seconds};

use crate::support::{empty, settle, shards};

const KEYS: usize = 24;

/// Three workers at rest on long rows. They list their keys.
fn resting(seed: u64) -> Fleet {
    at_rest(empty(seed).with_keys(KEYS))
}

/// The same on shards that are in the table already.
fn resting_on_shards(seed: u64) -> Fleet {
    at_rest(shards(seed, KEYS))
}

fn at_rest(mut fleet: Fleet) -> Fleet {
    fleet.settings.heartbeats = true;
    settle(&mut fleet, 3);
    assert_eq!(fleet.long_rows(), fleet.runnable().len());
    fleet
}

fn start_short(fleet: &mut Fleet, name: &str) -> Pid {
    fleet.start_with(name, |spec| spec.settings.heartbeats = false)
}

fn keys_of(fleet: &Fleet, pid: Pid) -> Vec<String> {
    fleet.runnable().into_iter().filter(|key| fleet.holder(key) == Some(pid)).collect()
}

fn lapses(fleet: &Fleet, pid: Pid) -> Vec<&str> {
    let causes = fleet.events(pid).iter();
    causes.filter_map(|event| if let Event::Lapsed { cause } = event { Some(&**cause) } else { None }).collect()
}

/// The write, if the request is one to a worker row.
fn worker_write(request: &Request) -> Option<&Write> {
    let Request::Workers(request) = request else { return None };
    if let Request::Write(write) = &**request { Some(write) } else { None }
}

fn is_heartbeat(request: &Request) -> bool {
    worker_write(request).is_some_and(|write| write.patch.iter().any(|change| change.edit == Edit::Increment))
}

/// What the worker row of `id` says under `dead`.
fn end_of(fleet: &Fleet, id: &str) -> Option<String> {
    let row: serde_json::Value = serde_json::from_str(fleet.workers.row(id)?.as_str()).unwrap();
    row["dead"]["S"].as_str().map(String::from)
}

fn run(fleet: &mut Fleet, job: Job, execute: bool) -> Report {
    let mut settings = Settings::default();
    settings.execute = execute;
    fleet.operate(job, settings, Mishap::None).result.unwrap().unwrap()
}

fn status(fleet: &mut Fleet) -> Status {
    let Report::Status(status) = run(fleet, Job::Status, false) else { panic!("a status") };
    status
}

fn findings(fleet: &mut Fleet) -> Vec<(FindingKind, usize)> {
    let Report::Diagnosis(diagnosis) = run(fleet, Job::Doctor, false) else { panic!("a diagnosis") };
    let findings = diagnosis.findings.iter().filter(|finding| finding.kind != FindingKind::StillCheckpoint);
    findings.map(|finding| (finding.kind, finding.keys.len())).collect()
}

fn change(fleet: &mut Fleet, job: Job, execute: bool) -> Changes {
    let Report::Changes(changes) = run(fleet, job, execute) else { panic!("changes") };
    assert!(changes.complete || !execute, "{changes:?}");
    changes
}

#[track_caller]
fn assert_settles(fleet: &mut Fleet, within: u64) {
    fleet.run_until(seconds(within), Fleet::is_balanced);
    fleet.run_for(seconds(30));
    let starts = fleet.starts();
    fleet.run_for(seconds(60));
    assert!(fleet.is_balanced() && fleet.starts() == starts, "{:?}", fleet.counts());
}

#[test]
fn at_rest_no_key_is_written_and_after_two_days_no_hold_has_ended() {
    let mut fleet = at_rest(Fleet::new(1).with_keys(KEYS));
    let (starts, writes) = (fleet.starts(), fleet.table.usage.writes);
    fleet.run_for(seconds(3600));
    assert_eq!(fleet.table.usage.writes, writes);

    // It would take any row that stood still for a day.
    fleet.start_with("short", |spec| (spec.settings.heartbeats, spec.settings.max_leases) = (false, Some(1)));
    fleet.run_for(seconds(49 * 3600));
    assert_eq!((fleet.counts()[0], fleet.starts()), (1, starts + 1));
}

#[test]
fn a_fleet_with_under_four_keys_keeps_short_rows() {
    let mut fleet = empty(2).with_keys(3);
    fleet.settings.heartbeats = true;
    settle(&mut fleet, 3);
    assert_eq!(fleet.long_rows(), 0);
    fleet.crash(0);
    fleet.run_until(seconds(16), Fleet::is_balanced);
}

#[test]
fn the_201st_worker_gets_a_warning_that_names_the_limit() {
    let mut fleet = Fleet::new(3).with_keys(4);
    fleet.settings.heartbeats = true;
    fleet.workers.pages = leasekit_sim::table::Pages::Shared(500);
    let warnings = |fleet: &Fleet, pid| {
        let names_limit = |event: &&Event| matches!(event, Event::Warning { text, .. } if text.contains("than 200"));
        fleet.events(pid).iter().filter(names_limit).count()
    };
    (0..200).for_each(|_| _ = fleet.start("worker"));
    fleet.run_for(seconds(10));
    assert!((0..200).all(|pid| warnings(&fleet, pid) == 0));
    let last = fleet.start("worker");
    fleet.run_for(seconds(10));
    assert_eq!(warnings(&fleet, last), 1);
}

#[test]
fn the_rows_of_dead_workers_are_collected() {
    let mut fleet = resting(4);
    let ids = [0, 1].map(|pid| fleet.id(pid).to_owned());
    fleet.crash(0);
    fleet.stop(1, false);
    fleet.run_for(seconds(30));
    assert_eq!(ids.each_ref().map(|id| end_of(&fleet, id).unwrap()), ["fenced", "quit"]);
    fleet.run_for(seconds(50));
    assert!(ids.iter().all(|id| fleet.workers.row(id).is_none()) && fleet.count(2) == KEYS);
}
