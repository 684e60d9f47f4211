//! `leasekit plan`.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use clap::{Args, ValueEnum};
use leasekit::plan::{self, MemoStatus, Planner, Settings, WaitReason};

use crate::{failure::Failure, flags::duration, operate::word, scan_file, text};

const DETAILS: &str = r#"FILE holds the output of `aws dynamodb scan` (one page or several), an array of items, an S3 export in DynamoDB JSON,
or the console's CSV.
It may be gzipped. The limits are 256 MiB of text, a million rows and 100 levels of nesting.

Rows carry no time, so a first plan finds nothing expired. Scan again later, and give that plan the first one's memo.
Beside workers with heartbeats, add a scan of their table, NAME-leasekit. Nothing is written to the table.

Exit status:
  0  There is a plan, even if some rows are bad
  1  The memo file or the output cannot be written
  2  A flag or a file is wrong, or the scan is incomplete

Examples:
  aws dynamodb scan --table-name billing | leasekit plan - --worker web-1
  leasekit plan scan.json --worker web-1 --table billing --memo-file billing.memo --json"#;

/// Stands for the table when none is named. DynamoDB allows no such name.
const NO_TABLE: &str = "?";

#[derive(Clone, Copy, ValueEnum)]
enum PlannerName {
    /// The whole share at once, by handoff
    Balanced,
    /// The rules of KCL's taker
    Kcl,
}

/// Say which leases a worker should take, from a scan of the table
#[derive(Args)]
#[command(after_help = DETAILS)]
pub struct Plan {
    /// The scan, in one file or several; - is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// The worker's id, exactly as in leaseOwner
    #[arg(long, value_name = "NAME")]
    worker: String,
    /// Which rules pick the takes
    #[arg(long, value_enum, default_value = "balanced")]
    planner: PlannerName,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The table that was scanned. It ties the memo to the table, and gives each take in the JSON its DynamoDB call
    #[arg(long, value_name = "TABLE")]
    table: Option<String>,
    /// The keys to share, separated by commas. A take creates a row that is missing [default: the rows that exist]
    #[arg(long, value_name = "KEYS")]
    keys: Option<Vec<String>>,
    /// Workers that get a share although they hold nothing yet, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    fleet: Vec<String>,
    /// The keys that the worker holds now, separated by commas. Any other row that names it is claimed at once
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    held: Option<Vec<String>>,
    /// The most leases that the worker may have [default: no limit]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_leases: Option<u32>,
    /// The memo of an earlier plan
    #[arg(long, value_name = "TEXT", conflicts_with = "memo_file")]
    memo: Option<String>,
    /// A file to read the memo from, if it exists, and to write the next one to
    #[arg(long, value_name = "FILE")]
    memo_file: Option<PathBuf>,
    /// When the scan had ended, as 2026-01-31T12:00:00Z or in milliseconds since 1970 [default: now]
    #[arg(long, value_name = "TIME", value_parser = time)]
    now: Option<u64>,
    /// How long a lease outlives its last renewal [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    lease_duration: Option<Duration>,
    /// The most that a planning machine's clock is off [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    max_clock_skew: Option<Duration>,
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

fn since_1970(time: SystemTime) -> u64 {
    millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

fn time(text: &str) -> Result<u64, String> {
    let time = text.parse().or_else(|_| humantime::parse_rfc3339_weak(text).map(since_1970));
    time.map_err(|_| "write a UTC time such as 2026-01-31T12:00:00Z, or milliseconds since 1970".into())
}

fn names(list: &[String]) -> Vec<String> {
    list.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}

impl Plan {
    pub fn execute(self) -> Result<(), Failure> {
        let scan = scan_file::read(&self.files)?;
        // After the reading, since a scan that is piped in has only just ended.
        let now = self.now.unwrap_or_else(|| since_1970(SystemTime::now()));
        let memo = self.memo_file.as_deref().map(read_memo).transpose()?.or(self.memo.clone());
        let plan = plan::plan(&self.settings()?, &scan.into_pages(), now, memo.as_deref());
        let plan = plan.map_err(|error| Failure::Usage(error.to_string()))?;

        if let Some(path) = &self.memo_file {
            fs::write(path, format!("{}\n", plan.memo))
                .map_err(|error| Failure::Unusable(format!("the memo file {path:?} cannot be written: {error}")))?;
        }
        if !matches!(plan.memo_status, MemoStatus::Used | MemoStatus::Missing) {
            tracing::warn!("the memo was not used ({}), so nothing is expired yet", word(&plan.memo_status));
        }
        let mut out = io::BufWriter::new(io::stdout().lock());
        let printed = if self.json { self.print_json(&plan, &mut out) } else { print_text(&plan, &mut out) };
        match printed.and_then(|()| out.flush()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn settings(&self) -> Result<Settings, Failure> {
        let mut settings = Settings::new(self.table.as_deref().unwrap_or(NO_TABLE), &self.worker);
        settings.planner = match self.planner {
            PlannerName::Balanced => Planner::Balanced,
            PlannerName::Kcl => Planner::Kcl,
        };
        settings.keys = self.keys.as_deref().map(crate::keys::from_flag).transpose()?;
        settings.fleet = names(&self.fleet);
        settings.held = self.held.as_deref().map(names);
        settings.max_leases = self.max_leases;
        settings.lease_duration_ms = self.lease_duration.map(millis);
        settings.max_clock_skew_ms = self.max_clock_skew.map(millis);
        Ok(settings)
    }

    fn print_json(&self, plan: &plan::Plan, out: &mut impl Write) -> io::Result<()> {
        let mut json = serde_json::to_value(plan)?;
        let takes = json["takes"].as_array_mut().filter(|_| self.table.is_none());
        for take in takes.into_iter().flatten().filter_map(|take| take.as_object_mut()) {
            take.remove("call");
        }
        writeln!(out, "{json}")
    }
}

/// The file is about to be overwritten, so one that never was a memo is refused.
fn read_memo(path: &Path) -> Result<String, Failure> {
    let fault = |fault: String| Failure::Usage(format!("the memo file {path:?} {fault}"));
    let memo = if path.exists() { text::read(path).map_err(fault)? } else { String::new() };
    match memo.trim() {
        memo if "lk".starts_with(memo) || (memo.starts_with("lk") && !memo.contains(char::is_whitespace)) => {
            Ok(memo.into())
        }
        _ => Err(fault("holds something else; name a new file, or delete this one".into())),
    }
}

/// Keys and names are quoted, so that none can act on the terminal.
fn print_text(plan: &plan::Plan, out: &mut impl Write) -> io::Result<()> {
    let holder = |holder: &Option<String>| holder.as_ref().map(|id| format!(", holder {id:?}")).unwrap_or_default();
    for take in &plan.takes {
        let note = if take.runnable { "" } else { ", not runnable" };
        writeln!(out, "take  {:?}  {}{}{note}", take.key, word(&take.reason), holder(&take.holder))?;
    }
    for wait in &plan.waiting {
        let note = match &wait.parents[..] {
            [] if wait.reason == WaitReason::Blocked => ", until a later scan confirms that a parent has no row".into(),
            [] => String::new(),
            parents => format!(", parents {parents:?}"),
        };
        writeln!(out, "wait  {:?}  {}{}{note}", wait.key, word(&wait.reason), holder(&wait.holder))?;
    }
    for problem in &plan.problems {
        writeln!(out, "bad   {:?}  {}", problem.key, problem.message)?;
    }
    let (takes, waiting, problems) = (plan.takes.len(), plan.waiting.len(), plan.problems.len());
    let again = humantime::format_duration(Duration::from_millis(plan.ask_again_ms));
    writeln!(out, "{takes} to take, {waiting} waiting, {problems} bad. Scan and plan again in {again}.")?;
    let has = |reason| plan.waiting.iter().any(|wait| wait.reason == reason);
    if has(WaitReason::NeedsWorkerRows) {
        writeln!(out, "Some holders send heartbeats. To tell if they live, add a scan of the table NAME-leasekit.")?;
    }
    if has(WaitReason::Stranded) {
        writeln!(out, "Some heartbeats have stopped. If no worker with heartbeats is left, run `leasekit rescue`.")?;
    }
    if plan.memo_status == MemoStatus::Missing && has(WaitReason::Unproven) {
        writeln!(out, "One scan cannot show that a holder is dead. Plan over two or more with one --memo-file.")?;
    }
    Ok(())
}
