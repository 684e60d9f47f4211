//! `leasekit rescue`.

use std::process::ExitCode;

use clap::Args;

use super::changes::Mending;
use crate::failure::Failure;

const DETAILS: &str = "Workers without heartbeats wait a day for the leases of a killed worker that had them. This watches the worker rows \
for up to a lease duration, fences each worker whose heartbeats have stopped, and frees its leases. Checkpoints stay, and \
live workers are left alone.

Exit status:
  0  It is done, there was nothing to do, or this was a preview
  1  The store is unusable
  2  A flag is wrong
  4  Some leases were not freed; running it again is safe

Examples:
  leasekit rescue --store dynamodb://billing
  leasekit rescue --store dynamodb://billing --execute";

/// Free the leases of killed workers that had heartbeats
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Rescue {
    #[command(flatten)]
    mending: Mending,
}

impl Rescue {
    pub async fn execute(self) -> Result<ExitCode, Failure> {
        let changes = self.mending.operate().await?.rescue().await?;
        self.mending.report(&changes, false)
    }
}
