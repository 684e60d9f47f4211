//! Whether a worker's work keeps failing: three failures since any of it made progress, a lease duration ago or more.

use std::sync::Arc;

use super::streak::{LEAST_FAILURES, LONGEST_DURATIONS};
use crate::{
    Millis,
    base::{hash::Map, time::Timing},
};

/// The failures since the last progress.
#[derive(Debug, Default)]
pub(super) struct Setbacks {
    progressed_at: Option<Millis>,
    failures: u32,
    first_at: Millis,
    last_at: Millis,
    keys: Map<Arc<str>, ()>,
    /// The longest that a handler ran which started among the failures. The first can come after days of good work.
    longest_retry: Millis,
}

impl Setbacks {
    pub fn progressed(&mut self, now: Millis) {
        *self = Setbacks { progressed_at: Some(now), ..Setbacks::default() };
    }

    pub fn forget(&mut self) {
        *self = Setbacks { progressed_at: self.progressed_at, ..Setbacks::default() };
    }

    pub fn failed(&mut self, key: &Arc<str>, ran_for: Millis, now: Millis) {
        if self.failures == 0 {
            self.first_at = now;
        }
        self.failures = self.failures.saturating_add(1);
        self.last_at = now;
        self.keys.insert(key.clone(), ());
        if now - ran_for >= self.first_at {
            self.longest_retry = self.longest_retry.max(ran_for);
        }
    }

    /// Whether the failed keys have left this worker, which would otherwise have tried them again.
    pub fn are_old(&self, now: Millis, timing: Timing) -> bool {
        now >= self.last_at + self.sound_after(timing) + (LONGEST_DURATIONS + 2) * timing.duration
    }

    /// How long a handler that stores no checkpoints must run to have clearly outlasted those that failed.
    pub fn sound_after(&self, timing: Timing) -> Millis {
        (timing.scan_interval() + 2 * self.longest_retry).min(LONGEST_DURATIONS * timing.duration)
    }

    /// `sound` has the key and the start of each handler that has run for that long. They stand for progress if nothing
    /// has failed since one of them started, or if no more keys than theirs still fail.
    pub fn are_lasting(&self, sound: &[(&str, Millis)], now: Millis, timing: Timing) -> bool {
        let is_stuck = self.progressed_at.is_none_or(|at| now >= at + timing.duration);
        let recovered = sound.iter().filter(|(key, _)| self.keys.contains_key(*key)).count();
        let is_outweighed =
            sound.iter().any(|(_, at)| *at >= self.last_at) || sound.len() + recovered >= self.keys.len();
        self.failures >= LEAST_FAILURES && is_stuck && !is_outweighed
    }
}
