//! Keeping the view of the keys fresh, and saying when it is time for a plan.
//!
//! With renewals that takes regular scans. With heartbeats it reads what was announced, after each scan of the workers.

mod scanner;
mod unannounced;

pub(super) use scanner::{Scan, Scanner};

use super::{Context, calls::Calls};
use crate::{
    Millis,
    base::Id,
    fleet::{Follower, roster::News, view::Source},
    lease::page::read_page,
    store::{Reply, Request, StoreError},
};

const MOST_GETS: usize = 32;
/// Lease durations between two audits of the fleet.
const AUDIT_DURATIONS: Millis = 3;
/// A larger table is audited less often, so that a fleet at rest reads no more than for this many rows.
const AUDITED_ROWS: usize = 10_000;

#[derive(Debug, Default)]
pub(super) struct Following {
    /// Scans the keys.
    scanner: Scanner,
    follower: Follower,
    /// Each for this key.
    gets: Calls<String>,
    awaited: Option<Awaited>,
    /// The last turn to audit that it has considered.
    audit_turn: u64,
}

/// The gets that a plan waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Awaited {
    Changes,
    Parents,
}

/// What a plan starts from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sight {
    /// With heartbeats it can be one of the worker rows.
    pub scan: Scan,
    pub freshness: Freshness,
    /// Whether a child waits only for a second scan to confirm that its parent has no row.
    pub awaits_parent_check: bool,
}

/// How far a plan can rely on the view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Freshness {
    Fresh,
    /// A scan is on its way, and the keys of a dead worker should not wait for it.
    FreshForTheDead,
    /// It is only good for tending this worker's own rows.
    Stale,
}

impl Following {
    /// Whether announcements and gets keep the view fresh.
    fn is_told_of_changes(&self, cx: &Context) -> bool {
        !cx.mode.scans_regularly && !self.follower.is_behind()
    }

    /// Takes in the scans and plans that were asked for. Returns by when to scan the workers, if that is enough.
    pub fn take_wishes(&mut self, cx: &mut Context) -> Option<Millis> {
        let is_told = self.is_told_of_changes(cx);
        let workers_at = cx.plan_at.take_if(|_| is_told);
        for at in [cx.plan_at.take(), cx.scan_at.take()].into_iter().flatten() {
            self.scanner.scan_by(at);
        }
        workers_at
    }

    /// Takes in that rows may have changed unannounced.
    pub fn distrust(&mut self, cx: &Context) {
        self.follower.want_scan(cx.now.monotonic, cx.timing);
    }

    /// How long a peer that hears of a change may have to wait for its scan.
    pub fn scan_wait(&self, cx: &Context) -> Millis {
        self.follower.spacing(cx.timing) + self.follower.scan_took
    }

    pub fn awaits_page(&self, id: Id) -> bool {
        self.scanner.awaits(id)
    }

    /// Whether it has read everything that it has heard of.
    pub fn is_up_to_date(&self, cx: &Context) -> bool {
        self.is_told_of_changes(cx) && !self.follower.needs_scan(cx.timing) && self.has_all_gets()
    }

    /// Takes in a page of the keys. After the last, it is time for a plan.
    pub fn receive_page(&mut self, reply: &Reply, cx: &mut Context) -> Result<Option<Sight>, StoreError> {
        let scan = self.scanner.receive(reply, cx, |page, exchange, cx| {
            read_page(page, &mut |row| cx.table.observe(row, exchange, Source::Scan))
        })?;
        let (Some(scan), now) = (scan, cx.now.monotonic) else { return Ok(None) };
        self.follower.keys_at = Some(scan.started_at);
        if !scan.follows_outage {
            self.follower.scan_took = now - scan.started_at;
        }
        Ok(Some(Sight { scan, freshness: Freshness::Fresh, awaits_parent_check: cx.table.sweep(scan.started_at, now) }))
    }

    /// Takes in a reply if it is to one of its gets, and returns whether it was.
    pub fn receive_row(&mut self, id: Id, reply: &Reply, cx: &mut Context) -> bool {
        let Some(call) = self.gets.take(id) else { return false };
        let (exchange, timing) = (call.exchange(cx), cx.timing);
        self.follower.receive(&call.purpose, reply, exchange, &mut cx.table, timing);
        true
    }

    /// Takes in a complete scan of the worker rows, which a plan follows unless it `idles`. It has this `place` among `count`.
    pub fn workers_scanned(&mut self, started_at: Millis, (place, count): (u64, u64), idles: bool, cx: &mut Context) {
        let (now, timing) = (cx.now.monotonic, cx.timing);
        self.follower.workers_scanned(started_at, now, timing);
        if !idles {
            if self.is_told_of_changes(cx) {
                self.follower.want(unannounced::unsettled_keys(&cx.table, now, timing), &cx.table, now, timing);
            }
            self.awaited = Some(Awaited::Changes);
        }

        // An audit finds what nobody announced. Workers take turns, and need not agree on whose turn it is.
        let turn = cx.now.wall / (AUDIT_DURATIONS * timing.duration);
        let stretch = cx.table.len().div_ceil(AUDITED_ROWS).max(1) as u64;
        let is_mine =
            std::mem::replace(&mut self.audit_turn, turn) != turn && turn % (count * stretch) == place * stretch;
        if is_mine && self.is_told_of_changes(cx) {
            cx.table.changed.get_or_insert_default();
            self.scanner.scan_by(now);
        }
    }

    /// Gets any row, to see whether the lease table answers.
    pub fn probe(&mut self, cx: &mut Context) {
        if cx.table.len() > 0 {
            let index = cx.rng.next() % cx.table.len() as u64;
            self.follower.probe(cx.table.at(index as usize).0);
        }
    }

    /// It is time for a plan once the gets that follow a scan of the workers are back, and at once when one has died.
    pub fn hear(&mut self, news: News, cx: &mut Context) -> Option<Sight> {
        let (has_death, now, timing) = (news.has_death, cx.now.monotonic, cx.timing);
        self.follower.hear(news, &cx.table, now, timing);
        if self.awaited == Some(Awaited::Changes) && self.has_all_gets() {
            self.awaited = Some(Awaited::Parents);
            self.follower.want(unannounced::stale_parents(&cx.table), &cx.table, now, timing);
        }
        let is_ready = self.has_all_gets() && self.awaited.take().is_some();
        let freshness = match (is_ready, has_death) {
            (true, _) if self.is_told_of_changes(cx) => Freshness::Fresh,
            (_, true) => Freshness::FreshForTheDead,
            (true, false) => Freshness::Stale,
            (false, false) => return None,
        };
        let scan = Scan { started_at: self.follower.workers_at?, follows_outage: false };
        Some(Sight { scan, freshness, awaits_parent_check: cx.table.sweep(self.follower.keys_at?, now) })
    }

    fn has_all_gets(&self) -> bool {
        !self.follower.wants_keys() && self.gets.purposes().len() == 0
    }

    /// Sends the gets that are due. Returns when to wake.
    pub fn send_gets(&mut self, cx: &mut Context) -> Option<Millis> {
        while self.gets.purposes().len() < MOST_GETS
            && let Some(key) = self.follower.next_key()
        {
            self.gets.send(key.clone(), Request::Get { key }, cx);
        }
        if let Some(at) = self.follower.scan_at(cx.timing).filter(|_| self.scanner.is_idle()) {
            self.scanner.scan_by(at);
        }
        self.gets.wake_at(cx)
    }

    /// Asks for the next page of the keys, if that is due. Returns when to wake.
    pub fn send_scan(&mut self, cx: &mut Context) -> Option<Millis> {
        // Only a scan that begins after one of the workers is sure to show what earlier announcements were about.
        if cx.has_heartbeats() && self.follower.workers_at.is_none() {
            return None;
        }
        self.scanner.send(cx);
        Some(self.scanner.wake_at(cx))
    }

    pub fn timed_out(&self, cx: &Context) -> impl Iterator<Item = Id> {
        self.gets.timed_out(cx).chain(self.scanner.timed_out(cx))
    }

    pub fn cancel(&mut self, cx: &mut Context) {
        self.gets.cancel(|_| true, cx);
        self.scanner.cancel(cx);
    }
}
