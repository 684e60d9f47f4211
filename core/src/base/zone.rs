//! Time zones. The core has no database of them: it asks its host for one zone's offsets over a stretch of time.

use serde::{Deserialize, Serialize};

use super::{InvalidSetting, text::excerpt};
use crate::Millis;

/// The one zone that needs no host.
pub const UTC: &str = "UTC";

/// Asks for a zone's offsets. Its times are in milliseconds from the Unix epoch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct ZoneQuery {
    /// The zone's IANA name, such as `Europe/London`.
    pub name: String,
    /// The start of the stretch.
    pub from_ms: Millis,
    /// Its end.
    pub until_ms: Millis,
}

/// The answer to a [`ZoneQuery`]: the offset at its start, and then at each change. Empty is UTC.
///
/// Each is a time, and how many milliseconds the zone's clocks are ahead of UTC from then on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct ZoneOffsets(pub Vec<(Millis, i32)>);

impl ZoneOffsets {
    /// Each stretch with one offset: its start, its end and that offset. The first has no start, and the last no end.
    pub(crate) fn stretches(&self) -> impl Iterator<Item = (i64, i64, i64)> {
        let start = |index: usize| self.0.get(index).map_or(i64::MAX, |(since, _)| (*since).min(1 << 62) as i64);
        let offset = |index: usize| self.0.get(index).map_or(0, |(_, offset)| i64::from(*offset));
        (0..self.0.len().max(1)).map(move |at| (if at == 0 { i64::MIN } else { start(at) }, start(at + 1), offset(at)))
    }

    pub(crate) fn offset_at(&self, time: i64) -> i64 {
        self.stretches().find(|(_, end, _)| time < *end).map_or(0, |(_, _, offset)| offset)
    }

    /// The latest that the zone's clocks have shown by `time`. It stands still while they repeat an hour.
    pub(crate) fn latest_shown(&self, time: i64) -> i64 {
        let begun = self.stretches().filter(|(start, _, _)| *start <= time);
        begun.map(|(_, end, offset)| time.min(end - 1) + offset).max().unwrap_or(time)
    }

    /// When the zone's clocks first show `local`, or jump past it.
    pub(crate) fn first_shows(&self, local: i64) -> i64 {
        let within = |(start, end, offset): (i64, i64, i64)| Some((local - offset).max(start)).filter(|at| *at < end);
        self.stretches().find_map(within).unwrap_or(local)
    }
}

/// Refuses a name that hosts could read differently: to Node, `BST` is Bangladesh.
pub fn check_name(name: &str) -> Result<(), InvalidSetting> {
    match name.len() <= 64 && (name.contains('/') || name.eq_ignore_ascii_case(UTC)) {
        true => Ok(()),
        false => Err(InvalidSetting(format!(
            "{:?} is no time zone; give UTC or a name such as Europe/London",
            excerpt(name)
        ))),
    }
}

/// What a host says of a name that its database lacks.
pub fn unknown_zone(name: &str) -> InvalidSetting {
    InvalidSetting(format!("the time zone {:?} is not known here; give one such as Europe/London", excerpt(name)))
}
