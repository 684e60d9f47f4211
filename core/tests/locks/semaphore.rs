//! Locks with several permits. The world counts the holders at every step.

use leasekit_core::{
    Millis,
    lock::{Input, Outcome, Role},
};

use crate::{
    servers::Kind,
    world::{D, World},
};

const KINDS: [Kind; 3] = [Kind::Store, Kind::Etcd, Kind::Zookeeper];

fn with_permits(kind: Kind, permits: u32, processes: usize) -> World {
    let mut world = World::new(kind, processes, 1);
    world.permits = permits;
    world
}

fn release(world: &mut World, process: usize) {
    world.input(process, Input::Stop);
    world.run_until(D, |world| world.turn(process).is_done);
}

/// Each process takes one turn after another. Returns how many each has had, and the most that held at once.
fn work(world: &mut World, processes: std::ops::Range<usize>, work_ms: Millis, total_ms: Millis) -> (Vec<u32>, usize) {
    let (mut turns, mut began, mut most) = (vec![0; processes.end], vec![None; processes.end], 0);
    let end = world.now + total_ms;
    for process in processes.clone() {
        world.start(process, Role::Lock, |_| ());
    }
    while world.now < end {
        world.run(2);
        most = most.max(processes.clone().filter(|process| world.holds(*process)).count());
        for process in processes.clone() {
            if world.turn(process).is_done {
                world.start(process, Role::Lock, |_| ());
            } else if world.holds(process) && *began[process].get_or_insert(world.now) + work_ms <= world.now {
                (turns[process], began[process]) = (turns[process] + 1, None);
                world.input(process, Input::Stop);
            }
        }
    }
    (turns.split_off(processes.start), most)
}

#[test]
fn waiters_are_served_in_order_and_a_try_gives_up() {
    for kind in KINDS {
        let mut world = with_permits(kind, 2, 6);
        world.hold(0, Role::Lock);
        world.hold(1, Role::Lock);
        assert!(!world.attempt(5, |it| it.wait_ms = Some(0)), "{kind:?}");
        for waiter in 2..5 {
            world.start(waiter, Role::Lock, |_| ());
            world.run(200);
        }
        for (leaver, next) in [(1, 2), (2, 3), (0, 4)] {
            release(&mut world, leaver);
            world.run_until(D / 10, |world| world.holds(next));
        }
    }
}

#[test]
fn a_slow_caller_does_not_starve_beside_quick_ones() {
    for kind in KINDS {
        let mut world = with_permits(kind, 2, 6);
        world.processes[0].latency = 300;
        let (turns, _) = work(&mut world, 0..6, 10, 3 * D);
        assert!(turns[0] >= 5, "{kind:?}: {turns:?}");
    }
}

#[test]
fn a_caller_that_is_too_slow_for_a_turn_keeps_no_permit() {
    let mut world = with_permits(Kind::Store, 2, 3);
    for process in 0..2 {
        world.processes[process].latency = D * 7 / 20;
        world.start(process, Role::Lock, |it| it.request_timeout_ms = Some(D));
    }
    world.run(2 * D);
    world.start(2, Role::Lock, |_| ());
    world.run_until(6 * D, |world| world.holds(2));
    assert!(world.turn(0).token.is_none());
}

#[test]
fn a_long_line_moves_without_every_waiter_polling_it() {
    let mut world = with_permits(Kind::Store, 3, 120);
    let turns: u32 = work(&mut world, 0..120, 100, D).0.iter().sum();
    assert!(turns >= 200, "{turns} of 300 turns");
    assert!(world.requests < 40 * turns as usize, "{} requests for {turns} turns", world.requests);
}

#[test]
fn a_caller_with_another_number_is_refused_until_all_have_left() {
    for (kind, (held, other)) in KINDS.into_iter().flat_map(|kind| [(3, 2), (3, 1), (1, 3)].map(|it| (kind, it))) {
        let mut world = with_permits(kind, held, 3);
        world.hold(0, Role::Lock);
        assert!(!world.attempt(1, |it| it.permits = Some(other)));
        let Some(Outcome::Failed { error }) = &world.turn(1).outcome else { panic!("{kind:?}: {held}, {other}") };
        assert!(error.message.contains(&format!("with {held} as its number of permits")), "{error}");
        release(&mut world, 0);
        assert!(world.attempt(1, |it| it.permits = Some(other)), "{kind:?}: {held}, {other}");
    }
}

#[test]
fn another_number_waits_out_the_longest_lease_of_the_dead() {
    let mut world = with_permits(Kind::Store, 2, 3);
    world.hold(0, Role::Lock);
    assert!(world.attempt(1, |it| it.lease_duration_ms = Some(2 * D)));
    (world.processes[0].is_dead, world.processes[1].is_dead) = (true, true);
    world.processes[2].wall_offset = 5 * D;
    world.start(2, Role::Lock, |it| it.permits = Some(5));
    assert!(world.run_until(3 * D, |world| world.holds(2)) >= 2 * D);
}

#[test]
fn short_turns_win_a_dead_holders_permit_back() {
    for kind in KINDS {
        let mut world = with_permits(kind, 2, 3);
        world.hold(0, Role::Lock);
        world.processes[0].is_dead = true;
        assert_eq!(work(&mut world, 1..3, 50, 2 * D).1, 2, "{kind:?}");
    }
}

#[test]
fn with_notifications_a_turn_takes_few_requests_and_no_permit_stands_idle() {
    let mut world = with_permits(Kind::Store, 3, 9);
    world.can_listen = true;
    let turns: u32 = work(&mut world, 0..9, 100, D).0.iter().sum();
    assert!(turns >= 255, "{turns} of 300 turns");
    assert!(world.requests < 4 * turns as usize, "{} requests for {turns} turns", world.requests);
}

#[test]
fn a_lock_with_notifications_is_taken_at_once() {
    let mut world = with_permits(Kind::Store, 1, 2);
    world.can_listen = true;
    world.hold(0, Role::Lock);
    world.start(1, Role::Lock, |_| ());
    for holder in [0, 1, 0, 1] {
        world.run(D);
        release(&mut world, holder);
        world.run_until(30, |world| world.holds(1 - holder));
        world.start(holder, Role::Lock, |_| ());
    }
}
