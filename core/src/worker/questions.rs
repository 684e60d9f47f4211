//! What a worker can say of itself and of the fleet, without a request.

use super::{Snapshot, Worker, WorkerState, is_wedged, liveness::Liveness, steering::cap_of};
use crate::{
    Now,
    fleet::{directory::Holder, view::State},
};

impl Worker {
    /// How the worker is at `now`. It changes nothing, and takes one pass over what the worker knows of the table.
    pub fn snapshot(&self, now: Now) -> Snapshot {
        self.snapshot_with(
            now,
            self.holds.handlers.keep_failing(now.monotonic.max(self.cx.now.monotonic), self.cx.timing, false),
        )
    }

    pub(super) fn snapshot_with(&self, now: Now, is_failing: bool) -> Snapshot {
        let now = Now { monotonic: now.monotonic.max(self.cx.now.monotonic), ..now };
        let (meter, timing, table) = (&self.meter, self.cx.timing, &self.cx.table);
        let (has_joined, is_cut_off) = match &self.liveness {
            Liveness::Renewals => (true, false),
            Liveness::Heartbeats(it) => (it.has_joined(), it.is_cut_off(now.monotonic, timing)),
        };
        let is_valid = self.cx.is_valid_at(now);
        let late_by = self.punctuality.stall(now.monotonic, timing);
        let state = match meter.scanned_at {
            _ if self.stopped => WorkerState::Stopped,
            _ if late_by.is_some() => WorkerState::Stalled,
            None => WorkerState::Starting,
            _ if meter.is_cut_off(now.monotonic, timing) => WorkerState::CutOff,
            _ if !has_joined => WorkerState::Starting,
            _ if !is_valid || is_cut_off => {
                if self.leave.is_some() {
                    WorkerState::Leaving
                } else {
                    WorkerState::CutOff
                }
            }
            _ if !self.wanted.is_known => WorkerState::Starting,
            _ if self.leave.is_some() => WorkerState::Leaving,
            _ if self.steering.is_draining => WorkerState::Draining,
            _ if is_failing => WorkerState::Failing,
            _ => WorkerState::Working,
        };
        let healthy = matches!(state, WorkerState::Working | WorkerState::Leaving | WorkerState::Draining);
        let mut snapshot = Snapshot {
            worker: Some(self.id().to_owned()),
            state,
            healthy,
            live: !self.stopped
                && !is_wedged(late_by, self.holds.handlers.ignored_since(), meter.failed_at, now.monotonic, timing),
            ready: healthy || state == WorkerState::Failing,
            scan_age_ms: meter.scanned_at.map(|at| now.monotonic - at),
            counts: meter.counts,
            ..Snapshot::default()
        };
        for (key, _) in self.holds.iter().filter(|(_, state)| state.is_held_at(now, &self.cx)) {
            snapshot.held += 1;
            snapshot.load += table.get(key).map_or(1, |entry| u64::from(entry.weight()));
        }
        let mut runnable: usize = 0;
        for entry in table.entries().filter(|entry| table.wants(entry)) {
            let can_run = table.is_runnable(entry);
            runnable += usize::from(can_run);
            snapshot.unowned += u32::from(can_run && entry.is_free());
            snapshot.expired += u32::from(can_run && entry.is_expired());
            snapshot.failing += u32::from(can_run && entry.is_failing);
            snapshot.blocked += u32::from(entry.blocked && entry.state != State::Finished);
        }
        snapshot.workers = self.balancing.peers as u32 + 1;
        snapshot.spillover =
            runnable.div_ceil(self.balancing.peers + 1).saturating_sub(cap_of(self.steering.max_leases)) as u32;
        snapshot
    }

    /// The keys on which this worker has a valid hold at `now`, in no particular order.
    pub fn held_keys(&self, now: Now) -> Vec<String> {
        self.holds.iter().filter(|(_, state)| state.is_held_at(now, &self.cx)).map(|(key, _)| key.to_string()).collect()
    }

    /// It names this worker only while its hold is valid.
    pub fn holder_of(&self, key: &str, now: Now) -> Option<Holder> {
        let id = match self.holds.get(key) {
            Some(state) if state.is_held_at(now, &self.cx) => self.id(),
            _ => self.cx.table.holder_of(key).filter(|id| *id != self.id() && !self.stopped)?,
        };
        match &self.liveness {
            Liveness::Renewals => Some(Holder::new(id, None)),
            Liveness::Heartbeats(heartbeats) => heartbeats.describe(id, &self.cx),
        }
    }
}
