//! A key's timer, and when it next fires.

mod zone;

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
pub(super) use zone::Zone;

use crate::{
    Millis,
    base::{
        InvalidSetting,
        calendar::clock_text,
        cron::Pattern,
        hash::digest,
        text::excerpt,
        zone::{UTC, ZoneOffsets, ZoneQuery, check_name},
    },
    lock::parse_span,
};

const DAY_MS: Millis = 86_400_000;
/// The starts of the years 2000 and 3000.
const EARLIEST_MS: Millis = 946_684_800_000;
const LATEST_MS: Millis = 32_503_680_000_000;
const MOST_TIMES: u32 = 1000;

/// When a timer fires.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub enum When {
    /// Once, at this time in milliseconds from the Unix epoch.
    AtMs(i64),
    /// At once, and then at this interval.
    EveryMs(i64),
    /// Whenever the clocks of a zone match a pattern.
    Cron {
        /// Five fields, or a name such as `@daily`.
        pattern: String,
        /// An IANA name; UTC by default.
        time_zone: Option<String>,
    },
}

/// Refuses a time that is surely a mistake. A test's faked clock may well be in 1970.
pub fn check_time(time: i64, wall: Millis) -> Result<Millis, InvalidSetting> {
    let earliest = if wall < EARLIEST_MS { 0 } else { EARLIEST_MS };
    Millis::try_from(time).ok().filter(|time| (earliest..LATEST_MS).contains(time)).ok_or_else(|| {
        InvalidSetting(format!(
            "the time is {time} ms after 1970, which is not in the years 2000 to 2999; check the unit of its source"
        ))
    })
}

#[derive(Clone, Debug)]
pub(super) enum Timer {
    At(Millis),
    Every(Millis),
    Cron(Box<Pattern>, String),
}

impl Timer {
    pub fn new(when: &When, wall: Millis) -> Result<Timer, InvalidSetting> {
        Ok(match when {
            When::AtMs(time) => Timer::At(check_time(*time, wall)?),
            When::EveryMs(length) if (1000..=366 * DAY_MS as i64).contains(length) => Timer::Every(*length as Millis),
            When::EveryMs(length) => {
                return Err(InvalidSetting(format!("the interval is {length} ms; choose 1 s to 366 days")));
            }
            When::Cron { pattern, time_zone } => {
                let zone = time_zone.as_deref().filter(|name| !name.eq_ignore_ascii_case(UTC)).unwrap_or(UTC);
                check_name(zone)?;
                let pattern = Pattern::parse(pattern)?;
                pattern.check_fires(wall.min(LATEST_MS))?;
                Timer::Cron(Box::new(pattern), zone.into())
            }
        })
    }

    /// As a row has it. Equal timers have equal text.
    pub fn to_stored(&self) -> String {
        match self {
            Timer::At(time) => format!("at {time}"),
            Timer::Every(length) => format!("every {length}"),
            Timer::Cron(pattern, zone) => format!("cron {zone} {}", pattern.text),
        }
    }

    pub fn from_stored(text: &str) -> Result<Timer, InvalidSetting> {
        let unknown = || InvalidSetting(format!("the timer {text:?} cannot be read; schedule the key again"));
        Timer::new(&When::from_stored(text).ok_or_else(unknown)?, 0)
    }

    pub fn zone(&self) -> Option<&str> {
        if let Timer::Cron(_, zone) = self { Some(zone) } else { None }
    }

    /// When it first fires, if it is set between `earliest` and `latest`. An error asks for more of its zone.
    pub fn first(
        &self,
        (earliest, latest): (Millis, Millis),
        zone: Option<&Zone>,
    ) -> Result<Option<Millis>, ZoneQuery> {
        match self {
            Timer::At(time) => Ok(Some(*time)),
            Timer::Every(_) => Ok(Some(earliest)),
            Timer::Cron(..) => self.next("", latest, zone),
        }
    }

    /// When it fires again, for a key that has run at `after`.
    pub fn next(&self, key: &str, after: Millis, zone: Option<&Zone>) -> Result<Option<Millis>, ZoneQuery> {
        match self {
            Timer::At(_) => Ok(None),
            Timer::Every(length) => Ok(Some(after + length - (after + digest(key) % length) % length)),
            Timer::Cron(pattern, name) if name == UTC => Ok(pattern.next(after, &ZoneOffsets::default())),
            Timer::Cron(pattern, name) => Zone::search(zone, name, after, |offsets| pattern.next(after, offsets)),
        }
    }
}

/// Milliseconds from the Unix epoch. A time before that is -1, which no check accepts.
pub fn epoch_ms(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(-1, rounded_up)
}

fn rounded_up(length: Duration) -> i64 {
    length.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX)
}

impl When {
    /// Once. A time that has passed is due at once.
    pub fn at(time: SystemTime) -> When {
        When::AtMs(epoch_ms(time))
    }

    /// At once, and then at this interval of 1 s to 366 days. Each key has its own phase, so that keys spread out.
    pub fn every(interval: Duration) -> When {
        When::EveryMs(rounded_up(interval))
    }

    /// By a pattern such as `0 9 * * MON-FRI` or `@daily`, in UTC.
    pub fn cron(pattern: impl Into<String>) -> When {
        When::Cron { pattern: pattern.into(), time_zone: None }
    }

    /// The same on the clocks of a zone, such as `Europe/Berlin`.
    pub fn cron_in(pattern: impl Into<String>, time_zone: impl Into<String>) -> When {
        When::Cron { pattern: pattern.into(), time_zone: Some(time_zone.into()) }
    }

    pub(super) fn from_stored(text: &str) -> Option<When> {
        Some(match text.split_once(' ')? {
            ("at", time) => When::AtMs(time.parse().ok()?),
            ("every", length) => When::EveryMs(length.parse().ok()?),
            ("cron", rest) => {
                let (zone, pattern) = rest.split_once(' ')?;
                When::Cron { pattern: pattern.into(), time_zone: Some(zone.into()) }
            }
            _ => return None,
        })
    }
}

/// Reads a length such as `15m` or `1day`, in milliseconds.
pub fn parse_interval(text: &str) -> Result<i64, InvalidSetting> {
    parse_span(text).map_err(|_| {
        InvalidSetting(format!(
            "{:?} is no fixed length of time; write one such as 30s, 15m, 1h, 1day or 1week, and for months use cron",
            excerpt(text)
        ))
    })
}

/// RFC 3339, in UTC.
pub(super) fn time_text(time: Millis) -> String {
    clock_text(time) + "Z"
}

/// What [`next_times`] answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub enum NextTimes {
    /// The times, in milliseconds from the Unix epoch.
    Times(Vec<Millis>),
    /// Call again, with this query and its answer.
    Needs(ZoneQuery),
}

/// The first `count` times at which the timer of `key` would fire, if it were set at `from_ms`.
pub fn next_times(
    when: &When,
    key: &str,
    from_ms: i64,
    count: u32,
    zone: Option<(ZoneQuery, ZoneOffsets)>,
) -> Result<NextTimes, InvalidSetting> {
    if !(1..=MOST_TIMES).contains(&count) {
        return Err(InvalidSetting(format!("the count is {count}; choose 1 to {MOST_TIMES}")));
    }
    let (from, zone) = (check_time(from_ms, 0)?, zone.map(|(query, offsets)| Zone { query, offsets }));
    let timer = Timer::new(when, from)?;
    let (mut times, mut next) = (Vec::new(), timer.first((from, from), zone.as_ref()));
    while times.len() < count as usize {
        match next {
            Ok(Some(time)) => {
                times.push(time.max(from));
                next = timer.next(key, time.max(from), zone.as_ref());
            }
            Ok(None) => break,
            // The whole stretch at once, and twice as long each time.
            Err(query) => {
                let until_ms = query.until_ms + (query.until_ms - from);
                return Ok(NextTimes::Needs(ZoneQuery { from_ms: from.saturating_sub(2 * DAY_MS), until_ms, ..query }));
            }
        }
    }
    Ok(NextTimes::Times(times))
}
