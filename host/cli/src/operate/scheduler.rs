//! What the operator's commands do with `--scheduler`.

use std::{process::ExitCode, time::Duration};

use leasekit::scheduler::{Entry, Finding, Group, KeyInfo, KeyState, Scheduler, Status, When};

use super::{
    INCOMPLETE, REFUSED, Table,
    doctor::finding_lines,
    screen::{self, BAD, Cell, DIM, DOUBTFUL, GOOD, PLAIN, Screen, escape, relative, time, word},
    view::join,
};
use crate::failure::Failure;

/// A change to one key.
pub(super) enum Change {
    Pause,
    Resume,
    Remove,
    Rewind(Option<String>),
}

impl Change {
    /// Returns the cursor that the key had by then. A run moves it on until it has wound up.
    async fn make(
        self,
        scheduler: &Scheduler,
        info: &KeyInfo,
        giving_up: impl Future<Output = ()>,
    ) -> Result<Option<String>, Failure> {
        let key = &*info.key;
        let replaces_cursor = matches!(self, Change::Remove | Change::Rewind(_));
        let pauses_for_now =
            replaces_cursor && matches!(info.state, KeyState::Running | KeyState::Due | KeyState::Asleep);
        if pauses_for_now || (replaces_cursor && info.holder.is_some()) || matches!(self, Change::Pause) {
            tokio::select! {
                paused = scheduler.pause(key) => paused.map(drop)?,
                () = giving_up => {
                    if pauses_for_now {
                        scheduler.resume(key).await?;
                    }
                    let outcome = if replaces_cursor { "nothing is changed, so run this again" } else { "no other will start" };
                    return Err(Failure::Other(INCOMPLETE, format!("the key's run has not ended yet; {outcome}")));
                }
            }
        }
        let cursor = scheduler.get(key).await?.and_then(|info| info.cursor);
        match self {
            Change::Pause => {}
            Change::Resume => _ = scheduler.resume(key).await?,
            Change::Remove => _ = scheduler.remove(key).await?,
            Change::Rewind(to) => {
                scheduler.rewind(key, to.as_deref()).await?;
                if pauses_for_now {
                    scheduler.resume(key).await?;
                }
            }
        }
        Ok(cursor)
    }
}

impl Table {
    pub(super) async fn scheduler(&self, name: &str) -> Result<Scheduler, Failure> {
        Ok(leasekit::scheduler(self.store.existing_store().await?, name))
    }

    /// A wrong name or scope would look like a scheduler with nothing to do, and nothing wrong.
    async fn checked_status(&self, name: &str) -> Result<Status, Failure> {
        let store = self.store.existing_store().await?;
        let status = leasekit::scheduler(store.clone(), name).status().await?;
        match store.schedulers().await {
            Ok(names) if !names.iter().any(|it| it == name) => Err(Failure::Unusable(format!(
                "the scheduler {name:?} has no keys here, where the schedulers are {names:?}; check its name, and the \
                 store's scope (?scope=NAME)"
            ))),
            // Only DynamoDB needs a permission to list them, and there a wrong name is a missing table.
            _ => Ok(status),
        }
    }

    /// For an answer about the leases alone, which could be taken for one about the whole store.
    pub(super) async fn mention_schedulers(&self) -> Result<(), Failure> {
        let store = self.store.existing_store().await?;
        let store = store.find_scope().await.ok().flatten().unwrap_or(store);
        if let Some(names) = store.schedulers().await.ok().filter(|names| !names.is_empty()) {
            screen::progress(&format!("this leaves out the schedulers {names:?}; for one, add --scheduler NAME"));
        }
        Ok(())
    }

    /// Shows one key, or else all that are not asleep.
    pub(super) async fn scheduler_status(&self, name: &str, key: Option<&str>) -> Result<ExitCode, Failure> {
        let lines = match key {
            Some(key) => {
                let info = find(&self.scheduler(name).await?, name, key).await?;
                if self.json { screen::json(&info) } else { describe_key(&info) }
            }
            None => {
                let status = self.checked_status(name).await?;
                if self.json { screen::json(&status) } else { describe(&status) }
            }
        };
        screen::print(&lines)?;
        Ok(ExitCode::SUCCESS)
    }

    pub(super) async fn scheduler_doctor(&self, name: &str, ignore: &[String]) -> Result<ExitCode, Failure> {
        let mut status = self.checked_status(name).await?;
        status.findings.retain(|finding| !ignore.iter().any(|kind| kind == finding.kind));
        let describe = |Finding { kind, severity, message, remedy, keys, .. }: &Finding| {
            finding_lines([severity, kind, message, remedy], keys, Screen::find())
        };
        let lines = match &status.findings[..] {
            _ if self.json => screen::json(&status),
            [] => vec!["Nothing is wrong.".into()],
            findings => join(findings.iter().map(describe).collect()),
        };
        screen::print(&lines)?;
        Ok(ExitCode::from(match status.findings.first().map(|finding| finding.severity) {
            Some("error") => 4,
            Some("warning") => 3,
            _ => 0,
        }))
    }

    /// It prints the key as it was, which is all that it takes to undo the change.
    pub(super) async fn change_key(
        &self,
        name: &str,
        key: &str,
        change: Change,
        executes: bool,
        giving_up: impl Future<Output = ()>,
    ) -> Result<ExitCode, Failure> {
        let scheduler = self.scheduler(name).await?;
        let mut before = find(&scheduler, name, key).await?;
        let (verb, done) = match &change {
            Change::Pause => ("pause", "paused"),
            Change::Resume => ("resume", "resumed"),
            Change::Remove => ("remove", "removed"),
            Change::Rewind(_) => ("rewind", "rewound"),
        };
        if executes {
            before.cursor = change.make(&scheduler, &before, giving_up).await?;
        }
        let verdict = match executes {
            true => format!("The key was as above, and is now {done}."),
            false => format!("This is a preview. Add --execute to {verb} the key."),
        };
        let json = || screen::json(&serde_json::json!({ "executed": executes, "before": before }));
        screen::print(&if self.json { json() } else { join(vec![describe_key(&before), vec![verdict]]) })?;
        Ok(ExitCode::SUCCESS)
    }
}

async fn find(scheduler: &Scheduler, name: &str, key: &str) -> Result<KeyInfo, Failure> {
    let missing = || format!("the scheduler {name:?} has no key {key:?}; check both, and the store's scope");
    scheduler.get(key).await?.ok_or_else(|| Failure::Other(REFUSED, missing()))
}

fn describe_key(info: &KeyInfo) -> Vec<String> {
    let timer = info.when.as_ref().map(|when| match when {
        When::AtMs(at) => format!("at {}", time(*at as u64)),
        When::EveryMs(length) => format!("every {}", humantime::format_duration(Duration::from_millis(*length as u64))),
        When::Cron { pattern, time_zone } => format!("cron '{pattern}' in {}", time_zone.as_deref().unwrap_or("UTC")),
        _ => word(when),
    });
    let last_run = info.last_run.as_ref();
    let facts = [
        ("Key", Some(info.key.clone())),
        ("State", Some(word(&info.state))),
        ("Due", info.next_at_ms.map(time)),
        ("Timer", timer),
        ("Cursor", info.cursor.clone()),
        ("Attempts", Some(info.attempts.to_string()).filter(|_| info.attempts > 0)),
        ("Holder", info.holder.clone()),
        ("Last run", last_run.map(|run| format!("{} at {}", word(&run.outcome), time(run.at_ms)))),
        ("Error", last_run.and_then(|run| run.error.clone())),
    ];
    facts.into_iter().filter_map(|(name, value)| Some(format!("{name:<9} {}", escape(&value?)))).collect()
}

fn describe(status: &Status) -> Vec<String> {
    let (screen, now) = (Screen::find(), status.time_ms);
    let groups: [(&str, &Group, _); 5] = [
        ("failed", &status.failed, BAD),
        ("retrying", &status.retrying, DOUBTFUL),
        ("due", &status.due, PLAIN),
        ("running", &status.running, GOOD),
        ("paused", &status.paused, DIM),
    ];
    let relative = |at: u64| relative(at, now);
    let mut rows: Vec<Vec<Cell>> = Vec::new();
    for (state, group, style) in groups {
        rows.extend(group.keys.iter().map(|Entry { key, at_ms, attempts, holder, error, .. }| {
            let when = if holder.is_some() { String::new() } else { relative(*at_ms) };
            let attempts = Some(attempts).filter(|count| **count > 0).map(u64::to_string).unwrap_or_default();
            let texts = [when, attempts, holder.clone().unwrap_or_default(), error.clone().unwrap_or_default()];
            [(escape(key), PLAIN), (state.into(), style)]
                .into_iter()
                .chain(texts.map(|it| (escape(&it), PLAIN)))
                .collect()
        }));
    }
    let counts = groups.map(|(state, group, _)| format!("{} {state}", group.count)).join(", ");
    let mut summary = vec![format!("{counts}. Keys that sleep are not counted.")];
    let named = |what: &str, entry: &Entry| format!("{what} key is {:?}, due {}.", entry.key, relative(entry.at_ms));
    summary.extend(status.due.keys.first().map(|entry| escape(&named("The oldest due", entry))));
    summary.extend(status.next.as_ref().map(|entry| escape(&named("The next sleeping", entry))));
    join(vec![screen.table(&["KEY", "STATE", "WHEN", "ATTEMPTS", "HOLDER", "ERROR"], &rows), summary])
}
