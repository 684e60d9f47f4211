//! One held shard, from its checkpoint to its end: what to fetch, what to deliver, and when to try again.

mod delivering;
mod fetching;

use std::sync::Arc;

use super::{
    KinesisError, LastBatch, Output, Record, Shard, Start,
    context::{Context, InFlight},
    shard_end::ChildlessEnds,
    source::{self, Pace, Source},
    syncer::ShardSyncer,
};
use crate::{
    Millis,
    base::Id,
    lease::{HashRange, Position},
};

/// A read that is this late no longer vouches for the lag.
const OVERDUE_MS: Millis = 2_000;
/// After so many lease durations without a page, a worker is failing. If it is refused, another gets to try.
const PATIENT_DURATIONS: Millis = 3;
const FIRST_RETRY_MS: Millis = 200;

#[derive(Debug)]
struct Batch {
    records: Arc<[Record]>,
    bytes: u64,
    /// The lag of its first record, and when that was so.
    lag_ms: Millis,
    fetched_at: Millis,
}

/// What the handler is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Records,
    Idle,
    Last(LastBatch),
}

#[derive(Debug)]
enum Phase {
    /// The row has the shard's range, and the time that a sentinel stands for.
    ReadRow,
    /// KCL's row has no such time. It gets one before anything is read, so that the next holder loses nothing.
    Pin(Millis),
    Reading,
    /// Everything is fetched.
    Draining(Vec<Shard>),
    /// Everything is handled, and the children are getting their rows.
    Closing,
    Done,
}

#[derive(Debug)]
pub(super) struct Reader {
    pub id: Id,
    pub stream: usize,
    pub shard: String,
    key: Arc<str>,
    phase: Phase,
    range: Option<HashRange>,
    start_ms: Option<Millis>,
    source: Box<dyn Source>,
    pace: Pace,
    pub in_flight: Option<InFlight>,
    /// The memory that is set aside for the awaited page.
    reserved: u64,
    fetched: Position,
    handled: Position,
    /// The furthest checkpoint.
    stored: Position,
    /// What [`Stored::inherited_time`] says of its row.
    inherited_ms: Option<Millis>,
    childless_ends: ChildlessEnds,
    /// When the last page came, or else when the hold began.
    read_at: Millis,
    /// When it first asked for the next.
    asked_at: Option<Millis>,
    /// The first of the refusals since then, and when it came.
    pub denied: Option<(KinesisError, Millis)>,
    /// Whether its last read was for one record, outside the memory for records.
    pub is_trickling: bool,
    /// Whether a new iterator has yet to show the record at `fetched`.
    is_resuming: bool,
    /// The first is with the handler, or is next.
    batches: Vec<Batch>,
    delivering: Option<Kind>,
    /// When the handler was last done with a batch, or else when the hold began.
    idle_since: Millis,
    idle_interval_ms: Option<Millis>,
    owes_last: bool,
    is_winding_up: bool,
    failures: u32,
    /// Whether records that failed are still to come. An idle batch before them would reset their attempts.
    owes_retry: bool,
    retry_at: Millis,
    /// The lag after the last page.
    behind_ms: Option<Millis>,
    pub reported_lag_ms: Option<Millis>,
    report_at: Millis,
}

impl Reader {
    pub fn open(id: Id, key: &str, stream: usize, shard: &str, position: Position, cx: &mut Context) -> Reader {
        let now = cx.now.monotonic;
        if cx.settings.per_shard {
            cx.outputs.push(Output::Open {
                reader: id,
                stream: cx.settings.streams[stream].clone(),
                shard: shard.into(),
            });
        }
        Reader {
            id,
            stream,
            shard: shard.to_owned(),
            key: key.into(),
            phase: Phase::ReadRow,
            range: None,
            start_ms: None,
            source: source::new(&cx.settings),
            pace: Pace::default(),
            in_flight: None,
            reserved: 0,
            fetched: position.clone(),
            stored: position.clone(),
            handled: position,
            inherited_ms: None,
            childless_ends: ChildlessEnds::default(),
            read_at: now,
            asked_at: None,
            denied: None,
            is_trickling: false,
            is_resuming: false,
            batches: Vec::new(),
            delivering: None,
            idle_since: now,
            idle_interval_ms: cx.settings.idle_interval_ms,
            owes_last: cx.settings.per_shard,
            is_winding_up: false,
            failures: 0,
            owes_retry: false,
            retry_at: 0,
            behind_ms: None,
            reported_lag_ms: None,
            report_at: 0,
        }
    }

    /// The memory that it uses or has set aside.
    pub fn bytes(&self) -> u64 {
        self.batches.iter().map(|batch| batch.bytes).sum::<u64>() + self.in_flight.map_or(0, |_| self.reserved)
    }

    pub fn has_read(&self) -> bool {
        self.behind_ms.is_some()
    }

    /// Whether it has nothing to deliver, because no read has succeeded for long, whatever the cause.
    pub fn is_starved(&self, now: Millis, duration: Millis) -> bool {
        let is_long_ago =
            |at: Millis| now >= at + (PATIENT_DURATIONS * duration).max(OVERDUE_MS + self.source.silence_ms());
        self.batches.is_empty() && self.asked_at.is_some_and(is_long_ago)
    }

    /// The next deadline.
    pub fn wake_at(&self, now: Millis) -> Millis {
        let times = [
            self.wants_to_fetch().map_or(0, |(_, at)| at),
            self.trickles_at().unwrap_or(0),
            self.retry_at,
            self.report_at,
            self.idle_at().unwrap_or(0),
        ];
        let deadline = self.in_flight.map_or(Millis::MAX, |in_flight| in_flight.deadline);
        times.into_iter().filter(|at| *at > now).fold(deadline, Millis::min)
    }

    fn lag(&self, now: Millis) -> Option<Millis> {
        if let Some(batch) = self.batches.first() {
            return Some(batch.lag_ms + now - batch.fetched_at);
        }
        // Records may have come at any time since the last read.
        let is_overdue =
            self.wants_more() && now >= self.pace.next_at.max(self.read_at) + self.source.silence_ms() + OVERDUE_MS;
        if self.pace.failures > 0 || self.failures > 0 || is_overdue {
            Some(self.behind_ms.unwrap_or(0) + now - self.read_at)
        } else {
            self.behind_ms
        }
    }

    fn idle_at(&self) -> Option<Millis> {
        self.idle_interval_ms
            .filter(|_| self.wants_more() && !self.owes_retry)
            .map(|interval| self.idle_since + interval)
    }

    fn wants_more(&self) -> bool {
        matches!(self.phase, Phase::ReadRow | Phase::Pin(_) | Phase::Reading) && !self.is_winding_up
    }

    /// Does whatever is due, except for fetching.
    pub fn advance(&mut self, syncer: &mut ShardSyncer, cx: &mut Context) {
        let now = cx.now.monotonic;
        if let Some(lag_ms) = self.lag(now).filter(|_| self.report_at <= now) {
            self.reported_lag_ms = Some(lag_ms);
            self.report_at = now + cx.duration;
            let (stream, shard) = (cx.settings.streams[self.stream].clone(), self.shard.clone());
            cx.outputs.push(Output::Lag { stream, shard, lag_ms });
        }
        let is_shut_out = self.denied.as_ref().is_some_and(|(_, at)| now >= at + PATIENT_DURATIONS * cx.duration);
        if (is_shut_out || syncer.streams[self.stream].is_gone) && !self.is_winding_up {
            self.wind_up(cx);
        }
        let is_idle = self.idle_at().is_some_and(|at| at <= now);
        match &mut self.phase {
            _ if self.delivering.is_some() => {}
            Phase::Done => {}
            _ if self.is_winding_up && self.owes_last => self.deliver(Kind::Last(LastBatch::WindUp), cx),
            _ if self.is_winding_up => {
                let error = self.denied.as_ref().filter(|_| is_shut_out).map(|(error, _)| error.to_string());
                self.release(error, cx);
            }
            _ if now < self.retry_at => {}
            _ if !self.batches.is_empty() => self.deliver(Kind::Records, cx),
            _ if is_idle => self.deliver(Kind::Idle, cx),
            Phase::Draining(_) if self.owes_last => self.deliver(Kind::Last(LastBatch::ShardEnd), cx),
            Phase::Draining(children) => {
                // A shard that ended before the chosen time passes the time on.
                let time = self.inherited_ms.filter(|_| !self.handled.is_record());
                syncer.close(
                    self.stream,
                    &self.shard,
                    std::mem::take(children),
                    time.map_or(Start::Oldest, Start::Time),
                );
                self.phase = Phase::Closing;
            }
            Phase::Closing if syncer.streams[self.stream].lineage.node(&self.shard).is_closed => {
                self.phase = Phase::Done;
                cx.outputs.push(Output::Finish { reader: self.id });
            }
            _ => {}
        }
    }

    pub fn wind_up(&mut self, cx: &mut Context) {
        self.is_winding_up = true;
        self.stop_fetching(cx);
    }

    fn release(&mut self, error: Option<String>, cx: &mut Context) {
        self.phase = Phase::Done;
        cx.outputs.push(Output::Release { reader: self.id, error });
    }
}
