//! Polling a shard of DynamoDB Streams. Its pages say neither how far they are behind nor which shards follow.

use super::{Fetched, Pace, Page, Source, Target};
use crate::{
    Millis,
    stream::{
        KinesisError, KinesisErrorKind, Operation, Record, Response,
        api::{Seek, unreadable},
        context::{Context, InFlight},
        dynamodb,
    },
};

const MAX_RECORDS: u32 = 1_000;
/// A page has a megabyte of items, which is several as JSON.
const MAX_PAGE_BYTES: u64 = 4 << 20;
/// Empty pages can lie before records. So many after a seek or a late record are read without resting.
const HURRIED_PAGES: u32 = 50;
/// A record that is older than this when it is read suggests that more are waiting.
const LATE_MS: Millis = 10_000;
/// Older SDKs and local servers cannot seek a time, and not all of them call that invalid.
const TIME_SEEKS: u32 = 3;

#[derive(Debug, Default)]
enum Step {
    #[default]
    Seek,
    Read(String),
    AskForChildren,
}

#[derive(Debug, Default)]
pub(super) struct ChangePoller {
    step: Step,
    /// Whether the place to seek is past retention.
    is_trimmed: bool,
    /// How often a seek of a time has failed.
    failed_time_seeks: u32,
    hurried_pages: u32,
}

/// Where a time could not be sought, earlier records are read and dropped. Their times are rounded down to seconds.
fn is_due(record: &Record, seek: Seek<'_>) -> bool {
    match seek {
        Seek::Position(position) => record.position() > *position,
        Seek::Time(time) => record.arrived_at_ms >= time / 1000 * 1000,
    }
}

impl ChangePoller {
    /// Where to seek, or `None` for the oldest record.
    fn place<'a>(&self, seek: Seek<'a>) -> Option<Seek<'a>> {
        let can_seek = match seek {
            Seek::Position(position) => position.is_record(),
            Seek::Time(_) => self.failed_time_seeks < TIME_SEEKS,
        };
        (can_seek && !self.is_trimmed).then_some(seek)
    }

    fn sought(&mut self, target: &Target<'_>, response: &Response) -> Result<Fetched, KinesisError> {
        let is_for_time = matches!(self.place(target.seek), Some(Seek::Time(_)));
        match response.iterator(&target.stream.address) {
            Ok(Some(iterator)) => (self.step, self.hurried_pages) = (Step::Read(iterator), HURRIED_PAGES),
            Ok(None) if !is_for_time => return Ok(Fetched::NoIterator),
            Err(error) if !is_for_time || error.kind == KinesisErrorKind::Throttled => return Err(error),
            Err(error) if error.kind != KinesisErrorKind::Invalid => {
                self.failed_time_seeks += 1;
                return Err(error);
            }
            _ => self.failed_time_seeks = TIME_SEEKS,
        }
        Ok(Fetched::Nothing)
    }

    fn read(&mut self, target: &Target<'_>, response: &Response, wall: Millis) -> Result<Page, KinesisError> {
        let stream = &target.stream.address;
        let body = response.open(stream, Operation::GetRecords)?;
        let records = dynamodb::read_records(target.key, &body);
        let mut records = records.ok_or_else(|| unreadable(stream, Operation::GetRecords))?;
        self.step = body.owned("NextShardIterator").map_or(Step::AskForChildren, Step::Read);

        let behind_ms = records.last().map_or(0, |last| wall.saturating_sub(last.arrived_at_ms));
        self.hurried_pages = match behind_ms {
            _ if records.is_empty() => self.hurried_pages.saturating_sub(1),
            LATE_MS.. => HURRIED_PAGES,
            _ => u32::from(records.len() >= target.limit.min(MAX_RECORDS) as usize),
        };
        let is_newest = self.hurried_pages == 0 && !target.stream.lineage.has_closed(target.shard);
        records.retain(|record| is_due(record, target.seek));
        self.is_trimmed &= records.is_empty();
        Ok(Page { records, behind_ms: Some(behind_ms), is_newest, ..Page::default() })
    }

    /// Where none is found, the reader has the whole stream listed.
    fn read_children(target: &Target<'_>, response: &Response) -> Result<Page, KinesisError> {
        let mut children = match response.open(&target.stream.address, Operation::DescribeStream) {
            Ok(body) => body.object("StreamDescription").and_then(|it| dynamodb::read_shards(&it)).unwrap_or_default(),
            Err(error) if error.kind == KinesisErrorKind::Invalid => Vec::new(),
            Err(error) => return Err(error),
        };
        // An older SDK drops the filter.
        children.retain(|child| child.parents.iter().any(|parent| parent == target.shard));
        Ok(Page { behind_ms: Some(0), is_newest: true, end: Some(children), ..Page::default() })
    }
}

impl Source for ChangePoller {
    fn fetch(&mut self, target: &Target<'_>, cx: &mut Context) -> InFlight {
        let (stream, shard) = (&target.stream.address, target.shard);
        cx.call(match &self.step {
            Step::Seek => dynamodb::iterator(stream, shard, self.place(target.seek)),
            Step::Read(iterator) => dynamodb::records(iterator, target.limit.min(MAX_RECORDS)),
            Step::AskForChildren => dynamodb::list_children(stream, shard),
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
        if response.is("TrimmedDataAccessException") {
            (self.step, self.is_trimmed) = (Step::Seek, true);
            return Ok(Fetched::Trimmed);
        }
        Ok(match self.step {
            Step::Seek => self.sought(target, response)?,
            Step::Read(_) => {
                let page = self.read(target, response, cx.now.wall)?;
                if matches!(self.step, Step::Read(_)) {
                    pace.polled(page.is_newest.then_some(sent_at), 0, cx);
                }
                Fetched::Page(page)
            }
            Step::AskForChildren => {
                let page = ChangePoller::read_children(target, response)?;
                pace.polled(None, 0, cx);
                Fetched::Page(page)
            }
        })
    }

    fn worst_case(&self, _: Millis) -> u64 {
        if matches!(self.step, Step::Read(_)) { MAX_PAGE_BYTES } else { 0 }
    }

    fn restart(&mut self, _: &mut Context) {
        self.step = Step::Seek;
    }
}
