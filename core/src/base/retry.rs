//! How long a key waits after its work has failed.

use serde::{Deserialize, Serialize};

use super::{
    InvalidSetting,
    setting::check_duration,
    time::{Timing, back_off},
};
use crate::Millis;

/// A handler can name no later time for its retry.
pub(crate) const LONGEST_NAMED_MS: Millis = 366 * 86_400_000;

/// The back-off starts at the least, and doubles with each failure in a row up to the most. `None` means the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Retry {
    /// A tenth of the lease duration by default.
    pub min_ms: Option<Millis>,
    /// By default six lease durations, and in a scheduler an hour.
    pub max_ms: Option<Millis>,
}

/// A [`Retry`] with its defaults filled in.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RetryPolicy {
    pub least: Millis,
    most: Millis,
}

impl Retry {
    pub(crate) fn is_default(&self) -> bool {
        *self == Retry::default()
    }

    pub(crate) fn check(self) -> Result<(), InvalidSetting> {
        check_duration("shortest retry", self.min_ms, 1)?;
        check_duration("longest retry", self.max_ms, self.min_ms.unwrap_or(1))
    }

    pub(crate) fn or(self, timing: Timing, most: Millis) -> RetryPolicy {
        let least = self.min_ms.unwrap_or(timing.short_interval().min(self.max_ms.unwrap_or(most)));
        RetryPolicy { least, most: self.max_ms.unwrap_or(most.max(least)) }
    }
}

impl RetryPolicy {
    pub fn after(self, failures: u64) -> Millis {
        back_off(self.least, failures.min(u32::MAX.into()) as u32, self.most)
    }

    /// A time that a handler has named. One that has passed must not make a tight loop.
    pub fn named(self, delay: Millis) -> Millis {
        delay.min(LONGEST_NAMED_MS).max(self.least)
    }
}
