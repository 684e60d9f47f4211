//! A reader's side towards the stream: when to ask its source, and what to make of the answers.

use std::{cmp::Ordering, sync::Arc};

use super::{Batch, FIRST_RETRY_MS, OVERDUE_MS, Phase, Reader};
use crate::{
    Millis,
    lease::{HashRange, Position, attribute::START_TIME},
    store::{Reply, Request, Value},
    stream::{
        KinesisError, KinesisErrorKind, NoticeKind, Operation, Record, Response, Settings, Shard, Start,
        aggregate::{self, Contents},
        api::{Seek, unreadable},
        context::{Answer, Context, Outcome},
        rows::{self, Stored},
        settings::{LEAST_POLL_INTERVAL_MS, MAX_RECORDS},
        shard_end::{ChildlessEnds, End, Verdict},
        source::{Fetched, Pace, Page, Source, Target},
        syncer::ShardSyncer,
    },
};

/// Kinesis asks for a second's rest after it has throttled a read.
const THROTTLED_MS: Millis = 2_000;

impl Reader {
    /// Whether its next call only fetches ahead, and when that call is due. It stays at most one page ahead.
    pub fn wants_to_fetch(&self) -> Option<(bool, Millis)> {
        let has_room = self.batches.len() <= usize::from(self.failures == 0);
        let due_at = self.pace.next_at.max(self.retry_at);
        (self.wants_more() && has_room && self.in_flight.is_none()).then_some((!self.batches.is_empty(), due_at))
    }

    pub fn worst_case(&self, now: Millis) -> u64 {
        self.source.worst_case(now)
    }

    /// From when it may read one record although the memory is used up, so that no other shard can starve it.
    pub fn trickles_at(&self) -> Option<Millis> {
        let (is_ahead, due_at) = self.wants_to_fetch()?;
        (!is_ahead).then_some(if self.pace.is_quiet { due_at } else { due_at.max(self.read_at) + OVERDUE_MS })
    }

    fn target<'a>(
        &'a mut self,
        syncer: &'a ShardSyncer,
        settings: &Settings,
    ) -> (&'a mut dyn Source, &'a mut Pace, Target<'a>) {
        // A time holds until a record has been found.
        let time = self.start_ms.filter(|_| !self.fetched.is_record());
        let limit = if self.is_trickling { 1 } else { settings.max_records.unwrap_or(MAX_RECORDS) };
        let target = Target {
            stream: &syncer.streams[self.stream],
            shard: &self.shard,
            key: &self.key,
            seek: time.map_or(Seek::Position(&self.fetched), Seek::Time),
            // A page that the sought record fills cannot show that nothing follows.
            limit: if self.childless_ends.is_at(&self.fetched) { limit.max(2) } else { limit },
        };
        (&mut *self.source, &mut self.pace, target)
    }

    pub fn fetch(&mut self, is_trickling: bool, syncer: &ShardSyncer, cx: &mut Context) {
        self.is_trickling = is_trickling;
        self.asked_at.get_or_insert(cx.now.monotonic);
        self.reserved = if is_trickling && self.source.takes_limit() { 0 } else { self.worst_case(cx.now.monotonic) };
        self.in_flight = Some(match self.phase {
            Phase::ReadRow => cx.send(Request::Get { key: self.key.to_string() }),
            Phase::Pin(time) => cx.send(Request::Write(rows::add(&self.key, START_TIME, Value::number(time)))),
            _ => {
                let (source, _, target) = self.target(syncer, &cx.settings);
                source.fetch(&target, cx)
            }
        });
    }

    pub fn receive(&mut self, answer: &Answer, syncer: &mut ShardSyncer, cx: &mut Context) {
        let Some(in_flight) = self.in_flight.take() else { return };
        let response = match answer {
            Answer::Store(reply) => return self.replied(reply, syncer, cx),
            Answer::Kinesis(response) => response,
        };
        let (source, pace, target) = self.target(syncer, &cx.settings);
        match source.receive(&target, in_flight.sent_at, response, pace, cx) {
            Ok(Fetched::Nothing) => {}
            Ok(Fetched::Trimmed) => {
                self.pace.back_off(FIRST_RETRY_MS, cx);
                self.report_expiry(cx);
            }
            Ok(Fetched::NoIterator) => {
                if !syncer.streams[self.stream].lineage.has_closed(&self.shard) {
                    self.pace.back_off(FIRST_RETRY_MS, cx);
                    let error = unreadable(&syncer.streams[self.stream].address, Operation::GetShardIterator);
                    self.read_failed(error, syncer, cx);
                }
                self.end_without_children(End::NoIterator, syncer, cx);
            }
            Ok(Fetched::Page(page)) => {
                let is_blank = page.records.is_empty() && page.end.as_ref().is_some_and(Vec::is_empty);
                self.take(page, syncer, cx);
                // The pages on the way to an end that cannot be believed are no success.
                if !self.wants_more() || !(is_blank || self.childless_ends.is_unproven(&self.fetched)) {
                    self.asked_at = None;
                    if std::mem::take(&mut self.pace.failures) > 0 && self.failures == 0 {
                        cx.outcomes.push((self.id, Outcome::Succeeded));
                    }
                }
            }
            Err(error) => self.refused(error, response, syncer, cx),
        }
    }

    fn refused(&mut self, error: KinesisError, response: &Response, syncer: &mut ShardSyncer, cx: &mut Context) {
        let is_throttled = error.kind == KinesisErrorKind::Throttled;
        // A slow handler can outlast an iterator.
        let is_expired = response.is("ExpiredIteratorException");
        if is_expired || matches!(error.kind, KinesisErrorKind::Invalid | KinesisErrorKind::MissingStream) {
            self.source.restart(cx);
        }
        self.pace.back_off(if is_throttled { THROTTLED_MS } else { 2 * LEAST_POLL_INTERVAL_MS }, cx);
        // One of these now and then is the normal course of things.
        let is_routine = self.pace.failures == 1 && (is_throttled || is_expired) && !response.is("InUseException");
        if !is_routine {
            cx.report(NoticeKind::CallFailed, &self.key, format!("will read {:?} again: {error}", self.key));
        }
        if is_throttled {
            cx.outcomes.push((self.id, Outcome::ReadThrottled));
        } else if !is_routine {
            self.read_failed(error, syncer, cx);
        }
    }

    fn read_failed(&mut self, error: KinesisError, syncer: &mut ShardSyncer, cx: &mut Context) {
        cx.outcomes.push((self.id, Outcome::ReadFailed(error.to_string())));
        match error.kind {
            KinesisErrorKind::MissingStream | KinesisErrorKind::Invalid => {
                if syncer.streams[self.stream].lineage.has_expired(&self.shard) {
                    self.report_expiry(cx);
                    self.phase = Phase::Draining(Vec::new());
                } else {
                    // It may be the consumer that is missing.
                    syncer.streams[self.stream].registration.is_confirmed = false;
                    syncer.relist(self.stream);
                }
            }
            KinesisErrorKind::Denied => _ = self.denied.get_or_insert((error, cx.now.monotonic)),
            _ => {}
        }
    }

    fn replied(&mut self, reply: &Reply, syncer: &ShardSyncer, cx: &mut Context) {
        let row = match reply {
            Reply::Found(row) => Stored::from_row(row),
            Reply::Written(_) => return self.phase = Phase::ReadRow,
            _ => None,
        };
        self.inherited_ms = row.as_ref().and_then(Stored::inherited_time);
        // The worker reports the store's failures, and ends the hold if the row is gone.
        let Some(Stored { lease: Some(lease), start_ms, .. }) = row else {
            return self.pace.back_off(FIRST_RETRY_MS, cx);
        };
        let may_be_trimmed = syncer.streams[self.stream].lineage.may_be_trimmed(&self.shard);
        if may_be_trimmed && self.fetched == Position::trim_horizon() && !lease.parents.is_empty() {
            self.report_expiry(cx);
        }
        let was_pinning = self.range.is_some();
        self.range = Some(lease.hash_range.unwrap_or(HashRange { start: 0, end: u128::MAX }));
        self.phase = match (self.handled.sequence(), start_ms, cx.settings.from) {
            ("LATEST" | "AT_TIMESTAMP", Some(_), _) => {
                self.start_ms = start_ms;
                Phase::Reading
            }
            ("LATEST", None, _) if !was_pinning => Phase::Pin(cx.started_at),
            ("AT_TIMESTAMP", None, Start::Time(time)) if !was_pinning => Phase::Pin(time),
            ("LATEST" | "AT_TIMESTAMP", ..) => {
                let error = format!("its row says {}, but not which time; give a time to start from", self.handled);
                return self.release(Some(error), cx);
            }
            _ => Phase::Reading,
        };
    }

    fn report_expiry(&self, cx: &mut Context) {
        let (key, position) = (&self.key, &self.fetched);
        let message = format!("{key:?} at {position} is past retention, so records may have expired unread");
        cx.report(NoticeKind::RecordsExpired, key, message);
    }

    fn take(&mut self, page: Page, syncer: &mut ShardSyncer, cx: &mut Context) {
        self.pace.is_quiet = page.behind_ms == Some(0) || page.records.is_empty();
        if page.follows_seek {
            self.is_resuming = self.fetched.is_record();
        }
        let stream = &syncer.streams[self.stream];
        let range = self.range.filter(|_| cx.settings.skip_foreign_parts && !stream.is_unordered);
        let last = page.records.last().map(|record| (record.position(), record.arrived_at_ms));
        let mut records = Vec::with_capacity(page.records.len());
        for record in page.records {
            self.unpack(record, range, &mut records, cx);
        }
        let last_arrival = last.as_ref().map_or(0, |last| last.1);
        let age = last.as_ref().map(|last| cx.now.wall.saturating_sub(last.1));
        let behind_ms = page.behind_ms.or(age).unwrap_or(0);
        let furthest = last.map(|last| last.0).max(records.last().map(Record::position));
        if let Some(furthest) = furthest.filter(|furthest| *furthest > self.fetched) {
            self.fetched = furthest;
        }

        let mut records = records.into_iter();
        while let Some(first) = records.as_slice().first() {
            let lag_ms = behind_ms + last_arrival.saturating_sub(first.arrived_at_ms);
            let records: Arc<[Record]> =
                records.by_ref().take(cx.settings.max_records.unwrap_or(MAX_RECORDS) as usize).collect();
            self.batches.push(Batch {
                bytes: records.iter().map(|record| record.size() as u64).sum(),
                records,
                lag_ms,
                fetched_at: cx.now.monotonic,
            });
        }
        self.behind_ms = Some(behind_ms);
        self.read_at = cx.now.monotonic;
        self.denied = None;
        let is_newest = page.is_newest && page.behind_ms.is_some();
        match page.end {
            Some(children) if children.is_empty() => {
                let shard = stream.lineage.get(&self.shard).and_then(|node| node.shard.as_ref());
                let is_void = !self.fetched.is_record() && shard.is_some_and(|shard| shard.is_stillborn);
                let end = if is_newest || (is_void && page.behind_ms.is_some()) { End::Newest } else { End::Behind };
                self.end_without_children(end, syncer, cx);
            }
            Some(children) => self.drain(children, cx),
            None if is_newest => self.childless_ends.saw_newest(&self.fetched),
            None => {}
        }
    }

    fn end_without_children(&mut self, end: End, syncer: &mut ShardSyncer, cx: &mut Context) {
        self.source.restart(cx);
        let lineage = &syncer.streams[self.stream].lineage;
        if !lineage.has_closed(&self.shard) {
            syncer.relist(self.stream);
            self.pace.next_at = self.pace.next_at.max(cx.now.monotonic + cx.duration / 10);
            return;
        }
        let (key, position) = (&self.key, &self.fetched);
        match self.childless_ends.judge(position, end) {
            Verdict::Doubtful => return,
            Verdict::Confirmed => {}
            Verdict::Unproven if !lineage.has_expired(&self.shard) => {
                let error = format!("the stream ends it after {position}, but does not say that no record follows");
                cx.report(NoticeKind::CallFailed, key, format!("will read {key:?} again: {error}"));
                cx.outcomes.push((self.id, Outcome::ReadFailed(error)));
                return self.pace.back_off(FIRST_RETRY_MS, cx);
            }
            Verdict::Unproven | Verdict::Assumed => {
                let message =
                    format!("{key:?} has closed, and is finished as the stream gives nothing after {position}");
                cx.report(NoticeKind::RecordsExpired, key, message);
            }
        }
        self.drain(Vec::new(), cx);
    }

    fn drain(&mut self, children: Vec<Shard>, cx: &mut Context) {
        if self.is_resuming {
            self.report_expiry(cx);
        }
        self.source.restart(cx);
        self.childless_ends = ChildlessEnds::default();
        self.phase = Phase::Draining(children);
    }

    /// Adds what is new of one stored record.
    fn unpack(&mut self, record: Record, range: Option<HashRange>, records: &mut Vec<Record>, cx: &mut Context) {
        let mut known_parts = 0;
        if self.is_resuming {
            match Position::new(&record.sequence_number, self.fetched.sub_sequence()).map(|it| it.cmp(&self.fetched)) {
                Ok(Ordering::Less) => return,
                Ok(Ordering::Equal) => known_parts = self.fetched.sub_sequence().saturating_add(1),
                // Kinesis moves on to the oldest record without a word.
                _ => self.report_expiry(cx),
            }
            self.is_resuming = false;
        }
        let mut report = |kind, fate: &str| {
            cx.report(kind, &self.key, format!("the aggregate {} of {:?} {fate}", record.sequence_number, self.key));
        };
        match aggregate::open(&record, range) {
            Contents::Parts(parts, outside) => {
                if outside > 0 && known_parts == 0 {
                    report(
                        NoticeKind::AggregateSkipped,
                        &format!("has parts of other shards; skipping those {outside}"),
                    );
                }
                records.extend(parts.into_iter().filter(|it| u64::from(it.sub_sequence_number) >= known_parts));
            }
            _ if known_parts > 0 => {}
            Contents::Plain => records.push(record),
            Contents::Damaged => {
                report(NoticeKind::AggregateDamaged, "is damaged, and is delivered whole");
                records.push(record);
            }
        }
    }

    /// Frees the memory of records that only wait for a retry. They are fetched again when it is due.
    pub fn shed(&mut self, cx: &mut Context) -> bool {
        let is_waiting = self.delivering.is_none() && self.retry_at > cx.now.monotonic && !self.batches.is_empty();
        if is_waiting {
            self.fetch_again(cx);
        }
        is_waiting
    }

    pub(super) fn fetch_again(&mut self, cx: &mut Context) {
        self.stop_fetching(cx);
        self.behind_ms = self.lag(cx.now.monotonic);
        self.read_at = cx.now.monotonic;
        self.batches = Vec::new();
        self.fetched = self.handled.clone();
        self.phase = Phase::Reading;
    }

    pub fn stop_fetching(&mut self, cx: &mut Context) {
        cx.cancel(self.in_flight.take());
        self.source.restart(cx);
    }
}
