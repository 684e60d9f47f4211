//! When a timer would fire.

use std::time::{Duration, SystemTime};

use leasekit_core::{
    base::InvalidSetting,
    scheduler::{self, NextTimes, When, epoch_ms},
};

use crate::base::zone::zone_offsets;

/// The first `count` times at which the timer of `key` would fire, if it were set at `from`. Only an interval depends on the key.
///
/// # Errors
///
/// If the timer could not be set, or `count` is not from 1 to 1,000.
pub fn next_times(when: &When, key: &str, from: SystemTime, count: u32) -> Result<Vec<SystemTime>, InvalidSetting> {
    let mut zone = None;
    loop {
        match scheduler::next_times(when, key, epoch_ms(from), count, zone)? {
            NextTimes::Times(times) => return Ok(times.into_iter().map(system_time).collect()),
            NextTimes::Needs(query) => zone = Some((query.clone(), zone_offsets(&query)?)),
        }
    }
}

pub(super) fn system_time(epoch_ms: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(epoch_ms)
}
