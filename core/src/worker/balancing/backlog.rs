//! The free keys that wait for room under the cap. When a job ends, the next starts without a scan.

use std::sync::Arc;

use crate::{
    Millis,
    base::hash::rank_for,
    fleet::view::ME,
    hold::{HoldSet, acquisition::Intent},
    worker::{Context, following::Scan},
};

/// A scan refills it, so a longer one would only be staler.
const MOST_KEYS: usize = 4096;

#[derive(Debug, Default)]
pub(in crate::worker) struct Backlog {
    /// The next is the last.
    keys: Vec<Arc<str>>,
    /// When a handler last ended by itself, and when one last did so well.
    ended_at: Option<Millis>,
    pub succeeded_at: Option<Millis>,
    /// Whether there may be room since the last look.
    pub is_due: bool,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn job_ended(&mut self, now: Millis) {
        self.ended_at = Some(now);
        self.is_due = true;
    }

    pub fn clear(&mut self) {
        self.keys.clear();
    }

    pub fn has_short_jobs(&self, scan: Scan, cx: &Context) -> bool {
        self.succeeded_at.is_some_and(|at| scan.started_at < at + cx.timing.duration)
    }

    /// Whether keys wait while jobs come and go under a cap. Then waiting longest decides what runs next, and not the balance.
    pub fn is_in_use(&self, holds: &HoldSet, cx: &Context) -> bool {
        let is_recent = |at: Millis| cx.now.monotonic < at + cx.timing.duration;
        !self.is_empty() && holds.cap != usize::MAX && self.ended_at.is_some_and(is_recent)
    }

    pub fn rebuild(&mut self, holds: &HoldSet, cx: &Context) {
        if holds.cap == usize::MAX {
            return;
        }
        let (table, now) = (&cx.table, cx.now.monotonic);
        let mut free = Vec::new();
        for (index, entry) in table.entries().enumerate() {
            if (entry.is_free() || entry.is_expired())
                && table.is_runnable(entry)
                && !holds.contains(table.at(index).0)
                && holds.handlers.is_available(table.at(index).0, now)
            {
                // Among equals each worker has its own order, so that workers rarely collide.
                free.push((entry.first_seen, rank_for(table.names.rank(ME), entry.rank), index));
            }
        }
        if free.len() > MOST_KEYS {
            free.select_nth_unstable(MOST_KEYS);
            free.truncate(MOST_KEYS);
        }
        free.sort_unstable();
        self.keys = free.iter().rev().map(|(.., index)| table.at(*index).0.into()).collect();
    }

    /// Claims keys until the worker is full.
    pub fn take(&mut self, holds: &mut HoldSet, cx: &mut Context) {
        let now = cx.now.monotonic;
        self.is_due = false;
        let mut room = holds.room(self.keys.len());
        while room > 0 {
            let Some(key) = self.keys.pop() else { break };
            if !holds.contains(&key) && holds.handlers.is_available(&key, now) {
                holds.acquire(key.clone(), Intent::Claim, cx);
                room -= usize::from(holds.contains(&key));
            }
        }
        if self.is_empty() {
            cx.plan_by(now);
        }
    }
}
