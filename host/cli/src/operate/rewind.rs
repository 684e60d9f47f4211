//! `leasekit rewind`.

use std::{path::PathBuf, process::ExitCode};

use clap::{ArgGroup, Args};
use leasekit::operate::{Operate, Target};
use leasekit_core::stream::Start;

use super::{changes::Mending, scheduler::Change, undo_file::saving};
use crate::{failure::Failure, flags::start, text};

const DETAILS: &str = "Each lease is asked for, as a worker would ask, so no checkpoint in flight can undo the change. The old values are saved \
first. A finished lease is reopened, and its descendants start again after it. A time, or --all --to oldest, reaches \
back across a reshard; that is refused if a parent's row is gone.

Exit status:
  0  It is done, or this was a preview
  1  The store is unusable
  2  A flag or the undo file is wrong
  3  The table does not allow it, and nothing was changed
  4  Some leases were not changed; running it again is safe

Examples:
  leasekit rewind tenant-42 --to page-17 --execute
  leasekit rewind --all --to 1h --store dynamodb://clicks-app
  leasekit rewind --undo leasekit-undo-20260301T090000.000Z.jsonl --execute";

/// Move checkpoints, to replay work or to skip it
#[derive(Args)]
#[command(after_help = DETAILS)]
#[command(group(ArgGroup::new("what").required(true)), group(ArgGroup::new("where").required(true)))]
pub struct Rewind {
    /// The lease
    #[arg(value_name = "KEY", group = "what")]
    key: Option<String>,
    /// Every lease
    #[arg(long, group = "what")]
    all: bool,
    /// oldest, latest, a time (RFC 3339), how long ago (15m), SEQUENCE[:SUB], or any other text as a cursor
    #[arg(long, value_name = "POSITION", group = "where", allow_hyphen_values = true)]
    to: Option<String>,
    /// A cursor, even if it reads as "oldest" or as a time
    #[arg(long, value_name = "TEXT", group = "where", allow_hyphen_values = true)]
    cursor: Option<String>,
    /// Restore what a rewind or a removal saved in this file
    #[arg(long, value_name = "FILE", groups = ["what", "where"])]
    undo: Option<PathBuf>,
    /// A new file for the old values [default: leasekit-undo-TIME.jsonl]
    #[arg(long, value_name = "FILE", conflicts_with = "undo")]
    save: Option<PathBuf>,
    /// Leave out the records from before a reshard, instead of reopening the parents
    #[arg(long, conflicts_with = "undo")]
    without_parents: bool,
    /// The key is this scheduler's. It gets --cursor, or none with --to oldest, and is woken. No undo file is saved
    #[arg(long, value_name = "NAME", conflicts_with_all = ["all", "undo", "save", "without_parents"])]
    scheduler: Option<String>,
    #[command(flatten)]
    mending: Mending,
}

fn target(text: &str) -> Target {
    let is_number = text.bytes().all(|byte| byte.is_ascii_digit());
    match start(text) {
        Ok(Start::Oldest) => Target::Oldest,
        Ok(Start::Latest) => Target::Latest,
        Ok(Start::Time(time)) if !is_number => Target::Time(time),
        _ => Target::Checkpoint(text.into()),
    }
}

impl Rewind {
    pub async fn execute(self) -> Result<ExitCode, Failure> {
        if let Some(path) = &self.undo {
            let record = text::read(path).map_err(|fault| Failure::Usage(format!("the undo file {path:?} {fault}")))?;
            return self.mending.report(&self.mending.operate().await?.undo(record).await?, true);
        }
        let to = self.to.as_deref().map_or_else(|| Target::Checkpoint(self.cursor.unwrap_or_default()), target);
        if let (Some(name), Some(key)) = (&self.scheduler, &self.key) {
            let cursor = match to {
                Target::Oldest => None,
                Target::Checkpoint(cursor) => Some(cursor),
                _ => return Err(Failure::Usage("a scheduler's key has only a cursor; give it with --cursor".into())),
            };
            return self.mending.change_key(name, key, Change::Rewind(cursor)).await;
        }
        let rewind = async |operate: Operate| {
            let operate = if self.without_parents { operate.without_parents() } else { operate };
            match self.key {
                Some(key) => operate.rewind(key, to).await,
                None => operate.rewind_all(to).await,
            }
        };
        self.mending.report(&saving(&self.mending, self.save, rewind).await?, true)
    }
}
