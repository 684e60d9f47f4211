//! The `kinesis` interface.

use std::{cell::RefCell, fmt::Debug};

use leasekit_core::{
    base::Machine,
    stream::{Action, Consumer, Failure, Input, LastBatch, Record, Response, Settings, Start},
};

use crate::{
    Exports,
    mirror::Convert,
    wit::{kinesis as k, worker::Now},
};

variant!(k::Start { Oldest, Latest, Time(time) });
variant!(k::LastBatch { ShardEnd, WindUp });

impl k::Guest for Exports {
    type Consumer = RefCell<Consumer>;
}

impl k::GuestConsumer for RefCell<Consumer> {
    fn start(given: k::Settings, seed: u64) -> Result<k::Consumer, String> {
        let mut settings = Settings::default();
        settings.streams = given.streams;
        settings.multi_stream = given.multi_stream;
        settings.from = given.from.convert();
        settings.manual_checkpoints = given.manual_checkpoints;
        settings.max_records = given.max_records;
        settings.poll_interval_ms = given.poll_interval_ms;
        settings.max_buffered_bytes = given.max_buffered_bytes;
        settings.lease_duration_ms = given.lease_duration_ms;
        let consumer = Consumer::new(settings, seed).map_err(|error| error.to_string())?;
        Ok(k::Consumer::new(RefCell::new(consumer)))
    }

    fn step(&self, now: Now, given: k::Input) -> k::Step {
        let step = self.borrow_mut().step(now.convert(), input(given));
        k::Step { actions: step.actions.into_iter().map(action).collect(), wake_at: step.wake_at }
    }
}

fn input(input: k::Input) -> Input {
    match input {
        k::Input::Tick => Input::Tick,
        k::Input::Responded(k::Responded { id, status, body, date }) => {
            Input::Responded { id, response: Response::Http { status, body, date } }
        }
        k::Input::Unanswered(k::Unanswered { id, code, detail }) => {
            Input::Responded { id, response: Response::Unanswered { code, detail } }
        }
        k::Input::Replied((id, reply)) => Input::Replied { id, reply: reply.convert() },
        k::Input::Held(k::Held { reader, key, cursor }) => Input::Held { reader, key, cursor },
        k::Input::Handled(k::Handled { reader, error, checkpoints }) => Input::Handled { reader, error, checkpoints },
        k::Input::WindUp(reader) => Input::WindUp { reader },
        k::Input::Ended(reader) => Input::Ended { reader },
    }
}

fn action(action: Action) -> k::Action {
    match action {
        Action::Call { id, call } => {
            k::Action::Call(k::Call { id, operation: format!("{:?}", call.operation), body: call.body, arn: call.arn })
        }
        Action::Pull { .. } | Action::Open { .. } => unreachable!("this interface lacks the settings for it"),
        Action::Send { id, request } => k::Action::Send((id, request.convert())),
        Action::Cancel { id } => k::Action::Cancel(id),
        Action::Ready { prefixes } => k::Action::Ready(prefixes),
        Action::Deliver { reader, delivery } => k::Action::Deliver(k::Delivery {
            reader,
            stream: delivery.stream,
            shard: delivery.shard,
            records: delivery.records.iter().cloned().map(record).collect(),
            lag_ms: delivery.lag_ms,
            attempt: delivery.attempt,
            position: delivery.position,
            checkpoints: delivery.checkpoints,
            last: delivery.last.convert(),
        }),
        Action::Finish { reader } => k::Action::Finish(reader),
        Action::Release { reader, error } => k::Action::Release((reader, error)),
        Action::Lag { stream, shard, lag_ms } => k::Action::Lag(k::Lag { stream, shard, lag_ms }),
        Action::SlowestLag { lag_ms } => k::Action::SlowestLag(lag_ms),
        Action::Report { notice } => k::Action::Report(k::Notice {
            kind: kebab(notice.kind),
            key: notice.key,
            level: notice.level.convert(),
            message: notice.message,
        }),
        Action::Failed { failure: Failure::Kinesis(error) } => {
            k::Action::StreamFailed(k::KinesisError { kind: kebab(error.kind), message: error.message })
        }
        Action::Failed { failure: Failure::Store(error) } => k::Action::StoreFailed(error.convert()),
    }
}

fn record(record: Record) -> k::Record {
    let Record { sequence_number, sub_sequence_number, partition_key, explicit_hash_key, arrived_at_ms, data, .. } =
        record;
    k::Record { sequence_number, sub_sequence_number, partition_key, explicit_hash_key, arrived_at_ms, data }
}

/// A kind crosses as text, so that a new one breaks no host.
fn kebab(kind: impl Debug) -> String {
    let mut text = String::new();
    for letter in format!("{kind:?}").chars() {
        if letter.is_ascii_uppercase() && !text.is_empty() {
            text.push('-');
        }
        text.push(letter.to_ascii_lowercase());
    }
    text
}
