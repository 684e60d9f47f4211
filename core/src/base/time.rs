//! The clocks that hosts supply, and every interval that follows from the lease duration.

use serde::{Deserialize, Serialize};

/// Milliseconds: a length of time, or a reading of one clock.
pub type Millis = u64;

/// One moment, on both of the host's clocks.
///
/// Waiting is measured on the monotonic clock alone. A hold must be in time on both, because a
/// monotonic clock may stand still while the machine is suspended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Now {
    /// From any origin. It never goes back.
    pub monotonic: Millis,
    /// From the Unix epoch. It may jump, and need not agree with any other machine.
    pub wall: Millis,
}

impl Now {
    /// Whether neither clock has reached `deadline`.
    pub fn is_before(self, deadline: Now) -> bool {
        self.monotonic < deadline.monotonic && self.wall < deadline.wall
    }

    pub(crate) fn plus(self, duration: Millis) -> Now {
        Now { monotonic: self.monotonic + duration, wall: self.wall.saturating_add(duration) }
    }

    pub(crate) fn earliest(self, other: Now) -> Now {
        Now { monotonic: self.monotonic.min(other.monotonic), wall: self.wall.min(other.wall) }
    }

    /// The monotonic time at which the first of the two clocks reaches `deadline`, unless the wall clock jumps.
    pub(crate) fn reaches(self, deadline: Now) -> Millis {
        deadline.monotonic.min(self.monotonic + deadline.wall.saturating_sub(self.wall))
    }

    /// How far the wall clock is ahead of the monotonic one.
    pub(crate) fn skew(self) -> i128 {
        i128::from(self.wall) - i128::from(self.monotonic)
    }
}

/// When a request left and when its response arrived.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exchange {
    pub sent_at: Millis,
    pub received_at: Millis,
}

/// The lease duration when none is given. It is also KCL's.
pub const DEFAULT_LEASE_DURATION_MS: Millis = 10_000;

/// The intervals of a worker whose lease duration is D.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub duration: Millis,
}

impl Timing {
    /// How long a confirmed write keeps a hold valid. The margin covers clocks that each drift by 5%.
    pub fn validity(self) -> Millis {
        self.duration - self.duration.div_ceil(10)
    }

    pub fn renewal(self) -> Millis {
        self.duration / 3
    }

    /// When a renewal is due, `delay` after `from` at the latest. Renewals leave in 33 groups an interval, because a
    /// host that wakes for each one spends most of its CPU time on cold caches.
    pub fn renewal_after(self, from: Millis, delay: Millis) -> Millis {
        let at = from + delay;
        at - at % (self.renewal() / 33).max(1)
    }

    /// Whether what is valid `until` then should have been renewed well before `now`.
    pub fn is_renewal_late(self, until: Now, now: Now) -> bool {
        now.monotonic + self.validity() > until.monotonic + self.renewal() + self.short_interval()
    }

    /// Leaves time for a second try before the hold runs out.
    pub fn request_timeout(self) -> Millis {
        self.duration / 3
    }

    /// A page can be a megabyte, and no hold waits for it.
    pub fn page_timeout(self) -> Millis {
        self.duration.max(5_000)
    }

    pub fn scan_interval(self) -> Millis {
        self.duration / 2
    }

    /// The same for a small table that has other workers.
    pub fn close_scan_interval(self) -> Millis {
        self.duration / 6
    }

    /// How often a worker with heartbeats reads the worker rows.
    pub fn watch_interval(self) -> Millis {
        self.duration / 5
    }

    /// The pace of a worker that has something to do soon.
    pub fn short_interval(self) -> Millis {
        self.duration / 10
    }

    /// How often a receiver looks whether its donors have yielded.
    pub fn handoff_poll_interval(self) -> Millis {
        self.duration / 25
    }

    /// How far a scan is assumed to lag. Balance depends on it; safety does not.
    pub fn max_scan_lag(self) -> Millis {
        self.duration / 5
    }

    /// A live holder has renewed by now.
    pub fn missed_renewal_after(self) -> Millis {
        self.duration * 2 / 5
    }

    /// The longest pause between tries to get a lease. It is shorter than a scan interval.
    pub fn longest_retry(self) -> Millis {
        self.duration * 9 / 20
    }

    /// A live peer has scanned and made its moves by now.
    pub fn peer_move_timeout(self) -> Millis {
        self.duration * 7 / 10
    }

    /// KCL 3 yields within three durations. KCL 2 never does.
    pub fn foreign_handoff_timeout(self) -> Millis {
        self.duration * 4
    }
}

/// `first`, doubled for each failure after the first, up to `most`.
pub(crate) fn back_off(first: Millis, failures: u32, most: Millis) -> Millis {
    (first.max(1) << failures.saturating_sub(1).min(20)).min(most)
}
