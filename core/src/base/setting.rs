//! Settings that several machines have, and what makes one impossible.

use super::{
    limits::{MAX_DURATION_MS, MAX_KEY_BYTES, MAX_WORKER_BYTES},
    text::excerpt,
    time::Millis,
};

/// A setting that cannot work. The message names it and says what would.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSetting(pub(crate) String);

impl InvalidSetting {
    /// For what only a host can check.
    #[doc(hidden)]
    pub fn new(message: String) -> InvalidSetting {
        InvalidSetting(message)
    }
}

pub(crate) fn check_worker_name(name: Option<&str>) -> Result<(), InvalidSetting> {
    match name.map(str::len) {
        None | Some(1..=MAX_WORKER_BYTES) => Ok(()),
        Some(size) => Err(InvalidSetting(format!("the worker name has {size} bytes; give it 1 to {MAX_WORKER_BYTES}"))),
    }
}

pub(crate) fn key_fault(key: &str) -> Option<String> {
    match key.len() {
        0 => Some("a key is empty; remove it or give it a name".into()),
        1..=MAX_KEY_BYTES => None,
        size => Some(format!("the key {:?} has {size} bytes; shorten it to {MAX_KEY_BYTES}", excerpt(key))),
    }
}

pub(crate) fn check_duration(name: &str, value: Option<Millis>, least: Millis) -> Result<(), InvalidSetting> {
    match value {
        Some(value) if !(least..=MAX_DURATION_MS).contains(&value) => {
            Err(InvalidSetting(format!("the {name} is {value} ms; choose {least} ms to a day")))
        }
        _ => Ok(()),
    }
}
