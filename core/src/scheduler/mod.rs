//! Keys that sleep until they are woken or due. It may use `worker` and the layers below that.
//!
//! A [`Caller`] wakes and schedules keys, and a [`Worker`] runs them. Both change a key's [`row`] by the same
//! [`rules`], and reach the store through a [`port`]. Neither ever scans or remembers the keys that sleep.

pub mod caller;
mod editor;
mod port;
mod row;
mod rules;
mod timer;
pub mod worker;

pub use caller::Caller;
pub use port::{Answer, Call, StoreKind};
pub use row::RunOutcome;
pub use timer::{NextTimes, When, epoch_ms, next_times, parse_interval};
pub use worker::Worker;

use crate::base::InvalidSetting;

/// What a host refuses with when a store has no rows for schedulers.
pub fn no_scheduler_rows(method: &str) -> InvalidSetting {
    InvalidSetting(format!(
        "a scheduler needs rows with an index, and this store has none; give it the methods {method} and list"
    ))
}
