//! One machine's two clocks, as functions of true time.

use leasekit_core::{Millis, Now};

const WALL_EPOCH: i64 = 1_800_000_000_000;
const PER_MILLE: u64 = 1000;

/// A monotonic clock that may drift and stand still, and a wall clock that may jump.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Milliseconds per true second.
    rate: u64,
    wall_offset: i64,
    /// How long the monotonic clock has stood still, counting a suspension that is under way in full.
    slept: Millis,
    awake_at: Millis,
}

impl Default for Clock {
    fn default() -> Clock {
        Clock::new(0, 0)
    }
}

impl Clock {
    /// Both clocks gain `drift` milliseconds a second, and the wall clock starts `wall_offset` ahead.
    pub fn new(drift: i64, wall_offset: i64) -> Clock {
        Clock { rate: PER_MILLE.saturating_add_signed(drift), wall_offset, slept: 0, awake_at: 0 }
    }

    pub(crate) fn read(&self, time: Millis) -> Now {
        let scaled = |time: Millis| time * self.rate / PER_MILLE;
        let wall = scaled(time).saturating_add_signed(WALL_EPOCH + self.wall_offset);
        Now { monotonic: scaled(time.max(self.awake_at) - self.slept), wall }
    }

    /// The first true time at which the monotonic clock shows `monotonic`.
    pub(crate) fn reaches(&self, monotonic: Millis) -> Millis {
        (monotonic * PER_MILLE).div_ceil(self.rate) + self.slept
    }

    pub(crate) fn jump(&mut self, by: i64) {
        self.wall_offset += by;
    }

    pub(crate) fn suspend(&mut self, from: Millis, duration: Millis) {
        self.slept += duration;
        self.awake_at = self.awake_at.max(from) + duration;
    }
}
