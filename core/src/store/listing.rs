//! The index of a scheduler's rows. A row is in it while it has both [`LANE`] and [`LOOK_AT`].

use serde::{Deserialize, Serialize};

use super::{Row, item};
use crate::{
    Millis,
    base::{InvalidSetting, json::RawObject, limits::MAX_SCHEDULER_NAME_BYTES, text::excerpt},
};

/// Text that names a part of the index.
pub(crate) const LANE: &str = "lane";
/// The time by which each lane is sorted.
pub(crate) const LOOK_AT: &str = "lookAt";

/// Asks for the start of one lane of the index. The answer may be stale.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Listing {
    /// The rows' `lane`.
    pub lane: String,
    /// Their least `lookAt`.
    pub from_ms: Millis,
    /// Their largest.
    pub until_ms: Millis,
    /// The most rows to return. `None` asks for no rows, but for the number of all that match.
    pub limit: Option<u32>,
    /// The `next` of a count that the store has cut short.
    pub after: Option<String>,
}

impl Listing {
    pub(crate) fn new(lane: String, from_ms: Millis, until_ms: Millis, limit: Option<u32>) -> Listing {
        Listing { lane, from_ms, until_ms, limit, after: None }
    }
}

/// The answer to a [`Listing`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Listed {
    /// The rows, by rising `lookAt`.
    pub rows: Vec<Row>,
    /// How many rows match, if that was asked.
    pub count: u64,
    /// Where to go on, if the store has stopped early.
    pub next: Option<String>,
    /// The store's own clock, in milliseconds from the Unix epoch. Without it, each process trusts its own.
    pub time_ms: Option<Millis>,
}

/// A row's `lane` and `lookAt`, if it is in the index.
pub fn index_entry(row: &Row) -> Option<(String, Millis)> {
    let item = RawObject::parse(row.as_str()).ok()?;
    Some((item::text(item.get(LANE)?)?.into(), item::whole_number(item.get(LOOK_AT)?)?))
}

/// Refuses a name that could not be part of a table's.
pub fn check_scheduler_name(name: &str) -> Result<(), InvalidSetting> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    if (1..=MAX_SCHEDULER_NAME_BYTES).contains(&name.len()) && name.bytes().all(allowed) {
        return Ok(());
    }
    Err(InvalidSetting(format!(
        "{:?} cannot name a scheduler; use 1 to {MAX_SCHEDULER_NAME_BYTES} letters, digits, \"_\", \".\" or \"-\"",
        excerpt(name)
    )))
}
