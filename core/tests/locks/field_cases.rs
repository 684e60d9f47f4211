//! Failures that users of other lock and election libraries have reported.

use leasekit_core::{
    base::EndReason,
    lock::{ConnectionState::*, Input, Outcome, Reply, Role, Settings},
};

use crate::{
    servers::{KINDS, Kind},
    world::{D, World},
};

fn only_try(settings: &mut Settings) {
    settings.wait_ms = Some(0);
}

/// Process 0 holds, and has just sent a renewal.
fn renewing(kind: Kind, role: Role) -> World {
    let mut world = World::new(kind, 4, 1);
    world.hold(0, role);
    world.run(D / 5);
    let requests = world.turn(0).requests;
    world.run_until(D, |world| world.turn(0).requests > requests);
    world
}

#[test]
fn the_second_try_in_one_process_wins_a_dead_holders_lock_at_once() {
    for kind in KINDS {
        let mut world = renewing(kind, Role::Lock);
        world.processes[0].is_dead = true;
        world.run(100);
        assert!(!world.attempt(1, only_try));
        assert!(matches!(world.turn(1).outcome, Some(Outcome::TimedOut { undecided: false, .. })));
        world.run(60_000);
        let start = world.now;
        assert!(world.attempt(1, only_try) && world.now < start + 200, "{kind:?}");
    }
}

#[test]
fn a_try_in_a_fresh_process_wins_a_dead_holders_lock() {
    for (kind, skew, takes) in [
        (Kind::Store, None, D..D + 200),
        (Kind::Store, Some(1000), 0..200),
        (Kind::Etcd, None, 0..200),
        (Kind::Zookeeper, None, 0..200),
    ] {
        let mut world = renewing(kind, Role::Lock);
        world.processes[0].is_dead = true;
        world.run(60_000);
        let start = world.now;
        assert!(world.attempt(1, |settings| (settings.wait_ms, settings.max_clock_skew_ms) = (Some(0), skew)));
        assert!(takes.contains(&(world.now - start)), "{kind:?} took {}", world.now - start);
    }
}

#[test]
fn a_wait_too_short_for_proof_says_that_it_cannot_tell_yet() {
    let mut world = renewing(Kind::Store, Role::Lock);
    world.processes[0].is_dead = true;
    world.run(60_000);
    assert!(!world.attempt(1, |settings| settings.wait_ms = Some(D / 2)));
    assert!(matches!(world.turn(1).outcome, Some(Outcome::TimedOut { undecided: true, .. })));
}

#[test]
fn a_try_does_not_believe_a_wrong_clock() {
    let mut world = renewing(Kind::Store, Role::Lock);
    world.processes[1].wall_offset = 3_600_000;
    assert!(!world.attempt(1, only_try));
    assert!(world.holds(0));
}

#[test]
fn a_renewal_that_is_answered_after_the_release_restarts_nothing() {
    for kind in KINDS {
        let mut world = renewing(kind, Role::Lock);
        world.input(0, Input::Stop);
        assert_eq!(world.turn(0).ended, Some(EndReason::Released));
        world.run_until(100, |world| world.turn(0).is_done);
        assert_eq!((world.turn(0).outcome.clone(), world.server.traces()), (Some(Outcome::Done), vec![]), "{kind:?}");
    }
}

#[test]
fn silence_suspends_at_six_tenths_and_loses_before_a_rival_wins() {
    for kind in KINDS {
        let mut world = renewing(kind, Role::Candidate);
        let contact = world.now;
        world.start(1, Role::Candidate, |_| ());
        world.run(20);
        world.cut(0, 3 * D);
        world.run_until(2 * D, |world| world.holds(1));
        assert_eq!(world.turn(0).states, [(Suspended, contact + 6000), (Lost, contact + 9000)], "{kind:?}");
    }
}

#[test]
fn recovery_before_the_loss_keeps_the_token() {
    for kind in KINDS {
        let mut world = renewing(kind, Role::Candidate);
        let token = world.turn(0).token;
        world.run(20);
        world.input(0, Input::Tick);
        world.processes[0].paused_until = world.now + 8000;
        world.run(7000);
        assert!(!world.holds(0), "the clock alone suspends it");
        world.run(2 * D);
        let states: Vec<_> = world.turn(0).states.iter().map(|(state, _)| *state).collect();
        assert_eq!(
            (states, world.holds(0), world.turn(0).token),
            (vec![Suspended, Reconnected], true, token),
            "{kind:?}"
        );
    }
}

#[test]
fn an_old_success_does_not_bring_back_a_lost_leader_of_the_same_name() {
    for kind in KINDS {
        let mut world = renewing(kind, Role::Candidate);
        world.processes[0].paused_until = world.now + 2 * D;
        world.start(1, Role::Candidate, |_| ());
        world.run(3 * D);
        assert_eq!((world.turn(0).ended, world.turn(0).is_done), (Some(EndReason::Expired), true), "{kind:?}");
        assert!(world.holds(1) && world.turn(1).states.is_empty());
    }
}

#[test]
fn a_waiter_whose_session_lapsed_joins_again_and_is_not_told_that_it_won() {
    for kind in KINDS {
        let mut world = renewing(kind, Role::Candidate);
        for waiter in [1, 2] {
            world.start(waiter, Role::Candidate, |_| ());
            world.run(100);
        }
        world.processes[1].paused_until = world.now + 2 * D;
        world.run(100);
        world.input(0, Input::Stop);
        world.run(3 * D);
        assert!(world.holds(2) && world.turn(1).token.is_none(), "{kind:?}");
        world.input(2, Input::Stop);
        world.run_until(D / 10, |world| world.holds(1));
    }
}

#[test]
fn a_campaign_that_is_cancelled_at_any_point_leaves_nothing_behind() {
    for (kind, role) in KINDS.into_iter().flat_map(|kind| [(kind, Role::Lock), (kind, Role::Candidate)]) {
        for (requests, is_reply_lost) in (1..14).flat_map(|requests| [(requests, false), (requests, true)]) {
            let mut world = World::new(kind, 2, requests as u64);
            world.start(0, role, |_| ());
            world.run_until(D, |world| world.turn(0).requests >= requests || world.holds(0));
            if is_reply_lost {
                world.cut(0, 500);
            }
            world.input(0, Input::Stop);
            world.run_until(D, |world| world.turn(0).is_done);
            assert_eq!(world.server.traces(), [""; 0], "{kind:?} after {requests} requests");
            world.start(1, role, |_| ());
            world.run_until(200, |world| world.holds(1));
        }
    }
}

#[test]
fn an_etcd_response_with_unreadable_revisions_gives_nobody_the_turn() {
    let mut world = renewing(Kind::Etcd, Role::Lock);
    world.tamper = |reply| match reply {
        Reply::Http { status, body } => {
            let body = String::from_utf8(body).unwrap().replace("create_revision", "createRevision");
            Reply::Http { status, body: body.into() }
        }
        reply => reply,
    };
    world.start(1, Role::Lock, |_| ());
    world.run(D);
    assert!(world.holds(0) && world.turn(1).token.is_none());
}
