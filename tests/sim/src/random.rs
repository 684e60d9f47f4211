//! One run per seed: the seed picks a fleet and its faults, and then a calm phase demands promise 4.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use leasekit_core::{
    Millis,
    operate::{self, Job},
    worker::{Key, Keys},
};
use serde_json::json;

use crate::{
    Behaviour, Clock, Fleet, Mishap, Pid, Sickness, Spec,
    checker::Violation,
    kcl::{Version, sequence_number},
    network::{FaultRates, Side},
    released,
    table::{key_row, shard_row},
};

/// The usual lease duration in a run. Every interval scales with it, so its value matters little.
const D: Millis = 2_000;
/// The most that a clock gains or loses, in milliseconds a second. The promises are stated for 50.
const MOST_DRIFT: i64 = 50;
/// In lease durations: by when the fleet must be at rest after the last fault. The longest back-off is 12.
const SETTLE_WITHIN: Millis = 16;
/// In lease durations: by when the stored weights must have followed the loads, which no longer change.
const WEIGH_WITHIN: Millis = 60;
/// In lease durations: how long the fleet must then stay still. Every eighth run outlasts the core's longest timer.
const STAY_STILL_FOR: [Millis; 8] = [13, 2, 2, 2, 2, 2, 2, 2];
/// In lease durations: how late a copy of a request can land beside heartbeats. A dead worker row is kept for 6.
const LATEST_GHOST: Millis = 10;
/// No write but a checkpoint's touches it, so damage to it lasts.
const DAMAGED_ATTRIBUTE: &str = "checkpointSubSequenceNumber";

/// What a seed has chosen, besides the fault rates and the handlers.
#[derive(Debug)]
struct Setup {
    keys: Vec<Key>,
    workers: usize,
    /// Of four workers, how many send heartbeats.
    heartbeats: u8,
    mixed_durations: bool,
    caps: bool,
    /// Whether keys state weights, whether handlers report loads, and whether workers state capacities.
    weights: bool,
    loads: bool,
    capacities: bool,
    /// Whether operators and programs give orders, and the undo record of the last removal.
    orders: bool,
    removal: String,
    has_sick_workers: bool,
    drift: bool,
    /// Tokens survive a deleted row only if wall clocks agree, so a run has one fault or the other.
    deletes_rows: bool,
    damages_rows: bool,
    /// One of a worker's two clocks must keep time, so a run has backward jumps or suspensions.
    suspends: bool,
    /// No fault lasts beyond this.
    calm_at: Millis,
}

/// Runs one seed. A failure is told with its timeline.
pub fn run(seed: u64) -> Result<Fleet, String> {
    let attempt = |mut fleet: Fleet| (catch_unwind(AssertUnwindSafe(|| play(&mut fleet))).is_ok(), fleet);
    match attempt(Fleet::new(seed)) {
        (true, fleet) if fleet.checker.violation.is_none() => Ok(fleet),
        _ => {
            let (_, fleet) = attempt(Fleet::new(seed).with_timeline());
            let story =
                fleet.story().unwrap_or_else(|| format!("{}\nthe run panicked", fleet.timeline.tell(None, 120)));
            Err(format!("{story}\nseed {seed} failed"))
        }
    }
}

/// The whole timeline of one seed.
pub fn tell(seed: u64) -> String {
    let mut fleet = Fleet::new(seed).with_timeline();
    play(&mut fleet);
    fleet.timeline.tell(None, usize::MAX)
}

pub(crate) fn play(fleet: &mut Fleet) {
    let mut setup = set_up(fleet);
    // Rows turn long only while a worker has four of them.
    let first = if setup.heartbeats > 0 && fleet.rng.bool() { 1 } else { fleet.rng.usize(1..=setup.workers) };
    (0..first).for_each(|_| start_worker(fleet, &setup));
    let storm_ends_at = D * fleet.rng.u64(2..=10);
    while fleet.now() < storm_ends_at {
        let lull = fleet.rng.u64(..=D * 2 / 3);
        fleet.advance(lull);
        inject_fault(fleet, &mut setup);
    }
    demand_calm(fleet, &mut setup);
}

fn set_up(fleet: &mut Fleet) -> Setup {
    let rng = &mut fleet.rng;
    // Races show best among few keys, and balance among many.
    let (most_keys, most_workers) = match rng.u32(..1000) {
        0 => (800, 30),
        1 => (800, 3),
        2..22 => (40, 9),
        22..100 => (12, 6),
        _ => (4, 4),
    };
    let has_parents = rng.u8(..4) == 0;
    let heartbeats = [0, 0, 0, 2, 4, 4][rng.usize(..6)];
    let extra_keys = if heartbeats > 0 && rng.u8(..8) > 0 { 3 } else { 0 };
    let mut keys: Vec<Key> = (0..rng.usize(1..=most_keys) + extra_keys).map(|n| Key::new(format!("k{n}"))).collect();
    for (n, key) in keys.iter_mut().enumerate().skip(1).filter(|_| has_parents) {
        key.parents.extend((0..rng.usize(..=2)).map(|_| format!("k{}", rng.usize(..n))));
        key.parents.dedup();
    }
    let kcl_version = [Version::Two, Version::Three, Version::Leader, Version::Native].get(rng.usize(..24)).copied();
    let mut setup = Setup {
        weights: heartbeats > 0 && rng.u8(..4) == 0,
        loads: heartbeats > 0 && rng.u8(..6) == 0,
        capacities: heartbeats > 0 && rng.u8(..5) == 0,
        orders: rng.u8(..if heartbeats > 0 { 4 } else { 12 }) == 0,
        removal: String::new(),
        workers: rng.usize(2..=most_workers),
        heartbeats,
        mixed_durations: rng.u8(..5) == 0,
        caps: rng.u8(..5) == 0,
        has_sick_workers: rng.u8(..5) == 0,
        drift: rng.bool(),
        deletes_rows: kcl_version.is_none() && rng.u8(..8) == 0,
        damages_rows: rng.u8(..8) == 0,
        suspends: rng.bool(),
        calm_at: 0,
        keys,
    };
    for key in &mut setup.keys {
        key.weight = Some(some_weight(rng)).filter(|_| setup.weights);
        if setup.loads && rng.u8(..4) > 0 {
            fleet.loads.insert(key.key.clone(), some_weight(rng) as f64);
        }
    }
    let mut chance = |per_mille| if rng.u8(..3) == 0 { per_mille } else { 0 };
    fleet.behaviour = Behaviour {
        hangs: (chance(400), 3 * D),
        throws: chance(100),
        returns: chance(100),
        finishes: chance(if has_parents { 200 } else { 20 }),
        improvises: chance(300),
        checkpoint_every: [None, Some(D / 5), Some(D / 2), Some(D)][rng.usize(..4)],
        reaction: [0, D / 50, D / 2][rng.usize(..3)],
        job: (setup.caps && rng.bool()).then(|| (rng.u64(..=D / 4), rng.u8(..4) == 0)),
        broken_key: None,
    };
    fleet.fault_rates = FaultRates::random(rng, D);
    fleet.table.page_rows = [2, 7, 1000, 1000][rng.usize(..4)].max(setup.keys.len() / 20);
    if heartbeats > 0 {
        fleet.workers.page_rows = [2, 1000, 1000][rng.usize(..3)].max(setup.workers / 2);
        fleet.fault_rates.latest_ghost = if rng.u8(..4) == 0 { LATEST_GHOST * D } else { 0 };
        fleet.drops_announcements = rng.u8(..10) == 0;
    }
    // KCL does not run on PostgreSQL, a deleted row forgets its effects, and the release has no links.
    let can_transact = kcl_version.is_none() && !setup.deletes_rows && !setup.damages_rows;
    let mishaps = [0, 100, 400].get(rng.usize(..9)).copied();
    fleet.table.transactions = mishaps.filter(|_| can_transact && released::PROGRAM.is_none());
    fleet.settings.lease_duration_ms = Some(D);
    fleet.listing = Some(setup.keys.clone());
    fleet.settings.keys = match rng.u8(..4) {
        _ if kcl_version.is_some() => Keys::Existing,
        0 if !setup.deletes_rows && rng.bool() => Keys::Existing,
        0 if !setup.deletes_rows => Keys::Prefixed(vec!["k".into()]),
        1 => Keys::Polled,
        _ => Keys::Fixed(setup.keys.clone()),
    };

    if let Keys::Existing | Keys::Prefixed(_) = fleet.settings.keys {
        for key in &setup.keys {
            let parents: Vec<&str> = key.parents.iter().map(String::as_str).collect();
            fleet.put(&key.key, shard_row(&key.key, &sequence_number(0), &parents));
        }
        fleet.put("other", shard_row("other", &sequence_number(0), &[]));
    } else if has_parents && released::PROGRAM.is_none() {
        // These rows are older than their parents in the list.
        for key in setup.keys.iter().skip(2).step_by(2) {
            fleet.put(&key.key, key_row(&key.key));
        }
    }
    fleet.checker.parents = setup.keys.iter().map(|key| (key.key.clone(), key.parents.clone())).collect();
    if let Some(version) = kcl_version {
        fleet.start_kcl("kcl", version);
    }
    setup
}

fn some_weight(rng: &mut Rng) -> u64 {
    [1, rng.u64(1..=5), rng.u64(1..=30), rng.u64(1..=300)][rng.usize(..4)]
}

pub(crate) fn without_weights(mut keys: Vec<Key>) -> Vec<Key> {
    keys.iter_mut().for_each(|key| key.weight = None);
    keys
}

fn start_worker(fleet: &mut Fleet, setup: &Setup) {
    let mut rng = fleet.rng.fork();
    // With so few names, one name often runs twice.
    fleet.start_with(["a", "b", "c"][rng.usize(..3)], |Spec { settings, clock, is_released, sickness }| {
        settings.heartbeats = rng.u8(..4) < setup.heartbeats;
        *is_released = released::PROGRAM.is_some() && rng.bool();
        settings.capacity = (settings.heartbeats && setup.capacities).then(|| rng.u64(1..=4));
        if let (Keys::Fixed(keys), false) = (&mut settings.keys, settings.heartbeats) {
            *keys = without_weights(std::mem::take(keys));
        }
        if setup.has_sick_workers && rng.bool() {
            let kinds = [Sickness::Handlers(rng.u64(..=D / 2)), Sickness::Writes, Sickness::Listings];
            *sickness = rng.choice(kinds);
        }
        if setup.mixed_durations {
            settings.lease_duration_ms = Some([D / 2, D, 2 * D][rng.usize(..3)]);
            settings.wind_up_timeout_ms = Some(D * rng.u64(1..=3));
        }
        settings.max_leases = (setup.caps && rng.bool()).then(|| rng.u32(1..=3));
        if setup.drift && !setup.deletes_rows {
            let drift = [-MOST_DRIFT, MOST_DRIFT, rng.i64(-MOST_DRIFT..=MOST_DRIFT)][rng.usize(..3)];
            *clock = Clock::new(drift, rng.i64(-3_600_000..=3_600_000));
        }
    });
}

/// Does one thing to the fleet.
fn inject_fault(fleet: &mut Fleet, setup: &mut Setup) {
    let members = fleet.members();
    let lasting = fleet.rng.u64(..=D * [1, 1, 3][fleet.now() as usize % 3]);
    let Some(&pid): Option<&Pid> = fleet.rng.choice(&members) else { return start_worker(fleet, setup) };
    let key = fleet.rng.choice(&setup.keys).expect("there are keys").key.clone();
    if setup.loads && fleet.rng.u8(..8) == 0 {
        fleet.loads.insert(key.clone(), some_weight(&mut fleet.rng) as f64);
        fleet.report_loads(0.0);
    }
    if setup.orders && fleet.rng.bool() {
        return give_order(fleet, setup, pid, key);
    }
    let side = if fleet.rng.bool() { Side::Keys } else { Side::Workers };
    match fleet.rng.u8(..if setup.heartbeats > 0 { 20 } else { 15 }) {
        0..=3 if members.len() < setup.workers => return start_worker(fleet, setup),
        4 => return fleet.crash(pid),
        5 => return fleet.stop(pid, lasting.is_multiple_of(3)),
        6 => fleet.pause(pid, lasting),
        7 if setup.suspends => fleet.suspend(pid, lasting),
        8 | 9 => fleet.cut_off(pid, lasting),
        10 if lasting.is_multiple_of(2) => members.iter().for_each(|&pid| fleet.cut_off(pid, lasting)),
        11 if !setup.deletes_rows => {
            let by = [lasting as i64, 3_600_000][fleet.rng.usize(..2)];
            let goes_back = !setup.suspends && fleet.rng.bool();
            return fleet.jump_wall_clock(pid, if goes_back { -by } else { by });
        }
        12 if setup.deletes_rows => return delete_row(fleet, &key),
        13 if fleet.settings.keys == Keys::Polled => {
            // To a released worker, a parent that is neither listed nor stored counts as finished.
            let stays = released::PROGRAM.is_some() && setup.keys.iter().any(|other| other.parents.contains(&key));
            let kept = setup.keys.iter().filter(|other| other.key != key || stays).cloned().collect();
            fleet.listing =
                [None, Some(kept), Some(setup.keys.clone())].into_iter().nth(fleet.rng.usize(..3)).flatten();
            return;
        }
        14 if setup.damages_rows && fleet.table.lease(&key).is_some() => {
            return fleet.edit(&key, DAMAGED_ATTRIBUTE, json!({ "S": "damaged" }));
        }
        14 if setup.damages_rows => return mend_row(fleet, &key),
        15 | 16 => fleet.cut_off_from(pid, side, lasting),
        17 if lasting.is_multiple_of(2) => members.iter().for_each(|&pid| fleet.cut_off_from(pid, side, lasting)),
        17 => fleet.throttle(side, lasting),
        // A join that lands again would bring the row back, under a worker that never knew it was gone.
        18 if !fleet.is_join_under_way(pid) => return fleet.delete_worker_row(pid),
        19 if lasting.is_multiple_of(4) => {
            let with_heartbeats: Vec<Pid> = members.into_iter().filter(|&pid| fleet.has_heartbeats(pid)).collect();
            return with_heartbeats.into_iter().for_each(|pid| fleet.crash(pid));
        }
        _ => return,
    }
    setup.calm_at = setup.calm_at.max(fleet.now()) + lasting;
}

/// The operator meets the same faults as the workers, and is sometimes stopped or killed halfway.
fn give_order(fleet: &mut Fleet, setup: &mut Setup, pid: Pid, key: String) {
    let (worker, may_delete) = (fleet.id(pid).to_owned(), setup.deletes_rows && !fleet.is_create_under_way(&key));
    let (on, most) = (fleet.rng.bool(), fleet.rng.u32(..5));
    let job = match fleet.rng.u8(..10) {
        0 => return fleet.drain(pid, on),
        1 => return fleet.set_max_leases(pid, Some(most).filter(|most| *most > 0)),
        2 => Job::Drain { worker },
        3 => Job::Undrain { worker },
        4 => Job::Pause { key },
        5 => Job::Resume { key },
        6 => Job::Evict { key },
        7..=9 if may_delete && !setup.removal.is_empty() => Job::Undo { record: std::mem::take(&mut setup.removal) },
        7..=9 if may_delete && fleet.table.lease(&key).is_some_and(|lease| !lease.is_finished()) => Job::Remove { key },
        _ => Job::Move { key, to: worker },
    };
    let step = fleet.rng.u32(..30);
    let mishap = [Mishap::None, Mishap::None, Mishap::CancelledAt(step), Mishap::KilledAt(step)][fleet.rng.usize(..4)];
    fleet.timeline.note(fleet.now(), "operator", None, || format!("ORDERS {job:?}, {mishap:?}"));
    let mut settings = executing();
    settings.timeout_ms = Some(3 * D);
    let run = fleet.operate(job, settings, mishap);
    setup.removal += &run.undo;
}

fn executing() -> operate::Settings {
    let mut settings = operate::Settings::default();
    settings.execute = true;
    settings
}

fn mend_row(fleet: &mut Fleet, key: &str) {
    fleet.edit(key, DAMAGED_ATTRIBUTE, json!({ "N": "0" }));
}

/// A create that is still under way would bring an old counter back, so none may be.
fn delete_row(fleet: &mut Fleet, key: &str) {
    if !fleet.is_create_under_way(key) && fleet.table.lease(key).is_some_and(|lease| !lease.is_finished()) {
        fleet.delete(key);
    }
}

fn demand_calm(fleet: &mut Fleet, setup: &mut Setup) {
    setup.has_sick_workers = false;
    fleet.cure();
    fleet.timeline.note(fleet.now(), "", None, || "THE FAULTS STOP".into());
    let longest = if setup.mixed_durations { 2 * D } else { D };
    setup.calm_at = setup.calm_at.max(fleet.now() + fleet.fault_rates.latest_ghost);
    fleet.fault_rates = FaultRates::default();
    fleet.drops_announcements = false;
    fleet.behaviour = Behaviour { reaction: D / 50, ..Behaviour::default() };
    fleet.listing = Some(setup.keys.clone());
    for peer in 0..fleet.peers.len() {
        fleet.crash_kcl(peer);
    }
    for key in setup.keys.iter().filter(|_| setup.damages_rows) {
        mend_row(fleet, &key.key);
    }

    let mut calm_at = fleet.now().max(setup.calm_at);
    let weights = |fleet: &Fleet| fleet.table.leases().map(|it| it.weight()).collect::<Vec<_>>();
    let (mut stored, weighed_by) = (weights(fleet), calm_at + WEIGH_WITHIN * longest);
    let stillness = STAY_STILL_FOR[fleet.rng.usize(..STAY_STILL_FOR.len())] * longest;
    let (mut starts, mut still_since) = (fleet.starts(), calm_at);
    while fleet.checker.violation.is_none() {
        if fleet.members().is_empty() && !fleet.runnable().is_empty() {
            start_worker(fleet, setup);
        }
        if fleet.is_stranded() {
            fleet.operate(Job::Rescue, executing(), Mishap::None);
        }
        fleet.advance(longest / 2);
        // A new weight is a change of the work, and the fleet gets its time again.
        if setup.loads && fleet.now() < weighed_by && std::mem::replace(&mut stored, weights(fleet)) != stored {
            calm_at = calm_at.max(fleet.now());
            still_since = still_since.max(calm_at);
        }
        if fleet.starts() != starts || !fleet.is_balanced() || fleet.is_anyone_stopping() {
            starts = fleet.starts();
            still_since = still_since.max(fleet.now());
        }
        fleet.settled_after = (still_since - calm_at).div_ceil(longest);
        if fleet.settled_after > SETTLE_WITHIN {
            let what = format!("the counts are {:?} for {:?} at {still_since} ms", fleet.counts(), fleet.runnable());
            fleet.checker.violation = Some(Violation { promise: 4, key: None, what });
        } else if fleet.now() >= still_since + stillness {
            return;
        }
    }
}

#[test]
fn seeds_with_rare_races_of_an_operator_pass() {
    for seed in [192_490, 250_534, 863_176, 870_242] {
        run(seed).unwrap_or_else(|story| panic!("{story}"));
    }
}

#[test]
fn a_plan_by_weight_waits_for_no_swap_between_full_workers() {
    run(491_434).unwrap_or_else(|story| panic!("{story}"));
}

#[test]
fn the_first_seeds_pass() {
    for seed in 0..100 {
        run(seed).unwrap_or_else(|story| panic!("{story}"));
    }
}
