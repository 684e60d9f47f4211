//! Work that is done once for each period. The world checks that no period which is done is won again.

use std::collections::BTreeSet;

use leasekit_core::lock::{Input, Outcome, Period, Role, Settings, parse_span};

use crate::{
    servers::Kind,
    world::{D, World},
};

pub const DAY: u64 = 86_400_000;

pub fn every(every_ms: u64) -> Period {
    Period::Fixed { every_ms, offset_ms: 0 }
}

fn start(world: &mut World, process: usize, period: Period) {
    world.start(process, Role::Lock, |it| it.period = Some(period));
}

fn named(name: impl ToString) -> Period {
    Period::Named(name.to_string())
}

/// Calls, and succeeds if it gets to run.
fn call(world: &mut World, process: usize, period: Period) -> &'static str {
    call_with(world, process, |it| it.period = Some(period))
}

pub fn call_with(world: &mut World, process: usize, adjust: impl FnOnce(&mut Settings)) -> &'static str {
    world.start(process, Role::Lock, adjust);
    finish(world, process)
}

fn finish(world: &mut World, process: usize) -> &'static str {
    world.run_until(5 * D, |world| world.holds(process) || world.turn(process).is_done);
    if world.holds(process) {
        assert!(succeed(world, process, false));
    }
    match world.turn(process).outcome {
        Some(Outcome::Done) => "ran",
        Some(Outcome::AlreadyDone) => "done",
        Some(Outcome::TimedOut { .. }) => "running",
        Some(Outcome::Busy { .. }) => "busy",
        _ => "failed",
    }
}

/// Returns whether the success was stored.
fn succeed(world: &mut World, process: usize, unaware: bool) -> bool {
    world.input(process, Input::Succeeded { call: 1, unaware });
    world.run_until(4 * D, |world| !world.turn(process).published.is_empty());
    world.input(process, Input::Stop);
    world.run_until(2 * D, |world| world.turn(process).is_done);
    world.turn(process).published == [(1, true)]
}

#[test]
fn through_faults_no_period_runs_after_its_success_and_none_is_done_without_one() {
    let (mut successes, mut dones) = (0, 0);
    let seeds = crate::seeds::seeds(60);
    let count = seeds.len();
    for seed in seeds {
        let mut world = World::new(Kind::Store, 4, seed);
        let period =
            |now: u64| if seed % 2 == 0 { every(3 * D) } else { Period::Named((now / (3 * D) % 50).to_string()) };
        let mut succeeded = BTreeSet::new();
        for process in 0..4 {
            world.processes[process].drift = world.below(99) as i64 - 49;
            world.processes[process].wall_offset = world.below(D);
            start(&mut world, process, period(0));
        }
        world.trouble = [0, 20, 150][seed as usize % 3];
        for _ in 0..300 {
            let (process, pause, duration) = (world.below(4) as usize, world.below(1500), world.below(2 * D));
            world.run(pause);
            let (now, has_won) = (world.now, world.turn(process).token.is_some());
            let name = world.turn(process).period.clone();
            match world.below(8) {
                _ if world.processes[process].paused_until > now => {}
                _ if world.turn(process).is_done => {
                    if world.turn(process).outcome == Some(Outcome::AlreadyDone) {
                        let is_known =
                            if seed % 2 == 0 { succeeded.last() >= Some(&name) } else { succeeded.contains(&name) };
                        assert!(is_known, "seed {seed}: nobody did {name}");
                        dones += 1;
                    }
                    start(&mut world, process, period(now));
                }
                0 => world.processes[process].paused_until = now + duration,
                1 => world.cut(process, duration),
                2..=5 if has_won && world.turn(process).published.is_empty() => {
                    succeeded.insert(name);
                    world.input(process, Input::Succeeded { call: 1, unaware: duration % 4 > 0 });
                }
                _ if has_won => world.input(process, Input::Stop),
                _ => {}
            }
        }
        successes += world.done.len();
    }
    assert!(successes > count && dones > count, "only {successes} runs, and {dones} calls that found one done");
}

#[test]
fn a_run_that_is_alive_is_running_and_one_that_died_or_failed_is_made_again() {
    let mut world = World::new(Kind::Store, 4, 1);
    for process in 0..2 {
        start(&mut world, process, every(DAY));
        world.run_until(2 * D, |world| world.holds(process));
        assert_eq!(call(&mut world, 2, every(DAY)), "running");
        world.processes[process].is_dead = process == 0;
    }
    world.input(1, Input::Stop);
    assert_eq!([2, 3].map(|process| call(&mut world, process, every(DAY))), ["ran", "done"]);
}

#[test]
fn work_that_was_told_to_stop_does_not_count_as_done() {
    let mut world = World::new(Kind::Store, 2, 2);
    start(&mut world, 0, every(DAY));
    world.run_until(D, |world| world.holds(0));
    world.cut(0, D * 7 / 10);
    world.run(D);
    assert!(world.holds(0), "it has its turn back");
    world.input(0, Input::Succeeded { call: 1, unaware: false });
    world.run(D / 10);
    assert_eq!((world.turn(0).published.clone(), call(&mut world, 1, every(DAY))), (vec![(1, false)], "ran"));
}

#[test]
fn at_an_edge_a_slow_clock_finds_its_period_done_and_a_wild_one_is_named() {
    let mut world = World::new(Kind::Store, 3, 3);
    (world.processes[1].wall_offset, world.processes[2].wall_offset) = (DAY, 400 * DAY);
    assert_eq!([1, 0, 2, 0].map(|process| call(&mut world, process, every(DAY))), ["ran", "done", "ran", "failed"]);
    assert!(format!("{:?}", world.turn(0).outcome).contains("the period 2028-02-19T00:00:00Z is recorded as done"));
}

#[test]
fn named_periods_may_come_in_any_order() {
    let mut world = World::new(Kind::Store, 1, 4);
    let outcomes = ["b", "a\"", "b", "a\"", "c"].map(|name| call(&mut world, 0, Period::Named(name.into())));
    assert_eq!(outcomes, ["ran", "ran", "done", "done", "ran"]);
}

#[test]
fn periods_are_named_by_their_start() {
    // The world begins on Friday, 2027-01-15, at 08:00.
    for (every, offset, name) in [
        ("1day", "0", "2027-01-15T00:00:00Z"),
        ("1 week", "0s", "2027-01-11T00:00:00Z"),
        ("24h", "8h 30m", "2027-01-14T08:30:00Z"),
        ("1d", "-17h", "2027-01-15T07:00:00Z"),
    ] {
        let mut world = World::new(Kind::Store, 1, 5);
        let (every_ms, offset_ms) = (parse_span(every).unwrap() as u64, parse_span(offset).unwrap());
        start(&mut world, 0, Period::Fixed { every_ms, offset_ms });
        assert_eq!(world.turn(0).period, name);
    }
    for text in ["", "-", "1", "day", "1month", "1.5h", "1M", "99999999999999999999d", "١d"] {
        assert!(parse_span(text).is_err(), "{text}");
    }
}

#[test]
fn work_that_blocked_its_process_counts_for_as_long_as_the_row_has_its_token() {
    for (blocked, is_paused) in [7000, 8995, 9500, 60_000, 100 * D].into_iter().flat_map(|ms| [(ms, true), (ms, false)])
    {
        let mut world = World::new(Kind::Store, 2, blocked);
        start(&mut world, 0, every(DAY));
        world.run_until(D, |world| world.holds(0));
        match is_paused {
            true => world.processes[0].paused_until = world.now + blocked,
            false => world.cut(0, blocked),
        }
        world.run(blocked);
        assert!(succeed(&mut world, 0, true), "{blocked} ms");
        assert_eq!((world.server.traces(), call(&mut world, 1, every(DAY))), (vec![], "done"));
    }
}

#[test]
fn a_late_success_and_a_rivals_claim_never_both_count() {
    let mut stored = BTreeSet::new();
    for delay in D - 20..D + 60 {
        let mut world = World::new(Kind::Store, 2, delay);
        start(&mut world, 0, named("march"));
        world.run_until(D, |world| world.holds(0));
        world.processes[0].paused_until = world.now + delay;
        start(&mut world, 1, named("march"));
        world.run(delay);
        let is_stored = succeed(&mut world, 0, true);
        assert_eq!(finish(&mut world, 1), if is_stored { "done" } else { "ran" }, "after {delay} ms");
        stored.insert(is_stored);
    }
    assert_eq!(stored.len(), 2);
}

#[test]
fn a_success_waits_for_a_store_that_is_away_but_not_for_ever() {
    for (away, is_stored) in [(3 * D, true), (9 * D, false)] {
        let mut world = World::new(Kind::Store, 1, 1);
        start(&mut world, 0, every(DAY));
        world.run_until(D, |world| world.holds(0));
        world.cut(0, away);
        assert_eq!(succeed(&mut world, 0, false), is_stored);
    }
}

#[test]
fn no_named_period_is_forgotten() {
    let mut world = World::new(Kind::Store, 1, 1);
    // Many of them have no order.
    let names = || (0..260u32).map(|n| named(format!("\0{:x}", n.wrapping_mul(0x9e37_79b9))));
    for outcome in ["ran", "done"] {
        assert_eq!(names().map(|name| call(&mut world, 0, name)).collect::<Vec<_>>(), [outcome; 260]);
    }
    world.done.clear();
    let first = names().next();
    assert_eq!(call_with(&mut world, 0, |it| (it.name, it.period) = ("other".into(), first)), "ran");
}

#[test]
fn a_call_waits_for_a_turn_that_is_not_for_its_period() {
    for other in [Some(named("march")), Some(every(DAY)), None] {
        let mut world = World::new(Kind::Store, 4, 1);
        // The row still names April when a plain lock takes it.
        for period in [Some(named("april")), other] {
            world.start(0, Role::Lock, |it| it.period.clone_from(&period));
            world.run_until(D, |world| world.holds(0));
            if period == Some(named("april")) {
                world.input(0, Input::Stop);
                world.run(100);
            }
        }
        start(&mut world, 1, named("april"));
        assert_eq!(call_with(&mut world, 2, |it| (it.period, it.wait_ms) = (Some(named("april")), Some(D))), "busy");
        world.run(20 * D);
        world.input(0, Input::Stop);
        world.run_until(D / 10, |world| world.holds(1));
        assert_eq!([call(&mut world, 3, named("april")), finish(&mut world, 1)], ["running", "ran"]);
    }
}

#[test]
fn calls_do_not_pile_up_for_ever_behind_a_run_that_hangs() {
    let mut world = World::new(Kind::Store, 2, 1);
    start(&mut world, 0, every(60_000));
    world.run(60_000);
    start(&mut world, 1, every(60_000));
    assert!(world.run_until(3_700_000, |world| world.turn(1).is_done) >= 3_600_000);
    assert_eq!(finish(&mut world, 1), "busy");
}

#[test]
fn a_short_wait_does_not_call_a_dead_run_running() {
    let mut world = World::new(Kind::Store, 2, 1);
    start(&mut world, 0, every(DAY));
    world.run_until(D, |world| world.holds(0));
    world.processes[0].is_dead = true;
    assert_eq!(call_with(&mut world, 1, |it| (it.period, it.wait_ms) = (Some(every(DAY)), Some(1000))), "ran");
}
