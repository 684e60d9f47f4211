//! Where a reader's records come from. A source only fetches; what is delivered, and when, is the reader's business.

mod change_poller;
mod poller;
mod subscription;

use std::{fmt::Debug, sync::Arc};

use super::{
    KinesisError, Record, Response, Settings, Shard,
    api::Seek,
    context::{Context, InFlight},
    settings::LEAST_POLL_INTERVAL_MS,
    syncer::Stream,
};
use crate::{Millis, base::json::RawObject};

/// The most data in one response or event of Kinesis.
const MAX_PAGE_BYTES: u64 = 10 << 20;
const LONGEST_RETRY_MS: Millis = 10_000;

pub(super) trait Source: Debug + Send + Sync {
    /// Asks for what comes next.
    fn fetch(&mut self, target: &Target<'_>, cx: &mut Context) -> InFlight;

    /// Takes in the answer to that, which was asked for at `sent_at`.
    fn receive(
        &mut self,
        target: &Target<'_>,
        sent_at: Millis,
        response: &Response,
        pace: &mut Pace,
        cx: &mut Context,
    ) -> Result<Fetched, KinesisError>;

    /// The memory to set aside for the next answer.
    fn worst_case(&self, now: Millis) -> u64;

    /// Gives up its place, so that the next fetch seeks.
    fn restart(&mut self, cx: &mut Context);

    /// How long an answer may rightly take, because the shard is idle.
    fn silence_ms(&self) -> Millis {
        0
    }

    /// Whether it can be asked for a single record.
    fn takes_limit(&self) -> bool {
        true
    }
}

pub(super) fn new(settings: &Settings) -> Box<dyn Source> {
    match settings.fan_out {
        _ if settings.dynamodb_streams => Box::<change_poller::ChangePoller>::default(),
        Some(_) => Box::<subscription::Subscription>::default(),
        None => Box::<poller::Poller>::default(),
    }
}

/// What to fetch.
pub(super) struct Target<'a> {
    pub stream: &'a Stream,
    pub shard: &'a str,
    pub key: &'a Arc<str>,
    /// Where to begin, if the source has no place.
    pub seek: Seek<'a>,
    /// The most records.
    pub limit: u32,
}

/// Records as the stream stores them, aggregates still whole.
#[derive(Debug, Default)]
pub(super) struct Page {
    pub records: Vec<Record>,
    /// How far the last of them is behind the shard's newest, if the stream says.
    pub behind_ms: Option<Millis>,
    /// Whether nothing suggests that the shard had a later record when this was read.
    pub is_newest: bool,
    /// Whether it is the first since a seek, so that the record that was sought comes again.
    pub follows_seek: bool,
    /// At the shard's end, its children as far as the stream has named them.
    pub end: Option<Vec<Shard>>,
}

impl Page {
    /// Reads a page or an event of Kinesis. `goes_on` is whether it says where the next begins.
    fn read(key: &Arc<str>, body: &RawObject<'_>, goes_on: bool) -> Option<Page> {
        let records = body.objects("Records")?.iter().map(|entry| Record::read(key, entry)).collect::<Option<_>>()?;
        let behind_ms = body.scaled("MillisBehindLatest", 1.0);
        let end = (!goes_on).then(|| Shard::read_all(body, "ChildShards").unwrap_or_default());
        Some(Page { records, behind_ms, is_newest: behind_ms.unwrap_or(0) == 0, follows_seek: false, end })
    }
}

#[derive(Debug)]
pub(super) enum Fetched {
    /// Only a step on the way to a page.
    Nothing,
    /// There is no iterator, as for a closed shard that has nothing after the place that was sought.
    NoIterator,
    /// The place is past retention, and the source goes on with the oldest record.
    Trimmed,
    Page(Page),
}

/// When a source is asked next.
#[derive(Debug, Default)]
pub(super) struct Pace {
    pub next_at: Millis,
    pub failures: u32,
    /// Whether the last read suggests that little is waiting.
    pub is_quiet: bool,
}

impl Pace {
    pub fn back_off(&mut self, first: Millis, cx: &mut Context) {
        self.failures = self.failures.saturating_add(1);
        self.next_at = self.next_at.max(cx.retry_at(first, self.failures, LONGEST_RETRY_MS));
    }

    /// Rests after a poll for at least `rest`, and for the poll interval if it left at `caught_up_at`.
    fn polled(&mut self, caught_up_at: Option<Millis>, rest: Millis, cx: &Context) {
        let idle = caught_up_at.map_or(0, |sent_at| sent_at + cx.settings.poll_interval_ms.unwrap_or(1000));
        let least = cx.settings.min_read_interval_ms.unwrap_or(LEAST_POLL_INTERVAL_MS);
        // From the receipt, since the service may have counted the call at any time before.
        self.next_at = idle.max(cx.now.monotonic + least.max(rest));
    }
}
