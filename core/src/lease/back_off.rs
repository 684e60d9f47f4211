//! The back-off that a failed hold leaves on its row, for the whole fleet.

use super::attribute::RETRY;
use crate::{
    Millis, Now,
    base::retry::LONGEST_NAMED_MS,
    store::{Value, Write},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BackOff {
    /// It counts only while the row has this counter, so any claim or repair ends it, also by an earlier release.
    pub counter: u64,
    /// By its writer's wall clock.
    pub until: Millis,
    pub length: Millis,
}

impl BackOff {
    pub fn parse(text: &str) -> Option<BackOff> {
        let mut numbers = text.split(' ').map(|digits| digits.parse().ok());
        let (counter, until, length): (u64, u64, u64) = (numbers.next()??, numbers.next()??, numbers.next()??);
        Some(BackOff { counter, until, length: length.min(LONGEST_NAMED_MS) })
    }

    pub fn add_to(self, write: Write) -> Write {
        write.set(RETRY, Value::Text(format!("{} {} {}", self.counter, self.until, self.length)))
    }

    /// When it ends for a worker that first saw it at `seen_at`. Its length bounds what a wrong clock can add.
    pub fn ends_at(self, seen_at: Millis, now: Now) -> Millis {
        (seen_at + self.length).min(now.monotonic.saturating_add(self.until).saturating_sub(now.wall))
    }
}
