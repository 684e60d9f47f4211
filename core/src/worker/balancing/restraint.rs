//! The takes of a plan that a worker leaves out, because it would waste them or interrupt work for nothing.

use std::sync::Arc;

use crate::{
    Millis,
    balance::{Plan, Take},
    base::{WindUpReason, time::back_off},
    hold::{HoldSet, acquisition::Intent, key_state::Role},
    worker::{Context, following::Scan},
};

/// In lease durations.
const LONGEST_CLAIM_BACK_OFF_DURATIONS: Millis = 12;

#[derive(Debug, Default)]
pub(in crate::worker) struct Restraint {
    /// Since when a worker with short jobs has wanted a peer's lease.
    uneven_since: Option<Millis>,
    /// How often in a row this worker was too slow to use what it claimed, and until when it therefore takes nothing.
    slow_claims: u32,
    claims_nothing_until: Millis,
}

impl Restraint {
    pub fn is_too_slow(&self, cx: &Context) -> bool {
        cx.now.monotonic < self.claims_nothing_until
    }

    /// Gives up an acquisition that keeps failing. It would block a place under the cap, or keep a lease from the peers.
    pub fn abandon_if_failing(&mut self, key: &Arc<str>, holds: &mut HoldSet, cx: &mut Context) {
        let Some(state) = holds.get(key) else { return };
        let Restraint { slow_claims, claims_nothing_until: until, .. } = self;
        if let Role::Held(_) = state.role {
            *slow_claims = 0;
            return;
        }
        if state.is_too_slow() {
            // Acquisitions that fail together count once.
            if *until <= cx.now.monotonic {
                *slow_claims += 1;
                *until =
                    cx.now.monotonic + cx.timing.duration * back_off(1, *slow_claims, LONGEST_CLAIM_BACK_OFF_DURATIONS);
            }
        } else if !state.is_unwritable(key, cx) || holds.room(1) > 0 {
            return;
        }
        holds.handlers.cool_down(key, true, cx);
        holds.update(key, cx, |state, cx| state.give_up(WindUpReason::Removed, cx));
    }

    /// Drops the takes of a worker that may not take freely.
    pub fn hold_back(&self, plan: &mut Plan, scan: Scan, holds: &mut HoldSet, cx: &mut Context) {
        if self.is_too_slow(cx) {
            plan.takes.clear();
        } else if cx.health.are_writes_failing() {
            plan.takes.clear();
            probe(holds, cx);
        } else {
            // What the peers have left lying is of no use to them either.
            let (table, timing) = (&cx.table, cx.timing);
            let is_unwanted = |take: &Take| {
                !take.by_handoff
                    && table.at(take.index).1.claimable_at() + timing.peer_move_timeout() <= scan.started_at
            };
            let trial = plan.takes.iter().copied().find(|take| !is_unwanted(take));
            plan.takes.retain(is_unwanted);
            plan.takes.extend(trial.filter(|_| holds.handlers.start_trial(cx)));
        }
    }

    /// At the end of a batch the counts differ for a moment, and a handoff would only start a job again.
    pub fn spare_short_jobs(&mut self, plan: &mut Plan, scan: Scan, has_short_jobs: bool, cx: &mut Context) {
        if !has_short_jobs || !plan.takes.iter().any(|take| take.by_handoff) {
            self.uneven_since = None;
            return;
        }
        let asks_at = *self.uneven_since.get_or_insert(scan.started_at) + cx.timing.duration / 5;
        if scan.started_at < asks_at {
            plan.takes.retain(|take| !take.by_handoff);
            cx.plan_by(asks_at);
        }
    }
}

/// Finds out whether writes are answered again, on a row that this worker has nothing else to do with.
fn probe(holds: &mut HoldSet, cx: &mut Context) {
    let rows = cx.table.len();
    let first = cx.rng.between(0, rows as u64) as usize;
    let table = &cx.table;
    let mut entries = (0..rows).map(|step| table.at((first + step) % rows));
    let Some((key, _)) = entries.find(|(key, entry)| table.is_runnable(entry) && !holds.contains(key)) else {
        return;
    };
    holds.acquire(key.into(), Intent::Probe, cx);
}
