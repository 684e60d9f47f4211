//! A worker that reads streams: the consumer stands in for the handler of each hold.
//!
//! The host gets each hold as usual, but runs nothing for it until an [`Action::Deliver`] or an [`Action::Open`].

mod message;
mod shard;

use std::{collections::VecDeque, sync::Arc};

pub use message::{Action, Input};
use shard::{Phase, Shard, Try};

use super::{
    Cue, Failure, NoticeKind, Output, Settings,
    consumer::{Consumer, FIRST_ID},
    context::Outcome,
};
use crate::{
    Millis, Now,
    base::{Id, InvalidSetting, Machine, Step, hash::Map, time::Timing},
    hold::Progress,
    worker::{self, FailureCounts, Snapshot, Worker},
};

#[derive(Debug)]
enum Queued {
    ForWorker(worker::Input),
    ForConsumer(Cue),
}

/// One member of a fleet that reads streams.
#[derive(Debug)]
pub struct StreamWorker {
    worker: Worker,
    consumer: Consumer,
    timing: Timing,
    checkpoint_interval: Millis,
    stops_on_error: bool,
    /// When to next report each shard's throughput as its load, if that is wanted.
    weighs_at: Option<Millis>,
    now: Millis,
    /// By hold.
    shards: Map<Id, Shard>,
    /// The batches whose failed transaction has ended a hold. The key's next hold counts on from there.
    failed: Map<Arc<str>, Try>,
    queue: VecDeque<Queued>,
    actions: Vec<Action>,
    /// No lease is taken before the table is known to fit the streams.
    has_started: bool,
    /// The orders that came before that.
    early: Vec<worker::Input>,
    has_failed: bool,
    has_stopped: bool,
    worker_wake_at: Option<Millis>,
    consumer_wake_at: Option<Millis>,
    lag_ms: Option<Millis>,
    failures: FailureCounts,
}

impl StreamWorker {
    /// A worker with a new identity. `seed` must be random, and new at every start.
    pub fn new(mut settings: Settings, seed: u64) -> Result<StreamWorker, InvalidSetting> {
        settings.check()?;
        // A batch's failure never reaches the worker, so this machine stops it.
        let stops_on_error = std::mem::take(&mut settings.worker.stop_on_error);
        let mut worker = Worker::new(settings.worker.clone(), seed)?;
        Ok(StreamWorker {
            stops_on_error,
            timing: settings.worker.timing(),
            checkpoint_interval: settings.checkpoint_interval_ms.unwrap_or(0),
            weighs_at: settings.weigh_by_throughput.then_some(0),
            consumer: Consumer::new(settings, worker.shards().draw_seed()),
            worker,
            now: 0,
            shards: Map::default(),
            failed: Map::default(),
            queue: VecDeque::new(),
            actions: Vec::new(),
            has_started: false,
            early: Vec::new(),
            has_failed: false,
            has_stopped: false,
            worker_wake_at: None,
            consumer_wake_at: Some(0),
            lag_ms: None,
            failures: FailureCounts::default(),
        })
    }

    /// The worker, for what it can say of the holds.
    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    /// How it is at `now`.
    pub fn snapshot(&self, now: Now) -> Snapshot {
        let mut snapshot = self.worker.snapshot_of_shards(now, self.consumer.is_starved(now.monotonic.max(self.now)));
        snapshot.lag_ms = self.lag_ms;
        (snapshot.counts.failures.batch, snapshot.counts.failures.read) = (self.failures.batch, self.failures.read);
        snapshot
    }

    fn advance(&mut self, now: Now, input: Input) -> Step<Action> {
        // Overdue holds end first, so that nothing is delivered under one.
        if self.has_started {
            self.queue.push_back(Queued::ForWorker(worker::Input::Tick));
        }
        self.now = now.monotonic;
        match input {
            Input::Tick => {}
            Input::Worker(input) => self.route(input),
            Input::Responded { id, response } => self.tell_consumer(Cue::Responded { id, response }),
            Input::Handled { hold, error } => self.handled(hold, error),
        }
        if self.weighs_at.is_some_and(|at| at <= self.now) {
            self.weigh_shards(self.timing.scan_interval());
        }
        let due = self.shards.iter().filter(|(_, shard)| shard.catches_up_at().is_some_and(|at| at <= self.now));
        for hold in due.map(|(hold, _)| *hold).collect::<Vec<_>>() {
            self.shards[&hold].phase = Phase::CatchingUp(None);
            self.save_deferred(hold);
        }
        if self.consumer_wake_at.is_some_and(|at| at <= now.monotonic) {
            self.tell_consumer(Cue::Tick);
        }
        while let Some(queued) = self.queue.pop_front() {
            match queued {
                Queued::ForWorker(input) => {
                    let step = self.worker.step(now, input);
                    self.worker_wake_at = step.wake_at;
                    self.has_stopped |= step.actions.iter().any(|it| matches!(it, worker::Action::Stopped { .. }));
                    for action in step.actions {
                        self.worker_acted(action);
                    }
                }
                Queued::ForConsumer(input) if !self.has_stopped => {
                    self.consumer.set_peers(self.worker.shards().peers());
                    let step = self.consumer.step(now, input);
                    self.consumer_wake_at = step.wake_at;
                    for (hold, outcome) in self.consumer.take_outcomes() {
                        self.count(hold, outcome);
                    }
                    for action in step.actions {
                        self.consumer_acted(action);
                    }
                }
                Queued::ForConsumer(_) => {}
            }
        }
        let deferred = self.shards.values().filter_map(Shard::catches_up_at);
        let wake_at = deferred.chain(self.worker_wake_at).chain(self.consumer_wake_at).min();
        Step { actions: std::mem::take(&mut self.actions), wake_at: wake_at.filter(|_| !self.has_stopped) }
    }

    fn weigh_shards(&mut self, interval: Millis) {
        self.weighs_at = Some(self.now + interval);
        for (hold, shard) in self.shards.iter_mut().filter(|(_, shard)| self.now >= shard.metered_since + interval) {
            let took = self.now - std::mem::replace(&mut shard.metered_since, self.now);
            self.worker.shards().report_load(*hold, std::mem::take(&mut shard.handled_bytes) as f64 / took as f64);
        }
    }

    fn tell_worker(&mut self, input: worker::Input) {
        self.queue.push_back(Queued::ForWorker(input));
    }

    fn tell_consumer(&mut self, input: Cue) {
        self.queue.push_back(Queued::ForConsumer(input));
    }

    fn route(&mut self, input: worker::Input) {
        match input {
            worker::Input::Tick => {}
            worker::Input::Replied { id, reply } if id >= FIRST_ID => self.tell_consumer(Cue::Replied { id, reply }),
            worker::Input::Returned { hold, error } => self.returned(hold, error),
            worker::Input::Transact { hold, .. } => {
                // Stored later, it would take the transaction's checkpoint back.
                self.save_deferred(hold);
                if let Some(shard) = self.shards.get_mut(&hold) {
                    shard.transacts = true;
                }
                self.tell_worker(input);
            }
            worker::Input::Stop { .. } if !self.has_started => self.tell_worker(worker::Input::Stop { hurry: true }),
            // A step of the worker would begin to take them.
            worker::Input::Drain { .. } | worker::Input::SetMaxLeases { .. } if !self.has_started => {
                self.early.push(input)
            }
            input => {
                if let worker::Input::Save { hold, progress: Progress::Checkpoint(position), .. } = &input
                    && let Some(shard) = self.shards.get_mut(hold)
                {
                    shard.asked.push(position.clone());
                }
                // Stored later, it would erase what is prepared.
                if let worker::Input::Save { hold, progress: Progress::Prepare { .. }, .. } = &input {
                    self.save_deferred(*hold);
                }
                self.tell_worker(input);
            }
        }
    }

    fn worker_acted(&mut self, action: worker::Action) {
        match action {
            worker::Action::Saved { call, error } if call >= FIRST_ID => return self.answered(call, error),
            worker::Action::Start(ref grant) => {
                self.shards.insert(grant.hold, Shard::new(self.now));
                let cursor = grant.cursor.clone().filter(|_| grant.is_shard).unwrap_or_default();
                self.worker.shards().resume(&grant.key, &cursor);
                self.tell_consumer(Cue::Held { reader: grant.hold, key: grant.key.clone(), cursor });
            }
            worker::Action::WindUp { hold, .. } => self.tell_consumer(Cue::WindUp { reader: hold }),
            worker::Action::End { hold, .. } => match self.shards.get_mut(&hold) {
                Some(shard) if shard.phase != Phase::Idle => {
                    shard.has_ended = true;
                    self.tell_consumer(Cue::WindUp { reader: hold });
                }
                _ => self.release(hold, None),
            },
            _ => {}
        }
        self.actions.push(Action::Worker(action));
    }

    fn consumer_acted(&mut self, action: Output) {
        match action {
            Output::Call { id, call } => self.actions.push(Action::Call { id, call }),
            Output::Pull { id } => self.actions.push(Action::Pull { id }),
            Output::Open { reader: hold, stream, shard: id } => {
                if let Some(shard) = self.shards.get_mut(&hold) {
                    shard.is_open = true;
                    self.actions.push(Action::Open { hold, stream, shard: id });
                }
            }
            Output::Send { id, request } => self.actions.push(Action::Worker(worker::Action::Send { id, request })),
            Output::Cancel { id } => self.actions.push(Action::Worker(worker::Action::Cancel { id })),
            Output::Report { notice } => {
                if notice.kind == NoticeKind::StreamGone {
                    self.worker.shards().share(self.consumer.prefixes());
                }
                if matches!(notice.kind, NoticeKind::ShardAdded | NoticeKind::ShardRemoved) && self.has_started {
                    self.worker.shards().row_changed(&notice.key);
                    self.tell_worker(worker::Input::Tick);
                }
                self.actions.push(Action::Notice { notice });
            }
            Output::Lag { stream, shard, lag_ms } => self.actions.push(Action::Lag { stream, shard, lag_ms }),
            Output::SlowestLag { lag_ms } => self.lag_ms = lag_ms,
            Output::Ready { prefixes } => {
                self.worker.shards().share(prefixes);
                self.has_started = true;
                self.tell_worker(worker::Input::Tick);
                self.queue.extend(self.early.drain(..).map(Queued::ForWorker));
            }
            Output::Deliver { reader, delivery } => self.deliver(reader, delivery),
            Output::Finish { reader } => self.save(reader, Phase::Finishing, Progress::Finish),
            Output::Release { reader, error } => self.release(reader, error),
            Output::Failed { failure } => {
                match failure {
                    Failure::Kinesis(error) => self.actions.push(Action::StreamFailed { error }),
                    Failure::Store(error) => self.worker.shards().fail_with(error),
                }
                self.has_failed = true;
                self.tell_worker(worker::Input::Stop { hurry: true });
                let idle = self.shards.iter().filter(|(_, shard)| shard.phase == Phase::Idle);
                for hold in idle.map(|(hold, _)| *hold).collect::<Vec<_>>() {
                    self.release(hold, None);
                }
            }
        }
    }

    fn count(&mut self, hold: Id, outcome: Outcome) {
        match outcome {
            Outcome::Succeeded => self.worker.shards().succeeded(hold),
            Outcome::ReadThrottled => self.failures.read += 1,
            Outcome::BatchFailed(error) => {
                self.failures.batch += 1;
                self.worker.shards().failed(hold, None, &error);
            }
            Outcome::ReadFailed(error) => {
                self.failures.read += 1;
                self.worker.shards().failed(hold, Some("a failed read of the stream"), &error);
            }
        }
    }
}

impl Machine for StreamWorker {
    type Input = Input;
    type Action = Action;

    fn step(&mut self, now: Now, input: Input) -> Step<Action> {
        let mut step = self.advance(now, input);
        if self.stops_on_error && step.insert_before_first(Action::failure) {
            self.stops_on_error = false;
            step.append(self.advance(now, worker::Input::Stop { hurry: true }.into()));
        }
        step
    }
}
