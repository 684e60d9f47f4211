//! How many requests a worker awaits at once.
//!
//! A busy store or process queues them. If the queue is longer than the request timeout, every reply comes too late
//! and the retries keep it so. The window therefore shrinks on timeouts, as TCP's does.

use crate::{Millis, time::Timing};

const SMALLEST: usize = 8;
const LARGEST: usize = 128;

#[derive(Debug)]
pub(super) struct Window {
    size: usize,
    /// Slow replies since it last changed.
    slow_replies: usize,
    /// Requests that left by then say nothing about the present size.
    shrunk_at: Option<Millis>,
}

impl Default for Window {
    fn default() -> Window {
        Window { size: LARGEST, slow_replies: 0, shrunk_at: None }
    }
}

impl Window {
    pub fn for_holders(&self) -> usize {
        self.size
    }

    /// Bids have a small allowance of their own, so that neither claims nor checkpoints can starve the other.
    pub fn for_bids(&self) -> usize {
        self.size / 4
    }

    /// Takes in that a request is over. `is_full` says whether others wait for its place.
    ///
    /// It takes one quick reply to grow by one, or a window of slower ones. Replies near the timeout are no reason to.
    pub fn adjust(&mut self, sent_at: Millis, now: Millis, is_full: bool, timing: Timing) {
        let took = now - sent_at;
        if took >= timing.request_timeout() && Some(sent_at) > self.shrunk_at {
            *self = Window { size: (self.size / 2).max(SMALLEST), slow_replies: 0, shrunk_at: Some(now) };
        } else if is_full && took <= timing.request_timeout() / 2 {
            self.slow_replies += 1;
            if took <= timing.beat() / 2 || self.slow_replies >= self.size {
                (self.size, self.slow_replies) = ((self.size + 1).min(LARGEST), 0);
            }
        }
    }
}
