//! What a monitor can ask a scheduler's worker.

use super::{Tally, Worker};
use crate::{
    Now,
    fleet::directory::Holder,
    worker::{Counts, RunCounts, Snapshot, WorkerState, is_wedged},
};

/// So many keys that have begun to fail, with no run completing, make a worker unhealthy.
const LASTING_FAILURES: u32 = 3;

impl Worker {
    /// How it is. `expired` counts the runs of any worker that have missed a renewal, and `lag_ms` is how late its
    /// latest run began.
    pub fn snapshot(&self, now: Now) -> Snapshot {
        let (cx, at) = (&self.cx, now.monotonic);
        let duration = cx.timing.duration;
        let is_lasting =
            |(count, first, last)| count >= LASTING_FAILURES && at >= first + duration && at < last + 6 * duration;
        let state = match self.answered_at {
            _ if self.is_stopped => WorkerState::Stopped,
            _ if self.wake_at.is_some_and(|due| at > due + cx.timing.scan_interval()) => WorkerState::Stalled,
            _ if self.leaving.is_stopping() => WorkerState::Leaving,
            _ if self.failing.as_ref().is_some_and(|(since, _)| at >= since + duration) => WorkerState::CutOff,
            None => WorkerState::Starting,
            _ if self.leaving.is_draining() => WorkerState::Draining,
            _ if cx.streak.is_some_and(is_lasting) => WorkerState::Failing,
            _ => WorkerState::Working,
        };
        let held = self.runs.iter().filter(|run| run.is_held_at(now)).count() as u32;
        let (late_by, outlived_at) =
            (self.wake_at.map(|due| at.saturating_sub(due)), self.runs.iter().filter_map(|run| run.outlived_at).min());
        let Tally { completed, failed, interrupted, .. } = cx.tally;
        Snapshot {
            live: !self.is_stopped && !is_wedged(late_by, outlived_at, self.failed_at, at, cx.timing),
            failing: self.census.failing(),
            oldest_due_ms: Some(self.census.oldest_due_ms()),
            worker: Some(cx.me.clone()),
            healthy: matches!(state, WorkerState::Working | WorkerState::Draining | WorkerState::Leaving),
            ready: !matches!(state, WorkerState::Starting | WorkerState::CutOff | WorkerState::Stopped),
            state,
            held,
            load: held.into(),
            expired: self.sweeper.overdue() as u32,
            workers: 1,
            scan_age_ms: self.answered_at.map(|answered_at| at.saturating_sub(answered_at)),
            lag_ms: cx.lag_ms,
            counts: Counts { runs: RunCounts { completed, failed, interrupted }, ..cx.counts },
            ..Snapshot::default()
        }
    }

    /// The keys that it runs now.
    pub fn held_keys(&self, now: Now) -> Vec<String> {
        self.runs.iter().filter(|run| run.is_held_at(now)).map(|run| run.row.key.clone()).collect()
    }

    /// Itself, if it runs `key`. It knows nothing of other workers.
    pub fn holder_of(&self, key: &str, now: Now) -> Option<Holder> {
        let is_running = self.runs.iter().any(|run| run.row.key == key && run.is_held_at(now));
        is_running.then(|| Holder::new(&self.cx.me, None))
    }
}
