//! The store's time, as far as a process can know it. Its own wall clock may be wrong by any amount.

use crate::{Millis, Now};

/// A monotonic clock is off by at most one part in this many.
const DRIFT: Millis = 19;

#[derive(Clone, Copy, Debug)]
struct Reading {
    /// The store's time was between these two at `at`.
    earliest: Millis,
    latest: Millis,
    at: Now,
}

#[derive(Clone, Copy, Debug, Default)]
enum Knowledge {
    #[default]
    None,
    /// The store tells no time, so it is on this machine or trusts it.
    Local,
    Told(Reading),
}

#[derive(Debug, Default)]
pub(super) struct StoreClock(Knowledge);

impl StoreClock {
    /// Takes in the `time` in a reply, which the store has rounded down to its `resolution`.
    pub fn read(&mut self, time: Option<Millis>, resolution: Millis, sent_at: Millis, now: Now) {
        let Some(time) = time else { return self.0 = Knowledge::Local };
        let took = now.monotonic - sent_at;
        let (mut earliest, mut latest) = (time, time + resolution + took + took / DRIFT);
        // Readings narrow each other down, unless a clock has jumped.
        if let Knowledge::Told(_) = self.0 {
            let (low, high) = self.bounds(now);
            if low <= latest && earliest <= high {
                (earliest, latest) = (earliest.max(low), latest.min(high));
            }
        }
        self.0 = Knowledge::Told(Reading { earliest, latest, at: now });
    }

    /// The earliest and the latest that it can be. What is due by the first is never early.
    pub fn bounds(&self, now: Now) -> (Millis, Millis) {
        let Knowledge::Told(Reading { earliest, latest, at }) = self.0 else { return (now.wall, now.wall) };
        let passed = now.monotonic - at.monotonic;
        (earliest + passed - passed.div_ceil(DRIFT), latest + passed + passed.div_ceil(DRIFT))
    }

    /// Whether it was read within `age`. The wall clock shows a sleep of the machine that the other one misses.
    pub fn is_fresh(&self, age: Millis, now: Now) -> bool {
        match self.0 {
            Knowledge::None => false,
            Knowledge::Local => true,
            Knowledge::Told(reading) => now.is_before(reading.at.plus(age)),
        }
    }
}
