//! `leasekit status`.

use std::{ops::ControlFlow, process::ExitCode, time::Duration};

use clap::Args;
use leasekit::operate;

use super::{
    Sources, Table,
    screen::{self, Screen},
    streams::Streams,
    view::View,
};
use crate::{failure::Failure, flags::duration};

/// The lines of a frame that goes to a pipe.
const PIPED_HEIGHT: usize = 40;

const DETAILS: &str = "It scans until every holder has renewed or expired: under half a lease duration on a healthy \
fleet, and a whole one otherwise. It changes no key.

States: unowned, held, handoff, expired, blocked (by a parent), paused, finished.

Exit status:
  0  The status was printed, whatever it says; `leasekit doctor` judges it
  1  The store or a stream is unusable
  2  A flag or a file is wrong

Examples:
  leasekit status --store dynamodb://billing
  leasekit status --store dynamodb://clicks-app --stream clicks --watch
  leasekit status --store dynamodb://billing --scheduler sync
  aws dynamodb scan --table-name billing | leasekit status --file - --json";

/// Show who holds what, and why the rest waits
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Status {
    #[command(flatten)]
    table: Table,
    #[command(flatten)]
    sources: Sources,
    /// Keep a live view, with what needs attention first. With --json, print a line after each scan
    #[arg(long, conflicts_with = "file")]
    watch: bool,
    /// How often --watch scans [default: 0.2 lease durations]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true, requires = "watch")]
    interval: Option<Duration>,
    /// Show this scheduler: its counts, and the first keys that are not asleep. It reads once, and does not wait
    #[arg(long, value_name = "NAME", conflicts_with_all = ["file", "stream", "watch"])]
    scheduler: Option<String>,
    /// Show only this key of the scheduler. If it has none, the exit status is 3
    #[arg(long, value_name = "KEY", requires = "scheduler")]
    key: Option<String>,
}

impl Status {
    pub async fn execute(self) -> Result<ExitCode, Failure> {
        if let Some(name) = &self.scheduler {
            return self.table.scheduler_status(name, self.key.as_deref()).await;
        }
        let streams = Streams::new(&self.sources.stream).await?;
        if self.watch {
            return self.keep_watching(streams).await.map(|()| ExitCode::SUCCESS);
        }
        let mut status = match self.sources.read_files()? {
            Some(status) => status,
            None => self.table.operate().await?.status().await?,
        };
        let listings = streams.add_lag(&mut status).await?;
        let view = View { screen: Screen::find(), status: &status, listings: &listings };
        screen::print(&if self.table.json { screen::json(&status) } else { view.whole() })?;
        Ok(ExitCode::SUCCESS)
    }

    async fn keep_watching(&self, streams: Streams) -> Result<(), Failure> {
        let mut operate = self.table.operate().await?;
        if let Some(interval) = self.interval {
            operate = operate.interval(interval);
        }
        // Measuring lag can take longer than a scan, and then only the newest status is shown.
        let (sender, mut frames) = tokio::sync::watch::channel(None);
        let scanning = operate.watch(|status| {
            sender.send_replace(Some(status));
            ControlFlow::Continue(())
        });
        let showing = async {
            let mut is_first = true;
            while frames.changed().await.is_ok() {
                let Some(mut status) = frames.borrow_and_update().clone() else { continue };
                match streams.add_lag(&mut status).await {
                    Err(failure) if is_first => return Err(failure),
                    Err(failure) => tracing::warn!("no lag: {failure}"),
                    Ok(_) => is_first = false,
                }
                if !self.show_frame(&status)? {
                    break;
                }
            }
            Ok(())
        };
        tokio::select! {
            outcome = scanning => Ok(outcome?),
            outcome = showing => outcome,
        }
    }

    /// Returns whether anyone still reads.
    fn show_frame(&self, status: &operate::Status) -> Result<bool, Failure> {
        let view = View { screen: Screen::find(), status, listings: &[] };
        match view.screen.size {
            _ if self.table.json => screen::print(&screen::json(status)),
            None => screen::print(&[view.frame(PIPED_HEIGHT), vec![String::new()]].concat()),
            // Overwriting in place does not flicker, and leaves no mode to restore after Ctrl-C.
            Some((_, height)) => {
                let lines: String =
                    view.frame(height.saturating_sub(2)).iter().flat_map(|it| [it, "\x1b[K\n"]).collect();
                screen::write(&format!("\x1b[H\x1b[?7l{lines}\x1b[?7h\x1b[J"))
            }
        }
    }
}
