//! `leasekit rebucket`.

use std::process::ExitCode;

use clap::Args;
use leasekit::Buckets;

use super::changes::Mending;
use crate::{failure::Failure, flags::buckets};

const DETAILS: &str = "The store keeps the number, and refuses a worker with another, because two numbers would give some texts two holders. \
Stop every worker, run this, and start them with the new number.

Exit status:
  0  It is done, or this was a preview
  1  The store is unusable
  2  A flag is wrong
  3  A worker still holds a bucket, or the store has none. Nothing was changed
  4  It was not done, or not confirmed; running it again is safe

Examples:
  leasekit rebucket 512 --store dynamodb://billing --execute";

/// Change the number of buckets of a fleet that is stopped
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Rebucket {
    /// The new number
    #[arg(value_name = "N", value_parser = buckets, allow_negative_numbers = true)]
    buckets: Buckets,
    #[command(flatten)]
    mending: Mending,
}

impl Rebucket {
    pub async fn execute(self) -> Result<ExitCode, Failure> {
        let changes = self.mending.operate().await?.rebucket(self.buckets).await?;
        self.mending.report(&changes, true)
    }
}
