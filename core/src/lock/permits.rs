//! What the protocols share of a semaphore: the number of permits that a contender states, and what follows if they differ.

use super::state::ContenderState;
use crate::store::StoreError;

/// The number that a key's or a node's name states as `-ofN`.
pub(super) fn stated(name: &str) -> Option<u32> {
    name.split('-').find_map(|part| part.strip_prefix("of")?.parse().ok())
}

impl ContenderState {
    pub fn permits(&self) -> u32 {
        self.settings.permits.unwrap_or(1)
    }

    pub fn disagreement(&self, theirs: u32) -> StoreError {
        StoreError::invalid(format!(
            "{:?} is in use with {theirs} as its number of permits, and this caller has {}; give all callers the same, \
             and change it only while nobody holds or waits",
            self.settings.name,
            self.permits()
        ))
    }

    /// Whether contenders that state these numbers, and all came first, leave a permit.
    ///
    /// One that disagrees is about to be refused itself if others agree. Until it has gone, nobody behind it wins.
    pub fn has_room_behind(&self, ahead: &[u32]) -> Result<bool, StoreError> {
        match ahead.iter().find(|theirs| **theirs != self.permits()) {
            Some(theirs) if !ahead.contains(&self.permits()) => Err(self.disagreement(*theirs)),
            Some(_) => Ok(false),
            None => Ok(ahead.len() < self.permits() as usize),
        }
    }
}
