//! Whether a worker can still do its part. Its heartbeats would keep keys that it can neither write nor hand over.

use crate::{
    Millis,
    base::time::Timing,
    store::{Reply, StoreErrorKind},
};

/// One kind of request.
#[derive(Debug, Default)]
pub(super) struct Record {
    pub answered_at: Millis,
    /// The first and the last that have failed since one was answered.
    failing: Option<(Millis, Millis)>,
}

impl Record {
    /// Throttling counts only for a worker that is stopping. Otherwise each death's scans would cause more deaths.
    pub fn note(&mut self, reply: &Reply, is_leaving: bool, now: Millis, timing: Timing) {
        match reply {
            Reply::Failed(error) if error.kind != StoreErrorKind::Throttled || is_leaving => {
                // Failures far apart are not one outage.
                let recent = self.failing.filter(|(_, last)| now < last + 2 * timing.duration);
                self.failing = Some((recent.map_or(now, |(first, _)| first), now));
            }
            _ => *self = Record { answered_at: now, failing: None },
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failing.is_some()
    }

    /// Until when it counts as cut off. That runs out, since a worker that has lapsed writes no keys.
    pub fn cut_off_until(&self, timing: Timing) -> Millis {
        let lasting = self.failing.filter(|(first, last)| *last >= first + timing.scan_interval());
        lasting.map_or(0, |(_, last)| last + timing.duration)
    }
}

#[derive(Debug, Default)]
pub(super) struct Reach {
    pub key_reads: Record,
    pub key_writes: Record,
    pub worker_scans: Record,
}

impl Reach {
    pub fn lacks_keys_until(&self, timing: Timing) -> Millis {
        self.key_reads.cut_off_until(timing).max(self.key_writes.cut_off_until(timing))
    }

    /// Until when no heartbeat is sent. The holds then run out by their deadline, unless the store is back first.
    pub fn cut_off_until(&self, timing: Timing) -> Millis {
        self.lacks_keys_until(timing).max(self.worker_scans.cut_off_until(timing))
    }
}
