//! `leasekit doctor`.

use std::{process::ExitCode, time::Duration};

use clap::{Args, builder::PossibleValuesParser};
use leasekit::operate::{Diagnosis, Finding, Severity};

use super::{
    Sources, Table,
    screen::{self, BAD, DIM, DOUBTFUL, Screen, count, escape, shorten, span, word},
    streams::Streams,
    view::join,
};
use crate::{failure::Failure, flags::duration};

const KINDS: [&str; 18] = [
    "expired",
    "unowned",
    "stuckHandoff",
    "stillCheckpoint",
    "neverStarts",
    "missingParent",
    "hole",
    "badRow",
    "mixedDurations",
    "imbalance",
    "failing",
    "stranded",
    "paused",
    "byCount",
    "expiredLock",
    "unserved",
    "failed",
    "backlog",
];
/// The JSON has every key.
const KEYS_SHOWN: usize = 8;

const DETAILS: &str =
    "It watches for one lease duration, and for up to four while a handoff is under way. It changes no key.

A checkpoint that stands still is normal on quiet work, so it is only a note. It is a warning if --stream shows that \
records are waiting, and an error with --expect-progress.

Exit status:
  0  Nothing was found, or only notes
  1  The store or a stream is unusable
  2  A flag or a file is wrong
  3  There are warnings: work goes on, but not as it should
  4  There are errors: some work is not being done

Examples:
  leasekit doctor --store dynamodb://billing
  leasekit doctor --store dynamodb://clicks-app --stream clicks --window 2m --ignore imbalance --json";

/// Find what is wrong with a lease table, and say what to do
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Doctor {
    #[command(flatten)]
    table: Table,
    #[command(flatten)]
    sources: Sources,
    /// The least time to watch. Make it longer than the time between checkpoints [default: the lease duration]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true, conflicts_with = "file")]
    window: Option<Duration>,
    /// Count a checkpoint that stands still for the whole window as an error
    #[arg(long, conflicts_with = "file")]
    expect_progress: bool,
    /// Leave these kinds of finding out, separated by commas
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = PossibleValuesParser::new(KINDS))]
    ignore: Vec<String>,
    /// Examine this scheduler. It reads once, and does not wait
    #[arg(long, value_name = "NAME", conflicts_with_all = ["file", "stream", "window", "expect_progress"])]
    scheduler: Option<String>,
}

impl Doctor {
    pub async fn execute(self) -> Result<ExitCode, Failure> {
        if let Some(name) = &self.scheduler {
            return self.table.scheduler_doctor(name, &self.ignore).await;
        }
        let streams = Streams::new(&self.sources.stream).await?;
        let mut status = match (self.sources.read_files()?, self.window) {
            (Some(status), _) => status,
            (None, Some(window)) => self.table.operate().await?.window(window).doctor().await?.status,
            (None, None) => self.table.operate().await?.doctor().await?.status,
        };
        if self.sources.file.is_empty() {
            self.table.mention_schedulers().await?;
        }
        streams.add_lag(&mut status).await?;
        let mut diagnosis = Diagnosis::new(status, self.expect_progress);
        diagnosis.findings.retain(|finding| !self.ignore.contains(&word(&finding.kind)));
        screen::print(&if self.table.json { screen::json(&diagnosis) } else { describe(&diagnosis, Screen::find()) })?;
        Ok(ExitCode::from(match diagnosis.severity() {
            Some(Severity::Error) => 4,
            Some(Severity::Warning) => 3,
            Some(Severity::Note) | None => 0,
        }))
    }
}

fn describe(diagnosis: &Diagnosis, screen: Screen) -> Vec<String> {
    let Diagnosis { findings, status, .. } = diagnosis;
    let number = |severity| {
        let number = findings.iter().filter(|it| it.severity == severity).count();
        (number > 0).then(|| count(number, &word(&severity)))
    };
    let verdict = match findings.is_empty() {
        true => "Nothing is wrong".into(),
        false => [Severity::Error, Severity::Warning, Severity::Note]
            .into_iter()
            .filter_map(number)
            .collect::<Vec<_>>()
            .join(", "),
    };
    let basis = match status.watched_ms {
        Some(watched) => format!("watched for {}", span(watched)),
        None => "from one scan, which cannot show what has expired or stands still".into(),
    };
    let mut sections: Vec<Vec<String>> = findings.iter().map(|finding| describe_finding(finding, screen)).collect();
    sections.push(screen.wrap(&format!("{verdict} in {}, {basis}.", count(status.leases.len(), "lease")), 0));
    join(sections)
}

fn describe_finding(finding: &Finding, screen: Screen) -> Vec<String> {
    finding_lines(
        [&word(&finding.severity), &word(&finding.kind), &finding.message, &finding.remedy],
        &finding.keys,
        screen,
    )
}

pub(super) fn finding_lines(
    [severity, kind, message, remedy]: [&str; 4],
    keys: &[String],
    screen: Screen,
) -> Vec<String> {
    let style = match severity {
        "error" => BAD,
        "warning" => DOUBTFUL,
        _ => DIM,
    };
    let label = screen.paint(&format!("{severity} [{kind}]"), style);
    let mut lines = vec![format!("{label}: {}", escape(message))];
    let mut shown: Vec<String> = keys.iter().take(KEYS_SHOWN).map(|key| shorten(&escape(key), 80)).collect();
    if keys.len() > KEYS_SHOWN {
        shown.push(format!("and {} more", keys.len() - KEYS_SHOWN));
    }
    if !shown.is_empty() {
        lines.extend(screen.wrap(&format!("Keys: {}", shown.join(", ")), 2));
    }
    lines.extend(screen.wrap(remedy, 2));
    lines
}
