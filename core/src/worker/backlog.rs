//! The free keys that wait for room under the cap. When a job ends, the next starts without a scan.

use std::sync::Arc;

use super::Worker;
use crate::{
    Millis,
    base::hash::rank_for,
    fleet::view::ME,
    hold::acquisition::{Acquisition, Intent},
};

/// A scan refills it, so a longer one would only be staler.
const MOST_KEYS: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Backlog {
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
}

impl Worker {
    /// Whether jobs come and go under a cap. Then waiting longest decides what runs next, and not the balance.
    pub(super) fn has_turnover(&self) -> bool {
        let is_recent = |at: Millis| self.cx.now.monotonic < at + self.cx.timing.duration;
        self.steering.cap() != usize::MAX && self.backlog.ended_at.is_some_and(is_recent)
    }

    pub(super) fn rebuild_backlog(&mut self) {
        if self.steering.cap() == usize::MAX {
            return;
        }
        let (table, now) = (&self.cx.table, self.cx.now.monotonic);
        let mut free = Vec::new();
        for (index, entry) in table.entries().enumerate() {
            if (entry.is_free() || entry.is_expired())
                && table.is_runnable(entry)
                && !self.keys.contains(table.at(index).0)
                && self.keys.handlers.is_available(table.at(index).0, now)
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
        self.backlog.keys = free.iter().rev().map(|(.., index)| table.at(*index).0.into()).collect();
    }

    /// Claims keys until the worker is full.
    pub(super) fn take_from_backlog(&mut self) {
        let now = self.cx.now.monotonic;
        if !std::mem::take(&mut self.backlog.is_due) || self.backlog.is_empty() || !self.has_turnover() {
            return;
        }
        if self.leave.is_some() || !self.may_take_freely() {
            return self.backlog.clear();
        }
        let mut room = self.keys.room(self.steering.cap(), self.backlog.keys.len());
        while room > 0 {
            let Some(key) = self.backlog.keys.pop() else { break };
            if !self.keys.contains(&key) && self.keys.handlers.is_available(&key, now) {
                self.keys.acquire(key.clone(), Acquisition::new(Some(Intent::Claim), true, now), &mut self.cx);
                room -= usize::from(self.keys.contains(&key));
            }
        }
        if self.backlog.is_empty() {
            self.look_by(now);
        }
    }
}
