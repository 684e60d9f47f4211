//! Drains, caps that change, pauses, removals and moves.

use leasekit_core::{
    base::WindUpReason,
    operate::{ChangeOutcome, Error, LeaseState},
    worker::{Key, Keys, WorkerState},
};
use leasekit_sim::kcl::Version;

use super::*;

fn refusal(fleet: &mut Fleet, job: Job) -> String {
    let mut settings = Settings::default();
    settings.execute = true;
    match fleet.operate(job, settings, Mishap::None).result.unwrap() {
        Err(Error::Refused(why)) => why,
        other => panic!("{other:?} is no refusal"),
    }
}

fn outcomes(changes: &Changes) -> Vec<ChangeOutcome> {
    changes.changes.iter().map(|it| it.outcome).chain(changes.workers.iter().map(|it| it.outcome)).collect()
}

fn wind_ups(fleet: &Fleet, pid: Pid, why: WindUpReason) -> usize {
    fleet.events(pid).iter().filter(|event| matches!(event, Event::WindingUp { reason, .. } if *reason == why)).count()
}

#[track_caller]
fn assert_counts(fleet: &mut Fleet, counts: &[usize]) {
    assert_settles(fleet, 40);
    assert_eq!(fleet.members().into_iter().map(|pid| fleet.count(pid)).collect::<Vec<_>>(), counts);
}

#[test]
fn a_drained_worker_hands_everything_over_stays_healthy_and_comes_back() {
    for seed in 0..10 {
        let mut fleet = resting(seed);
        let drain = Job::Drain { worker: "a".into() };
        let writes = fleet.table.usage.writes;
        assert_eq!(outcomes(&change(&mut fleet, drain.clone(), false)), [ChangeOutcome::Planned; 9]);
        fleet.run_for(seconds(20));
        assert_eq!(fleet.table.usage.writes, writes, "a preview changes nothing");

        assert_eq!(outcomes(&change(&mut fleet, drain.clone(), true)), [ChangeOutcome::Changed; 9]);
        assert_counts(&mut fleet, &[0, 12, 12]);
        let snapshot = fleet.ask(0, |worker, now| worker.snapshot(now));
        assert_eq!((snapshot.state, snapshot.healthy, snapshot.ready), (WorkerState::Draining, true, true));
        assert!(status(&mut fleet).workers[0].draining && findings(&mut fleet).is_empty());
        assert_eq!(outcomes(&change(&mut fleet, drain, true)), [ChangeOutcome::Unchanged]);

        let undrain = Job::Undrain { worker: fleet.id(0).into() };
        change(&mut fleet, undrain, true);
        assert_counts(&mut fleet, &[8, 8, 8]);
    }
}

#[test]
fn a_drain_outlasts_a_lapse_and_an_operator_can_end_one_that_the_program_began() {
    let mut fleet = resting(1);
    change(&mut fleet, Job::Drain { worker: "a".into() }, true);
    fleet.drain(1, true);
    (0..2).for_each(|pid| fleet.cut_off(pid, seconds(15)));
    fleet.run_for(seconds(30));
    assert_eq!((lapses(&fleet, 0).len(), lapses(&fleet, 1).len()), (1, 1));
    assert_counts(&mut fleet, &[0, 0, KEYS]);
    for worker in ["a", "b"] {
        change(&mut fleet, Job::Undrain { worker: worker.into() }, true);
    }
    assert_counts(&mut fleet, &[8, 8, 8]);
}

#[test]
fn draining_the_last_worker_warns_and_frees_its_keys() {
    let mut fleet = empty(2).with_keys(8);
    fleet.settings.heartbeats = true;
    settle(&mut fleet, 1);
    let changes = change(&mut fleet, Job::Drain { worker: "a".into() }, true);
    assert!(changes.notes.iter().any(|note| note.contains("nobody will run 8 leases")), "{changes:?}");
    assert_eq!((wind_ups(&fleet, 0, WindUpReason::Shed), fleet.long_rows()), (8, 0));
}

#[test]
fn a_drain_by_name_passes_over_the_process_that_was_just_replaced() {
    let mut fleet = resting(3);
    fleet.crash(0);
    let again = fleet.start("a");
    fleet.run_for(seconds(1));
    let changes = change(&mut fleet, Job::Drain { worker: "a".into() }, true);
    assert_eq!(changes.workers.len(), 2);
    assert_settles(&mut fleet, 30);
    assert_eq!(fleet.count(again), 0);
}

#[test]
fn a_program_drains_itself_and_changes_its_cap_with_heartbeats_or_without() {
    for heartbeats in [true, false] {
        let mut fleet = empty(4).with_keys(KEYS);
        fleet.settings.heartbeats = heartbeats;
        settle(&mut fleet, 3);
        fleet.drain(0, true);
        assert_counts(&mut fleet, &[0, 12, 12]);
        assert_eq!(wind_ups(&fleet, 0, WindUpReason::Shed), 0, "its peers ask for every lease");
        fleet.drain(0, false);
        assert_counts(&mut fleet, &[8, 8, 8]);
        fleet.set_max_leases(0, Some(2));
        assert_counts(&mut fleet, &[2, 11, 11]);
        fleet.set_max_leases(0, None);
        assert_counts(&mut fleet, &[8, 8, 8]);
    }
}

#[test]
fn a_drain_that_is_taken_back_at_once_leaves_no_row_asking_for_a_successor() {
    let mut fleet = empty(5).with_keys(4);
    settle(&mut fleet, 1);
    fleet.drain(0, true);
    fleet.run_for(100);
    assert!(fleet.table.leases().all(|lease| lease.leaving));
    fleet.drain(0, false);
    fleet.run_for(seconds(30));
    assert!(fleet.table.leases().all(|lease| !lease.leaving) && fleet.starts() == 4);
}

#[test]
fn a_paused_key_keeps_its_checkpoint_through_restarts_and_is_only_a_note() {
    let mut fleet = resting(6);
    fleet.process("k3", 7, false);
    assert_eq!(outcomes(&change(&mut fleet, Job::Pause { key: "k3".into() }, true)), [ChangeOutcome::Changed]);
    let checkpoint = fleet.table.lease("k3").unwrap().cursor.unwrap();
    assert_eq!(checkpoint, "8", "the handler has wound up");
    (0..3).for_each(|pid| fleet.crash(pid));
    fleet.start("d");
    start_short(&mut fleet, "e");
    assert_settles(&mut fleet, 60);
    assert_eq!(fleet.holder("k3"), None);
    assert!(status(&mut fleet).leases.iter().all(|it| (it.state == LeaseState::Paused) == (it.key == "k3")));
    assert_eq!(findings(&mut fleet), [(FindingKind::Paused, 1)]);

    change(&mut fleet, Job::Resume { key: "k3".into() }, true);
    fleet.run_until(seconds(25), |fleet| fleet.holder("k3").is_some());
    assert_eq!(fleet.hold("k3").unwrap().resumed_from, 8);
}

#[test]
fn an_order_that_a_live_worker_would_ignore_is_refused_with_its_name() {
    let mut fleet = resting_on_shards(7);
    let old = start_short(&mut fleet, "old");
    assert_settles(&mut fleet, 60);
    let key = || String::from("s1");
    for job in
        [Job::Pause { key: key() }, Job::Move { key: key(), to: "a".into() }, Job::Drain { worker: "old".into() }]
    {
        assert!(refusal(&mut fleet, job).contains(fleet.id(old)));
    }
    fleet.crash(old);
    change(&mut fleet, Job::Pause { key: key() }, true);

    let mut fleet = shards(7, 4);
    fleet.start_kcl("java", Version::Two);
    fleet.run_for(seconds(60));
    assert!(refusal(&mut fleet, Job::Remove { key: key() }).contains("java"));
}

#[test]
fn a_moved_key_stays_where_it_was_put_until_that_worker_drains() {
    for (seed, weight) in (0..10).zip([1, 3].into_iter().cycle()) {
        let mut fleet = empty(seed);
        fleet.settings.keys =
            Keys::Fixed((0..KEYS).map(|n| Key::new(format!("k{n}")).weight(if n < 9 { weight } else { 1 })).collect());
        let mut fleet = at_rest(fleet);
        let moved = keys_of(&fleet, 0);
        for key in &moved {
            change(&mut fleet, Job::Move { key: key.clone(), to: "b".into() }, true);
            fleet.run_until(100, |fleet| fleet.holder(key) == Some(1));
        }
        assert_settles(&mut fleet, 40);
        assert!(moved.iter().all(|key| fleet.holder(key) == Some(1)));
        assert_eq!(findings(&mut fleet), []);
        change(&mut fleet, Job::Drain { worker: "b".into() }, true);
        assert_settles(&mut fleet, 30);
    }
}

#[test]
fn a_move_names_what_is_wrong_with_its_target() {
    let mut fleet = resting(8);
    fleet.start("b");
    fleet.start_with("full", |spec| spec.settings.max_leases = Some(1));
    fleet.start_with("picky", |spec| spec.settings.keys = Keys::Prefixed(vec!["other".into()]));
    fleet.drain(2, true);
    fleet.run_for(seconds(90));
    let key = keys_of(&fleet, 0).remove(0);
    let to = |to: &str| Job::Move { key: key.clone(), to: to.into() };
    for (worker, why) in [("z", "no live worker"), ("b", "give an id"), ("c", "draining"), ("full", "max leases")] {
        assert!(refusal(&mut fleet, to(worker)).contains(why), "{worker}");
    }
    let Report::Changes(changes) = run(&mut fleet, to("picky"), true) else { panic!("changes") };
    assert!(!changes.complete && changes.changes[0].message.as_ref().unwrap().contains("lists the key"));
    fleet.run_until(seconds(60), |fleet| fleet.holder(&key).is_some());
}

#[test]
fn a_removal_stops_the_holder_first_and_can_be_undone() {
    let mut fleet = resting_on_shards(9);
    // A second hold, whose token a row that counts from the start would not pass.
    change(&mut fleet, Job::Evict { key: "s2".into() }, true);
    assert_settles(&mut fleet, 30);
    fleet.process("s2", 7, false);
    let token = fleet.hold("s2").unwrap().token;
    let record = change(&mut fleet, Job::Remove { key: "s2".into() }, true).undo.unwrap();
    assert_settles(&mut fleet, 30);
    assert!(fleet.table.row("s2").is_none() && fleet.holder("s2").is_none());

    let undo = Job::Undo { record };
    assert_eq!(outcomes(&change(&mut fleet, undo.clone(), false)), [ChangeOutcome::Planned]);
    assert_eq!(outcomes(&change(&mut fleet, undo.clone(), true)), [ChangeOutcome::Changed]);
    fleet.run_until(seconds(15), |fleet| fleet.holder("s2").is_some());
    assert!(fleet.hold("s2").is_some_and(|hold| hold.resumed_from == 8 && hold.token > token));
    assert_eq!(outcomes(&change(&mut fleet, undo, true)), [ChangeOutcome::Unchanged]);
}

#[test]
fn a_removal_warns_of_a_key_that_is_still_listed_and_its_undo_brings_the_checkpoint_back() {
    for (seed, heartbeats) in (0..20).zip([true, false].into_iter().cycle()) {
        let mut fleet = empty(seed);
        let keys: Vec<Key> = (0..KEYS).map(|n| Key::new(format!("k{n}"))).collect();
        (fleet.settings.heartbeats, fleet.settings.keys, fleet.listing) =
            (heartbeats, Keys::Polled, Some(keys.clone()));
        settle(&mut fleet, 3);
        fleet.process("k0", 7, false);
        let changes = change(&mut fleet, Job::Remove { key: "k0".into() }, true);
        assert!(changes.notes.iter().any(|note| note.contains("is still listed")), "{changes:?}");
        assert_settles(&mut fleet, 40);
        change(&mut fleet, Job::Undo { record: changes.undo.unwrap() }, true);
        fleet.run_until(seconds(15), |fleet| fleet.holder("k0").is_some());
        assert_eq!(fleet.hold("k0").unwrap().resumed_from, 8);

        fleet.listing = Some(keys[1..].to_vec());
        fleet.run_for(seconds(15));
        let counter = fleet.table.lease("k0").unwrap().counter;
        let changes = change(&mut fleet, Job::Remove { key: "k0".into() }, true);
        // Nobody held it, so nothing was watched for.
        assert!(matches!(&changes.notes[..], [note] if note.starts_with("A worker that still lists")), "{changes:?}");
        // A worker whose wall clock is behind gets its token from the counter.
        change(&mut fleet, Job::Undo { record: changes.undo.unwrap() }, true);
        assert!(fleet.table.lease("k0").unwrap().counter > counter);
    }
}

#[test]
fn many_handlers_wind_up_in_slices() {
    for why in [WindUpReason::Stopping, WindUpReason::Shed] {
        let mut fleet = Fleet::new(1).with_keys(1200);
        (fleet.settings.heartbeats, fleet.settings.leave_timeout_ms) = (true, Some(0));
        fleet.start("a");
        fleet.run_until(seconds(60), |fleet| fleet.count(0) == 1200);
        if why == WindUpReason::Stopping {
            fleet.stop(0, true)
        } else {
            fleet.drain(0, true)
        }
        fleet.run_for(0);
        let mut told = vec![wind_ups(&fleet, 0, why)];
        for _ in 0..100 {
            fleet.run_for(1);
            told.push(wind_ups(&fleet, 0, why));
        }
        told.dedup();
        told.retain(|count| *count > 0);
        assert_eq!(told, [500, 1000, 1200], "{why:?}");
        fleet.run_until(seconds(60), |fleet| fleet.count(0) == 0);
    }
}
