//! A worker that reads streams: the consumer stands in for the handler of each hold.
//!
//! The host gets each hold as usual, but runs nothing for it until an [`Action::Deliver`] or an [`Action::Open`].

mod shard;

use std::{collections::VecDeque, sync::Arc};

use shard::{Phase, Shard, Try};

use super::{Action, Input, Step, Worker};
use crate::{
    Millis, Now,
    base::{Id, InvalidSetting, Machine, hash::Map},
    hold::Progress,
    stream::{self, Consumer, FIRST_ID, Failure, NoticeKind, Outcome},
};

#[derive(Debug)]
enum Queued {
    ForLeases(Input),
    ForConsumer(stream::Input),
}

#[derive(Debug)]
pub(super) struct Consuming {
    consumer: Consumer,
    checkpoint_interval: Millis,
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
    early: Vec<Input>,
    has_failed: bool,
    leases_wake_at: Option<Millis>,
    consumer_wake_at: Option<Millis>,
    pub lag_ms: Option<Millis>,
}

impl Consuming {
    pub fn new(settings: stream::Settings, seed: u64) -> Result<Consuming, InvalidSetting> {
        Ok(Consuming {
            checkpoint_interval: settings.checkpoint_interval_ms.unwrap_or(0),
            weighs_at: settings.weigh_by_throughput.then_some(0),
            consumer: Consumer::new(settings, seed)?,
            now: 0,
            shards: Map::default(),
            failed: Map::default(),
            queue: VecDeque::new(),
            actions: Vec::new(),
            has_started: false,
            early: Vec::new(),
            has_failed: false,
            leases_wake_at: None,
            consumer_wake_at: Some(0),
            lag_ms: None,
        })
    }

    pub fn step(&mut self, worker: &mut Worker, now: Now, input: Input) -> Step {
        // Overdue holds end first, so that nothing is delivered under one.
        if self.has_started {
            self.queue.push_back(Queued::ForLeases(Input::Tick));
        }
        self.now = now.monotonic;
        self.route(input);
        if self.weighs_at.is_some_and(|at| at <= self.now) {
            self.weigh_shards(worker, worker.cx.timing.scan_interval());
        }
        let due = self.shards.iter().filter(|(_, shard)| shard.catches_up_at().is_some_and(|at| at <= self.now));
        for hold in due.map(|(hold, _)| *hold).collect::<Vec<_>>() {
            self.shards[&hold].phase = Phase::CatchingUp(None);
            self.save_deferred(hold);
        }
        if self.consumer_wake_at.is_some_and(|at| at <= now.monotonic) {
            self.tell_consumer(stream::Input::Tick);
        }
        while let Some(queued) = self.queue.pop_front() {
            match queued {
                Queued::ForLeases(input) => {
                    let step = worker.step_leases(now, input);
                    self.leases_wake_at = step.wake_at;
                    for action in step.actions {
                        self.leases_acted(action, worker);
                    }
                }
                Queued::ForConsumer(input) if !worker.stopped => {
                    self.consumer.set_peers(worker.balancing.peers);
                    let step = self.consumer.step(now, input);
                    self.consumer_wake_at = step.wake_at;
                    for (hold, outcome) in self.consumer.take_outcomes() {
                        worker.count(hold, outcome);
                    }
                    for action in step.actions {
                        self.consumer_acted(action, worker);
                    }
                }
                Queued::ForConsumer(_) => {}
            }
        }
        let deferred = self.shards.values().filter_map(Shard::catches_up_at);
        let wake_at = deferred.chain(self.leases_wake_at).chain(self.consumer_wake_at).min();
        Step { actions: std::mem::take(&mut self.actions), wake_at: wake_at.filter(|_| !worker.stopped) }
    }

    fn weigh_shards(&mut self, worker: &mut Worker, interval: Millis) {
        self.weighs_at = Some(self.now + interval);
        for (hold, shard) in self.shards.iter_mut().filter(|(_, shard)| self.now >= shard.metered_since + interval) {
            let took = self.now - std::mem::replace(&mut shard.metered_since, self.now);
            worker.report_load(*hold, 1.0 + std::mem::take(&mut shard.handled_bytes) as f64 / took as f64);
        }
    }

    pub fn is_starved(&self, now: Millis) -> bool {
        self.consumer.is_starved(now)
    }

    fn tell_leases(&mut self, input: Input) {
        self.queue.push_back(Queued::ForLeases(input));
    }

    fn tell_consumer(&mut self, input: stream::Input) {
        self.queue.push_back(Queued::ForConsumer(input));
    }

    fn route(&mut self, input: Input) {
        match input {
            Input::Tick => {}
            Input::Replied { id, reply } if id >= FIRST_ID => self.tell_consumer(stream::Input::Replied { id, reply }),
            Input::Responded { id, response } => self.tell_consumer(stream::Input::Responded { id, response }),
            Input::Handled { hold, error } => self.handled(hold, error),
            Input::Returned { hold, error } => self.returned(hold, error),
            Input::Transact { hold, .. } => {
                // Stored later, it would take the transaction's checkpoint back.
                self.save_deferred(hold);
                if let Some(shard) = self.shards.get_mut(&hold) {
                    shard.transacts = true;
                }
                self.tell_leases(input);
            }
            Input::Stop { .. } if !self.has_started => self.tell_leases(Input::Stop { hurry: true }),
            // A step of the leases would begin to take them.
            Input::Drain { on } if !self.has_started => self.early.push(Input::Drain { on }),
            Input::SetMaxLeases { most } if !self.has_started => self.early.push(Input::SetMaxLeases { most }),
            input => {
                if let Input::Save { hold, progress: Progress::Checkpoint(position), .. } = &input
                    && let Some(shard) = self.shards.get_mut(hold)
                {
                    shard.asked.push(position.clone());
                }
                // Stored later, it would erase what is prepared.
                if let Input::Save { hold, progress: Progress::Prepare { .. }, .. } = &input {
                    self.save_deferred(*hold);
                }
                self.tell_leases(input);
            }
        }
    }

    fn leases_acted(&mut self, action: Action, worker: &mut Worker) {
        match action {
            Action::Saved { call, error } if call >= FIRST_ID => return self.answered(call, error),
            Action::Start(ref grant) => {
                self.shards.insert(grant.hold, Shard::new(self.now));
                let cursor = grant.cursor.clone().filter(|_| grant.is_shard).unwrap_or_default();
                worker.keys.handlers.resume_shard(&grant.key, &cursor);
                self.tell_consumer(stream::Input::Held { reader: grant.hold, key: grant.key.clone(), cursor });
            }
            Action::WindUp { hold, .. } => self.tell_consumer(stream::Input::WindUp { reader: hold }),
            Action::End { hold, .. } => match self.shards.get_mut(&hold) {
                Some(shard) if shard.phase != Phase::Idle => {
                    shard.has_ended = true;
                    self.tell_consumer(stream::Input::WindUp { reader: hold });
                }
                _ => self.release(hold, None),
            },
            _ => {}
        }
        self.actions.push(action);
    }

    fn consumer_acted(&mut self, action: stream::Action, worker: &mut Worker) {
        match action {
            stream::Action::Call { id, call } => self.actions.push(Action::Call { id, call }),
            stream::Action::Pull { id } => self.actions.push(Action::Pull { id }),
            stream::Action::Open { reader: hold, stream, shard: id } => {
                if let Some(shard) = self.shards.get_mut(&hold) {
                    shard.is_open = true;
                    self.actions.push(Action::Open { hold, stream, shard: id });
                }
            }
            stream::Action::Send { id, request } => self.actions.push(Action::Send { id, request }),
            stream::Action::Cancel { id } => self.actions.push(Action::Cancel { id }),
            stream::Action::Report { notice } => {
                if notice.kind == NoticeKind::StreamGone {
                    worker.cx.table.want_prefixes(self.consumer.prefixes());
                }
                if matches!(notice.kind, NoticeKind::ShardAdded | NoticeKind::ShardRemoved) && self.has_started {
                    worker.row_changed(&notice.key);
                    self.tell_leases(Input::Tick);
                }
                self.actions.push(Action::Notice { notice });
            }
            stream::Action::Lag { stream, shard, lag_ms } => self.actions.push(Action::Lag { stream, shard, lag_ms }),
            stream::Action::SlowestLag { lag_ms } => self.lag_ms = lag_ms,
            stream::Action::Ready { prefixes } => {
                worker.cx.table.want_prefixes(prefixes);
                self.has_started = true;
                self.tell_leases(Input::Tick);
                self.queue.extend(self.early.drain(..).map(Queued::ForLeases));
            }
            stream::Action::Deliver { reader, delivery } => self.deliver(reader, delivery),
            stream::Action::Finish { reader } => self.save(reader, Phase::Finishing, Progress::Finish),
            stream::Action::Release { reader, error } => self.release(reader, error),
            stream::Action::Failed { failure } => {
                match failure {
                    Failure::Kinesis(error) => self.actions.push(Action::StreamFailed { error }),
                    Failure::Store(error) => worker.fatal = Some(error),
                }
                self.has_failed = true;
                self.tell_leases(Input::Stop { hurry: true });
                let idle = self.shards.iter().filter(|(_, shard)| shard.phase == Phase::Idle);
                for hold in idle.map(|(hold, _)| *hold).collect::<Vec<_>>() {
                    self.release(hold, None);
                }
            }
        }
    }
}

impl Worker {
    fn count(&mut self, hold: Id, outcome: Outcome) {
        let counts = &mut self.meter.counts.failures;
        match outcome {
            Outcome::Succeeded => self.work_succeeded(hold),
            Outcome::ReadThrottled => counts.read += 1,
            Outcome::BatchFailed(error) => {
                counts.batch += 1;
                self.work_failed(hold, 0, &error);
            }
            Outcome::ReadFailed(error) => {
                counts.read += 1;
                self.threw(hold, "a failed read of the stream");
                self.work_failed(hold, 0, &error);
            }
        }
    }
}
