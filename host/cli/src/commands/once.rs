//! `leasekit once`: a command that runs once for each period.

use std::{ffi::OsString, process::ExitCode, time::Duration};

use clap::{ArgGroup, Args};
use leasekit::{
    BoxError, InvalidSetting,
    recipes::{OnceOutcome, Period, Run, WaitError},
};
use leasekit_core::lock::parse_span;

use super::turn::{HOLD_LOST, Job, STOPPED, WAIT_RAN_OUT};
use crate::{failure::Failure, flags::duration, store::StoreAddress};

const DETAILS: &str = r#"A period is done once CMD has exited with 0. After a failure, a signal or a crash, the next call runs CMD again.

CMD's environment:
  LEASEKIT_PERIOD  The name from --period, or when the period began, such as 2026-07-01T00:00:00+01:00
  LEASEKIT_KEY     The key of the name's row
  LEASEKIT_TOKEN   The fencing token, larger than that of every earlier run under NAME

Exit status:
  0         The period is done, by this call or by another
  CMD's     It failed; 128 plus the signal if one killed it
  75        Another call is running this period, or the wait for another period's run ran out
  76        CMD was stopped because the turn was in doubt, or its success could not be stored
  143       A signal asked for a stop
  1         The store is unusable
  2         A flag or a setting is wrong
  126, 127  CMD is not executable, or not found

Examples:
  leasekit once nightly-report --every 1day --store postgres://db/app -- ./report
  leasekit once digest --cron '0 9 * * MON-FRI' --time-zone Europe/Berlin --store postgres://db/app -- ./digest
  leasekit once invoices --period 2026-03 --store dynamodb://locks -- ./invoice"#;

/// Run a command once for each period, however many machines call this
#[derive(Args)]
#[command(after_help = DETAILS, group(ArgGroup::new("when").required(true)))]
pub struct Once {
    /// The work's name. It is also that of its lock
    name: String,
    /// The length of a period, such as 15m, 1h, 1day or 1week. Days begin at midnight, and weeks on Monday
    #[arg(long, value_name = "LENGTH", group = "when", value_parser = length, allow_hyphen_values = true)]
    every: Option<Duration>,
    /// Five fields in quotes, or a name such as @monthly. A period lasts from one match until the next
    #[arg(long, value_name = "PATTERN", group = "when", conflicts_with = "offset")]
    cron: Option<String>,
    /// How much later each period begins, such as 6h or -30m
    #[arg(long, value_name = "LENGTH", conflicts_with = "period", value_parser = parse_span, allow_hyphen_values = true)]
    offset: Option<i64>,
    /// The zone whose clocks --cron and periods of over an hour follow, such as Europe/London [default: that of NAME's first caller]
    #[arg(long, value_name = "ZONE", conflicts_with = "period")]
    time_zone: Option<String>,
    /// Name the period yourself, such as a month or a release
    #[arg(long, value_name = "TEXT", group = "when")]
    period: Option<String>,
    /// Where runs are recorded: sqlite:PATH, dynamodb://TABLE or a postgres:// URL. It is created if it is missing
    #[arg(long, value_name = "STORE", default_value = crate::store::FROM_VARIABLE)]
    store: StoreAddress,
    /// Fail if the store is missing, so that a mistyped name cannot run the work again
    #[arg(long)]
    no_create: bool,
    /// How long to wait for a run that is under way, and to take over if that fails [default: wait only for another period's]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    wait: Option<Duration>,
    /// A name for people to read; it need not be unique [default: the host name]
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// How long a turn outlives its last renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration, allow_hyphen_values = true)]
    lease_duration: Duration,
    /// How far any machine's clock can be from the true time. One read then proves that a run has died
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    max_clock_skew: Option<Duration>,
    /// The program and its arguments. No shell is involved
    #[arg(value_name = "CMD", last = true, required = true)]
    command: Vec<OsString>,
}

fn length(text: &str) -> Result<Duration, InvalidSetting> {
    parse_span(text).map(|ms| Duration::from_millis(ms.try_into().unwrap_or(0)))
}

impl Once {
    fn period(&self) -> Period {
        if let Some(pattern) = &self.cron {
            return Period::cron(pattern);
        }
        let Some(length) = self.every else { return Period::named(self.period.clone().unwrap_or_default()) };
        let offset_ms = self.offset.unwrap_or(0).checked_rem_euclid(length.as_millis() as i64).unwrap_or(0);
        Period::every_with_offset(length, Duration::from_millis(offset_ms as u64))
    }

    pub async fn execute(self) -> Result<ExitCode, Failure> {
        let period = self.period();
        let job = Job::new(self.command, self.lease_duration).await?;
        let once = leasekit::once(self.store.store(!self.no_create).await?, &self.name, period);
        let once = self.worker.into_iter().fold(once, |once, name| once.worker(name));
        let once = self.max_clock_skew.into_iter().fold(once, |once, skew| once.max_clock_skew(skew));
        let once = self.time_zone.into_iter().fold(once, |once, zone| once.time_zone(zone));
        let once = self.wait.into_iter().fold(once, |once, limit| once.wait(limit));
        let once = once.lease_duration(self.lease_duration);

        let (has_begun, mut ending) = (leasekit::CancellationToken::new(), None);
        let work = async |run: Run| -> Result<(), BoxError> {
            has_begun.cancel();
            ending = match job.run(&run, Some(run.period())).await {
                // A command that winds up on a signal exits with 0 too.
                Ok(ExitCode::SUCCESS) if job.stop.leave.is_cancelled() => Some(Err(stopped())),
                Ok(ExitCode::SUCCESS) => {
                    run.ended_untouched();
                    return Ok(());
                }
                other => Some(other),
            };
            Err("the command did not succeed".into())
        };
        let outcome = tokio::select! {
            outcome = once.run(work) => outcome,
            Some(()) = has_begun.run_until_cancelled(job.stop.leave.cancelled()) => return Err(stopped()),
        };
        match outcome {
            Ok(OnceOutcome::Running { .. }) => {
                Err(Failure::Other(WAIT_RAN_OUT, format!("{:?} is running elsewhere", self.name)))
            }
            Ok(OnceOutcome::Done { period, .. }) => {
                tracing::info!("{:?} is done already for {period:?}", self.name);
                Ok(ExitCode::SUCCESS)
            }
            Ok(_) => Ok(ExitCode::SUCCESS),
            Err(error) => ending.unwrap_or_else(|| match error.downcast::<WaitError>() {
                Ok(error) => Err((*error).into()),
                Err(lost) => Err(Failure::Other(HOLD_LOST, format!("the run may not count as done, as {lost}"))),
            }),
        }
    }
}

fn stopped() -> Failure {
    Failure::Other(STOPPED, "a signal asked for a stop, so the period is not done by this call".into())
}
