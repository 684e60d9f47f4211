//! The end of a pass: adding the rows of new shards, and removing those that are done with.

use super::{Phase, ShardSyncer};
use crate::{
    Millis,
    lease::attribute::COUNTER,
    store::{Outcome, Request, Write},
    stream::{Failure, NoticeKind, context::Context, rows::Stored},
};

/// A scan that is older than this many lease durations is no ground for a write.
const FRESH_DURATIONS: Millis = 10;
const MAX_WRITES: usize = 16;

impl ShardSyncer {
    pub(super) fn write(&mut self, cx: &mut Context) {
        self.phase = Phase::Write;
        if cx.now.monotonic > self.scanned_at + FRESH_DURATIONS * cx.duration {
            self.is_incomplete = true;
            return self.end_pass(cx);
        }
        if self.queue.is_empty() && self.requests.is_empty() {
            for stream in self.streams.iter_mut().filter(|stream| !stream.is_skipped) {
                self.queue.append(&mut stream.lineage.plan(self.scanned_at, cx));
            }
            if self.queue.is_empty() {
                return self.end_pass(cx);
            }
        }
        while self.requests.len() < MAX_WRITES
            && let Some(write) = self.queue.pop()
        {
            self.requests.push((cx.send(Request::Write(write.clone())), Some(write)));
        }
    }

    pub(super) fn written(&mut self, write: &Write, outcome: &Outcome, cx: &mut Context) -> Result<(), Failure> {
        let key = &write.key;
        let (Outcome::Applied(row) | Outcome::Rejected(row)) = outcome;
        let is_applied = matches!(outcome, Outcome::Applied(_));
        match (row.as_ref().and_then(Stored::from_row), self.locate(key)) {
            (Some(row), _) => {
                if is_applied && write.patch.iter().any(|change| change.attribute == COUNTER) {
                    let start = row.lease.as_ref().map_or("", |lease| lease.position.sequence());
                    cx.report(NoticeKind::ShardAdded, key, format!("added {key:?}, to be read from {start}"));
                }
                self.see(row)?;
            }
            (None, Some((at, shard))) if is_applied => {
                self.streams[at].lineage.node(shard).row = None;
                cx.report(NoticeKind::ShardRemoved, key, format!("cleaned up {key:?}, which is finished"));
            }
            // Someone was quicker, and only a scan can tell what they did.
            (None, _) => {
                self.is_incomplete = true;
                self.end_pass(cx);
                return Ok(());
            }
        }
        self.write(cx);
        Ok(())
    }
}
