//! `leasekit lock`: a command under a cluster lock.

use std::{ffi::OsString, process::ExitCode};

use clap::Args;

use super::turn::{DETAILS, Job, TurnFlags, configured, verdict};
use crate::failure::Failure;

const EXAMPLES: &str = "Examples:
  leasekit lock backup --store sqlite:/var/lib/locks.db --wait 30s -- ./backup
  leasekit lock partner --permits 3 --store postgres://db/app -- ./call-partner
  leasekit lock /locks/migrate --store zk://zk-1:2181,zk-2:2181 -- ./migrate";

/// Run a command while holding a lock
///
/// On etcd it takes turns with `etcdctl lock`, and on ZooKeeper with Curator's InterProcessSemaphoreMutex or InterProcessSemaphoreV2.
#[derive(Args)]
#[command(after_help = format!("{DETAILS}\n\n{EXAMPLES}"))]
pub struct Lock {
    #[command(flatten)]
    flags: TurnFlags,
    /// How many commands can hold it at a time. All callers must give the same number
    #[arg(long, value_name = "N", default_value_t = 1, allow_negative_numbers = true)]
    permits: u32,
    /// The program and its arguments. No shell is involved
    #[arg(value_name = "CMD", last = true, required = true)]
    command: Vec<OsString>,
}

impl Lock {
    pub async fn execute(self) -> Result<ExitCode, Failure> {
        let job = Job::new(self.command, self.flags.lease_duration).await?;
        let lock = configured!(leasekit::lock, self.flags).permits(self.permits);
        let acquire = async {
            match self.flags.wait {
                Some(limit) => lock.acquire_within(limit).await,
                None => lock.acquire().await,
            }
        };
        let turn = job.wait(acquire, lock.idle()).await?;
        verdict(job.run(&turn, None).await, turn.release().await)
    }
}
