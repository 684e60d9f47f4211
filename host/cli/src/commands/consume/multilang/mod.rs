//! Running a MultiLang processor for a shard. It makes every checkpoint itself.

mod pipes;
mod protocol;

use std::{sync::Arc, time::Duration};

use leasekit::{
    BoxError, CancellationToken, CheckpointError, Position,
    kinesis::{Batch, LastBatch, ShardHold},
};
use leasekit_core::base::text::excerpt;
use pipes::Pipes;
use protocol::{Checkpoint, Message, Reply};
use tokio::time::timeout;

use crate::child::{Orders, Program, Supervisor};

/// How long a processor gets to exit once its input is closed, and one that has failed.
const EXIT_GRACE: Duration = Duration::from_secs(5);
const FAILED_GRACE: Duration = Duration::from_millis(200);

pub struct Processors {
    pub program: Program,
    pub supervisor: Supervisor,
    pub response_timeout: Duration,
}

impl Processors {
    pub async fn run(self: Arc<Processors>, shard: ShardHold) -> Result<(), BoxError> {
        let (mut command, hold) = (self.program.command(), shard.hold().clone());
        command.env("LEASEKIT_KEY", hold.key()).env("LEASEKIT_TOKEN", hold.token().to_string());
        let pipes = Pipes::attach(&mut command, shard.shard())?;
        let orders =
            Orders { terminate: CancellationToken::new(), kill: CancellationToken::new(), lends_terminal: false };
        let exited = CancellationToken::new();

        let supervise = async {
            let _on_exit = exited.drop_guard_ref();
            self.supervisor.run(command, &hold, &orders).await
        };
        let converse = async {
            let mut conversation = Conversation { pipes, response_timeout: self.response_timeout, last_record: None };
            let outcome = conversation.run(shard).await;
            let grace = if outcome.is_ok() { EXIT_GRACE } else { FAILED_GRACE };
            _ = timeout(grace, async { tokio::join!(conversation.pipes.close(), exited.cancelled()) }).await;
            let has_exited = exited.is_cancelled();
            orders.kill.cancel();
            (outcome, has_exited)
        };
        let (status, (outcome, has_exited)) = tokio::join!(supervise, converse);
        let status = status.map_err(|error| format!("cannot run {}: {error}", self.program))?;
        // Even a processor that was killed for lack of time must fail, or its shard's end would count as handled.
        outcome.map_err(|fault| match has_exited {
            _ if self.supervisor.is_out_of_time(&hold) => {
                format!("{} was killed as its hold ran out", self.program).into()
            }
            true => crate::failure::coded(status, format!("{} {fault}, and ended with {status}", self.program)),
            false => format!("{} {fault}, and was killed", self.program).into(),
        })
    }
}

struct Conversation {
    pipes: Pipes,
    response_timeout: Duration,
    last_record: Option<Position>,
}

/// An error completes a sentence about the processor.
impl Conversation {
    async fn run(&mut self, mut shard: ShardHold) -> Result<(), String> {
        let start = shard.position();
        let (sequence_number, sub_sequence_number) = (start.sequence(), start.sub_sequence());
        self.ask(Message::Initialize { shard_id: shard.shard(), sequence_number, sub_sequence_number }, None).await?;
        loop {
            let batch = tokio::select! {
                batch = shard.next() => batch,
                reply = self.pipes.receive() => return Err(reply.err().unwrap_or("spoke out of turn".into())),
            };
            let Some(batch) = batch else { return self.ask(Message::LeaseLost, None).await.map(drop) };
            self.last_record = batch.records().last().map(|record| record.position()).or(self.last_record.take());
            match batch.last() {
                None => self.ask(Message::records(&batch), Some(&batch)).await?,
                Some(LastBatch::ShardEnd) => {
                    let has_ended = self.ask(Message::ShardEnded, Some(&batch)).await?;
                    return has_ended.then_some(()).ok_or("did not checkpoint in shardEnded, as it must".into());
                }
                Some(_) => self.ask(Message::ShutdownRequested, Some(&batch)).await?,
            };
        }
    }

    /// Waits for the status. Returns whether the processor has checkpointed the shard's end.
    async fn ask(&mut self, message: Message<'_>, batch: Option<&Batch>) -> Result<bool, String> {
        let (action, limit) = (message.action(), self.response_timeout);
        self.pipes.send(&message)?;
        drop(message);
        let mut has_ended = false;
        let late = |_| format!("did not answer {action} within {}", humantime::format_duration(limit));
        loop {
            // As in KCL, each checkpoint starts the time again.
            let reply = timeout(limit, self.pipes.receive()).await.map_err(late)?;
            let checkpoint = match reply.map_err(|fault| format!("{fault} in {action}"))? {
                Reply::Status { response_for } if response_for == action => return Ok(has_ended),
                Reply::Status { response_for } => {
                    return Err(format!("answered {action} with a status for {}", excerpt(&response_for.to_string())));
                }
                Reply::Checkpoint(checkpoint) => checkpoint,
            };
            let stored = match batch {
                Some(batch) => self.store(&checkpoint, batch).await.map_err(|error| exception(error, batch)),
                None => Err("InvalidStateException"),
            };
            has_ended |= stored == Ok(true);
            self.pipes.send(&checkpoint.answer(stored.err()))?;
        }
    }

    /// Returns whether it is for the shard's end. `SHARD_END` itself is stored once the shard's children have rows.
    async fn store(&self, checkpoint: &Checkpoint, batch: &Batch) -> Result<bool, CheckpointError> {
        let is_at_end = batch.last() == Some(LastBatch::ShardEnd);
        match checkpoint.position()?.filter(|position| !(is_at_end && position.is_end())) {
            None => batch.checkpoint().await.map(|()| is_at_end),
            Some(position) => {
                batch.checkpoint_position(&position).await?;
                Ok(is_at_end && Some(position) == self.last_record)
            }
        }
    }
}

fn exception(error: CheckpointError, batch: &Batch) -> &'static str {
    let CheckpointError::Refused(cause) = error else { return "ShutdownException" };
    tracing::warn!("a checkpoint of the processor of {:?} is refused: {cause}", batch.shard());
    "IllegalArgumentException"
}
