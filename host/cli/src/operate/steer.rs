//! `leasekit drain`, `undrain`, `pause`, `resume`, `remove` and `move`.

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, Subcommand};
use leasekit::operate::Operate;

use super::{changes::Mending, scheduler::Change, undo_file::saving};
use crate::failure::Failure;

macro_rules! details {
    ($about:literal, $example:literal) => {
        concat!(
            $about,
            "

Exit status:
  0  It is done, or this was a preview
  1  The store is unusable
  2  A flag is wrong
  3  There is no such lease or worker, or a worker would ignore the order. Nothing was changed
  4  It was not done, or not confirmed; running it again is safe

Examples:
  ",
            $example
        )
    };
}

#[derive(Subcommand)]
pub enum Steer {
    /// Make a worker hand every lease over, and stay up
    #[command(after_help = details!(
        "It waits until the leases have moved. The worker needs heartbeats. It stays healthy, and takes nothing until it is \
undrained or started again.",
        "leasekit drain web-3 --store dynamodb://billing --execute"
    ))]
    Drain(OfWorker),
    /// Let a drained worker take its share again
    #[command(after_help = details!(
        "It also ends a drain that the worker's own program began.",
        "leasekit undrain web-3 --store dynamodb://billing --execute"
    ))]
    Undrain(OfWorker),
    /// Stop the work on a key, and keep its checkpoint
    #[command(after_help = details!(
        "The holder's handler winds up and checkpoints, and no worker takes the key until it is resumed. Every live worker \
needs heartbeats.",
        "leasekit pause tenant-42 --store dynamodb://billing --execute"
    ))]
    Pause(OfAnyKey),
    /// Let the work on a paused key go on
    #[command(after_help = details!(
        "Any worker can then take the key, and resumes from its checkpoint. A scheduler's key that is given up, or backs off, \
runs again at once.",
        "leasekit resume tenant-42 --store dynamodb://billing --execute"
    ))]
    Resume(OfAnyKey),
    /// Stop the holders of keys, and delete their rows
    #[command(after_help = details!(
        "The row is saved first, and `leasekit rewind --undo FILE` brings it back. A worker that still lists the key creates it \
again without its checkpoint, so this warns of that. If a key was held, it may watch for a lease duration.",
        "leasekit remove tenant-42 --store dynamodb://billing --execute"
    ))]
    Remove {
        /// The leases. If there are several, those without a row are left as they are
        #[arg(value_name = "KEY", required_unless_present = "keys_file")]
        keys: Vec<String>,
        /// A file with one key on each line
        #[arg(long, value_name = "FILE", conflicts_with_all = ["keys", "scheduler"])]
        keys_file: Option<PathBuf>,
        /// The one key is this scheduler's. It is printed as it was, and no undo file is saved
        #[arg(long, value_name = "NAME")]
        scheduler: Option<String>,
        #[command(flatten)]
        mending: Mending,
        /// A new file for the rows [default: leasekit-undo-TIME.jsonl]
        #[arg(long, value_name = "FILE", conflicts_with = "scheduler")]
        save: Option<PathBuf>,
    },
    /// Give a key to a worker of your choice
    #[command(after_help = details!(
        "The key goes by handoff. Balancing leaves it there and moves other keys instead, until that worker drains or stops, or \
the key is evicted. Every live worker needs heartbeats.",
        "leasekit move tenant-42 --to web-3 --store dynamodb://billing --execute"
    ))]
    Move {
        #[command(flatten)]
        order: OfKey,
        /// The worker's id, or its name if only one has that
        #[arg(long, value_name = "WORKER")]
        to: String,
    },
}

#[derive(Args)]
pub struct OfWorker {
    /// The worker with this id, or all workers with this name
    #[arg(value_name = "WORKER")]
    worker: String,
    #[command(flatten)]
    mending: Mending,
}

#[derive(Args)]
pub struct OfKey {
    /// The lease
    #[arg(value_name = "KEY")]
    key: String,
    #[command(flatten)]
    mending: Mending,
}

#[derive(Args)]
pub struct OfAnyKey {
    #[command(flatten)]
    order: OfKey,
    /// The key is this scheduler's. It is printed as it was, and no undo file is saved
    #[arg(long, value_name = "NAME")]
    scheduler: Option<String>,
}

impl std::ops::Deref for OfAnyKey {
    type Target = OfKey;

    fn deref(&self) -> &OfKey {
        &self.order
    }
}

impl Steer {
    /// The scheduler, the key and the change, if it is for a scheduler.
    fn of_scheduler(&self) -> Option<(&str, &OfKey, Change)> {
        let (order, change) = match self {
            Steer::Pause(order) => (order, Change::Pause),
            Steer::Resume(order) => (order, Change::Resume),
            _ => return None,
        };
        Some((order.scheduler.as_deref()?, order, change))
    }

    pub async fn execute(self) -> Result<ExitCode, Failure> {
        if let Some((name, order, change)) = self.of_scheduler() {
            return order.mending.change_key(name, &order.key, change).await;
        }
        if let Steer::Remove { keys, scheduler: Some(name), mending, .. } = &self {
            let [key] = &keys[..] else { return Err(Failure::Usage("give one key with --scheduler".into())) };
            return mending.change_key(name, key, Change::Remove).await;
        }
        let mending = match &self {
            Steer::Drain(order) | Steer::Undrain(order) => &order.mending,
            Steer::Pause(order) | Steer::Resume(order) => &order.mending,
            Steer::Remove { mending, .. } => mending,
            Steer::Move { order, .. } => &order.mending,
        };
        let changes = match &self {
            Steer::Drain(order) => mending.operate().await?.drain(&order.worker).await?,
            Steer::Undrain(order) => mending.operate().await?.undrain(&order.worker).await?,
            Steer::Pause(order) => mending.operate().await?.pause(&order.key).await?,
            Steer::Resume(order) => mending.operate().await?.resume(&order.key).await?,
            Steer::Move { order, to } => mending.operate().await?.move_key(&order.key, to).await?,
            Steer::Remove { keys, keys_file, save, .. } => {
                let listed = keys_file.as_deref().map(crate::keys::from_file).transpose()?;
                let remove = async |operate: Operate| match &keys[..] {
                    [key] => operate.remove(key).await,
                    _ => operate.remove_many(listed.as_ref().unwrap_or(keys)).await,
                };
                saving(mending, save.clone(), remove).await?
            }
        };
        mending.report(&changes, matches!(self, Steer::Remove { .. }))
    }
}
