//! `leasekit run`: a command for each held key.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args};
use leasekit::{Buckets, Monitor};

use super::job::Job;
use crate::{
    child::{Program, sql_variables},
    failure::Failure,
    flags::{Common, Retry, buckets, duration},
    keys, keys_watch,
    signals::Stop,
};

const DETAILS: &str = r#"CMD's environment:
  LEASEKIT_KEY     The key
  LEASEKIT_TOKEN   The fencing token, larger than that of every earlier hold on the key
  LEASEKIT_CURSOR  The last checkpoint, or empty
  LEASEKIT_SCOPE, LEASEKIT_FENCE, LEASEKIT_ADVANCE
                   On PostgreSQL, the scope and the SQL functions for CMD's own transactions

Lines that CMD may write to descriptor 3:
  checkpoint TEXT  Resume from TEXT next time. Descriptor 4 answers "ok" or "error MESSAGE"; reading it is optional
  alive            CMD is at work, although it has no checkpoint. It is for --progress-timeout
  weight N         The key is this much work from now on, compared with the others. It needs --heartbeats
  again TIME       If CMD then fails, try again at a time such as 2027-02-01T09:00:00Z, or after one such as 15m
  finish           The key is done for good. It is stored once CMD has exited

SIGTERM asks CMD to wind up, and all that it started is killed before the hold ends. A CMD that exits without "finish"
is run again. What it leaves running first gets the wind-up timeout to end. The first SIGTERM, SIGINT or SIGHUP to
leasekit hands its keys over, and a second hurries.

Exit status:
  0         Every key is finished, or a signal asked for a stop
  1         The store or the component is unusable
  2         A flag, a setting or the keys file is wrong
  3         Every key that is left has used up --max-attempts, or CMD failed with --stop-on-error
  126, 127  CMD is not executable, or not found

Examples:
  leasekit run --store sqlite:leases.db --keys a,b,c -- sh -c 'echo "working on $LEASEKIT_KEY"; echo finish >&3'
  leasekit run --store dynamodb://billing --keys-file tenants.txt --max-leases 8 -- ./sync-tenant"#;

/// Run a command once for each key that this worker holds
///
/// Start it as often as you like, on one store: the workers split the keys evenly, and take over from one that dies.
#[derive(Args)]
#[command(after_help = DETAILS, group(ArgGroup::new("list")))]
pub struct Run {
    /// The keys to share, separated by commas [default: the rows that exist]
    #[arg(long, value_name = "KEYS", group = "list")]
    keys: Option<Vec<String>>,
    /// A file with one key on each line. It is read again when it changes
    #[arg(long, value_name = "FILE", group = "list")]
    keys_file: Option<PathBuf>,
    /// Share the keys bucket-0 to bucket-(N-1), which stand for a set that is too large to list. The store keeps N, and refuses another
    #[arg(long, value_name = "N", group = "list", value_parser = buckets, allow_hyphen_values = true)]
    buckets: Option<Buckets>,
    /// How much work one of the keys is, compared with the others' 1. Repeat it for more. It needs --heartbeats
    #[arg(long, value_name = "KEY=N", requires = "list", value_parser = keys::weight)]
    weight: Vec<(String, u32)>,
    /// A name for people to read; it need not be unique [default: the host name]
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// The most keys that this worker holds [default: no limit]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_leases: Option<u32>,
    /// Give a key up after CMD has failed on it this often in a row [default: no limit]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_attempts: Option<u32>,
    /// Stop a CMD that has written neither a checkpoint nor "alive" for so long, and count it as failed [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    progress_timeout: Option<Duration>,
    #[command(flatten)]
    retry: Retry,
    #[command(flatten)]
    common: Common,
    /// How long CMD gets between SIGTERM and SIGKILL [default: the lease duration]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    wind_up_timeout: Option<Duration>,
    /// How long a stopping worker works on while peers come for its keys [default: 0.7 lease durations]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    leave_timeout: Option<Duration>,
    #[command(flatten)]
    kcl: crate::kcl::KclFlags,
    /// Run the core from this WASM component, not natively
    #[arg(long, value_name = "FILE")]
    component: Option<PathBuf>,
    /// The program and its arguments. No shell is involved
    #[arg(value_name = "CMD", last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub async fn execute(self) -> Result<(), Failure> {
        let version = self.keys_file.as_deref().and_then(keys_watch::version);
        let keys = match (&self.keys, &self.keys_file) {
            (Some(values), _) => Some(keys::from_flag(values)?),
            (None, Some(path)) => Some(keys::from_file(path)?),
            (None, None) => self.buckets.map(Buckets::keys),
        };
        let mut program = Program::find(self.command)?;
        let stop = Stop::listen()?;
        let store = self.common.store.store(!self.common.no_create).await?;
        program.variables = sql_variables(&*store);
        let heartbeats = self.common.has_heartbeats(&store);
        let Common { lease_duration, capacity, address, listen, stop_on_error, .. } = self.common;
        let wind_up_timeout = self.wind_up_timeout.unwrap_or(lease_duration);

        let mut share = leasekit::share(store)
            .lease_duration(lease_duration)
            .heartbeats(heartbeats)
            .retry(self.retry.retry_min, self.retry.retry_max)
            .stop_on_error(stop_on_error)
            .store_error_text(self.common.store_error_text)
            .wind_up_timeout(wind_up_timeout)
            .kcl(self.kcl.into())
            .cancel_on(stop.leave)
            .hurry_on(stop.hurry);
        if let Some(name) = self.worker {
            share = share.worker(name);
        }
        if let Some(keys) = keys {
            share = share.keys(keys::with_weights(keys, self.weight.clone())?);
        }
        if let Some(capacity) = capacity {
            share = share.capacity(capacity);
        }
        if let Some(address) = address {
            share = share.address(address);
        }
        let monitor = match listen {
            Some(address) => crate::listen::serve(&address).await?,
            None => Monitor::new(),
        };
        share = share.monitor(monitor.clone());
        if let Some(path) = self.keys_file.filter(|_| version.is_some()) {
            tokio::spawn(keys_watch::watch(path, version, self.weight, monitor));
        }
        if let Some(most) = self.max_leases {
            share = share.max_leases(most);
        }
        if let Some(most) = self.max_attempts {
            share = share.max_attempts(most);
        }
        if let Some(timeout) = self.progress_timeout {
            share = share.progress_timeout(timeout);
        }
        if let Some(timeout) = self.leave_timeout {
            share = share.leave_timeout(timeout);
        }
        #[cfg(feature = "component")]
        if let Some(path) = self.component {
            share = share.component(leasekit::Component::from_file(path)?);
        }
        #[cfg(not(feature = "component"))]
        if self.component.is_some() {
            return Err(Failure::missing_feature("WASM runtime for --component", "component"));
        }

        let job = Job::start(program, lease_duration, wind_up_timeout).await?;
        Ok(share.run(|hold| job.clone().work(hold, None)).await?)
    }
}
