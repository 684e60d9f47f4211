//! Dates of the Gregorian calendar. Inside, a year begins in March, so that a leap day is its last.

use super::time::Millis;

/// From 1 March of the year 0 to 1970.
const DAYS_BEFORE_1970: u64 = 719_468;

/// The year, month and day.
pub(crate) fn date_of(days_since_1970: u64) -> (u64, u64, u64) {
    let quarter_days = 4 * (days_since_1970 + DAYS_BEFORE_1970) + 3;
    let (century, of_century) = (quarter_days / 146_097, quarter_days % 146_097 / 4 * 4 + 3);
    let (year, fifths) = (100 * century + of_century / 1461, of_century % 1461 / 4 * 5 + 2);
    let (month, day) = (fifths / 153 + 3, fifths % 153 / 5 + 1);
    if month > 12 { (year + 1, month - 12, day) } else { (year, month, day) }
}

/// Undoes [`date_of`].
pub(crate) fn days_since_1970(year: u64, month: u64, day: u64) -> u64 {
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    (year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 1).saturating_sub(DAYS_BEFORE_1970)
}

/// RFC 3339 in whole seconds, without a zone.
pub(crate) fn clock_text(time: Millis) -> String {
    let (seconds, (year, month, day)) = (time / 1000 % 86_400, date_of(time / 86_400_000));
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
}

#[test]
fn dates_and_days_agree() {
    for days in 0..200_000 {
        let (year, month, day) = date_of(days);
        assert_eq!(days_since_1970(year, month, day), days);
    }
}
