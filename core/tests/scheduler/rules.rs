//! One story for each rule that the promises leave open, on every kind of store.

use leasekit_core::{
    scheduler::{
        StoreKind, When,
        caller::{KeyInfo, KeyState, Order, Outcome},
    },
    worker::Input,
};

use crate::world::{D, Script, World};

fn on_each_store(story: impl Fn(&mut World)) {
    for kind in [StoreKind::Plain, StoreKind::Dynamodb, StoreKind::Postgres] {
        println!("on {kind:?}");
        story(&mut World::new(1, kind));
    }
}

fn wake(world: &mut World, key: &str) {
    assert_eq!(world.order(Order::Wake(vec![key.into()])), Outcome::Found(1));
}

fn get(world: &mut World, key: &str) -> KeyInfo {
    let Outcome::Key(Some(info)) = world.order(Order::Get(key.into())) else { panic!("{key} does not exist") };
    *info
}

fn always(world: &mut World, script: Script) {
    world.handler = Box::new(move |_, _| script.clone());
}

fn lasting() -> Script {
    Script { takes_ms: 1000 * D, ..Script::default() }
}

fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|index| format!("{prefix}-{index}")).collect()
}

#[test]
fn a_dead_workers_key_runs_again_within_1_6_lease_durations() {
    for kind in [StoreKind::Plain, StoreKind::Dynamodb, StoreKind::Postgres] {
        for seed in 0..12 {
            let (mut world, duration) = (World::new(seed, kind), 10_000);
            always(&mut world, lasting());
            let first = world.add_worker(1, |settings| settings.worker.lease_duration_ms = Some(duration));
            wake(&mut world, "a");
            world.pass(1000);
            world.add_worker(1, |settings| settings.worker.lease_duration_ms = Some(duration));
            world.pass(duration + seed * 290);
            world.kill(first);
            world.pass(duration * 16 / 10);
            assert_eq!(world.runs.iter().map(|run| run.attempt).collect::<Vec<_>>(), [1, 2], "{kind:?}, seed {seed}");
        }
    }
}

#[test]
fn a_key_that_kills_its_workers_backs_off_and_is_given_up() {
    on_each_store(|world| {
        always(world, Script { kills_its_worker: true, ..Script::default() });
        wake(world, "poison");
        for _ in 0..8 {
            world.add_worker(1, |settings| settings.worker.max_attempts = Some(4));
        }
        world.pass(20 * D);
        let KeyInfo { state, attempts, .. } = get(world, "poison");
        assert_eq!((state, attempts, world.runs.len()), (KeyState::Failed, 4, 4));
    });
}

#[test]
fn a_back_off_doubles_for_the_whole_fleet_and_no_wake_shortens_it() {
    on_each_store(|world| {
        always(world, Script { throws: true, ..Script::default() });
        (0..3).for_each(|_| _ = world.add_worker(1, |_| ()));
        for _ in 0..600 {
            wake(world, "a");
            world.pass(100);
        }
        let times: Vec<u64> = world.runs.iter().map(|run| run.began_at).collect();
        assert!((8..=10).contains(&times.len()), "{} runs", times.len());
        for (index, pair) in times.windows(2).enumerate() {
            assert!(pair[1] - pair[0] >= (D / 20) << index, "attempt {} came too soon", index + 2);
        }
    });
}

#[test]
fn a_wind_up_and_an_outage_use_up_no_attempt() {
    on_each_store(|world| {
        always(world, lasting());
        wake(world, "a");
        for _ in 0..3 {
            let worker = world.add_worker(1, |settings| settings.worker.max_attempts = Some(1));
            world.pass(D);
            world.processes[worker].cut_off_until = world.now + 3 * D;
            world.pass(4 * D);
            world.tell(worker, Input::Stop { hurry: true });
            world.pass(D);
        }
        assert_eq!(world.runs.iter().map(|run| run.attempt).collect::<Vec<_>>(), [1; 6]);
    });
}

#[test]
fn a_claim_whose_reply_was_lost_uses_up_no_attempt() {
    on_each_store(|world| {
        world.add_worker(1, |settings| settings.worker.max_attempts = Some(1));
        world.pass(D);
        wake(world, "a");
        while world.store.item("a").text("leaseOwner").is_none() {
            world.faults.lost_replies = if world.store.kind == StoreKind::Postgres { 100 } else { 50 };
            world.pass(1);
        }
        world.faults.lost_replies = 0;
        world.pass(2 * D);
        assert_eq!((world.runs.len(), get(world, "a").state), (1, KeyState::Asleep));
    });
}

#[test]
fn a_removal_ends_a_dead_workers_run_by_itself() {
    on_each_store(|world| {
        always(world, Script { kills_its_worker: true, ..Script::default() });
        world.add_worker(1, |_| ());
        wake(world, "a");
        world.pass(D / 2);
        let began = world.now;
        assert_eq!(world.order(Order::Remove(vec!["a".into()])), Outcome::Found(1));
        assert!(world.now >= began + D);
        assert_eq!(world.order(Order::Get("a".into())), Outcome::Key(None));
        // The row stays until its last token is old.
        world.add_worker(1, |_| ());
        world.pass(15_000);
        assert!(world.store.item("a").0.is_null());
    });
}

#[test]
fn keys_run_in_the_order_in_which_they_were_due_whoever_is_woken_or_fails() {
    on_each_store(|world| {
        world.handler = Box::new(|key, _| Script {
            takes_ms: 50,
            wakes_itself: key == "hog",
            throws: key == "broken",
            again_after_ms: (key == "broken").then_some(0),
            ..Script::default()
        });
        let keys = [vec!["hog".to_owned(), "broken".to_owned()], names("key", 100)].concat();
        for (index, key) in keys.iter().enumerate() {
            let when = When::AtMs((world.now - 900_000 + 1000 * index as u64) as i64);
            world.order(Order::Schedule { keys: vec![key.clone()], when });
        }
        wake(world, "key-3");
        world.add_worker(1, |_| ());
        world.pass(5 * D);
        assert_eq!(world.runs.iter().take(keys.len()).map(|run| run.key.clone()).collect::<Vec<_>>(), keys);
    });
}

#[test]
fn a_second_wake_keeps_a_keys_place_in_the_line() {
    on_each_store(|world| {
        for key in ["a", "b", "a"] {
            wake(world, key);
            world.pass(D);
        }
        world.add_worker(1, |_| ());
        world.pass(D);
        assert_eq!(world.runs.iter().map(|run| &*run.key).collect::<Vec<_>>(), ["a", "b"]);
    });
}

#[test]
fn a_hold_counts_from_before_the_store_has_renewed_it() {
    on_each_store(|world| {
        always(world, lasting());
        world.add_worker(1, |_| ());
        wake(world, "a");
        world.pass(D);
        let (mut counter, mut renewed_at) = (None, 0);
        for _ in 0..2 * D {
            world.pass(1);
            let stored = world.store.item("a").number("leaseCounter");
            if std::mem::replace(&mut counter, stored) != stored {
                renewed_at = world.now;
            }
            assert!(world.now + world.remaining("a").unwrap() <= renewed_at + D * 9 / 10);
        }
    });
}

#[test]
fn a_removed_key_loses_its_cursor_and_keeps_its_token_for_a_while() {
    on_each_store(|world| {
        always(world, Script { checkpoints: true, takes_ms: 50, ..Script::default() });
        world.add_worker(1, |_| ());
        wake(world, "steered");
        world.pass(D);
        assert!(get(world, "steered").cursor.is_some());
        world.order(Order::Remove(vec!["steered".into()]));
        world.pass(2 * D);
        assert!(world.store.item("steered").number("leaseCounter") > Some(world.runs[0].token));
        always(world, Script::default());
        wake(world, "steered");
        assert_eq!(get(world, "steered").cursor, None);
    });
}

#[test]
fn a_paused_key_is_left_alone_and_keeps_its_wake() {
    on_each_store(|world| {
        wake(world, "a");
        world.order(Order::Pause(vec!["a".into()]));
        let counter = world.store.item("a").number("leaseCounter");
        world.add_worker(1, |_| ());
        world.pass(2 * D);
        assert_eq!((world.runs.len(), get(world, "a").state), (0, KeyState::Paused));
        assert_eq!(world.store.item("a").number("leaseCounter"), counter);
        world.order(Order::Resume(vec!["a".into()]));
        world.pass(D);
        assert_eq!(world.runs.len(), 1);
    });
}

#[test]
fn an_idle_worker_costs_the_same_beside_any_number_of_sleepers() {
    for kind in [StoreKind::Plain, StoreKind::Dynamodb, StoreKind::Postgres] {
        let costs = [100, 3000].map(|count| {
            let mut world = World::new(1, kind);
            world.order(Order::Schedule { keys: names("key", count), when: When::cron("@yearly") });
            world.chance.0 = 1;
            let worker = world.add_worker(10, |_| ());
            world.pass(D);
            let before = (world.processes[worker].requests, world.store.listed_rows);
            world.pass(10 * D);
            assert_eq!(world.store.listed_rows, before.1, "it has read sleepers on {kind:?}");
            world.processes[worker].requests - before.0
        });
        assert!(costs[0].abs_diff(costs[1]) < costs[0] / 20 && costs[0] < 1500, "{costs:?} on {kind:?}");
    }
}

#[test]
fn workers_that_share_a_backlog_seldom_collide() {
    let mut world = World::new(1, StoreKind::Dynamodb);
    world.faults.index_lag_ms = 10;
    always(&mut world, Script { takes_ms: 50, ..Script::default() });
    world.order(Order::Wake(names("key", 1500)));
    (0..5).for_each(|_| _ = world.add_worker(10, |_| ()));
    world.pass(2 * D);
    assert_eq!(world.runs.len(), 1500);
    assert!(world.store.writes < 4 * 1500, "{} writes", world.store.writes);
}

#[test]
fn working_off_what_is_due_takes_over_a_run_that_was_cut_off() {
    on_each_store(|world| {
        always(world, Script { kills_its_worker: true, ..Script::default() });
        wake(world, "a");
        world.add_worker(1, |_| ());
        world.pass(D);
        always(world, Script::default());
        let completed = |world: &mut World, for_ms, wait| {
            let worker = world.add_worker(1, |settings| settings.for_ms = Some(for_ms));
            world.pass(wait);
            world.processes[worker].tally.expect("it has stopped").completed
        };
        assert_eq!(completed(world, D / 2, 100), 0);
        assert_eq!(completed(world, 10 * D, D + 200), 1);
        assert_eq!(world.runs_of("a").len(), 2);
    });
}

#[test]
fn a_worker_with_a_limit_is_gone_in_time_and_loses_nothing() {
    on_each_store(|world| {
        always(world, Script { ignores_signal: true, ..lasting() });
        wake(world, "a");
        let worker = world.add_worker(1, |settings| settings.for_ms = Some(D));
        world.pass(D);
        assert_eq!(world.processes[worker].tally.map(|tally| tally.interrupted), Some(1));
        assert_eq!(get(world, "a").state, KeyState::Due);
    });
}
