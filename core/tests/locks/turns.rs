//! What a contender promises when little goes wrong.

use leasekit_core::{
    Now,
    base::{EndReason, Machine},
    lock::{Action, Backend, ConnectionState, Contender, Etcd, Input, Outcome, Reply, Request, Role, Settings},
    store::{self, Page, StoreError, StoreErrorKind},
};

use crate::{
    servers::{KINDS, Kind},
    world::{D, World, failure},
};

#[test]
fn etcd_and_zookeeper_serve_waiters_in_order() {
    for (kind, role) in
        [Kind::Etcd, Kind::Zookeeper].into_iter().flat_map(|kind| [(kind, Role::Lock), (kind, Role::Candidate)])
    {
        let mut world = World::new(kind, 5, 1);
        for process in 0..5 {
            world.start(process, role, |_| ());
            world.run(D / 3);
        }
        for process in 0..5 {
            world.run_until(100, |world| world.holds(process));
            world.input(process, Input::Stop);
        }
    }
}

#[test]
fn on_a_store_a_holder_that_comes_straight_back_lets_a_waiter_go_first() {
    let mut world = World::new(Kind::Store, 2, 1);
    world.hold(0, Role::Lock);
    world.start(1, Role::Lock, |_| ());
    world.run(D);
    world.input(0, Input::Stop);
    world.run_until(100, |world| world.turn(0).is_done);
    world.start(0, Role::Lock, |_| ());
    world.run_until(D / 10, |world| world.holds(1));
}

#[test]
fn a_waiter_that_is_heard_but_answered_too_late_keeps_nobody_waiting() {
    for (kind, timeout) in [(Kind::Store, Some(D)), (Kind::Store, None), (Kind::Etcd, None), (Kind::Zookeeper, None)] {
        let mut world = World::new(kind, 3, 1);
        world.hold(0, Role::Lock);
        world.start(1, Role::Lock, |settings| settings.request_timeout_ms = timeout);
        world.run(D);
        world.processes[1].latency = D * 11 / 20;
        world.input(0, Input::Stop);
        world.run(D);
        world.start(2, Role::Lock, |_| ());
        world.run_until(5 * D, |world| world.holds(2));
    }
}

#[test]
fn a_wait_runs_out_on_time_and_disturbs_nobody() {
    for kind in KINDS {
        let mut world = World::new(kind, 2, 1);
        world.hold(0, Role::Lock);
        let start = world.now;
        assert!(!world.attempt(1, |settings| settings.wait_ms = Some(2 * D)));
        assert!((2 * D..2 * D + 100).contains(&(world.now - start)), "{kind:?}");
        assert!(world.holds(0) && world.server.traces().len() == 1 && world.turn(0).states.is_empty());
    }
}

#[test]
fn an_evicted_holder_learns_of_it_at_the_latest_from_its_release() {
    for (kind, releases) in KINDS.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let mut world = World::new(kind, 1, 1);
        world.hold(0, Role::Lock);
        world.evict(0);
        if releases {
            world.input(0, Input::Stop);
        }
        world.run_until(D / 2, |world| world.turn(0).is_done);
        assert!(matches!(world.turn(0).outcome, Some(Outcome::Lost { reason: EndReason::Deleted, .. })), "{kind:?}");
    }
}

#[test]
fn a_lagging_etcd_member_s_news_of_an_earlier_key_of_the_same_name_is_no_turn() {
    let mut world = World::new(Kind::Etcd, 3, 1);
    world.hold(0, Role::Lock);
    world.start(1, Role::Lock, |_| ());
    world.run(D / 2);
    world.server.lag(D / 4);
    // The waiter joins again under the same key, as a Go client does at every turn in one session.
    let waiter = world.server.traces().into_iter().find(|key| *key != world.turn(0).key).unwrap();
    world.server.evict(&waiter);
    world.input(0, Input::Stop);
    world.run(100);
    world.disconnect(1);
    world.run_until(D / 10, |world| world.holds(1));
    world.run(D / 8);
    world.processes[1].paused_until = world.now + D / 4;
    world.start(2, Role::Lock, |_| ());
    world.run(D);
    assert!(world.holds(1) && world.turn(1).key == waiter && world.turn(2).token.is_none());
}

#[test]
fn a_holder_goes_on_through_a_broken_zookeeper_connection_while_its_session_must_last() {
    let mut world = World::new(Kind::Zookeeper, 1, 1);
    world.hold(0, Role::Lock);
    world.run(100);
    world.disconnect(0);
    world.run(2 * D);
    assert!(world.holds(0) && world.turn(0).states.is_empty());
    world.disconnect(0);
    world.cut(0, 2 * D);
    world.run_until(D * 7 / 10, |world| !world.holds(0));
    assert_eq!(world.turn(0).states[0].0, ConnectionState::Suspended);
}

#[test]
fn an_observer_that_is_cut_off_stops_naming_the_leader() {
    for kind in KINDS {
        let mut world = World::new(kind, 2, 1);
        world.hold(0, Role::Candidate);
        world.start(1, Role::Observer, |_| ());
        world.run(D);
        let names_one = |world: &World| world.turn(1).observed.last().unwrap().is_some();
        assert!(names_one(&world));
        world.cut(1, 4 * D);
        world.run_until(3 * D, |world| !names_one(world));
        world.run_until(5 * D, names_one);
    }
}

#[test]
fn nobody_leads_out_of_turn_when_a_zookeeper_counter_runs_out() {
    let mut world = World::new(Kind::Zookeeper, 4, 1);
    world.server.wear_out();
    for process in 0..4 {
        world.start(process, Role::Candidate, |_| ());
        world.run(200);
    }
    let is_refused = |process| matches!(&world.turn(process).outcome, Some(Outcome::Failed { error }) if error.message.contains("used up"));
    assert!(world.holds(0) && (1..4).all(is_refused));
}

#[test]
fn observers_see_the_value_and_the_services_until_the_leader_resigns() {
    for kind in KINDS {
        let mut world = World::new(kind, 2, 1);
        world.start(1, Role::Observer, |_| ());
        world.run(100);
        world.start(0, Role::Candidate, |settings| settings.value = Some("first".into()));
        for (call, service, text) in
            [(1, None, "\"second\"\n"), (2, Some("api"), "10.0.0.1:80"), (3, None, &"x".repeat(70_000))]
        {
            world.run(D / 10);
            world.input(0, Input::Publish { call, service: service.map(str::to_owned), text: text.into() });
        }
        world.input(0, Input::Stop);
        world.input(0, Input::Publish { call: 4, service: None, text: "late".into() });
        world.run(D / 10);
        assert_eq!(world.turn(0).published, [(1, true), (2, true), (3, false), (4, false)]);
        let seen: Vec<_> =
            world.turn(1).observed.iter().map(|seen| seen.as_ref().map(|it| (&*it.value, it.address("api")))).collect();
        let second = "\"second\"\n";
        assert_eq!(
            seen,
            [None, Some(("first", None)), Some((second, None)), Some((second, Some("10.0.0.1:80"))), None],
            "{kind:?}"
        );
        assert_eq!(world.server.traces(), [""; 0]);
    }
}

#[test]
fn a_dead_leader_is_not_reported() {
    for kind in KINDS {
        let mut world = World::new(kind, 2, 1);
        world.hold(0, Role::Candidate);
        world.processes[0].is_dead = true;
        world.run(2 * D);
        world.start(1, Role::Observer, |settings| settings.wait_ms = Some(0));
        world.run_until(2 * D, |world| world.turn(1).is_done);
        assert_eq!(world.turn(1).observed, [None], "{kind:?}");
    }
}

#[test]
fn lasting_silence_is_an_error_at_first_and_an_outage_once_the_back_end_has_answered() {
    for kind in KINDS {
        let mut world = World::new(kind, 1, 1);
        world.cut(0, 5 * D);
        world.start(0, Role::Lock, |_| ());
        assert!(world.run_until(4 * D, |world| world.turn(0).outcome.is_some()) >= 3 * D);
        assert!(matches!(world.turn(0).outcome, Some(Outcome::Failed { .. })), "{kind:?}");
        world.run(2 * D);
        world.hold(0, Role::Lock);
        world.input(0, Input::Stop);
        world.run(100);
        world.cut(0, 9 * D);
        world.start(0, Role::Lock, |_| ());
        world.run_until(10 * D, |world| world.holds(0));
    }
}

#[test]
fn a_back_end_that_is_only_away_is_awaited_until_the_limit() {
    let cases = [(Some(3 * D), 4000, true), (None, 17_000, true), (Some(9 * D), 8 * D, true), (Some(D), 2 * D, false)];
    for (kind, (wait_ms, away, wins)) in KINDS.into_iter().flat_map(|kind| cases.map(|case| (kind, case))) {
        let mut world = World::new(kind, 1, 1);
        world.tamper = |_| failure();
        world.start(0, Role::Lock, |settings| settings.wait_ms = wait_ms);
        world.run(away);
        world.tamper = |reply| reply;
        world.run_until(D / 2, |world| world.holds(0) || world.turn(0).outcome.is_some());
        assert_eq!(world.holds(0), wins, "{kind:?}, {wait_ms:?}");
    }
}

#[test]
fn a_try_and_a_wrong_setup_fail_at_once() {
    for (kind, wait_ms) in KINDS.into_iter().flat_map(|kind| [(kind, Some(0)), (kind, None), (kind, Some(9 * D))]) {
        let mut world = World::new(kind, 1, 1);
        world.tamper = match wait_ms {
            Some(0) => |_| failure(),
            _ => |_| Reply::Failed(StoreError::new(StoreErrorKind::Unavailable, "getaddrinfo ENOTFOUND db")),
        };
        world.start(0, Role::Lock, |settings| settings.wait_ms = wait_ms);
        world.run_until(D / 10, |world| matches!(world.turn(0).outcome, Some(Outcome::Failed { .. })));
    }
}

#[test]
fn a_dynamodb_table_with_leases_is_refused_before_anything_is_written() {
    let rows = include_str!("../../../tests/fixtures/kcl-rows/compat-steady.leases.json");
    let mut contender = Contender::new(Settings::new("report", Role::Lock), 1).unwrap();
    let mut actions = contender.step(Now::default(), Input::Tick).actions;
    while let [Action::Send { id, request: Request::Store(request) }] = &actions[..] {
        let reply = match request {
            store::Request::Get { .. } => store::Reply::Missing,
            store::Request::Scan { .. } => store::Reply::Page(Page::Dynamodb(rows.into())),
            other => panic!("{other:?}"),
        };
        actions = contender.step(Now::default(), Input::Replied { id: *id, reply: Reply::Store(reply) }).actions;
    }
    let Action::Settled { outcome: Outcome::Failed { error }, .. } = &actions[0] else { panic!("{actions:?}") };
    assert!(error.message.contains("name another table"), "{error}");
}

#[test]
fn impossible_settings_name_the_cause() {
    let etcd = |endpoints: &[&str]| {
        Backend::Etcd(Etcd { endpoints: endpoints.iter().map(|&it| it.into()).collect(), ..Etcd::default() })
    };
    for (name, backend, renew_interval_ms, cause) in [
        ("", Backend::Store, None, "the name has 0 bytes"),
        ("a", Backend::Store, Some(6000), "the renew interval is 6000 ms"),
        ("/a//b", Backend::Zookeeper, None, "is no ZooKeeper path"),
        ("/", Backend::Zookeeper, None, "is no ZooKeeper path"),
        ("a", etcd(&[]), None, "endpoints is empty"),
        ("a", etcd(&["grpc://a:1"]), None, "is no etcd endpoint"),
        ("a", etcd(&["http://me:secret@a:1"]), None, "has a user in it"),
        ("a", etcd(&["http://a:1?password=secret"]), None, "is no etcd endpoint"),
    ] {
        let mut settings = Settings::new(name, Role::Lock);
        (settings.backend, settings.renew_interval_ms) = (backend, renew_interval_ms);
        let message = settings.check().unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    }
}
