//! How many requests a worker awaits at once.
//!
//! A busy store or process queues them. If the queue is longer than the request timeout, every reply comes too late
//! and the retries keep it so. The limit therefore shrinks on timeouts, as TCP's does.

use crate::{Millis, base::time::Timing};

const SMALLEST: usize = 8;
const LARGEST: usize = 128;

#[derive(Debug)]
pub(super) struct InFlightLimit {
    size: usize,
    /// How many places beyond the first quarter a rush of requests has earned by prompt replies.
    earned: usize,
    /// Slow replies since it last changed.
    slow_replies: usize,
    /// Requests that left by then say nothing about the present size.
    shrunk_at: Option<Millis>,
    /// The shortest round trip so far, which stands for the distance to the store.
    fastest: Millis,
    /// When the newest request that was answered left.
    last_answered: Millis,
}

impl Default for InFlightLimit {
    fn default() -> InFlightLimit {
        InFlightLimit {
            size: LARGEST,
            earned: 0,
            slow_replies: 0,
            shrunk_at: None,
            fastest: Millis::MAX,
            last_answered: 0,
        }
    }
}

impl InFlightLimit {
    /// Where rows are long, every hold hangs on the heartbeats, which wait in the same queue. So a rush starts small.
    pub fn for_holders(&self, are_rows_long: bool) -> usize {
        if are_rows_long { self.size.min(self.size / 4 + self.earned) } else { self.size }
    }

    /// Acquisitions have a small allowance of their own, so that neither claims nor checkpoints can starve the other.
    /// Where rows are long, they can also have what the holders leave, since no renewals will want it back.
    pub fn for_acquisitions(&self, for_holders: usize, are_rows_long: bool) -> usize {
        (self.size / 4).max(if are_rows_long { self.for_holders(true).saturating_sub(for_holders) } else { 0 })
    }

    pub fn timed_out(&mut self, sent_at: Millis, now: Millis, timing: Timing) {
        self.earned = 0;
        // A request that others have overtaken is lost, not stuck in a queue.
        if self.last_answered < sent_at + timing.short_interval() && Some(sent_at) > self.shrunk_at {
            self.size = (self.size / 2).max(SMALLEST);
            self.slow_replies = 0;
            self.shrunk_at = Some(now);
        }
    }

    /// `is_full` says whether other requests wait for this one's place.
    pub fn answered(&mut self, sent_at: Millis, now: Millis, is_full: bool, timing: Timing) {
        let took = now - sent_at;
        self.fastest = self.fastest.min(took);
        self.last_answered = self.last_answered.max(sent_at);
        let queued = took - self.fastest;
        let is_prompt = queued <= timing.short_interval() / 2;
        self.earned = if is_full && is_prompt { self.size.min(self.earned + 1) } else { self.earned.saturating_sub(1) };
        // It takes one reply that hardly queued to grow by one, or a limit of those that queued a while.
        if is_full && queued <= timing.request_timeout() / 2 {
            self.slow_replies += 1;
            if is_prompt || self.slow_replies >= self.size {
                self.size = (self.size + 1).min(LARGEST);
                self.slow_replies = 0;
            }
        }
    }
}
