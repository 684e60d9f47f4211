//! Running CMD for one hold of `leasekit run`, or for one run of `leasekit work`.

use std::{
    os::unix::process::ExitStatusExt,
    process::Stdio,
    sync::Arc,
    time::{Duration, SystemTime},
};

use leasekit::{BoxError, CancellationToken, Hold, RetryAfter, scheduler::Run};
use rustix::process::Signal;

use crate::{
    child::{CUT_SHORT, Ending, Linger, Orders, Program, Reports, Supervisor},
    failure::{Failure, coded},
};

/// How long a command gets to exit by itself after it has written `finish`.
const FINISH_GRACE: Duration = Duration::from_secs(1);

pub struct Job {
    program: Program,
    supervisor: Supervisor,
    wind_up_timeout: Duration,
}

impl Job {
    pub async fn start(
        program: Program,
        lease_duration: Duration,
        wind_up_timeout: Duration,
    ) -> Result<Arc<Job>, Failure> {
        let supervisor = Supervisor::start(lease_duration.min(wind_up_timeout)).await?;
        Ok(Arc::new(Job { program, supervisor, wind_up_timeout }))
    }

    pub async fn work(self: Arc<Job>, hold: Hold, run: Option<Run>) -> Result<(), BoxError> {
        let mut command = self.program.command();
        command
            .stdin(Stdio::null())
            .env("LEASEKIT_KEY", hold.key())
            .env("LEASEKIT_TOKEN", hold.token().to_string())
            .env("LEASEKIT_CURSOR", hold.cursor().unwrap_or_default());
        if let Some(run) = &run {
            let time = humantime::format_rfc3339_seconds(run.scheduled_for()).to_string();
            command.env("LEASEKIT_ATTEMPT", run.attempt().to_string()).env("LEASEKIT_SCHEDULED_FOR", time);
        }
        // A run that returns without an error has completed, unless it was told to return.
        let killed = || match run.is_some() && !hold.signal().is_cancelled() {
            true => Err("its command was killed, because no renewal was confirmed in time".into()),
            false => Ok(()),
        };
        let mut reports = Reports::attach(&mut command, hold.clone(), run.clone())?;
        let orders =
            Orders { terminate: hold.signal().child_token(), kill: CancellationToken::new(), lends_terminal: false };
        let (finishing, exited) = (reports.finishing().clone(), CancellationToken::new());
        let linger = Linger::new(self.wind_up_timeout);

        // Storing "finish" ends the hold, so it has to wait until the command is gone.
        let see_out = async {
            finishing.cancelled().await;
            if tokio::time::timeout(FINISH_GRACE, linger.begun.cancelled()).await.is_ok() {
                return;
            }
            orders.terminate.cancel();
            tokio::time::sleep(self.wind_up_timeout).await;
            orders.kill.cancel();
        };
        let supervise = async {
            let _on_exit = exited.drop_guard_ref();
            self.supervisor.run(command, &hold, &orders, Some(&linger)).await
        };
        let (ending, (), _) = tokio::join!(supervise, reports.serve(&exited), exited.run_until_cancelled(see_out));
        let Ending { status, is_cut_short, .. } =
            ending.map_err(|error| format!("cannot run {}: {error}", self.program))?;

        reports.drain(status.success()).await;
        if is_cut_short {
            let is_our_doing = hold.signal().is_cancelled() || self.supervisor.is_out_of_time(&hold);
            if !is_our_doing {
                return Err(format!("{} {CUT_SHORT}", self.program).into());
            }
            tracing::warn!(
                "the hold on {:?} ended before what its command had left running, so it runs again",
                hold.key()
            );
            return killed();
        }
        if finishing.is_cancelled() {
            return Ok(hold.finish().await?);
        }
        // A shell reports the signal that ended its last command as 128 plus its number.
        let signal = status.signal().or(status.code().map(|code| code - 128));
        let has_obeyed = hold.signal().is_cancelled() && (signal == Some(Signal::TERM.as_raw()) || !hold.is_held());
        // An outage of the store is not the command's fault, and must not use up its attempts.
        if !hold.signal().is_cancelled()
            && signal == Some(Signal::KILL.as_raw())
            && self.supervisor.is_out_of_time(&hold)
        {
            tracing::warn!("killed the command of {:?}, because no renewal was confirmed in time", hold.key());
            return killed();
        }
        if status.success() || has_obeyed {
            Ok(())
        } else {
            let error = coded(status, format!("{} ended with {status}", self.program));
            Err(match reports.again_at.filter(|_| run.is_none()) {
                Some(time) => RetryAfter::new(time.duration_since(SystemTime::now()).unwrap_or_default(), error).into(),
                None => error,
            })
        }
    }
}
