//! What every layer shares: time, text, limits, and the shape of a machine. It uses nothing else in the crate.

pub(crate) mod bytes;
pub(crate) mod calendar;
pub(crate) mod cron;
pub(crate) mod hash;
pub(crate) mod json;
pub mod limits;
pub(crate) mod lineage;
mod machine;
mod reason;
pub(crate) mod retry;
pub(crate) mod setting;
pub(crate) mod sort;
pub mod text;
pub mod time;
pub mod zone;

pub use machine::{Id, Level, Machine, Step};
pub use reason::{EndReason, SaveError, WindUpReason};
pub use retry::Retry;
pub use setting::InvalidSetting;

/// Bytes are an array of numbers. An input may give UTF-8 as a string.
#[cfg(test)]
#[derive(schemars::JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes, for the JSON Schema")]
pub(crate) enum Bytes {
    Numbers(Vec<u8>),
    Text(String),
}
