//! What the stream machine needs of the worker that it owns, beyond its inputs.

use super::{Snapshot, Worker, liveness::Liveness};
use crate::{Millis, Now, base::Id, store::StoreError};

pub(crate) struct Shards<'a>(&'a mut Worker);

impl Worker {
    pub(crate) fn shards(&mut self) -> Shards<'_> {
        Shards(self)
    }

    /// A shard that is quiet says nothing about its handler, unless none can be read.
    pub(crate) fn snapshot_of_shards(&self, now: Now, is_starved: bool) -> Snapshot {
        let time = now.monotonic.max(self.cx.now.monotonic);
        self.snapshot_with(now, is_starved || self.holds.handlers.keep_failing(time, self.cx.timing, true))
    }
}

impl Shards<'_> {
    pub fn draw_seed(self) -> u64 {
        self.0.cx.rng.next()
    }

    /// How many other workers there are.
    pub fn peers(self) -> usize {
        self.0.balancing.peers
    }

    /// Shares the rows that start with one of these, and no others.
    pub fn share(self, prefixes: Vec<String>) {
        self.0.cx.table.want_prefixes(prefixes);
    }

    /// Takes in that something beside the worker has written a row, which it and its peers have to read.
    pub fn row_changed(self, key: &str) {
        let now: Millis = self.0.cx.now.monotonic;
        self.0.liveness.announce(key, now);
        if let Liveness::Heartbeats(heartbeats) = &mut self.0.liveness {
            heartbeats.news().keys.push(key.to_owned());
            heartbeats.scanner.scan_by(now);
        }
    }

    /// Takes in where a hold begins to read.
    pub fn resume(self, key: &str, position: &str) {
        self.0.holds.handlers.resume_shard(key, position);
    }

    pub fn succeeded(self, hold: Id) {
        self.0.holds.succeeded(hold, &mut self.0.cx);
    }

    /// Takes in that a batch or a read has failed, while the hold goes on.
    pub fn failed(self, hold: Id, kind: Option<&str>, error: &str) {
        if let Some(kind) = kind {
            self.0.holds.threw(hold, kind, None);
        }
        self.0.holds.failed(hold, 0, error, &mut self.0.cx);
    }

    pub fn report_load(self, hold: Id, load: f64) {
        self.0.report_load(hold, load);
    }

    /// Makes its stop end with this error.
    pub fn fail_with(self, error: StoreError) {
        self.0.fatal = Some(error);
    }
}
