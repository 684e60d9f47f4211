//! Names that lie within one another, and ZooKeeper paths that another kind of recipe uses.

use leasekit_core::{
    base::EndReason,
    lock::{Input, Outcome, Request, Role, ZookeeperCall, ZookeeperOperation::*},
};

use crate::{
    servers::{KINDS, Kind},
    world::{D, World},
};

fn start(world: &mut World, process: usize, role: Role, name: &str) {
    world.start(process, role, |settings| (settings.name, settings.value) = (name.into(), Some(name.into())));
    world.run(D / 10);
}

fn is_refused(world: &World, process: usize) -> bool {
    matches!(&world.turn(process).outcome, Some(Outcome::Failed { error }) if error.message.contains("another kind"))
}

#[test]
fn nested_names_are_apart() {
    let inner = ["eu", "0", "1f", "1700000000", "block-0000000001", "run_1700000000", "leases", "locks", "eu/west"];
    for (kind, inner) in KINDS.into_iter().flat_map(|kind| inner.map(|inner| (kind, format!("scheduler/{inner}")))) {
        // On ZooKeeper these two are a lock's own folders.
        let is_folder = kind == Kind::Zookeeper && ["scheduler/leases", "scheduler/locks"].contains(&&*inner);
        for role in [Role::Lock, Role::Candidate].into_iter().skip(is_folder.into()) {
            let mut world = World::new(kind, 4, 1);
            (world.has_many_names, world.has_services) = (true, true);
            let leader = |world: &World| world.turn(3).observed.last().unwrap().clone().map(|leader| leader.value);
            start(&mut world, 0, role, &inner);
            start(&mut world, 3, Role::Observer, "scheduler");
            assert_eq!(leader(&world), None, "{kind:?}, {inner}");
            start(&mut world, 1, role, "scheduler");
            start(&mut world, 2, role, "scheduler");
            assert_eq!(
                [0, 1, 2].map(|process| world.holds(process)),
                [true, true, false],
                "{kind:?}, {role:?}, {inner}"
            );
            assert!(role == Role::Lock || leader(&world).as_deref() == Some("scheduler"), "{kind:?}, {inner}");
            world.run(D);
            assert!(world.holds(1));
            world.input(1, Input::Stop);
            world.run_until(D / 10, |world| world.holds(0) && world.holds(2));
        }
    }
}

#[test]
fn a_lock_and_an_election_never_both_win_one_zookeeper_path() {
    for (head_start, roles) in
        (0..120).flat_map(|ms| [(ms, [Role::Lock, Role::Candidate]), (ms, [Role::Candidate, Role::Lock])])
    {
        let mut world = World::new(Kind::Zookeeper, 2, head_start);
        world.start(0, roles[0], |_| ());
        world.run(head_start);
        let had_won = world.holds(0);
        world.start(1, roles[1], |_| ());
        world.run(2 * D);
        assert!(world.holds(0) || !had_won);
        assert!(is_refused(&world, 1) || (is_refused(&world, 0) && !had_won), "{roles:?} after {head_start} ms");
        assert_eq!(world.server.traces().len(), usize::from(world.holds(0) || world.holds(1)));
    }
}

#[test]
fn a_zookeeper_path_is_refused_or_given_up_while_another_recipe_has_a_node_in_it() {
    for name in ["_c_1a2b-lock-", "_c_1a2b-__WRIT__", "1a2b__lock__", "x-72057594037927936-", "guid-n_", "lock-"] {
        for role in [Role::Lock, Role::Candidate] {
            let mut world = World::new(Kind::Zookeeper, 1, 1);
            let call = |world: &mut World, operation, path: &str| {
                let call = ZookeeperCall { operation, path: path.into(), ..ZookeeperCall::close(D) };
                world.call(Request::Zookeeper(call));
            };
            call(&mut world, Connect, "/");
            call(&mut world, CreateParent, "/report");
            call(&mut world, Enqueue, &format!("/report/{name}"));
            world.start(0, role, |settings| settings.name = "report".into());
            world.run_until(D / 10, |world| is_refused(world, 0));
            assert_eq!(world.server.traces().len(), 1, "a process may exit as soon as it has its answer");
            call(&mut world, Close, "/");
            start(&mut world, 0, role, "report");
            assert!(world.holds(0));
            call(&mut world, Connect, "/");
            call(&mut world, Enqueue, &format!("/report/{name}"));
            world.run_until(D * 7 / 10, |world| world.turn(0).ended == Some(EndReason::Taken));
        }
    }
}
