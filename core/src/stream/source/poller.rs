//! Polling a Kinesis shard with `GetRecords`, within its limits.

use super::{Fetched, MAX_PAGE_BYTES, Pace, Page, Source, Target};
use crate::{
    Millis,
    stream::{
        Call, KinesisError, Operation, Response,
        api::unreadable,
        context::{Context, InFlight},
    },
};

/// What a shard serves, and what it takes in, per second.
const READ_BYTES: u64 = 2 << 20;
const WRITE_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Poller {
    iterator: Option<String>,
    is_new_iterator: bool,
    /// When the last read left, if it reached the shard's newest record.
    caught_up_at: Option<Millis>,
}

impl Source for Poller {
    fn fetch(&mut self, target: &Target<'_>, cx: &mut Context) -> InFlight {
        cx.call(match &self.iterator {
            Some(iterator) => Call::records(&target.stream.address, iterator, target.limit),
            None => Call::iterator(&target.stream.address, target.shard, target.seek),
        })
    }

    fn receive(
        &mut self,
        target: &Target<'_>,
        sent_at: Millis,
        response: &Response,
        pace: &mut Pace,
        cx: &mut Context,
    ) -> Result<Fetched, KinesisError> {
        let stream = &target.stream.address;
        if self.iterator.is_none() {
            self.iterator = response.iterator(stream)?;
            self.is_new_iterator = true;
            return Ok(if self.iterator.is_some() { Fetched::Nothing } else { Fetched::NoIterator });
        }
        let body = response.open(stream, Operation::GetRecords)?;
        let next = body.owned("NextShardIterator");
        let page = Page::read(target.key, &body, next.is_some());
        let mut page = page.ok_or_else(|| unreadable(stream, Operation::GetRecords))?;
        self.iterator = next;
        page.follows_seek = std::mem::take(&mut self.is_new_iterator);

        // An empty page says nothing: there can be long stretches without records.
        page.is_newest &= page.records.len() < target.limit as usize;
        self.caught_up_at = page.is_newest.then_some(sent_at);
        let bytes: usize = page.records.iter().map(|record| record.data.len() + record.partition_key.len()).sum();
        pace.polled(self.caught_up_at, (bytes as u64 * 1000).div_ceil(READ_BYTES), cx);
        Ok(Fetched::Page(page))
    }

    /// A shard that has caught up has only what was written since.
    fn worst_case(&self, now: Millis) -> u64 {
        let written = |since: Millis| (now - since + 1000) * WRITE_BYTES / 1000;
        self.iterator.as_ref().map_or(0, |_| self.caught_up_at.map_or(MAX_PAGE_BYTES, written).min(MAX_PAGE_BYTES))
    }

    fn restart(&mut self, _: &mut Context) {
        *self = Poller::default();
    }
}
