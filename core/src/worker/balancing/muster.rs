//! Waiting for the rest of a fleet that is starting. Otherwise each newcomer would take leases that the next takes again.

use crate::{
    Millis,
    balance::Plan,
    worker::{Context, following::Scan},
};

/// With fewer keys, the moves that it would save are not worth the wait.
const LEAST_KEYS: usize = 200;
/// In lease durations: a fleet is starting until one of its holds is this old.
const STARTING_DURATIONS: Millis = 3;

#[derive(Debug, Default)]
pub(super) struct Muster {
    /// When a plan last found more peers than the one before, unless one has left since.
    grew_at: Option<Millis>,
}

impl Muster {
    /// Drops a plan's handoffs until no worker has come for half a lease duration. Returns whether that wait goes on.
    pub fn hold_back(&mut self, plan: &mut Plan, former_peers: usize, scan: Scan, cx: &mut Context) -> bool {
        if plan.peers != former_peers {
            self.grew_at = (plan.peers > former_peers).then_some(scan.started_at);
        }
        let Some(ends_at) = self.grew_at.map(|at| at + cx.timing.scan_interval()) else { return false };
        let interval = cx.timing.short_interval();
        if scan.started_at >= ends_at + 3 * interval || !is_starting(cx) {
            self.grew_at = None;
            return false;
        }
        // It looks often: first for newcomers, and then for their requests.
        let next_at = cx.now.monotonic + interval;
        let is_waiting = scan.started_at < ends_at;
        cx.plan_by(if is_waiting { next_at.min(ends_at) } else { next_at });
        if is_waiting {
            // A worker with nothing takes one lease, so that the others see it.
            let mut is_unseen = plan.mine == 0;
            plan.takes.retain(|take| std::mem::take(&mut is_unseen) || !take.by_handoff);
        }
        is_waiting
    }
}

/// A claim's counter is the wall clock, and renewals add little. A wrong clock costs only the wait, or the moves.
fn is_starting(cx: &Context) -> bool {
    let mut held = cx.table.entries().filter(|entry| !entry.is_free() && !entry.is_expired());
    cx.table.len() >= LEAST_KEYS
        && held.all(|entry| entry.counter.abs_diff(cx.now.wall) < STARTING_DURATIONS * cx.timing.duration)
}
