//! Seeded runs: a stormy phase in which the world checks safety, then a calm one that must recover.
//!
//! `LEASEKIT_SEEDS=0..5000` runs more of them.

use leasekit_core::lock::{Input, Role};

use crate::{
    servers::Kind,
    world::{D, World},
};

const CONTENDERS: usize = 4;
const OBSERVER: usize = CONTENDERS;

fn act(world: &mut World, role: Role) {
    let process = world.below(CONTENDERS as u64) as usize;
    let (now, duration) = (world.now, world.below(2 * D));
    if world.processes[process].paused_until > now {
        return;
    }
    match world.below(12) {
        _ if world.turn(process).is_done => {
            let wait_ms = [None, None, Some(0), Some(duration)][world.below(4) as usize];
            world.start(process, role, |settings| settings.wait_ms = wait_ms);
        }
        0 if world.trouble > 0 => world.processes[process].paused_until = now + duration,
        1 if world.trouble > 0 => world.cut(process, duration),
        2 => world.disconnect(process),
        3 => world.input(process, Input::Stop),
        4..=6 if role == Role::Candidate => {
            let service = (duration % 2 == 0).then(|| "api".to_owned());
            world.input(process, Input::Publish { call: now, service, text: now.to_string() });
        }
        _ if world.turn(process).token.is_some() => world.input(process, Input::Stop),
        _ => {}
    }
}

fn storm(kind: Kind, role: Role, permits: u32, seed: u64) -> usize {
    let mut world = World::new(kind, CONTENDERS + 1, seed);
    world.has_services = seed.is_multiple_of(2);
    (world.permits, world.can_listen) = (permits, seed.is_multiple_of(5));
    for process in 0..CONTENDERS {
        world.processes[process].drift = world.below(99) as i64 - 49;
        world.processes[process].wall_offset = world.below(10) * world.below(D);
        world.start(process, role, |_| ());
    }
    if role == Role::Candidate {
        world.start(OBSERVER, Role::Observer, |_| ());
    }
    world.run(100);
    world.trouble = [0, 1, 20, 150][world.below(4) as usize];
    world.server.lag(seed % 3 * D / 5);
    for _ in 0..100 {
        let pause = [3, 30, 3000][world.below(3) as usize];
        let pause = world.below(pause);
        world.run(pause);
        act(&mut world, role);
    }

    world.trouble = 0;
    world.server.lag(0);
    world.run(4 * D);
    let mut waiting: Vec<usize> = (0..CONTENDERS).collect();
    for &process in &waiting {
        if world.turn(process).is_done {
            world.start(process, role, |_| ());
        }
    }
    while !waiting.is_empty() {
        world.run_until(2 * D, |world| {
            waiting.iter().any(|&process| world.holds(process) || world.turn(process).is_done)
        });
        if let Some(&leader) = waiting.iter().find(|&&process| world.holds(process)) {
            if role == Role::Candidate {
                world.input(leader, Input::Publish { call: 0, service: Some("api".into()), text: leader.to_string() });
                let expected = Some((world.turn(leader).token.unwrap(), Some(leader.to_string())));
                world.run_until(D, |world| {
                    let seen = world.turn(OBSERVER).observed.last().and_then(Option::as_ref);
                    seen.map(|seen| (seen.token, seen.address("api").map(str::to_owned))) == expected
                });
            }
            world.input(leader, Input::Stop);
            world.run_until(D, |world| world.turn(leader).is_done);
        }
        waiting.retain(|&process| !world.turn(process).is_done);
    }
    let mut leaders = world.turn(OBSERVER).observed.iter().flatten();
    assert!(leaders.all(|it| it.address("web").is_some() == world.has_services), "{kind:?}, seed {seed}");
    assert_eq!(world.server.traces(), [""; 0], "{kind:?}, seed {seed}");
    world.wins
}

fn storms(kind: Kind) {
    let seeds = crate::seeds::seeds(40);
    let count = seeds.len();
    let wins: usize = seeds.map(|seed| storm(kind, Role::Lock, 1, seed) + storm(kind, Role::Candidate, 1, seed)).sum();
    assert!(wins > 16 * count, "only {wins} turns were taken");
}

#[test]
fn a_semaphore_keeps_to_its_permits_and_recovers() {
    for kind in [Kind::Store, Kind::Etcd, Kind::Zookeeper] {
        let seeds = crate::seeds::seeds(40);
        let count = seeds.len();
        let wins: usize = seeds.map(|seed| storm(kind, Role::Lock, 2 + (seed % 2) as u32, seed)).sum();
        assert!(wins > 8 * count, "only {wins} turns were taken");
    }
}

#[test]
fn a_store_keeps_turns_apart_and_recovers() {
    storms(Kind::Store);
}

#[test]
fn etcd_keeps_turns_apart_and_recovers() {
    storms(Kind::Etcd);
}

#[test]
fn zookeeper_keeps_turns_apart_and_recovers() {
    storms(Kind::Zookeeper);
}
