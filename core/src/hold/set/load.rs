//! Smoothing the load that a handler reports.

use crate::{Millis, base::time::Timing};

/// In lease durations: how far back a mean reaches, and how long a measurement a stored weight counts as.
const MEAN_DURATIONS: Millis = 30;
const STORED_DURATIONS: Millis = 6;
/// Recent load that is off its mean by this factor is a change, and no noise.
const JUMP: f64 = 1.5;

/// What one handler has reported. Each report stands until the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    reported: f64,
    /// Smoothed over a lease duration.
    recent: f64,
    /// Over the last `mean_over` milliseconds.
    mean: f64,
    mean_over: Millis,
    at: Millis,
    /// When the first report came.
    pub since: Millis,
}

impl Load {
    pub fn new(reported: f64, stored: u32, now: Millis, timing: Timing) -> Load {
        let (mean, mean_over) =
            if stored > 0 { (stored.into(), STORED_DURATIONS * timing.duration) } else { (reported, 0) };
        Load { reported, recent: mean, mean, mean_over, at: now, since: now }
    }

    fn pass_time(&mut self, now: Millis, timing: Timing) {
        let passed = now - std::mem::replace(&mut self.at, now);
        let towards =
            |value: f64, over: Millis| value + (self.reported - value) * passed as f64 / (passed + over).max(1) as f64;
        (self.recent, self.mean) = (towards(self.recent, timing.duration), towards(self.mean, self.mean_over));
        let has_jumped = self.recent > self.mean * JUMP || self.mean > self.recent * JUMP;
        self.mean_over = if has_jumped { 0 } else { (self.mean_over + passed).min(MEAN_DURATIONS * timing.duration) };
    }

    pub fn report(&mut self, reported: f64, now: Millis, timing: Timing) {
        self.pass_time(now, timing);
        self.reported = reported;
    }

    pub fn weight(&mut self, now: Millis, timing: Timing) -> u32 {
        self.pass_time(now, timing);
        let load = if self.mean_over >= timing.duration { self.mean } else { self.recent };
        ((load + 0.5) as u32).max(1)
    }
}
