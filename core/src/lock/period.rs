//! The periods of `once`: where they lie, and what they are called.

use serde::Deserialize;

use crate::{
    Millis,
    base::{InvalidSetting, calendar::clock_text, cron::Pattern, text::excerpt, zone::ZoneOffsets},
};

pub(super) const HOUR_MS: Millis = 3_600_000;
pub(super) const DAY_MS: Millis = 24 * HOUR_MS;
/// Periods are counted from the Monday before 1970, so that weeks begin on Mondays.
const ORIGIN_MS: i64 = -3 * DAY_MS as i64;
const LONGEST_MS: Millis = 366 * DAY_MS;
const EVERY_WITH_ZONE: Millis = HOUR_MS + 1;
const MAX_NAME_BYTES: usize = 100;

/// What work is done once for.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Period {
    /// The stretch of time that the contender starts in. One of over an hour follows the clocks of a time zone.
    Fixed {
        /// The length of each.
        every_ms: Millis,
        /// How much later than at midnight they begin.
        offset_ms: i64,
    },
    /// From the latest time that this pattern has matched a zone's clocks, until the next.
    Cron(String),
    /// Whatever the caller means by this name.
    Named(String),
}

impl Period {
    pub(super) fn check(&self) -> Result<(), InvalidSetting> {
        Err(InvalidSetting(match self {
            Period::Fixed { every_ms, .. } if !(1000..=LONGEST_MS).contains(every_ms) || every_ms % 1000 != 0 => {
                format!("the period is {every_ms} ms; choose whole seconds, from 1 s to 366 days")
            }
            Period::Fixed { offset_ms, .. } if offset_ms.unsigned_abs() > LONGEST_MS || offset_ms % 1000 != 0 => {
                format!("the offset is {offset_ms} ms; choose whole seconds, up to 366 days either way")
            }
            Period::Named(name) if !(1..=MAX_NAME_BYTES).contains(&name.len()) => {
                format!("the period's name has {} bytes; give it 1 to {MAX_NAME_BYTES}", name.len())
            }
            Period::Cron(text) => return Pattern::parse(text)?.check_fires(0),
            _ => return Ok(()),
        }))
    }

    /// Whether it follows a zone's clocks. An hour does not, so that the one which they repeat has two periods.
    pub(super) fn follows_zone(&self) -> bool {
        matches!(self, Period::Fixed { every_ms: EVERY_WITH_ZONE.., .. } | Period::Cron(_))
    }

    /// How far from `wall` the ends of its period can be, in any zone.
    pub(super) fn reach(&self, wall: Millis) -> Millis {
        let length_at = |time| self.at(time, &ZoneOffsets::default()).1.map_or(0, |span| span.length);
        [wall.saturating_sub(DAY_MS), wall, wall + DAY_MS].map(length_at).into_iter().fold(0, Millis::max) + 2 * DAY_MS
    }

    /// The name of the period that `wall` falls in and, for a fixed one, its span.
    pub(super) fn at(&self, wall: Millis, zone: &ZoneOffsets) -> (String, Option<Span>) {
        let (length, offset) = match *self {
            Period::Named(ref name) => return (name.clone(), None),
            Period::Cron(ref text) => {
                let pattern = Pattern::parse(text).expect("the settings were checked");
                let from = pattern.latest(wall, zone).unwrap_or(0);
                let until = pattern.next(wall, zone).unwrap_or(wall + LONGEST_MS);
                let span = Span { from, until, length: until - from, last_in_utc: from, is_regular: false };
                return (timestamp(from, zone.offset_at(from as i64)), Some(span));
            }
            Period::Fixed { every_ms, offset_ms } => (every_ms as i64, offset_ms),
        };
        let start_of = |time: i64| time - (time - ORIGIN_MS - offset).rem_euclid(length);
        let local = start_of(zone.latest_shown(wall as i64));
        let (from, until) = (zone.first_shows(local), zone.first_shows(local + length));
        // A caller that knows no zones refuses a row that is more than a period ahead of it.
        let last_in_utc = start_of((until - 1).min(wall as i64 + length));
        let [from, until, length, last_in_utc] = [from, until, length, last_in_utc].map(|time| time.max(0) as Millis);
        (
            timestamp(from, zone.offset_at(from as i64)),
            Some(Span { from, until, length, last_in_utc, is_regular: true }),
        )
    }
}

/// Where a fixed period lies.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub from: Millis,
    pub until: Millis,
    /// As it was asked for. A change of the clocks makes the period itself longer or shorter.
    pub length: Millis,
    /// The start of the last period that overlaps it, for callers that count in UTC.
    pub last_in_utc: Millis,
    /// Whether the periods before it had this length too.
    pub is_regular: bool,
}

/// Reads a length such as `1day`, `15m` or `-1h 30m`. Months and years have none.
pub fn parse_span(text: &str) -> Result<i64, InvalidSetting> {
    let (sign, mut rest) = text.trim().strip_prefix('-').map_or((1, text.trim()), |rest| (-1, rest));
    let mut total = Some(0i64).filter(|_| !rest.is_empty());
    while total.is_some() && !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit()).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(|it: char| it.is_ascii_digit()).unwrap_or(tail.len()));
        let seconds = match unit.trim() {
            "s" | "sec" | "second" | "seconds" => Some(1),
            "m" | "min" | "minute" | "minutes" => Some(60),
            "h" | "hour" | "hours" => Some(3600),
            "d" | "day" | "days" => Some(86_400),
            "w" | "week" | "weeks" => Some(604_800),
            _ => (text == "0").then_some(0),
        };
        let part =
            number.parse::<i64>().ok().zip(seconds).and_then(|(count, seconds)| count.checked_mul(seconds * 1000));
        (total, rest) = (total.zip(part).and_then(|(total, part)| total.checked_add(part)), tail);
    }
    total.map(|total| sign * total).ok_or_else(|| {
        InvalidSetting(format!(
            "{:?} is no fixed length of time; write one such as 30s, 15m, 1h, 1day or 1week, and for months name each period",
            excerpt(text)
        ))
    })
}

/// RFC 3339, in whole seconds.
pub(super) fn timestamp(time: Millis, offset_ms: i64) -> String {
    let (time, minutes) = (time.saturating_add_signed(offset_ms), offset_ms.unsigned_abs() / 60_000);
    let sign = if offset_ms < 0 { '-' } else { '+' };
    let zone = if minutes == 0 { "Z".into() } else { format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60) };
    clock_text(time) + &zone
}
