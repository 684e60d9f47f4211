//! How a worker is set up, and what makes a setup impossible.

use serde::{Deserialize, Serialize};

use super::{KclSettings, wanted::KeyList};
use crate::{
    Millis,
    base::{
        InvalidSetting, Retry,
        limits::{MAX_ADDRESS_BYTES, MAX_CAPACITY, MAX_HEARTBEAT_DURATION_MS, MAX_WEIGHT, MIN_DURATION_MS},
        setting::{check_duration, check_worker_name},
        time::{DEFAULT_LEASE_DURATION_MS, Timing},
    },
};

/// What a host warns of when a running worker's monitor is given to another.
pub const MONITOR_REUSED: &str = "two workers have one Monitor, which shows only the later; give each its own";

/// What a host refuses with when heartbeats are on, and the store has no table for them.
pub fn no_worker_rows(method: &str) -> InvalidSetting {
    InvalidSetting(format!(
        "heartbeats need a second table, and this store has none; give it the method {method}, or turn them off"
    ))
}

/// A worker's setup. `None` means the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// A name for people to read; `worker` by default. The worker's id is this, `#` and a nonce.
    pub worker: Option<String>,
    /// The keys to share.
    pub keys: Keys,
    /// How long a lease outlives its last renewal.
    pub lease_duration_ms: Option<Millis>,
    /// The most leases that this worker holds; no limit by default.
    pub max_leases: Option<u32>,
    /// After so many failures in a row, this worker gives a key up; never by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u32>,
    /// How long a key waits after a failure.
    #[serde(skip_serializing_if = "Retry::is_default")]
    pub retry: Retry,
    /// A handler that neither checkpoints nor says that it is alive for so long is wound up, and has failed; never by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_timeout_ms: Option<Millis>,
    /// Whether a handler's first error stops the worker, and is not retried.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stop_on_error: bool,
    /// Whether the row of a key whose work fails gets the start of the error's text, and not only its type and code.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub store_error_text: bool,
    /// How long a handler gets to return once it is asked to; one lease duration by default.
    pub wind_up_timeout_ms: Option<Millis>,
    /// How long a stopping worker works on while peers come for its leases; 0.7 lease durations by default.
    pub leave_timeout_ms: Option<Millis>,
    /// Whether it renews one worker row, and not each of its keys.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub heartbeats: bool,
    /// How much it can carry, compared with its peers; 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<u64>,
    /// Where others can reach it. It is text for them alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// How to behave beside KCL workers.
    pub kcl: KclSettings,
}

/// What a host does when its engine has failed, after it has ended every hold. It must know this beforehand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct Restart {
    /// How long to wait for the handlers to return.
    pub wind_up_timeout_ms: Millis,
    /// How long to wait after that, before it starts a new worker.
    pub pause_ms: Millis,
}

/// Where a worker's keys come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum Keys {
    /// Every lease that has a row.
    #[default]
    Existing,
    /// These. The worker stops by itself when all of them are finished.
    Fixed(Vec<Key>),
    /// Whatever the host answers to [`Action::ListKeys`](super::Action::ListKeys).
    Polled,
    /// Every lease that has a row, and whose key starts with one of these.
    Prefixed(Vec<String>),
}

/// A unit of work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[non_exhaustive]
pub struct Key {
    /// Its name.
    pub key: String,
    /// The keys that must finish first. They are stored on its row.
    #[serde(default)]
    pub parents: Vec<String>,
    /// How much work it is, compared with the others; 1 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub weight: Option<u64>,
}

impl Key {
    /// A key that waits for nothing.
    pub fn new(key: impl Into<String>) -> Key {
        Key { key: key.into(), parents: Vec::new(), weight: None }
    }

    /// States how much work it is, compared with the others: 1 to 1,000,000,000. It needs heartbeats.
    pub fn weight(self, weight: u32) -> Key {
        Key { weight: Some(weight.into()), ..self }
    }

    /// Makes it wait until `parents` are finished. Until its first checkpoint, it also waits for one that has no row.
    pub fn after(mut self, parents: impl IntoIterator<Item = impl Into<String>>) -> Key {
        self.parents.extend(parents.into_iter().map(Into::into));
        self
    }
}

impl<T: Into<String>> From<T> for Key {
    fn from(key: T) -> Key {
        Key::new(key)
    }
}

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(InvalidSetting(format!($($message)+)));
        }
    };
}

impl Settings {
    /// Checks everything, so that a host can refuse before it opens the store.
    pub fn check(&self) -> Result<(), InvalidSetting> {
        check_worker_name(self.worker.as_deref())?;
        check_duration("lease duration", self.lease_duration_ms, MIN_DURATION_MS)?;
        require!(
            !self.heartbeats || self.lease_duration_ms <= Some(MAX_HEARTBEAT_DURATION_MS),
            "with heartbeats the lease duration is at most an hour; shorten it, or turn them off"
        );
        check_duration("wind-up timeout", self.wind_up_timeout_ms, 1)?;
        check_duration("progress timeout", self.progress_timeout_ms, 1)?;
        check_duration("leave timeout", self.leave_timeout_ms, 0)?;
        check_max_leases(self.max_leases)?;
        self.retry.check()?;
        if let Some(capacity) = self.capacity {
            let is_in_range = (1..=MAX_CAPACITY.into()).contains(&capacity);
            require!(is_in_range, "the capacity is {capacity}; choose 1 to {MAX_CAPACITY}");
            require_heartbeats("a capacity", self.heartbeats)?;
        }
        if let Some(size) = self.address.as_ref().map(String::len) {
            let is_in_range = (1..=MAX_ADDRESS_BYTES).contains(&size);
            require!(is_in_range, "the address has {size} bytes; give it 1 to {MAX_ADDRESS_BYTES}");
            require_heartbeats("an address", self.heartbeats)?;
        }
        require!(self.max_attempts != Some(0), "max attempts is 0; choose 1 or more, or leave it out");
        if let Keys::Fixed(keys) = &self.keys {
            require!(
                !keys.is_empty(),
                "the list of keys is empty; give a key, or no list to share the rows that exist"
            );
            KeyList::read(keys, self.heartbeats)?.require_sound()?;
        }
        self.kcl.check().map_err(InvalidSetting)
    }

    pub(crate) fn timing(&self) -> Timing {
        Timing { duration: self.lease_duration_ms.unwrap_or(DEFAULT_LEASE_DURATION_MS) }
    }

    /// The rule for starting again after a trap.
    pub fn restart(&self) -> Restart {
        let duration = self.timing().duration;
        Restart { wind_up_timeout_ms: self.wind_up_timeout_ms.unwrap_or(duration), pause_ms: (duration / 10).max(1000) }
    }
}

pub(crate) fn require_heartbeats(what: &str, has_heartbeats: bool) -> Result<(), InvalidSetting> {
    require!(has_heartbeats, "{what} needs heartbeats; turn them on, or leave it out");
    Ok(())
}

/// For a host to call before it sends [`Input::SetMaxLeases`](super::Input::SetMaxLeases).
pub fn check_max_leases(most: Option<u32>) -> Result<(), InvalidSetting> {
    require!(most != Some(0), "max leases is 0, so nothing could run; choose 1 or more, or leave it out");
    Ok(())
}

/// For a host to call before it sends [`Input::ReportLoad`](super::Input::ReportLoad).
pub fn check_load(load: f64, has_heartbeats: bool) -> Result<(), InvalidSetting> {
    require!((0.0..=MAX_WEIGHT.into()).contains(&load), "the load is {load}; report 0 to {MAX_WEIGHT}");
    require_heartbeats("reporting a load", has_heartbeats)
}
