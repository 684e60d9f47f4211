//! What an application can read of one key.

use serde::Serialize;

use crate::{
    Millis,
    scheduler::{RunOutcome, When, row::Sleeper},
};

/// What a key is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "SchedulerKeyState"),
    schemars(rename = "SchedulerKeyState")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum KeyState {
    /// It waits for a wake, or for its time.
    Asleep,
    /// It waits for a worker.
    Due,
    /// A worker holds it.
    Running,
    /// Its last run has failed, and it backs off.
    Retrying,
    /// It has used up its attempts, and runs again only when it is resumed.
    Failed,
    /// It runs again only when it is resumed. It has a holder until its last run has ended.
    Paused,
}

/// A key at one moment. Times are the store's, in milliseconds from the Unix epoch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct KeyInfo {
    /// Its name.
    pub key: String,
    /// What it is doing.
    pub state: KeyState,
    /// When it is next due, or since when it has been.
    pub next_at_ms: Option<Millis>,
    /// Its timer.
    pub when: Option<When>,
    /// Its last checkpoint.
    pub cursor: Option<String>,
    /// The runs that have begun since one completed.
    pub attempts: u64,
    /// The id of the worker that runs it.
    pub holder: Option<String>,
    /// The last run that has ended.
    pub last_run: Option<LastRun>,
}

/// How a key's last run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LastRun {
    /// When.
    pub at_ms: Millis,
    /// How.
    pub outcome: RunOutcome,
    /// After a failure: its type and code, or the start of its text, with its time and its worker.
    pub error: Option<String>,
}

impl KeyInfo {
    pub(super) fn of(row: Sleeper, now: Millis) -> Option<KeyInfo> {
        let next_at = row.due_at().map(|at| at.max(row.retry_at.unwrap_or(0)));
        let (state, next_at_ms) = match row {
            _ if !row.exists() => return None,
            Sleeper { is_paused: true, .. } => (KeyState::Paused, None),
            Sleeper { holder: Some(_), .. } => {
                let later = [row.timer_at, row.again_at].into_iter().flatten().filter(|at| *at > now);
                (KeyState::Running, later.chain(row.woken_at).min())
            }
            Sleeper { is_given_up: true, .. } => (KeyState::Failed, None),
            _ if row.retry_at > Some(now) => (KeyState::Retrying, next_at),
            _ if row.reason_at(now).is_some() => (KeyState::Due, next_at),
            _ => (KeyState::Asleep, next_at),
        };
        let Sleeper { key, timer, cursor, attempts, holder, last_run_at, last_outcome, last_error: error, .. } = row;
        let last_run = last_run_at.zip(last_outcome).map(|(at_ms, outcome)| LastRun { at_ms, outcome, error });
        let when = timer.as_deref().and_then(When::from_stored);
        Some(KeyInfo { key, state, next_at_ms, when, cursor, attempts, holder, last_run })
    }
}
