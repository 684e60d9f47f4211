//! Keeping a view of the keys fresh from what workers announce: a get for each change, or a scan if that is cheaper.

use super::{
    roster::News,
    view::{Source, TableView},
};
use crate::{
    Millis,
    base::{
        hash::Map,
        time::{Exchange, Timing},
    },
    store::Reply,
};

/// A scan reads about this many small rows for the price of one get.
const ROWS_PER_GET: usize = 64;
/// In lease durations: in a longer time between two scans of the workers, one can come and go unseen.
const BLIND_DURATIONS: Millis = 2;
/// While changes go on, scans start this many times their length apart, up to as many lease durations. A whole fleet
/// that scans a large table without pause holds up the very writes that it waits for.
const SCAN_SPACING: Millis = 6;

/// It says what to read, and its owner makes the requests.
#[derive(Debug, Default)]
pub(crate) struct Follower {
    wanted: Map<String, ()>,
    /// Since when gets are counted against the price of a scan, and how many have been wanted.
    counted_since: Millis,
    count: usize,
    /// When it last heard of a change that only a scan will show, and when the present run of those began.
    heard_at: Option<Millis>,
    hurried_since: Millis,
    /// When the last complete scan of the workers began.
    pub workers_at: Option<Millis>,
    /// The same for the keys, and how long that takes.
    pub keys_at: Option<Millis>,
    pub scan_took: Millis,
}

impl Follower {
    pub fn workers_scanned(&mut self, started_at: Millis, now: Millis, timing: Timing) {
        if self.workers_at.replace(started_at).is_none_or(|at| started_at > at + BLIND_DURATIONS * timing.duration) {
            self.want_scan(now, timing);
        }
    }

    pub fn hear(&mut self, news: News, table: &TableView, now: Millis, timing: Timing) {
        self.want(news.keys, table, now, timing);
        if news.needs_scan {
            self.want_scan(now, timing);
        }
    }

    pub fn want(&mut self, keys: Vec<String>, table: &TableView, now: Millis, timing: Timing) {
        if keys.is_empty() {
            return;
        }
        if now >= self.counted_since + timing.scan_interval() {
            self.counted_since = now;
            self.count = 0;
        }
        let before = self.wanted.len();
        self.wanted.extend(keys.into_iter().map(|key| (key, ())));
        self.count += self.wanted.len() - before;
        if self.is_behind() || self.count * ROWS_PER_GET > table.len() {
            self.want_scan(now, timing);
        }
    }

    /// One get, whatever a scan would cost.
    pub fn probe(&mut self, key: &str) {
        self.wanted.insert(key.to_owned(), ());
    }

    pub fn want_scan(&mut self, now: Millis, timing: Timing) {
        if self.heard_at.replace(now).is_none_or(|at| now >= at + timing.duration) {
            self.hurried_since = now;
        }
        self.wanted.clear();
    }

    /// Whether rows have changed since the last scan began that no get will show.
    pub fn is_behind(&self) -> bool {
        self.keys_at.is_none() || self.heard_at > self.keys_at
    }

    /// A scan can lag, so it settles only what was heard a while before it began.
    pub fn needs_scan(&self, timing: Timing) -> bool {
        self.heard_at.is_some_and(|at| self.keys_at < Some(at + timing.max_scan_lag()))
    }

    /// When that scan should start, for a reader that is one of many.
    pub fn scan_at(&self, timing: Timing) -> Option<Millis> {
        let heard_at = self.heard_at.filter(|_| self.needs_scan(timing))?;
        let Some(scanned_at) = self.keys_at else { return Some(0) };
        let is_hurried = heard_at < self.hurried_since + 2 * timing.duration;
        let not_before = if is_hurried { 0 } else { scanned_at + timing.scan_interval().max(self.spacing(timing)) };
        Some(not_before.max(if self.is_behind() { 0 } else { heard_at + timing.max_scan_lag() }))
    }

    /// The least time between the starts of two scans that are not hurried.
    pub fn spacing(&self, timing: Timing) -> Millis {
        SCAN_SPACING * self.scan_took.min(timing.duration)
    }

    pub fn wants_keys(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// The next key to get.
    pub fn next_key(&mut self) -> Option<String> {
        Some(self.wanted.pop()?.0)
    }

    /// Takes in a get. A worker's own requests for the key go on meanwhile, so it can be older than the view.
    pub fn receive(&mut self, key: &str, reply: &Reply, exchange: Exchange, table: &mut TableView, timing: Timing) {
        match reply {
            Reply::Found(row) => _ = table.observe_row(key, row, exchange, Source::Scan),
            Reply::Missing if table.get(key).is_some_and(|entry| entry.last_seen > exchange.sent_at) => {}
            Reply::Missing => table.observe_missing(key, exchange.received_at),
            _ => self.want_scan(exchange.received_at, timing),
        }
    }
}
