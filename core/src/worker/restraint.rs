//! The takes of a plan that a worker leaves out, because it would waste them or interrupt work for nothing.

use super::{Worker, scanner::Scan};
use crate::{
    balance::{Plan, Take},
    hold::acquisition::{Acquisition, Intent},
};

impl Worker {
    /// Whether nothing suggests that this worker would waste the leases that it takes.
    pub(super) fn may_take_freely(&mut self) -> bool {
        let is_too_slow = self.cx.now.monotonic < self.balancing.claims_nothing_until;
        let could_do_better = self.balancing.peers > 0;
        !(is_too_slow || self.health.are_writes_failing() || (self.is_in_streak() && could_do_better))
    }

    /// Drops the takes that this worker would waste, and those that the backlog makes in a fairer order.
    pub(super) fn hold_back(&mut self, plan: &mut Plan, scan: Scan) {
        let now = self.cx.now.monotonic;
        if self.may_take_freely() {
            self.spare_short_jobs(plan, scan);
            if self.has_turnover() && !self.backlog.is_empty() {
                plan.takes.retain(|take| take.by_handoff);
                self.backlog.is_due = true;
                self.take_from_backlog();
            }
        } else if now < self.balancing.claims_nothing_until {
            plan.takes.clear();
        } else if self.health.are_writes_failing() {
            plan.takes.clear();
            self.probe();
        } else {
            // What the peers have left lying is of no use to them either.
            let (table, timing) = (&self.cx.table, self.cx.timing);
            let is_unwanted = |take: &Take| {
                !take.by_handoff
                    && table.at(take.index).1.claimable_at() + timing.peer_move_timeout() <= scan.started_at
            };
            let trial = plan.takes.iter().copied().find(|take| !is_unwanted(take));
            plan.takes.retain(is_unwanted);
            plan.takes.extend(trial.filter(|_| self.keys.handlers.streak.start_trial(now, timing)));
        }
    }

    /// At the end of a batch the counts differ for a moment, and a handoff would only start a job again.
    fn spare_short_jobs(&mut self, plan: &mut Plan, scan: Scan) {
        if !self.has_short_jobs(scan) || !plan.takes.iter().any(|take| take.by_handoff) {
            self.balancing.uneven_since = None;
            return;
        }
        let asks_at = *self.balancing.uneven_since.get_or_insert(scan.started_at) + self.cx.timing.duration / 5;
        if scan.started_at < asks_at {
            plan.takes.retain(|take| !take.by_handoff);
            self.look_by(asks_at);
        }
    }

    pub(super) fn has_short_jobs(&self, scan: Scan) -> bool {
        self.backlog.succeeded_at.is_some_and(|at| scan.started_at < at + self.cx.timing.duration)
    }

    /// Finds out whether writes are answered again, on a row that this worker has nothing else to do with.
    fn probe(&mut self) {
        let rows = self.cx.table.len();
        let first = self.cx.rng.between(0, rows as u64) as usize;
        let table = &self.cx.table;
        let mut entries = (0..rows).map(|step| table.at((first + step) % rows));
        let Some((key, _)) = entries.find(|(key, entry)| table.is_runnable(entry) && !self.keys.contains(key)) else {
            return;
        };
        self.keys.acquire(
            key.into(),
            Acquisition::new(Some(Intent::Probe), false, self.cx.now.monotonic),
            &mut self.cx,
        );
    }
}
