//! Checkpoints in transactions whose outcome the worker never hears.

use leasekit_core::{base::EndReason, hold::Progress};
use leasekit_sim::{Fate, Fleet, network::CallFaults, seconds};

use crate::support::{Kind, empty, kind, losses, settle};

fn transacting() -> Fleet {
    let mut fleet = empty(1).with_keys(1);
    fleet.table.transactions = Some(0);
    settle(&mut fleet, 1);
    fleet
}

fn play(fleet: &mut Fleet, fates: &[Fate]) {
    for fate in fates {
        fleet.transact("k0", *fate);
        fleet.run_for(100);
    }
}

fn ends(fleet: &Fleet) -> Vec<EndReason> {
    losses(fleet, 0).into_iter().map(|(_, reason)| reason).collect()
}

#[test]
fn a_silent_rollback_stops_the_next_transaction_and_counts_as_a_failure() {
    let mut fleet = transacting();
    play(&mut fleet, &[Fate::Commits, Fate::RolledBackInSilence, Fate::Commits]);
    assert_eq!((ends(&fleet), fleet.effects("k0")), (vec![EndReason::OutOfStep], 1));
    assert_eq!(fleet.table.lease("k0").unwrap().failures.count, 1);
    fleet.run_until(seconds(10), |fleet| fleet.starts() == 2);
    assert_eq!(fleet.hold("k0").unwrap().resumed_from, 1);
}

#[test]
fn a_key_does_not_finish_past_a_commit_that_was_lost() {
    let mut fleet = transacting();
    play(&mut fleet, &[Fate::Commits, Fate::Lost]);
    fleet.finish("k0");
    fleet.run_for(100);
    assert_eq!(ends(&fleet), [EndReason::OutOfStep]);
    assert!(!fleet.table.lease("k0").unwrap().is_finished());
}

#[test]
fn retries_and_polls_keep_the_hold() {
    let mut fleet = transacting();
    play(&mut fleet, &[Fate::Fails, Fate::Fails, Fate::Commits, Fate::Commits]);
    for _ in 0..3 {
        fleet.poll("k0");
        fleet.run_for(100);
    }
    play(&mut fleet, &[Fate::Commits]);
    assert_eq!((ends(&fleet), fleet.effects("k0")), (vec![], 3));
}

#[test]
fn a_retry_of_what_has_committed_ends_the_hold_and_is_no_failure() {
    let mut fleet = transacting();
    play(&mut fleet, &[Fate::CommitsUnheard]);
    fleet.run_until(seconds(10), |fleet| fleet.effects("k0") == 1);
    play(&mut fleet, &[Fate::Commits]);
    assert_eq!((ends(&fleet), fleet.effects("k0")), (vec![EndReason::Repeated], 1));
    assert_eq!(fleet.table.lease("k0").unwrap().failures.count, 0);
}

#[test]
fn a_step_back_behind_a_prepared_checkpoint_does_not_undo_a_commit() {
    let mut fleet = transacting();
    play(&mut fleet, &[Fate::Commits, Fate::CommitsUnheard]);
    fleet.run_until(seconds(10), |fleet| fleet.effects("k0") == 2);
    fleet.ask_to_save("k0", Progress::Prepare { cursor: "2".into(), state: None });
    fleet.ask_to_save("k0", Progress::Checkpoint("1".into()));
    fleet.run_until(seconds(10), |fleet| fleet.starts() == 2);
    assert_eq!((ends(&fleet), fleet.hold("k0").unwrap().resumed_from), (vec![EndReason::OutOfStep], 2));
}

#[test]
fn a_finish_whose_reply_is_lost_still_counts() {
    let mut fleet = transacting();
    play(&mut fleet, &[Fate::Commits]);
    let mut fault = Some(CallFaults { lose_reply: true, loudly: true, ..CallFaults::default() });
    fleet.intercept(move |call| fault.take_if(|_| kind(call.request) == Kind::Checkpoint));
    fleet.finish("k0");
    fleet.run_for(seconds(2));
    assert!(ends(&fleet).is_empty() && fleet.table.lease("k0").unwrap().is_finished());
}

#[test]
fn tokens_go_on_rising_after_the_table_is_restored() {
    let mut fleet = empty(1).with_keys(1);
    settle(&mut fleet, 1);
    let backup = fleet.table.row("k0").unwrap().clone();
    for _ in 0..3 {
        fleet.throw("k0");
        fleet.run_until(seconds(30), |fleet| fleet.hold("k0").is_some());
    }
    let highest = fleet.hold("k0").unwrap().token;
    fleet.crash(0);
    fleet.delete("k0");
    fleet.put("k0", backup);
    settle(&mut fleet, 1);
    assert!(fleet.hold("k0").unwrap().token > highest);
}
