//! `leasekit work`: a command for each run of a scheduler's keys.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::Args;
use leasekit::scheduler::{Run, Worker};

use super::{job::Job, schedule::Named};
use crate::{
    child::{Program, sql_variables},
    failure::Failure,
    flags::{Retry, duration},
    signals::Stop,
};

const DETAILS: &str = r#"CMD's environment:
  LEASEKIT_KEY            The key
  LEASEKIT_TOKEN          The fencing token, larger than that of every earlier run of the key
  LEASEKIT_CURSOR         The last checkpoint, or empty
  LEASEKIT_ATTEMPT        1, and one more for each run that has failed since one completed
  LEASEKIT_SCHEDULED_FOR  The time that the run is for, in UTC
  LEASEKIT_SCOPE, LEASEKIT_FENCE, LEASEKIT_ADVANCE
                          On PostgreSQL, the scope and the SQL functions for CMD's own transactions

Lines that CMD may write to descriptor 3:
  checkpoint TEXT  Resume from TEXT next time. Descriptor 4 answers "ok" or "error MESSAGE"; reading it is optional
  again TIME       Run again at a time such as 2027-02-01T09:00:00Z, or after one such as 15m. It replaces a back-off
  remove           Delete the key if this run completes

Exit status 0 completes the run, and any other tries it again later. SIGTERM asks CMD to wind up, and the key then runs
again whatever its status. After the first SIGTERM, SIGINT or SIGHUP to leasekit no run starts, and a second hurries.

Exit status:
  0         A signal asked for a stop, or with --for nothing is due or the time is up
  1         The store or the component is unusable
  2         The name, a flag or a setting is wrong
  3         CMD failed with --stop-on-error
  126, 127  CMD is not executable, or not found

Examples:
  leasekit work sync --store sqlite:leases.db -- sh -c 'echo "syncing $LEASEKIT_KEY"'
  leasekit work sync --store dynamodb://billing --concurrency 20 --for 5m -- ./sync-account"#;

/// Run a command for each key of a scheduler that is woken or due
///
/// Start it as often as you like, on one store. A key never runs twice at once.
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Work {
    #[command(flatten)]
    named: Named,
    /// The most runs at a time
    #[arg(long, value_name = "N", default_value_t = 10, allow_negative_numbers = true)]
    concurrency: u32,
    /// Give a key up after so many runs in a row have failed or crashed [default: no limit]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_attempts: Option<u32>,
    #[command(flatten)]
    retry: Retry,
    /// Wind a run up after so long, and count it as failed [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    timeout: Option<Duration>,
    /// Exit when nothing is due, and within this time [default: run until a signal comes]
    #[arg(long = "for", value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    limit: Option<Duration>,
    /// A name for people to read; it need not be unique [default: the host name]
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// How long a run's lease outlives its last renewal: 100ms to a day
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration, allow_hyphen_values = true)]
    lease_duration: Duration,
    /// How long CMD gets between SIGTERM and SIGKILL [default: the lease duration]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    wind_up_timeout: Option<Duration>,
    /// How long a stopping worker lets its runs go on [default: 0.7 lease durations]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    leave_timeout: Option<Duration>,
    /// Stop with status 3 when CMD first fails
    #[arg(long)]
    stop_on_error: bool,
    /// Store the start of a failure's words on its key's row, and not only the exit status. They can quote secrets
    #[arg(long)]
    store_error_text: bool,
    /// Serve /livez, /healthz, /readyz and /metrics on HOST:PORT, or on :PORT for every interface
    #[arg(long, value_name = "ADDRESS", value_parser = crate::http::address)]
    listen: Option<String>,
    /// Run the core from this WASM component, not natively
    #[arg(long, value_name = "FILE")]
    component: Option<PathBuf>,
    /// The program and its arguments. No shell is involved
    #[arg(value_name = "CMD", last = true, required = true)]
    command: Vec<OsString>,
}

impl Work {
    pub async fn execute(self) -> Result<(), Failure> {
        let (mut program, stop) = (Program::find(self.command)?, Stop::listen()?);
        let wind_up_timeout = self.wind_up_timeout.unwrap_or(self.lease_duration);
        let store = self.named.store().await?;
        program.variables =
            store.scheduler_rows(&self.named.name).map(|rows| sql_variables(&*rows)).unwrap_or_default();
        let worker = (leasekit::scheduler(store, &self.named.name).worker())
            .retry(self.retry.retry_min, self.retry.retry_max)
            .concurrency(self.concurrency)
            .lease_duration(self.lease_duration)
            .wind_up_timeout(wind_up_timeout)
            .stop_on_error(self.stop_on_error)
            .store_error_text(self.store_error_text)
            .cancel_on(stop.leave)
            .hurry_on(stop.hurry);
        let worker = self.worker.into_iter().fold(worker, Worker::name);
        let worker = self.max_attempts.into_iter().fold(worker, Worker::max_attempts);
        let worker = self.timeout.into_iter().fold(worker, Worker::timeout);
        let mut worker = self.leave_timeout.into_iter().fold(worker, Worker::leave_timeout);
        if let Some(address) = self.listen {
            worker = worker.monitor(crate::listen::serve(&address).await?);
        }
        #[cfg(feature = "component")]
        if let Some(path) = self.component {
            worker = worker.component(leasekit::Component::from_file(path)?);
        }
        #[cfg(not(feature = "component"))]
        if self.component.is_some() {
            return Err(Failure::missing_feature("WASM runtime for --component", "component"));
        }

        let job = Job::start(program, self.lease_duration, wind_up_timeout).await?;
        let handler = |run: Run| job.clone().work((*run).clone(), Some(run));
        match self.limit {
            Some(limit) => _ = worker.run_due(limit, handler).await?,
            None => worker.run(handler).await?,
        }
        Ok(())
    }
}
