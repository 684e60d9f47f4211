//! How late the host runs the worker. A process that is too busy must not blame its store.

use super::Event;
use crate::{Millis, Now, base::time::Timing};

/// Less is the jitter of any machine.
const LEAST_LATE_MS: Millis = 50;
const SHORTEST_WINDOW_MS: Millis = 5_000;
/// Fewer late steps in a window are a pause, and not a load.
const LEAST_LATE_STEPS: u32 = 3;
/// How many windows pass between two reports.
const QUIET_WINDOWS: Millis = 6;

#[derive(Debug, Default)]
pub(super) struct Punctuality {
    /// When the worker wanted its next step.
    due_at: Option<Millis>,
    /// When a step was last so late that it may have timed a request out, and by how much.
    last_delay: Option<(Millis, Millis)>,
    /// The steps that were due in this window, and those of them that came late.
    window_ends_at: Millis,
    due: u32,
    late: u32,
    quiet_until: Millis,
    /// The least that the wall clock has been ahead since it last jumped.
    least_skew: Option<i128>,
}

impl Punctuality {
    pub fn expect(&mut self, now: Millis, wake_at: Option<Millis>) {
        self.due_at = wake_at.map(|at| at.max(now));
    }

    /// How late the next step is, if that endangers a hold.
    pub fn stall(&self, now: Millis, timing: Timing) -> Option<Millis> {
        now.checked_sub(self.due_at?).filter(|late| *late > timing.scan_interval())
    }

    /// Takes in that a step begins, and returns what to report of it.
    pub fn step(&mut self, now: Millis, timing: Timing) -> Option<Event> {
        let late_ms = now.checked_sub(self.due_at?)?;
        let is_late = late_ms >= LEAST_LATE_MS.max(timing.duration / 200);
        self.due += 1;
        self.late += u32::from(is_late);
        // A call takes many turns of a busy process, and each adds its delay.
        let is_busy = self.is_mostly_late() || now < self.quiet_until;
        if late_ms > timing.short_interval() / 2 || (is_late && is_busy) {
            self.last_delay = Some((now, late_ms));
        }
        if let Some(late_ms) = self.stall(now, timing) {
            return Some(Event::Stalled { late_ms });
        }
        if now < self.window_ends_at {
            return None;
        }
        let window = timing.duration.max(SHORTEST_WINDOW_MS);
        let was_mostly_late = self.is_mostly_late();
        (self.window_ends_at, self.due, self.late) = (now + window, 0, 0);
        if !was_mostly_late || now < self.quiet_until {
            return None;
        }
        self.quiet_until = now + QUIET_WINDOWS * window;
        Some(Event::Overloaded { untaken: 0 })
    }

    /// A wall clock that jumps ahead may mean that the machine slept while the monotonic clock stood still.
    pub fn has_jumped(&mut self, now: Now, timing: Timing) -> bool {
        let skew = now.skew();
        let least = self.least_skew.map_or(skew, |least| least.min(skew));
        let has_jumped = skew - least > i128::from(timing.short_interval());
        self.least_skew = Some(if has_jumped { skew } else { least });
        has_jumped
    }

    fn is_mostly_late(&self) -> bool {
        self.late >= LEAST_LATE_STEPS && 3 * self.late >= self.due
    }

    /// Why a request has timed out, as far as the worker can tell.
    pub fn explain_timeout(&self, now: Millis, timing: Timing) -> String {
        match self.last_delay.filter(|(at, _)| now < at + timing.request_timeout()) {
            Some((_, late_ms)) => format!(
                "a call timed out while this process ran {late_ms} ms late, so the store may not be at fault; look for \
                 a blocked thread, a pause or too little CPU"
            ),
            None => "the store did not answer in time; if it is always this slow, lengthen the lease duration".into(),
        }
    }
}
