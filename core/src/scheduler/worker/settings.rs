//! How a scheduler's worker is set up.

use serde::{Deserialize, Serialize};

use crate::{
    Millis,
    base::{InvalidSetting, limits::MAX_CONCURRENCY, setting::check_duration},
    scheduler::StoreKind,
    worker::{self, Restart},
};

/// How long [`Settings::for_ms`] is when a host is asked to work off what is due, and is given no time.
pub const DEFAULT_FOR_MS: Millis = 60_000;
/// The least that it can be.
pub const LEAST_FOR_MS: Millis = 100;
const DEFAULT_CONCURRENCY: u32 = 10;

/// A worker's setup. `None` means the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "SchedulerSettings"),
    schemars(rename = "SchedulerSettings")
)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Of these it uses the name, the three times, max attempts, and what becomes of errors.
    pub worker: worker::Settings,
    /// What the store can do.
    pub store: StoreKind,
    /// The most runs at a time; 10 by default.
    pub concurrency: Option<u32>,
    /// A run that lasts for so long is wound up, and counts as failed; no limit by default.
    pub timeout_ms: Option<Millis>,
    /// The worker stops when nothing is due, and within this time. Without it, it runs until it is stopped.
    pub for_ms: Option<Millis>,
    /// Leaves out the events that every run has, for a host that would drop them.
    pub is_quiet: bool,
}

impl Settings {
    /// Checks everything, so that a host can refuse before it opens the store.
    pub fn check(&self) -> Result<Restart, InvalidSetting> {
        self.worker.check()?;
        check_duration("timeout", self.timeout_ms, 1)?;
        check_duration("time to work for", self.for_ms, LEAST_FOR_MS)?;
        match self.concurrency {
            Some(most) if !(1..=MAX_CONCURRENCY).contains(&most) => {
                Err(InvalidSetting(format!("the concurrency is {most}; choose 1 to {MAX_CONCURRENCY}")))
            }
            _ => Ok(self.worker.restart()),
        }
    }

    pub(super) fn concurrency(&self) -> usize {
        self.concurrency.unwrap_or(DEFAULT_CONCURRENCY) as usize
    }
}
