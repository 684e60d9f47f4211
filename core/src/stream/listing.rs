//! Listing a stream's shards. Send each `call`, and pass what comes back to `receive`.

use super::{
    Call, KinesisError, KinesisErrorKind, Operation, Response,
    api::unreadable,
    dynamodb::{self, Arn},
    shard_end::is_stillborn,
};
use crate::{Millis, base::json::RawObject, lease::HashRange};

/// The limits on listing are by the second, and the whole fleet shares them.
const THROTTLED_PAUSE_MS: Millis = 1_000;
const MOST_PAUSES: u32 = 20;

/// One shard of a stream.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shard {
    /// Its id. A child's id is higher than its parents'.
    pub id: String,
    /// One parent after a split, and two after a merge. They may be past retention.
    pub parents: Vec<String>,
    /// The hash keys that it covers. A shard of DynamoDB Streams has none, and says 0 to 1.
    pub hash_range: HashRange,
    /// Whether it still takes records.
    pub is_open: bool,
    /// See [`is_stillborn`].
    pub(super) is_stillborn: bool,
}

impl Shard {
    /// Reads Kinesis's `Shards` or `ChildShards`.
    pub(super) fn read_all(page: &RawObject<'_>, name: &str) -> Option<Vec<Shard>> {
        page.objects(name)?.iter().map(Shard::read).collect()
    }

    fn read(shard: &RawObject<'_>) -> Option<Shard> {
        let range = shard.object("HashKeyRange")?;
        let hash_key = |name| range.string(name)?.parse().ok();
        let (start, end) = (hash_key("StartingHashKey")?, hash_key("EndingHashKey")?);
        let mut parents: Vec<String> =
            shard.get("ParentShards").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        parents.extend(shard.owned("ParentShardId"));
        parents.extend(shard.owned("AdjacentParentShardId"));
        let numbers = shard.object("SequenceNumberRange").unwrap_or_default();
        let (first, last) = (numbers.string("StartingSequenceNumber"), numbers.string("EndingSequenceNumber"));
        let is_stillborn = first.zip(last.as_ref()).is_some_and(|(first, last)| is_stillborn(&first, last));
        let id = shard.owned("ShardId").filter(|_| start <= end)?;
        Some(Shard { id, parents, hash_range: HashRange { start, end }, is_open: last.is_none(), is_stillborn })
    }
}

/// Whether ranges that do not overlap add up to all of `whole`.
pub(super) fn covers(whole: HashRange, parts: &mut dyn Iterator<Item = HashRange>) -> bool {
    // Both ends are included, so a width is one less than the number of keys, of which there can be 2^128.
    let mut width = None;
    for part in parts {
        let Some(inside) = part.end.min(whole.end).checked_sub(part.start.max(whole.start)) else { continue };
        width = width.map_or(Some(inside), |width: u128| width.checked_add(inside)?.checked_add(1));
        if width.is_none() {
            return false;
        }
    }
    width == Some(whole.end - whole.start)
}

/// Lists every shard that a stream still has, page by page.
#[derive(Debug)]
pub struct Listing {
    stream: String,
    operation: Operation,
    token: Option<String>,
    shards: Vec<Shard>,
    /// How many pages have come.
    pub(super) pages: u32,
    /// How often the next page has been throttled.
    pauses: u32,
    /// The newest of a table's streams so far.
    newest: Option<String>,
    /// Whether a DynamoDB stream had stopped growing before the first page.
    pub(super) is_disabled: bool,
}

impl Listing {
    /// Starts on the Kinesis stream with this name or ARN.
    pub fn new(stream: &str) -> Listing {
        let (stream, operation) = (stream.to_owned(), Operation::ListShards);
        Listing {
            stream,
            operation,
            token: None,
            shards: Vec::new(),
            pages: 0,
            pauses: 0,
            newest: None,
            is_disabled: false,
        }
    }

    /// Starts on the DynamoDB stream with this ARN, or on the newest stream of the table with this name or ARN.
    pub fn dynamodb(stream: &str) -> Listing {
        let is_stream = Arn::parse(stream).is_some_and(|arn| arn.label.is_some());
        let operation = if is_stream { Operation::DescribeStream } else { Operation::ListStreams };
        Listing { operation, ..Listing::new(stream) }
    }

    /// The stream. For a table it is known once the shards are.
    pub fn stream(&self) -> &str {
        &self.stream
    }

    /// The next call.
    pub fn call(&self) -> Call {
        let (stream, token) = (&*self.stream, self.token.as_deref());
        match self.operation {
            Operation::ListStreams => dynamodb::list_streams(Arn::parse(stream).map_or(stream, |it| it.table), token),
            Operation::DescribeStream => dynamodb::list_shards(stream, token),
            _ => Call::list(stream, token),
        }
    }

    /// If a later page was throttled: how long to wait before the same call, so that the pages so far are not lost.
    /// Otherwise pass the response to [`receive`](Listing::receive).
    pub fn pause_after(&mut self, response: &Response) -> Option<Millis> {
        let is_throttled = self.token.is_some()
            && ["LimitExceededException", "ThrottlingException"].iter().any(|code| response.is(code));
        self.pauses = if is_throttled { self.pauses + 1 } else { 0 };
        (1..=MOST_PAUSES).contains(&self.pauses).then_some(THROTTLED_PAUSE_MS)
    }

    /// Returns the shards in order of id, once the last page has come.
    pub fn receive(&mut self, response: &Response) -> Result<Option<Vec<Shard>>, KinesisError> {
        let page = response.open(&self.stream, self.operation)?;
        let (shards, token) = match self.operation {
            Operation::ListStreams => (self.read_streams(&page), page.owned("LastEvaluatedStreamArn")),
            Operation::DescribeStream => match page.object("StreamDescription") {
                Some(it) => (self.read_description(&it)?, it.owned("LastEvaluatedShardId")),
                None => (None, None),
            },
            _ => (Shard::read_all(&page, "Shards"), page.owned("NextToken")),
        };
        let shards = shards.filter(|_| token.is_none() || token != self.token);
        for shard in shards.ok_or_else(|| unreadable(&self.stream, self.operation))? {
            if let Err(at) = self.shards.binary_search_by(|known| known.id.cmp(&shard.id)) {
                self.shards.insert(at, shard);
            }
        }
        self.token = token;
        self.pages += u32::from(self.operation != Operation::ListStreams);
        match self.operation {
            _ if self.token.is_some() => Ok(None),
            Operation::ListStreams => self.choose_stream().map(|()| None),
            _ => self.complete().map(Some),
        }
    }

    fn read_streams(&mut self, page: &RawObject<'_>) -> Option<Vec<Shard>> {
        // A table of the same name in another account or region is another table. A label is a time.
        let is_own = |arn: &String| !self.stream.starts_with("arn:") || arn.starts_with(&format!("{}/", self.stream));
        let arns = page.objects("Streams")?.into_iter().filter_map(|stream| stream.owned("StreamArn"));
        self.newest = arns.filter(is_own).chain(self.newest.clone()).max();
        Some(Vec::new())
    }

    fn choose_stream(&mut self) -> Result<(), KinesisError> {
        let Some(stream) = self.newest.take() else {
            let table = &self.stream;
            let message = format!("the table {table:?} has no stream; check the name and the region, or enable one");
            return Err(KinesisError::new(KinesisErrorKind::MissingStream, message));
        };
        (self.stream, self.operation) = (stream, Operation::DescribeStream);
        Ok(())
    }

    fn read_description(&mut self, description: &RawObject<'_>) -> Result<Option<Vec<Shard>>, KinesisError> {
        let status = description.string("StreamStatus").unwrap_or_default();
        if status == "ENABLING" {
            let message = format!("the stream {:?} is being enabled", self.stream);
            return Err(KinesisError::new(KinesisErrorKind::Throttled, message));
        }
        self.is_disabled |= self.token.is_none() && status == "DISABLED";
        Ok(dynamodb::read_shards(description))
    }

    fn complete(&mut self) -> Result<Vec<Shard>, KinesisError> {
        // Pages come from different moments, so a parent can look open beside its children.
        let mut shards = std::mem::take(&mut self.shards);
        for parent in shards.iter().flat_map(|shard| shard.parents.clone()).collect::<Vec<_>>() {
            if let Ok(at) = shards.binary_search_by(|known| known.id.cmp(&parent)) {
                shards[at].is_open = false;
            }
        }
        for shard in &mut shards {
            shard.is_open &= !self.is_disabled;
        }
        let mut open = shards.iter().filter(|shard| shard.is_open).map(|shard| shard.hash_range);
        if self.operation == Operation::ListShards && !covers(HashRange { start: 0, end: u128::MAX }, &mut open) {
            let message = format!("the open shards of {:?} leave a gap, as during a reshard; try again", self.stream);
            return Err(KinesisError::new(KinesisErrorKind::Throttled, message));
        }
        Ok(shards)
    }
}
