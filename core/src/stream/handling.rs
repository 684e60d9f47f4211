//! The rules for calling a handler, which only a host can do.

use serde::Serialize;

use crate::{Millis, base::InvalidSetting};

/// How long a batch may have waited behind others, and still be run in a wind-up.
const LONGEST_WAIT_MS: Millis = 100;

/// Whether to leave a batch to the next holder, now that a wind-up has begun. All that wait could outlast its timeout.
pub fn is_left_over(records: usize, is_last: bool, waited_ms: Millis) -> bool {
    waited_ms > LONGEST_WAIT_MS && records > 0 && !is_last
}

/// Checks how often a handler for single records may try one.
pub fn check_record_attempts(most: u64) -> Result<(), InvalidSetting> {
    if most == 0 { Err(InvalidSetting("a record's max attempts is 0; give 1 or more".into())) } else { Ok(()) }
}

/// What follows when the handler for single records fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct RecordFailure {
    /// Whether to pass the record to the callback for those that are given up. If that succeeds, the batch goes on.
    pub gives_up: bool,
    /// Otherwise the batch fails, after a checkpoint at this record. The retry then counts for the failed one alone.
    pub checkpoint_at: Option<usize>,
}

impl RecordFailure {
    /// For the record at `index` of a batch's `attempt`. A handler that was interrupted says nothing about its record.
    pub fn new(index: usize, attempt: u32, most: Option<u64>, is_stopping: bool) -> RecordFailure {
        let attempt = if index == 0 { attempt.into() } else { 1 };
        RecordFailure {
            gives_up: !is_stopping && most.is_some_and(|most| attempt >= most),
            checkpoint_at: index.checked_sub(1),
        }
    }
}
