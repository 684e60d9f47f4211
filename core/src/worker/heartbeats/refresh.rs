//! Keeping the view of the keys fresh without regular scans: a get for each change, or a scan if that is cheaper.

use super::calls::{Calls, Purpose};
use crate::{
    Millis,
    base::{
        hash::Map,
        time::{Exchange, Timing},
    },
    fleet::{roster::ROWS_PER_GET, view::Source},
    hold::key_state::observe,
    store::{Reply, Request},
    worker::Context,
};

const MOST_CALLS: usize = 32;
/// While changes go on, scans start this many times their length apart, up to as many lease durations. A whole fleet
/// that scans a large table without pause holds up the very writes that it waits for.
const SCAN_SPACING: Millis = 6;

#[derive(Debug, Default)]
pub(super) struct Refresh {
    wanted: Map<String, ()>,
    /// Since when gets are counted against the price of a scan, and how many have been wanted.
    counted_since: Millis,
    count: usize,
    /// When it last heard of a change that only a scan will show, and when the present run of those began.
    heard_at: Option<Millis>,
    hurried_since: Millis,
    /// When the last complete scan began, and how long a scan takes outside an outage.
    pub scanned_at: Option<Millis>,
    pub scan_took: Millis,
}

impl Refresh {
    pub fn want(&mut self, keys: Vec<String>, cx: &Context) {
        let now = cx.now.monotonic;
        if keys.is_empty() {
            return;
        }
        if now >= self.counted_since + cx.timing.scan_interval() {
            self.counted_since = now;
            self.count = 0;
        }
        let before = self.wanted.len();
        self.wanted.extend(keys.into_iter().map(|key| (key, ())));
        self.count += self.wanted.len() - before;
        if self.is_behind() || self.count * ROWS_PER_GET > cx.table.len() {
            self.want_scan(cx);
        }
    }

    /// One get, whatever a scan would cost.
    pub fn probe(&mut self, key: &str) {
        self.wanted.insert(key.to_owned(), ());
    }

    pub fn want_scan(&mut self, cx: &Context) {
        let now = cx.now.monotonic;
        if self.heard_at.replace(now).is_none_or(|at| now >= at + cx.timing.duration) {
            self.hurried_since = now;
        }
        self.wanted.clear();
    }

    /// Whether rows have changed since the last scan began that no get will show.
    pub fn is_behind(&self) -> bool {
        self.scanned_at.is_none() || self.heard_at > self.scanned_at
    }

    /// When the next scan is needed. One can lag, so it settles only what was heard a while before it began.
    pub fn scan_at(&self, cx: &Context) -> Option<Millis> {
        let (heard_at, timing) = (self.heard_at?, cx.timing);
        let Some(scanned_at) = self.scanned_at else { return Some(0) };
        let settles_at = heard_at + timing.max_scan_lag();
        let is_hurried = heard_at < self.hurried_since + 2 * timing.duration;
        let not_before = if is_hurried { 0 } else { scanned_at + timing.scan_interval().max(self.spacing(timing)) };
        (scanned_at < settles_at).then(|| not_before.max(if self.is_behind() { 0 } else { settles_at }))
    }

    /// The least time between the starts of two scans that are not hurried.
    pub fn spacing(&self, timing: Timing) -> Millis {
        SCAN_SPACING * self.scan_took.min(timing.duration)
    }

    pub fn is_idle(&self, calls: &Calls) -> bool {
        self.wanted.is_empty() && in_flight(calls) == 0
    }

    pub fn send(&mut self, calls: &mut Calls, cx: &mut Context) {
        while !self.wanted.is_empty() && in_flight(calls) < MOST_CALLS {
            let Some((key, ())) = self.wanted.pop() else { break };
            calls.send(Purpose::Refresh(key.clone()), Request::Get { key }, cx);
        }
    }

    /// The key's own requests go on meanwhile, so the reply can be older than the view, as a scan's can.
    pub fn receive(&mut self, key: &str, reply: &Reply, exchange: Exchange, cx: &mut Context) {
        match reply {
            Reply::Found(row) => _ = observe(key, row, exchange, Source::Scan, cx),
            Reply::Missing if cx.table.get(key).is_some_and(|entry| entry.last_seen > exchange.sent_at) => {}
            Reply::Missing => cx.table.observe_missing(key, exchange.received_at),
            _ => self.want_scan(cx),
        }
    }
}

fn in_flight(calls: &Calls) -> usize {
    calls.purposes().filter(|purpose| matches!(purpose, Purpose::Refresh(_))).count()
}
