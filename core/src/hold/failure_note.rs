//! What a row says of the last failure. Whoever can read the table can read it, and errors often quote passwords.

use crate::{Millis, base::calendar::clock_text};

/// Longer words would make every scan dearer.
const MAX_CAUSE_BYTES: usize = 200;
const MAX_KIND_BYTES: usize = 100;

/// Such as `TypeError ECONNRESET, at 2027-03-01T09:00:00Z on web-1#5f3a`.
pub(crate) fn failure_note(cause: &str, worker: &str, wall: Millis) -> String {
    let cause = &cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)];
    format!("{cause}, at {}Z on {worker}", clock_text(wall))
}

/// An error's type and code, unless that is anything but a few ASCII words.
pub(crate) fn plain_kind(kind: &str) -> Option<String> {
    let is_plain = kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _.-".contains(&byte));
    (is_plain && (1..=MAX_KIND_BYTES).contains(&kind.len())).then(|| kind.to_owned())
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
