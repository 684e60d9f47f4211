//! Running a MultiLang processor for a shard.

mod conversation;
mod dialect;
mod pipes;
mod protocol;

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use conversation::{Conversation, Farewell};
use dialect::Dialect;
pub use dialect::Guess;
use leasekit::{BoxError, CancellationToken, Hold, kinesis::ShardHold};
use pipes::Pipes;
use tokio::time::sleep;

use crate::child::{Orders, Program, Supervisor};

/// How long a processor gets to exit once its input is closed, and one that has failed.
const EXIT_GRACE: Duration = Duration::from_secs(5);
const FAILED_GRACE: Duration = Duration::from_millis(200);

/// How long a processor gets to wind up when its shard moves, and when the command stops.
#[derive(Clone, Copy)]
pub struct WindUps {
    pub handoff: Duration,
    /// Where it is given, the processor may also use it to exit. Otherwise a stop is like a handoff.
    pub stop: Option<Duration>,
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
            self.supervisor.run(command, &hold, &orders, None).await.map(|ending| ending.status)
        };
        let converse = async {
            let mut conversation = Conversation::new(pipes, &shard, &self.guess, self.response_timeout);
            let mut end_of_wind_up = pin!(self.end_of_wind_up(&hold));
            let (outcome, farewell) = tokio::select! {
                outcome = conversation.run(shard) => (outcome, conversation.unknown_farewell),
                fault = &mut end_of_wind_up => (Err(fault), None),
            };
            let grace = async {
                match self.stop_limit() {
                    _ if outcome.is_err() => sleep(FAILED_GRACE).await,
                    Some(_) => _ = end_of_wind_up.await,
                    None => sleep(EXIT_GRACE).await,
                }
            };
            tokio::select! {
                _ = async { tokio::join!(conversation.pipes.close(), exited.cancelled()) } => {}
                () = grace => {}
            }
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

    fn stop_limit(&self) -> Option<Duration> {
        self.wind_ups?.stop.filter(|_| self.stopping.is_cancelled())
    }

    /// The worker's wind-up timeout is the longer of the two limits.
    async fn end_of_wind_up(&self, hold: &Hold) -> String {
        let Some(WindUps { handoff, .. }) = self.wind_ups else { return pending().await };
        hold.signal().cancelled().await;
        let limit = self.stop_limit().unwrap_or(handoff);
        sleep(limit).await;
        format!("did not wind up within {}", humantime::format_duration(limit))
    }
}
