//! The part of a zone's history that a host has told.

use super::DAY_MS;
use crate::{
    Millis,
    base::zone::{ZoneOffsets, ZoneQuery},
};

/// No zone's clocks move by as much.
const MARGIN_MS: Millis = 2 * DAY_MS;
/// A process that runs for longer asks again, and so learns of new rules.
const STRETCH_MS: Millis = 40 * DAY_MS;

#[derive(Clone, Debug)]
pub(in crate::scheduler) struct Zone {
    pub query: ZoneQuery,
    pub offsets: ZoneOffsets,
}

impl Zone {
    /// What `find` finds after `after`, if `known` reaches that far. An error asks for enough.
    pub fn search(
        known: Option<&Zone>,
        name: &str,
        after: Millis,
        find: impl Fn(&ZoneOffsets) -> Option<Millis>,
    ) -> Result<Option<Millis>, ZoneQuery> {
        let known = known.filter(|zone| zone.query.from_ms <= after.saturating_sub(MARGIN_MS));
        let found = find(known.map_or(&ZoneOffsets::default(), |zone| &zone.offsets));
        let reach = found.unwrap_or(after) + MARGIN_MS;
        if known.is_some_and(|zone| reach <= zone.query.until_ms) {
            return Ok(found);
        }
        Err(ZoneQuery { name: name.into(), from_ms: after.saturating_sub(2 * MARGIN_MS), until_ms: reach + STRETCH_MS })
    }
}
