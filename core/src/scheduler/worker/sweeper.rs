//! Bringing keys back into the line: those whose holder has died, and those whose back-off is over.
//!
//! A row expires as a lease does, D after this worker first received its counter. No wall clock decides that: the
//! store's time only says which rows are worth watching.

use super::Context;
use crate::{
    Millis,
    base::hash::Map,
    scheduler::{
        editor::{Edit, Editor},
        port::Purpose,
        row::{Lane, Sleeper},
    },
    store::Reply,
};

const MOST_OVERDUE: u32 = 1000;
const MOST_RETRIES: u32 = 100;
const LONGEST_SWEEP_MS: Millis = 1000;

/// A running row that has missed a renewal.
#[derive(Debug)]
struct Sighting {
    counter: u64,
    since: Millis,
    expires_at: Millis,
    /// Whether it names this worker, which may never have heard of its claim.
    is_mine: bool,
    /// Whether the sweep under way has seen it.
    is_seen: bool,
}

#[derive(Debug, Default)]
pub(super) struct Sweeper {
    sweep_at: Millis,
    unanswered: usize,
    /// Whether every listing of the sweep under way, or of the last, was answered.
    is_whole: bool,
    /// Whether there are more retries than one listing has.
    has_more: bool,
    /// Where each shard's listing has got to.
    from_ms: Vec<Millis>,
    overdue: Map<String, Sighting>,
}

fn interval(cx: &Context) -> Millis {
    cx.timing.short_interval().min(LONGEST_SWEEP_MS)
}

impl Sweeper {
    pub fn overdue(&self) -> usize {
        self.overdue.len()
    }

    /// Whether it knows of nothing that it could bring back by `time`.
    pub fn is_done_by(&self, time: Millis) -> bool {
        self.is_whole && self.unanswered == 0 && !self.has_more && self.overdue.values().all(|it| it.expires_at > time)
    }

    pub fn wake_at(&self, now: Millis) -> Option<Millis> {
        let expiries = self.overdue.values().map(|sighting| sighting.expires_at);
        expiries.chain([self.sweep_at]).filter(|at| *at > now).min()
    }

    /// `may_be_running` says whether this worker has, or may yet get, a run from a claim of the key that left by a time.
    pub fn send(&mut self, editor: &mut Editor, may_be_running: impl Fn(&str, Millis) -> bool, cx: &mut Context) {
        let now = cx.now().monotonic;
        self.overdue.retain(|key, sighting| {
            let is_unused = sighting.is_mine && !may_be_running(key, sighting.since);
            let is_due = (is_unused || now >= sighting.expires_at) && !editor.is_busy_with(key);
            if is_due {
                editor.add(key, Edit::Recover(sighting.counter, (!is_unused).then(|| cx.retries())), 0, true);
            }
            !is_due
        });
        if self.unanswered > 0 || (now < self.sweep_at && !(self.has_more && editor.is_idle())) {
            return;
        }
        let interval = interval(cx);
        self.sweep_at = now + cx.port.rng.between(interval * 9 / 10, interval);
        self.from_ms = vec![0; cx.port.shards() as usize];
        (self.unanswered, self.is_whole, self.has_more) = (self.from_ms.len() + 1, true, false);
        for shard in 0..self.from_ms.len() {
            self.list_overdue(shard, cx);
        }
        let lane = Lane::Retrying.names(1).remove(0);
        cx.port.list(Purpose::Retries, lane, (0, cx.port.time()), Some(MOST_RETRIES));
    }

    fn list_overdue(&self, shard: usize, cx: &mut Context) {
        let (lane, from) = (Lane::Running.names(cx.port.shards()).remove(shard), self.from_ms[shard]);
        cx.port.list(Purpose::Overdue(shard), lane, (from, cx.port.time().max(from)), Some(MOST_OVERDUE));
    }

    /// The rows of a listing, and whether the store has more.
    fn read(&mut self, reply: Reply, limit: u32, cx: &mut Context) -> (Vec<Sleeper>, bool) {
        cx.counts.requests.watch += 1;
        let Reply::Listed(listed) = reply else {
            self.is_whole = false;
            return (Vec::new(), false);
        };
        let rows = listed.rows.iter().filter_map(|row| Sleeper::decode(row).ok()).collect();
        (rows, listed.rows.len() >= limit as usize || listed.next.is_some())
    }

    pub fn listed_overdue(&mut self, shard: usize, reply: Reply, cx: &mut Context) {
        let ((rows, has_more), now) = (self.read(reply, MOST_OVERDUE, cx), cx.now().monotonic);
        let last = rows.iter().filter_map(|row| row.look_at).max().filter(|_| has_more);
        for row in rows {
            let known = self.overdue.get(&row.key).filter(|sighting| sighting.counter == row.counter);
            let since = known.map_or(now, |sighting| sighting.since);
            let expires_at = since + cx.timing.duration.max(row.duration_ms.unwrap_or(0));
            let is_mine = row.holder.as_deref() == Some(&cx.me);
            self.overdue.insert(row.key, Sighting { counter: row.counter, since, expires_at, is_mine, is_seen: true });
        }
        match last {
            Some(last) => {
                self.from_ms[shard] = last.max(self.from_ms[shard] + 1);
                self.list_overdue(shard, cx);
            }
            None => self.answered(),
        }
    }

    pub fn listed_retries(&mut self, reply: Reply, editor: &mut Editor, cx: &mut Context) {
        let (mut rows, has_more) = self.read(reply, MOST_RETRIES, cx);
        // Whoever brings a key back is the first to claim it. So the worker on which it has failed lets its peers try.
        let has_failed_here = |row: &Sleeper| row.last_error.as_ref().is_some_and(|note| note.ends_with(&cx.me));
        let wait = |row: &Sleeper| if has_failed_here(row) { interval(cx) * 5 / 4 } else { 0 };
        rows.retain(|row| row.look_at.unwrap_or(0) + wait(row) <= cx.port.time() && !editor.is_busy_with(&row.key));
        self.has_more = has_more && !rows.is_empty();
        for row in rows {
            editor.add(&row.key, Edit::Place, 0, false);
        }
        self.answered();
    }

    fn answered(&mut self) {
        self.unanswered -= 1;
        if self.unanswered == 0 {
            let is_whole = self.is_whole;
            self.overdue.retain(|_, sighting| std::mem::take(&mut sighting.is_seen) || !is_whole);
        }
    }
}
