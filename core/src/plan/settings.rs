//! Who plans, and what makes a plan impossible.

use serde::Deserialize;

use crate::{
    Millis,
    base::{
        limits::{MAX_KEY_BYTES, MAX_KEYS, MIN_DURATION_MS},
        setting::check_duration,
        time::{DEFAULT_LEASE_DURATION_MS, Timing},
    },
};

/// How far a planning machine's clock is assumed to be from true time, when no bound is given.
pub const DEFAULT_MAX_CLOCK_SKEW_MS: Millis = 1_000;

/// The year 5138. A clock in microseconds is above it, and would expire leases a thousand times too soon.
pub(super) const MAX_NOW: Millis = 100_000_000_000_000;

/// Which rules pick the takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Planner {
    /// The worker's whole share at once. A live holder is asked to hand over.
    #[default]
    Balanced,
    /// KCL's taker, quirks included. A live holder is robbed, one lease a plan.
    Kcl,
}

/// Whom a plan is for. `None` means the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "PlanSettings"),
    schemars(rename = "PlanSettings")
)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The table's name or ARN, or on another store than DynamoDB any name. A memo is good for this name alone.
    pub table: String,
    /// The id that goes into `leaseOwner`, as it is. Give each process its own, new at every start.
    pub worker: String,
    /// The keys to share. A take creates the row of one that has none. Without them, the rows that exist are shared.
    pub keys: Option<Vec<String>>,
    /// Workers that get a share although they hold nothing yet. Those that hold something always count.
    pub fleet: Vec<String>,
    /// The keys that the worker holds now. Any other row that names it is then claimed at once, so give this only
    /// if no other process has its id. Without it, such a row waits until it expires.
    pub held: Option<Vec<String>>,
    /// Which rules pick the takes.
    pub planner: Planner,
    /// How long a lease outlives its last renewal; 10 s by default.
    pub lease_duration_ms: Option<Millis>,
    /// The most that the clock behind `now` is ahead of or behind true time; 1 s by default. Expiry waits twice
    /// this beyond the lease duration.
    pub max_clock_skew_ms: Option<Millis>,
    /// The most leases that the worker may have; no limit by default.
    pub max_leases: Option<u32>,
}

/// Why there is no plan. The message names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PlanError(pub(super) String);

pub(super) fn require(condition: bool, message: impl FnOnce() -> String) -> Result<(), PlanError> {
    if condition { Ok(()) } else { Err(PlanError(message())) }
}

impl Settings {
    /// The defaults, for one worker on one table.
    pub fn new(table: impl Into<String>, worker: impl Into<String>) -> Settings {
        Settings { table: table.into(), worker: worker.into(), ..Settings::default() }
    }

    pub(super) fn timing(&self) -> Timing {
        Timing { duration: self.lease_duration_ms.unwrap_or(DEFAULT_LEASE_DURATION_MS) }
    }

    pub(super) fn skew(&self) -> Millis {
        self.max_clock_skew_ms.unwrap_or(DEFAULT_MAX_CLOCK_SKEW_MS)
    }

    pub(super) fn check(&self, now: Millis) -> Result<(), PlanError> {
        let keys = self.keys.as_deref().unwrap_or_default();
        require(keys.len() <= MAX_KEYS, || format!("there are more than {MAX_KEYS} keys; list fewer"))?;
        let fleet = self.fleet.iter().map(|id| ("an id in the fleet", id)).chain(keys.iter().map(|key| ("a key", key)));
        for (what, name) in [("the table name", &self.table), ("the worker id", &self.worker)].into_iter().chain(fleet)
        {
            let size = name.len();
            let fits = (1..=MAX_KEY_BYTES).contains(&size);
            require(fits, || format!("{what} has {size} bytes; give it 1 to {MAX_KEY_BYTES}"))?;
        }
        require(self.fleet.len() <= MAX_KEYS, || format!("the fleet has more than {MAX_KEYS} ids; list fewer"))?;
        let check = |what, value, least| check_duration(what, value, least).map_err(|error| PlanError(error.0));
        check("lease duration", self.lease_duration_ms, MIN_DURATION_MS)?;
        check("max clock skew", self.max_clock_skew_ms, 0)?;
        require(self.max_leases != Some(0), || "max leases is 0; choose 1 or more, or leave it out".into())?;
        require(now < MAX_NOW, || format!("the time is {now}, which is thousands of years away; give milliseconds"))
    }
}
