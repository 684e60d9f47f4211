//! Random runs. A seed picks a store, a fleet and its faults, and a calm phase then demands every run that is owed.

use std::collections::BTreeMap;

use leasekit_core::{
    scheduler::{
        StoreKind, When,
        caller::{Order, Outcome},
    },
    store::Row,
    worker::Input,
};

use crate::{
    chance::Chance,
    seeds::seeds,
    store::Item,
    world::{D, Faults, Script, World},
};

const YEAR_MS: i64 = 365 * 86_400_000;

fn script(key: &str, chance: &mut Chance, is_calm: bool) -> Script {
    let longest = if is_calm { 40 } else { chance.pick(&[0, 40, 40, D, 3 * D]) };
    let (takes_ms, checkpoints) = (chance.between(0, longest), chance.percent(40));
    match key {
        "hog" => Script { takes_ms: 60, wakes_itself: true, ..Script::default() },
        "broken" => Script { takes_ms: 60, throws: true, again_after_ms: Some(0), ..Script::default() },
        _ if is_calm => Script { takes_ms, checkpoints, ..Script::default() },
        _ => Script {
            throws: chance.percent(15),
            ignores_signal: chance.percent(20),
            again_after_ms: chance.percent(10).then(|| chance.between(0, 2 * D)),
            removes: key.starts_with("steered") && chance.percent(20),
            takes_ms,
            checkpoints,
            ..Script::default()
        },
    }
}

fn set_clocks(world: &mut World, process: usize) {
    let (rate, offset) =
        (world.chance.pick(&[950, 1000, 1050]), world.chance.pick(&[0, 0, 700, -40_000, YEAR_MS, -YEAR_MS]));
    // A store that tells no time is on one machine with its callers.
    let wall_offset = if world.store.kind == StoreKind::Plain { 0 } else { offset };
    (world.processes[process].rate, world.processes[process].wall_offset) = (rate, wall_offset);
}

fn add_worker(world: &mut World) {
    let (concurrency, chance) = (world.chance.between(1, 4) as u32, &mut world.chance);
    let (timeout, attempts, duration) = (chance.percent(25), chance.percent(25), chance.pick(&[D, D, D / 2, 2 * D]));
    let process = world.add_worker(concurrency, |settings| {
        settings.timeout_ms = timeout.then_some(D);
        settings.worker.max_attempts = attempts.then_some(3);
        settings.worker.lease_duration_ms = Some(duration);
    });
    set_clocks(world, process);
}

fn disturb(world: &mut World) {
    let (workers, length) = (world.workers(), world.chance.between(1, 3 * D));
    let Some(victim) = (!workers.is_empty()).then(|| world.chance.pick(&workers)) else { return add_worker(world) };
    let (now, hurry, process) = (world.now, world.chance.percent(50), &mut world.processes[victim]);
    match world.chance.between(0, 7) {
        0 => world.kill(victim),
        1 => world.tell(victim, Input::Stop { hurry }),
        2 | 3 if process.paused_until < now => {
            process.paused_until = now + length;
            // The machine is suspended, and only its wall clock goes on.
            process.slept_ms += if hurry { length } else { 0 };
        }
        4 => process.cut_off_until = now + length,
        5 if world.store.kind != StoreKind::Plain => process.wall_offset += length as i64,
        _ if workers.len() < 4 => add_worker(world),
        _ => {}
    }
}

/// Each new timer differs from every earlier one, and is often given again.
fn give_order(world: &mut World, keys: &[String], callers: &[usize], timers: &mut BTreeMap<String, When>) {
    let (now, chance) = (world.now, &mut world.chance);
    let (key, caller, mut is_new) = (chance.pick(keys), chance.pick(callers), true);
    let one = vec![key.clone()];
    let order = match chance.between(0, 19) {
        0..=2 => {
            let when = match (chance.between(0, 5), timers.get(&key)) {
                (0 | 1, Some(when)) => {
                    is_new = false;
                    when.clone()
                }
                (2, _) => When::EveryMs(chance.between(1000, 5000) as i64),
                (3, _) => When::cron_in("* * * * *", chance.pick(&["UTC", "Europe/Paris"])),
                _ => When::AtMs((now + chance.between(0, 3 * D) - D) as i64),
            };
            timers.insert(key, when.clone());
            Order::Schedule { keys: one, when }
        }
        3 => Order::Unschedule(one),
        4 => Order::Resume(one),
        5 => Order::Get(key),
        6 if key.starts_with("steered") => Order::Remove(one),
        7 if key.starts_with("steered") => chance.pick(&[Order::Pause(one), Order::Rewind { key, cursor: None }]),
        8 => Order::Wake(keys.to_vec()),
        _ => Order::Wake(one),
    };
    world.order_from(caller, order, is_new);
}

/// A wake from the application's transaction.
fn put_wake_row(world: &mut World, key: &str) {
    let Outcome::Row(row) = world.order(Order::WakeRow(key.into())) else { panic!("it needs no store") };
    let (item, order, now) =
        (Item(serde_json::from_str(Row::as_str(&row)).unwrap()), Order::Wake(vec![key.into()]), world.now);
    world.store.put(item.clone().text("leaseKey").unwrap(), item);
    world.take_changes();
    world.pass(10 * D);
    world.checker.answered(&order, true, true, now, now);
}

fn run(seed: u64) {
    let kind = [StoreKind::Plain, StoreKind::Dynamodb, StoreKind::Postgres][seed as usize % 3];
    let mut world = World::new(seed, kind);
    let sleepers: Vec<String> = (0..20).map(|index| format!("asleep-{index}")).collect();
    world.order(Order::Schedule { keys: sleepers.clone(), when: When::AtMs(world.now as i64 + YEAR_MS / 2) });
    world.store.touched.clear();

    let chance = &mut world.chance;
    let mut keys: Vec<String> = (0..chance.pick(&[1, 2, 4, 30])).map(|index| format!("key-{index}")).collect();
    keys.extend(["steered", "hog", "broken"].into_iter().filter(|_| chance.percent(40)).map(String::from));
    let mut rate = || chance.pick(&[0, 0, 2, 10]);
    let (lost_requests, lost_replies, refusals, delays) = (rate(), rate(), rate(), rate());
    let (longest_delay_ms, index_lag_ms) = (chance.pick(&[100, D, 3 * D]), chance.pick(&[0, 30, D]));
    let (pace, harm) = (chance.pick(&[20, 200, 1000]), chance.pick(&[0, 1, 5, 20]));
    world.faults = Faults { lost_requests, lost_replies, refusals, delays, longest_delay_ms, index_lag_ms };
    world.handler = Box::new(|key, chance| script(key, chance, false));
    let callers = [world.add_caller(), world.add_caller()];
    callers.iter().for_each(|caller| set_clocks(&mut world, *caller));
    (0..world.chance.between(1, 3)).for_each(|_| add_worker(&mut world));

    let (end, mut timers) = (world.now + 400 * pace.min(200), BTreeMap::new());
    while world.now < end {
        give_order(&mut world, &keys, &callers, &mut timers);
        if world.chance.percent(harm) {
            disturb(&mut world);
        }
        let pause = world.chance.between(0, 2 * pace);
        world.pass(pause);
    }

    world.faults = Faults { index_lag_ms: index_lag_ms.min(30), ..Faults::default() };
    world.handler = Box::new(|key, chance| script(key, chance, true));
    world.workers().into_iter().skip(world.chance.between(0, 1) as usize).for_each(|worker| world.kill(worker));
    world.add_worker(1 + keys.len() as u32 / 8, |_| ());
    world.pass(14 * D);
    world.checker.is_calm = true;
    world.order(Order::Resume(keys.clone()));
    if kind == StoreKind::Dynamodb {
        put_wake_row(&mut world, "key-0");
    }
    let calm_at = world.now;
    world.pass(6 * D);
    world.checker.check_paid(calm_at, |key| key == "broken");
    for key in keys.iter().filter(|key| *key != "broken") {
        let (item, now) = (world.store.item(key), world.now);
        let is_sound = item.number("timerAt").is_none_or(|at| (now - 3 * D..now + 62_000).contains(&at));
        assert!(is_sound, "promise 4 is broken: the timer of {key} is stuck, or far away: {}", item.0);
    }
    assert!(
        sleepers.iter().all(|key| !world.store.touched.contains(key)),
        "promise 6 is broken: a sleeper was touched"
    );
}

#[test]
fn the_promises_hold_through_random_faults() {
    seeds(60).for_each(run);
}
