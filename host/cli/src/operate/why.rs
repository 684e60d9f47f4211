//! `leasekit why`.

use clap::Args;
use leasekit::Reason;

use super::{
    Table,
    screen::{self, BOLD, Screen, escape, relative, time, word},
    view::{checkpoint, join},
};
use crate::failure::Failure;

const DETAILS: &str = "It reads that key, its parents and the worker rows, and changes no key. If those do not settle it, it watches them for a \
little over a lease duration.

Exit status:
  0  It has answered
  1  The store is unusable
  2  A flag is wrong

Examples:
  leasekit why tenant-42 --store dynamodb://billing
  leasekit why acme --scheduler sync --json";

/// Say why a key has not run, and what to do
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Why {
    /// The key
    #[arg(value_name = "KEY")]
    key: String,
    /// It is a key of this scheduler
    #[arg(long, value_name = "NAME")]
    scheduler: Option<String>,
    #[command(flatten)]
    table: Table,
}

impl Why {
    pub async fn execute(self) -> Result<(), Failure> {
        let why = match &self.scheduler {
            Some(name) => self.table.scheduler(name).await?.why(self.key).await?,
            None => self.table.operate().await?.why(self.key).await?,
        };
        if self.scheduler.is_none() && why.reason == Reason::Missing {
            self.table.mention_schedulers().await?;
        }
        screen::print(&if self.table.json { screen::json(&why) } else { describe(&why) }).map(drop)
    }
}

fn describe(why: &leasekit::Why) -> Vec<String> {
    let screen = Screen::find();
    let when = |at: Option<u64>| at.map(|at| format!("{} ({})", relative(at, why.time_ms), time(at)));
    let facts = [
        ("Listed", why.listed.map(|is_listed| if is_listed { "yes" } else { "no" }.into())),
        ("Holder", why.holder.as_deref().map(escape)),
        ("Held since", when(why.held_since_ms)),
        ("Checkpoint", why.checkpoint.as_deref().map(|text| checkpoint(Some(text)))),
        ("Last progress", when(why.progress_at_ms)),
        ("Last success", when(why.succeeded_at_ms)),
        ("Due", when(why.next_at_ms)),
        ("Failures", (why.failures > 0).then(|| format!("{} in a row", why.failures))),
        ("Last error", why.last_error.as_deref().map(escape)),
        ("Next retry", when(why.retry_at_ms)),
        ("Waits for", (!why.waits_for.is_empty()).then(|| escape(&why.waits_for.join(", ")))),
    ];
    let title = screen.paint(&format!("{}: {}", escape(&why.key), word(&why.reason)), BOLD);
    let facts = facts.into_iter().filter_map(|(name, value)| Some(format!("{name:<14} {}", value?)));
    join(vec![[vec![title], screen.wrap(why.advice, 0)].concat(), facts.collect()])
}
