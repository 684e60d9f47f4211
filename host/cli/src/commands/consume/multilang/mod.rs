//! Running a MultiLang processor for a shard.

mod conversation;
mod dialect;
mod pipes;
mod protocol;

use std::{future::pending, sync::Arc, time::Duration};

use conversation::{Conversation, Farewell};
use dialect::Dialect;
pub use dialect::Guess;
use leasekit::{BoxError, CancellationToken, Hold, kinesis::ShardHold};
use pipes::Pipes;
use tokio::time::{sleep, timeout};

use crate::child::{Orders, Program, Supervisor};

/// How long a processor gets to exit once its input is closed, and one that has failed.
const EXIT_GRACE: Duration = Duration::from_secs(5);
const FAILED_GRACE: Duration = Duration::from_millis(200);

/// How long a processor gets to wind up when its shard moves, and when the command stops.
#[derive(Clone, Copy)]
pub struct WindUps {
    pub handoff: Duration,
    pub stop: Duration,
}

pub struct Processors {
    pub program: Program,
    pub supervisor: Supervisor,
    pub response_timeout: Duration,
    pub wind_ups: Option<WindUps>,
    pub stopping: CancellationToken,
    pub guess: Guess,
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
            let mut conversation = Conversation::new(pipes, &shard, &self.guess, self.response_timeout);
            let (outcome, farewell) = tokio::select! {
                outcome = conversation.run(shard) => (outcome, conversation.unknown_farewell),
                fault = self.end_of_wind_up(&hold) => (Err(fault), None),
            };
            let grace = if outcome.is_ok() { EXIT_GRACE } else { FAILED_GRACE };
            _ = timeout(grace, async { tokio::join!(conversation.pipes.close(), exited.cancelled()) }).await;
            let has_exited = exited.is_cancelled();
            orders.kill.cancel();
            (outcome, farewell, has_exited)
        };
        let (status, (outcome, farewell, has_exited)) = tokio::join!(supervise, converse);
        let status = status.map_err(|error| format!("cannot run {}: {error}", self.program))?;
        let Err(fault) = outcome else { return Ok(()) };
        // Even a processor that was killed for lack of time must fail, or its shard's end would count as handled.
        if self.supervisor.is_out_of_time(&hold) {
            return Err(format!("{} was killed as its hold ran out", self.program).into());
        }
        let end = if has_exited { format!("ended with {status}") } else { "was killed".into() };
        let fault = format!("{} {fault}, and {end}", self.program);
        let fail = |fault: String| Err(if has_exited { crate::failure::coded(status, fault) } else { fault.into() });
        match farewell {
            // It has done all that it had to.
            Some(Farewell { is_shard_end: false, .. }) if status.success() => Ok(()),
            Some(Farewell { dialect, is_shard_end }) if self.guess.doubt(dialect) => {
                let other = if dialect == Dialect::Current { "KCL 1" } else { "KCL 2 or 3" };
                let fault = format!("{fault}; it may be written for {other}, and gets those messages from now on");
                if is_shard_end {
                    return fail(fault);
                }
                tracing::warn!("{fault}");
                Ok(())
            }
            _ => fail(fault),
        }
    }

    /// Enforces the shorter of the two limits. The longer is the worker's wind-up timeout.
    async fn end_of_wind_up(&self, hold: &Hold) -> String {
        let Some(WindUps { handoff, stop }) = self.wind_ups else { return pending().await };
        hold.signal().cancelled().await;
        let limit = if self.stopping.is_cancelled() { stop } else { handoff };
        if limit == handoff.max(stop) {
            return pending().await;
        }
        sleep(limit).await;
        format!("did not wind up within {}", humantime::format_duration(limit))
    }
}
