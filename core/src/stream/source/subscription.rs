//! Enhanced fan-out: a Kinesis shard's records as the events of `SubscribeToShard`.
//!
//! Events are pulled one at a time. Those that are not pulled stay in the connection, which holds Kinesis back.

use super::{Fetched, MAX_PAGE_BYTES, Pace, Page, Source, Target};
use crate::{
    Millis,
    base::Id,
    stream::{
        Call, KinesisError, Operation, Output, Response,
        api::{object, unreadable},
        context::{Context, InFlight},
    },
};

/// For so long after a subscription begins, Kinesis refuses another to that consumer and shard.
const EXCLUSIVE_MS: Millis = 5_000;
/// A consumer may subscribe to a shard once a second.
const CALL_INTERVAL_MS: Millis = 1_000;
/// So many refusals in a row are the last holder's subscription, and no fault.
const USUAL_REFUSALS: u32 = 7;
/// An idle shard sends an empty event about this often.
const IDLE_EVENT_MS: Millis = 5_000;
/// An older continuation could pass over expired records without a word, where a seek would notice.
const CONTINUATION_MS: Millis = 300_000;

#[derive(Debug, Default)]
pub(super) struct Subscription {
    /// The call whose events are read.
    open: Option<Id>,
    /// When its first event came, which is no sooner than it began.
    began_at: Option<Millis>,
    /// Where the last event ended, and when it came.
    continuation: Option<(String, Millis)>,
    is_caught_up: bool,
    refusals: u32,
}

impl Subscription {
    fn read(&mut self, target: &Target<'_>, response: &Response, now: Millis) -> Result<Page, KinesisError> {
        let stream = &target.stream.address;
        let event = response.open(stream, Operation::SubscribeToShard)?;
        let next = event.owned("ContinuationSequenceNumber").filter(|next| !next.is_empty());
        let page = Page::read(target.key, &event, next.is_some());
        let page = page.ok_or_else(|| unreadable(stream, Operation::SubscribeToShard))?;
        let follows_seek = std::mem::replace(&mut self.continuation, next.map(|next| (next, now))).is_none();
        self.began_at.get_or_insert(now);
        self.is_caught_up = page.is_newest;
        self.refusals = 0;
        Ok(Page { follows_seek, ..page })
    }

    fn close(&mut self, cx: &mut Context) {
        cx.outputs.extend(self.open.take().map(|id| Output::Cancel { id }));
    }
}

impl Source for Subscription {
    fn fetch(&mut self, target: &Target<'_>, cx: &mut Context) -> InFlight {
        if let Some(id) = self.open {
            return cx.pull(id);
        }
        self.began_at = None;
        self.continuation.take_if(|(_, at)| cx.now.monotonic > *at + CONTINUATION_MS);
        let (kind, sequence, time) = match &self.continuation {
            Some((next, _)) => ("AFTER_SEQUENCE_NUMBER".into(), Some(next.as_str().into()), None),
            None => target.seek.parts(),
        };
        let start = object(&[("Type", Some(kind.into())), ("SequenceNumber", sequence), ("Timestamp", time)]);
        let consumer = target.stream.registration.arn.as_deref();
        let members = [
            ("ConsumerARN", consumer.map(Into::into)),
            ("ShardId", Some(target.shard.into())),
            ("StartingPosition", Some(start)),
        ];
        let in_flight = cx.call(Call::plain(Operation::SubscribeToShard, consumer, &members));
        self.open = Some(in_flight.id);
        in_flight
    }

    fn receive(
        &mut self,
        target: &Target<'_>,
        _: Millis,
        response: &Response,
        pace: &mut Pace,
        cx: &mut Context,
    ) -> Result<Fetched, KinesisError> {
        let now = cx.now.monotonic;
        let error = match self.read(target, response, now) {
            Ok(page) => return Ok(Fetched::Page(page)),
            Err(error) => error,
        };
        self.close(cx);
        pace.next_at = self.began_at.map_or(now + CALL_INTERVAL_MS, |at| at + EXCLUSIVE_MS);
        let is_refused = self.began_at.is_none() && response.is("ResourceInUseException");
        self.refusals += u32::from(is_refused);
        // Kinesis ends every subscription after five minutes. That says nothing about the shard.
        let is_over = self.began_at.is_some() && response.is("Closed");
        if is_over || (is_refused && self.refusals <= USUAL_REFUSALS) { Ok(Fetched::Nothing) } else { Err(error) }
    }

    /// Shards that have caught up all wait at once, for long, and get little. To set memory aside would make them queue.
    fn worst_case(&self, now: Millis) -> u64 {
        let is_recent = self.continuation.as_ref().is_some_and(|(_, at)| now <= at + IDLE_EVENT_MS);
        if self.is_caught_up && is_recent { 0 } else { MAX_PAGE_BYTES }
    }

    fn restart(&mut self, cx: &mut Context) {
        self.close(cx);
        self.continuation = None;
    }

    fn silence_ms(&self) -> Millis {
        if self.began_at.is_some() { IDLE_EVENT_MS } else { EXCLUSIVE_MS + CALL_INTERVAL_MS + IDLE_EVENT_MS }
    }

    fn takes_limit(&self) -> bool {
        false
    }
}
