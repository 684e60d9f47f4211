//! Talking to one processor, from `initialize` to its last message. It makes every checkpoint itself.

use std::time::Duration;

use leasekit::{
    CheckpointError, Hold, Position,
    kinesis::{LastBatch, ShardHold},
};
use leasekit_core::{base::text::excerpt, stream::check_delivered};
use tokio::time::timeout;

use super::{
    dialect::{Dialect, Guess},
    pipes::Pipes,
    protocol::{Checkpoint, Message, Reply},
};

/// How long to listen for a checkpoint that follows a status. The processor would take the next message for its answer.
const LATE_CHECKPOINT_WAIT: Duration = Duration::from_millis(100);
/// How long a processor may be silent after a `shutdown` that it may not know.
const GUESS_TIMEOUT: Duration = Duration::from_secs(600);

/// A last message that the processor has not shown that it knows.
#[derive(Clone, Copy)]
pub struct Farewell {
    pub dialect: Dialect,
    pub is_shard_end: bool,
}

pub struct Conversation<'a> {
    pub pipes: Pipes,
    pub unknown_farewell: Option<Farewell>,
    guess: &'a Guess,
    response_timeout: Duration,
    hold: Hold,
    stored: Position,
    /// The last record that was sent, or else where the hold began.
    delivered: Position,
    /// The same before the last message, and where in the processor's input that message ends.
    delivered_before: (Position, u64),
    may_checkpoint: bool,
    is_at_end: bool,
    has_checkpointed_end: bool,
    /// Whether it has sent a checkpoint after a status. `None` until it has had a batch.
    checkpoints_late: Option<bool>,
}

/// An error completes a sentence about the processor.
impl<'a> Conversation<'a> {
    pub fn new(pipes: Pipes, shard: &ShardHold, guess: &'a Guess, response_timeout: Duration) -> Conversation<'a> {
        let start = shard.position();
        Conversation {
            pipes,
            unknown_farewell: None,
            guess,
            response_timeout,
            hold: shard.hold().clone(),
            stored: start.clone(),
            delivered: start.clone(),
            delivered_before: (start, 0),
            may_checkpoint: false,
            is_at_end: false,
            has_checkpointed_end: false,
            checkpoints_late: None,
        }
    }

    pub async fn run(&mut self, mut shard: ShardHold) -> Result<(), String> {
        let start = shard.position();
        let (sequence_number, sub_sequence_number) = (start.sequence(), start.sub_sequence());
        self.ask(Message::Initialize { shard_id: shard.shard(), sequence_number, sub_sequence_number }).await?;
        self.may_checkpoint = true;
        loop {
            let batch = tokio::select! {
                biased;
                reply = self.pipes.receive() => {
                    self.take_late(reply?).await?;
                    continue;
                }
                batch = shard.next() => batch,
            };
            let Some(batch) = batch else { return self.say_farewell(false).await };
            self.delivered_before.0 = self.delivered.clone();
            if let Some(record) = batch.records().last() {
                self.delivered = record.position();
            }
            match batch.last() {
                None => self.ask(Message::records(&batch)).await?,
                Some(LastBatch::ShardEnd) => return self.say_farewell(true).await,
                Some(_) if self.guess.dialect() == Dialect::EarlyKcl1 => {}
                Some(_) => self.ask(Message::ShutdownRequested).await?,
            }
            if self.checkpoints_late != Some(false) || batch.last().is_some() {
                self.await_late().await?;
            }
            if !batch.records().is_empty() {
                self.checkpoints_late.get_or_insert(false);
            }
        }
    }

    async fn say_farewell(&mut self, is_shard_end: bool) -> Result<(), String> {
        let dialect = self.guess.dialect();
        let message = match (dialect, is_shard_end) {
            (Dialect::Current, true) => Message::ShardEnded,
            (Dialect::Current, false) => Message::LeaseLost,
            (_, true) => Message::Shutdown { reason: "TERMINATE" },
            (_, false) => Message::Shutdown { reason: "ZOMBIE" },
        };
        let action = message.action();
        if dialect != Dialect::Current && !self.guess.is_proven() {
            self.response_timeout = self.response_timeout.min(GUESS_TIMEOUT);
        }
        (self.may_checkpoint, self.is_at_end) = (is_shard_end, is_shard_end);
        self.delivered_before.0 = self.delivered.clone();
        self.unknown_farewell = Some(Farewell { dialect, is_shard_end });
        self.ask(message).await?;
        if is_shard_end && !self.has_checkpointed_end {
            // It may have exited by now.
            _ = self.await_late().await;
        }
        // A status proves little, since some processors answer any message with one.
        if !is_shard_end || dialect == Dialect::Current {
            self.unknown_farewell = None;
        }
        if is_shard_end && !self.has_checkpointed_end {
            return Err(format!("did not checkpoint in {action}, as it must"));
        }
        Ok(())
    }

    /// Waits for the status.
    async fn ask(&mut self, message: Message<'_>) -> Result<(), String> {
        let (action, limit) = (message.action(), self.response_timeout);
        self.delivered_before.1 = self.pipes.send(&message)?;
        drop(message);
        let late = |_| format!("did not answer {action} within {}", humantime::format_duration(limit));
        loop {
            // As in KCL, each checkpoint starts the time again.
            let reply = timeout(limit, self.pipes.receive()).await.map_err(late)?;
            match reply.map_err(|fault| format!("{fault} in {action}"))? {
                Reply::Status { response_for } if response_for == action => return Ok(()),
                Reply::Status { response_for } => {
                    return Err(format!("answered {action} with a status for {}", excerpt(&response_for.to_string())));
                }
                Reply::Checkpoint(checkpoint) => self.answer(&checkpoint).await?,
            }
        }
    }

    async fn await_late(&mut self) -> Result<(), String> {
        match timeout(LATE_CHECKPOINT_WAIT, self.pipes.receive()).await {
            Ok(reply) => self.take_late(reply?).await,
            Err(_) => Ok(()),
        }
    }

    /// Takes in what comes while no status is awaited.
    async fn take_late(&mut self, reply: Reply) -> Result<(), String> {
        let Reply::Checkpoint(checkpoint) = reply else { return Err("spoke out of turn".into()) };
        self.checkpoints_late = Some(true);
        self.answer(&checkpoint).await
    }

    async fn answer(&mut self, checkpoint: &Checkpoint) -> Result<(), String> {
        let has_read_message = self.pipes.has_read(self.delivered_before.1);
        if !has_read_message {
            self.checkpoints_late = Some(true);
        }
        let farewell = self.unknown_farewell.take_if(|_| has_read_message && self.is_at_end);
        if checkpoint.is_early_kcl1() {
            self.guess.prove(Dialect::EarlyKcl1);
        } else if let Some(Farewell { dialect, .. }) = farewell {
            self.guess.prove(dialect);
        }
        let error = match self.may_checkpoint {
            true => self.store(checkpoint, has_read_message).await.err().map(|error| self.exception(error)),
            false => Some("InvalidStateException"),
        };
        self.pipes.send(&checkpoint.answer(error)).map(drop)
    }

    /// `SHARD_END` itself is stored once the shard's children have rows.
    async fn store(&mut self, checkpoint: &Checkpoint, has_read_message: bool) -> Result<(), CheckpointError> {
        let position = match checkpoint.position()?.filter(|position| !(self.is_at_end && position.is_end())) {
            Some(position) => position,
            None if has_read_message => self.delivered.clone(),
            // "Everything" cannot mean records that are still on their way.
            None => self.delivered_before.0.clone(),
        };
        if position != self.stored {
            check_delivered(&position.to_string(), Some(&self.delivered.to_string()))
                .map_err(CheckpointError::Refused)?;
            self.hold.checkpoint(position.to_string()).await?;
            self.stored = position;
        }
        self.has_checkpointed_end |= self.is_at_end && has_read_message && self.stored == self.delivered;
        Ok(())
    }

    fn exception(&self, error: CheckpointError) -> &'static str {
        let CheckpointError::Refused(cause) = error else { return "ShutdownException" };
        tracing::warn!("a checkpoint of the processor of {:?} is refused: {cause}", self.hold.key());
        "IllegalArgumentException"
    }
}
