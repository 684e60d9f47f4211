//! The ids of workers that send heartbeats, and the long rows that they hold. Both are a stored format.

use crate::{
    Millis,
    base::limits::{MAX_DURATION_MS, MAX_HEARTBEAT_DURATION_MS, MIN_DURATION_MS},
};

/// What a long row states, so that a worker that knows nothing of heartbeats waits long enough.
pub(crate) const DAY: Millis = MAX_DURATION_MS;

/// `name#nonce~D`. It names one incarnation of a worker, and that one's worker row.
pub(crate) fn mark(id: &str, duration: Millis) -> String {
    format!("{id}~{duration}")
}

/// The lease duration that a marked id ends in. `None` for any other id, which is a stranger's.
pub(crate) fn duration_of(id: &str) -> Option<Millis> {
    let (nonce, duration) = id.rsplit_once('#')?.1.split_once('~')?;
    let is_nonce = nonce.len() == 12 && nonce.bytes().all(|digit| digit.is_ascii_hexdigit());
    duration.parse().ok().filter(|it| is_nonce && (MIN_DURATION_MS..=MAX_HEARTBEAT_DURATION_MS).contains(it))
}
