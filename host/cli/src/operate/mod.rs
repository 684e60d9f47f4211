//! The operator's commands, which look at a fleet or change it through its table.

mod changes;
pub mod doctor;
pub mod evict;
pub mod holder;
pub mod rebucket;
pub mod rescue;
pub mod rewind;
mod scheduler;
mod screen;
pub mod status;
pub mod steer;
mod streams;
mod undo_file;
mod view;
pub mod why;

use std::{path::PathBuf, time::Duration};

use clap::Args;
use leasekit::{
    StoreErrorKind,
    operate::{Error, Operate, Status},
};

pub use screen::{word, write};

use crate::{failure::Failure, flags::duration, scan_file, store::StoreAddress};

/// The table does not allow what was asked.
const REFUSED: u8 = 3;
/// Some changes were not made.
const INCOMPLETE: u8 = 4;

#[derive(Args)]
struct Table {
    /// Where the leases are: sqlite:PATH, dynamodb://TABLE or a postgres:// URL. It is never created. Without one, leasekit.db if it is here
    #[arg(long, value_name = "STORE", default_value = crate::store::FROM_VARIABLE)]
    store: StoreAddress,
    /// The least time that a row must stand still to expire [default: the row's own, or 10s for KCL's rows]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    lease_duration: Option<Duration>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Table {
    async fn operate(&self) -> Result<Operate, Failure> {
        let operate = leasekit::operate::operate(self.store.existing_store().await?).on_progress(screen::progress);
        Ok(match self.lease_duration {
            Some(duration) => operate.lease_duration(duration),
            None => operate,
        })
    }
}

/// What `status` and `doctor` can look at besides the store.
#[derive(Args)]
struct Sources {
    /// Read the output of `aws dynamodb scan` instead of a store; - is standard input. Nothing then counts as expired
    #[arg(long, value_name = "FILE", conflicts_with = "store")]
    file: Vec<PathBuf>,
    /// Ask the Kinesis stream with this name or ARN, or the DynamoDB stream or table with this ARN, for each shard's lag
    #[arg(long, value_name = "STREAM")]
    stream: Vec<String>,
}

impl Sources {
    fn read_files(&self) -> Result<Option<Status>, Failure> {
        if self.file.is_empty() {
            return Ok(None);
        }
        let scan = scan_file::read(&self.file)?;
        if scan.is_partial {
            let remedy = "add the files of the later pages, or scan without --max-items and --no-paginate";
            return Err(Failure::Usage(format!("the scan is incomplete, so parents could seem finished; {remedy}")));
        }
        Ok(Some(Status::from_rows(&scan.rows)))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error {
            Error::Invalid(message) => Failure::Usage(message),
            Error::Refused(message) => Failure::Other(REFUSED, message),
            Error::Cancelled => Failure::Other(INCOMPLETE, error.to_string()),
            Error::Store(error) if error.kind == StoreErrorKind::MissingTable => {
                Failure::Unusable(format!("{error}. For a scheduler's keys, add --scheduler NAME"))
            }
            _ => Failure::Unusable(error.to_string()),
        }
    }
}
