//! Cron patterns. The library matches them against what clocks show, and this file follows the clocks' changes.

use std::cmp::Ordering;

use croner::{
    CivilDateTime, Cron, CronDateTime, CronError, Resolution, Weekday,
    parser::{CronParser, Seconds, Year},
};

use crate::{
    Millis,
    base::{
        InvalidSetting,
        calendar::{date_of, days_since_1970},
        text::excerpt,
        zone::ZoneOffsets,
    },
};

const MAX_BYTES: usize = 256;
const DAY_SECONDS: u64 = 86_400;

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    /// With single spaces.
    pub text: String,
    cron: Cron,
}

fn refuse(text: &str, fault: &str) -> InvalidSetting {
    InvalidSetting(format!(
        "the cron pattern {:?} {fault}; give minute, hour, day, month and weekday, as in \"0 9 * * MON-FRI\", or a \
         name such as @daily",
        excerpt(text)
    ))
}

impl Pattern {
    pub fn parse(given: &str) -> Result<Pattern, InvalidSetting> {
        let fields: Vec<&str> = given.split_whitespace().collect();
        let text = fields.join(" ");
        if text.len() > MAX_BYTES {
            return Err(refuse(&text, &format!("has more than {MAX_BYTES} bytes")));
        }
        if fields.len() != 5 && !text.starts_with('@') {
            return Err(refuse(&text, &format!("has {} of 5 fields", fields.len())));
        }
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
        match parser.parse(&text) {
            Ok(cron) => Ok(Pattern { text, cron }),
            Err(error) => Err(refuse(&text, &format!("cannot be read ({})", error.to_string().trim_end_matches('.')))),
        }
    }

    pub fn check_fires(&self, after: Millis) -> Result<(), InvalidSetting> {
        self.next_shown(after as i64).map(drop).ok_or_else(|| refuse(&self.text, "can never fire"))
    }

    /// The first match after what a clock shows.
    fn next_shown(&self, shown: i64) -> Option<i64> {
        let found = self.cron.find_next_occurrence(&Shown(shown.max(0) as u64 / 1000), false).ok()?;
        Some(found.0 as i64 * 1000)
    }

    pub fn next(&self, after: Millis, zone: &ZoneOffsets) -> Option<Millis> {
        let after = after as i64;
        let time = if (0..24).all(|hour| self.cron.pattern.hour_match(hour).unwrap_or(false)) {
            // It goes by whatever the clocks show, also for the second time.
            zone.stretches().filter(|(_, end, _)| after < *end).find_map(|(start, end, offset)| {
                Some(self.next_shown(after.max(start.saturating_sub(1)) + offset)? - offset).filter(|time| *time < end)
            })?
        } else {
            zone.first_shows(self.next_shown(zone.latest_shown(after))?)
        };
        time.try_into().ok()
    }

    /// The latest match at or before `time`.
    pub fn latest(&self, time: Millis, zone: &ZoneOffsets) -> Option<Millis> {
        let passed = |after| self.next(after, zone).filter(|at| *at <= time);
        let mut after = (16..64).map(|bits| time.saturating_sub(1 << bits)).find(|after| passed(*after).is_some())?;
        let mut too_late = time;
        while too_late - after > 1000 {
            let middle = after.midpoint(too_late);
            *(if passed(middle).is_some() { &mut after } else { &mut too_late }) = middle;
        }
        passed(after)
    }
}

/// What a clock that never changes shows, in seconds since it showed 1970.
#[derive(Clone, Copy)]
struct Shown(u64);

impl CronDateTime for Shown {
    fn to_civil(&self) -> CivilDateTime {
        let ((year, month, day), second) = (date_of(self.0 / DAY_SECONDS), (self.0 % DAY_SECONDS) as u32);
        CivilDateTime::from_ymd_hms(year as i32, month as u32, day as u32, second / 3600, second / 60 % 60, second % 60)
            .expect("the calendar gives real dates")
    }

    fn civil_weekday(&self) -> Weekday {
        // 1970 began on a Thursday.
        Weekday::from_days_from_sunday(((self.0 / DAY_SECONDS + 4) % 7) as u32)
    }

    fn resolve_civil(&self, civil: CivilDateTime) -> Result<Resolution<Shown>, CronError> {
        let days = days_since_1970(civil.year() as u64, civil.month().into(), civil.day().into());
        let seconds = civil.hour() * 3600 + civil.minute() * 60 + civil.second();
        Ok(Resolution::Single(Shown(days * DAY_SECONDS + u64::from(seconds))))
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Shown> {
        self.0.checked_add_signed(seconds).map(Shown)
    }

    fn cmp_instant(&self, other: &Shown) -> Ordering {
        self.0.cmp(&other.0)
    }
}
