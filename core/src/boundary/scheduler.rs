//! Schedulers alone, so that other workers do not load them.

use super::{Exported, Refusal, Wire, main::readings};
use crate::{
    Millis, Now,
    base::{
        Machine,
        zone::{ZoneOffsets, ZoneQuery},
    },
    fleet::directory::Holder,
    scheduler::{
        self, Call, NextTimes, When, Worker,
        worker::{Action, DEFAULT_FOR_MS, LEAST_FOR_MS, Settings, check_time},
    },
    worker::{Metric, Restart, Snapshot},
};

module! {
    /// A scheduler's workers.
    Scheduler;

    kinds {
        schedulerWorker(settings: Settings, seed) -> Running = Running(Worker::new(settings, seed)?);
    }

    functions {
        checkSchedulerSettings(settings: Settings as "Given<SchedulerSettings>") -> Restart = settings.check()?;
        checkTime(time_ms: i64, wall: Millis) -> Millis = check_time(time_ms, wall)?;
        schedulerTimes() -> (Millis, Millis) = (DEFAULT_FOR_MS, LEAST_FOR_MS);
        nextTimes(when: When, key: String, from_ms: i64, count: u32, zone: Option<(ZoneQuery, ZoneOffsets)>) -> NextTimes =
            scheduler::next_times(&when, &key, from_ms, count, zone)?;
    }
}

exported!(Worker as "SchedulerQuestions", |worker, now| {
    snapshot() -> Snapshot = worker.snapshot(now);
    readings() -> (Snapshot, Vec<Metric>) = readings(worker.snapshot(now));
    heldKeys() -> Vec<String> = worker.held_keys(now);
    holderOf(key: String) -> Option<Holder> = worker.holder_of(&key, now);
});

/// A worker whose steps are written in one piece, unless they may have bytes. It takes several for every run.
struct Running(Worker);

impl<W: Wire> Exported<W> for Running {
    fn step(&mut self, now: Now, mut input: W) -> Result<W, Refusal> {
        let step = Machine::step(&mut self.0, now, input.read_input()?);
        let has_bytes = |action: &Action| match action {
            Action::Run { grant, .. } => grant.prepared.is_some(),
            action => matches!(action, Action::Call { call: Call::Store(_), .. }),
        };
        Ok(if step.actions.iter().any(has_bytes) { W::write(&step) } else { W::write_large(&step) })
    }

    fn query(&mut self, now: Now, name: &str, arguments: &W) -> Result<W, Refusal> {
        self.0.query(now, name, arguments)
    }
}

#[cfg(test)]
impl super::typescript::Interface for Running {
    fn declare(types: &mut super::typescript::Declarations) -> &'static str {
        let (questions, machine) = (Worker::declare(types), types.machine::<Worker>());
        types.interface("SchedulerMachine", &format!("{questions} & {machine}"), "")
    }
}

#[cfg(test)]
impl super::schema::Described for Running {
    fn describe(kind: &str, schemas: &mut super::schema::Schemas) {
        schemas.machine::<Worker>(kind);
        Worker::describe(kind, schemas);
    }
}
