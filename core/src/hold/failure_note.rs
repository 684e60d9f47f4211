//! What a row says of the last failure. Whoever can read the table can read it, and errors often quote passwords.

use crate::Millis;

/// Longer words would make every scan dearer.
const MAX_CAUSE_BYTES: usize = 200;

/// Such as `TypeError ECONNRESET, at 2027-03-01T09:00:00Z on web-1#5f3a`.
pub(crate) fn failure_note(cause: &str, worker: &str, wall: Millis) -> String {
    let cause = &cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)];
    let (seconds, (year, month, day)) = (wall / 1000 % 86_400, date_of(wall / 86_400_000));
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    format!("{cause}, at {year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z on {worker}")
}

/// Its years begin in March, so that a leap day is their last.
fn date_of(days_since_1970: u64) -> (u64, u64, u64) {
    let quarter_days = 4 * (days_since_1970 + 719_468) + 3;
    let (century, of_century) = (quarter_days / 146_097, quarter_days % 146_097 / 4 * 4 + 3);
    let (year, fifths) = (100 * century + of_century / 1461, of_century % 1461 / 4 * 5 + 2);
    let (month, day) = (fifths / 153 + 3, fifths % 153 / 5 + 1);
    if month > 12 { (year + 1, month - 12, day) } else { (year, month, day) }
}

#[test]
fn a_note_has_the_time_in_utc() {
    for (wall, time) in [
        (0, "1970-01-01T00:00:00Z"),
        (951_868_799_000, "2000-02-29T23:59:59Z"),
        (1_798_761_600_999, "2027-01-01T00:00:00Z"),
        (4_107_542_400_000, "2100-03-01T00:00:00Z"),
    ] {
        assert_eq!(failure_note("TypeError", "a#1", wall), format!("TypeError, at {time} on a#1"));
    }
}
