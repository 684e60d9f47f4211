//! A run of failures with no success between them. The fault may be this worker's, so it stops taking leases from others.

use std::sync::Arc;

use crate::{
    Millis,
    base::time::{Timing, back_off},
};

/// Failures in a row that make a streak.
pub(super) const LEAST_FAILURES: u32 = 3;
/// In lease durations: the longest pause between two trials, and the longest that a handler must run to count as sound.
pub(super) const LONGEST_DURATIONS: Millis = 6;

#[derive(Debug, Default)]
pub(super) struct Streak {
    failures: u32,
    last_key: Option<Arc<str>>,
    /// When the first and the last failure came.
    pub began_at: Millis,
    last_at: Millis,
    /// The longest that a handler ran before it failed.
    longest_run: Millis,
    trials: u32,
    trial_at: Millis,
}

impl Streak {
    /// `has_sound_work` says whether some other handler does well. One key that keeps failing is then that key's fault.
    pub fn failed(&mut self, key: &Arc<str>, ran_for: Millis, has_sound_work: bool, now: Millis, timing: Timing) {
        if self.failures == 0 {
            self.began_at = now;
        }
        if self.last_key.replace(key.clone()).as_ref() != Some(key) || !has_sound_work {
            self.failures = self.failures.saturating_add(1);
        }
        self.last_at = now;
        self.longest_run = self.longest_run.max(ran_for);
        if self.failures <= LEAST_FAILURES && self.trials == 0 {
            self.trial_at = now + timing.duration;
        }
    }

    /// It lapses if nothing fails for longer than trials are apart, since the worker then has nothing to try.
    pub fn is_on(&self, now: Millis, timing: Timing) -> bool {
        let lapses_at = self.last_at + self.sound_after(timing) + (LONGEST_DURATIONS + 2) * timing.duration;
        self.failures >= LEAST_FAILURES && now < lapses_at
    }

    /// How long a handler must run to have clearly outlasted those that failed.
    pub fn sound_after(&self, timing: Timing) -> Millis {
        (2 * self.longest_run + timing.scan_interval()).min(LONGEST_DURATIONS * timing.duration)
    }

    /// Whether the worker may take one lease from its peers now, to see if it has recovered.
    pub fn start_trial(&mut self, now: Millis, timing: Timing) -> bool {
        let is_due = self.trial_at <= now;
        if is_due {
            self.trials += 1;
            self.trial_at = now + timing.duration * back_off(2, self.trials, LONGEST_DURATIONS);
        }
        is_due
    }
}
