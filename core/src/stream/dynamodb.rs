//! What DynamoDB Streams does differently from Kinesis: its names, calls, shards and records.

use std::sync::Arc;

use super::{
    Call, Operation, Record, Shard,
    api::{Seek, object},
};
use crate::{
    Millis,
    base::{bytes::is_digits, json::RawObject},
    lease::HashRange,
};

/// Shards have no hash keys. KCL's adapter writes this range into every row.
pub(crate) const NO_RANGE: HashRange = HashRange { start: 0, end: 1 };
/// Records are kept for a day. This allows for a clock that is as far off as AWS accepts.
const LEAST_RETENTION_MS: Millis = (24 * 60 - 5) * 60_000;

/// Whether this is the ARN of a DynamoDB table, or of one of its streams.
pub fn is_dynamodb_arn(text: &str) -> bool {
    Arn::parse(text).is_some()
}

/// `arn:PARTITION:dynamodb:REGION:ACCOUNT:table/TABLE`, and for a stream then `/stream/LABEL`.
pub(super) struct Arn<'a> {
    region: &'a str,
    account: &'a str,
    pub table: &'a str,
    pub label: Option<&'a str>,
}

impl Arn<'_> {
    pub fn parse(text: &str) -> Option<Arn<'_>> {
        let ["arn", _, "dynamodb", region, account, resource] = text.splitn(6, ':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let path = resource.strip_prefix("table/")?;
        let (table, label) = path.split_once("/stream/").map_or((path, None), |(table, label)| (table, Some(label)));
        Some(Arn { region, account, table, label })
    }

    /// What the adapter's multi-stream keys begin with. For a table, it stops before the label.
    pub fn identifier(&self) -> String {
        let Arn { region, account, table, label } = self;
        let label = label.map(|label| label.replace(':', "_") + ":1").unwrap_or_default();
        format!("{account}:{region}${account}${table}${label}")
    }
}

/// Whether a row's stream identifier stands for this stream, or for one of this table's.
pub(crate) fn names_stream(identifier: &str, arn: &str) -> bool {
    Arn::parse(arn).is_some_and(|arn| identifier.starts_with(&arn.identifier()))
}

/// An id is `shardId-CREATED-RANDOM`, where Kinesis has only a number.
pub(super) fn is_shard_id(id: &str) -> bool {
    id.matches('-').count() == 2
}

/// The ids below this belong to shards that are old enough to have lost records.
pub(super) fn horizon(wall: Millis) -> String {
    format!("shardId-{:020}", wall.saturating_sub(LEAST_RETENTION_MS))
}

pub(super) fn list_streams(table: &str, after: Option<&str>) -> Call {
    let members = [("TableName", Some(table.into())), ("ExclusiveStartStreamArn", after.map(Into::into))];
    Call::plain(Operation::ListStreams, None, &members)
}

pub(super) fn list_shards(stream: &str, after: Option<&str>) -> Call {
    let members = [("StreamArn", Some(stream.into())), ("ExclusiveStartShardId", after.map(Into::into))];
    Call::plain(Operation::DescribeStream, None, &members)
}

pub(super) fn list_children(stream: &str, shard: &str) -> Call {
    let filter = object(&[("Type", Some("CHILD_SHARDS".into())), ("ShardId", Some(shard.into()))]);
    Call::plain(Operation::DescribeStream, None, &[("StreamArn", Some(stream.into())), ("ShardFilter", Some(filter))])
}

/// Seeks the record after a position, the first of a time's second, or else the oldest.
pub(super) fn iterator(stream: &str, shard: &str, place: Option<Seek<'_>>) -> Call {
    let (kind, sequence, second) = match place {
        Some(Seek::Position(after)) if after.is_record() => ("AFTER_SEQUENCE_NUMBER", Some(after.sequence()), None),
        Some(Seek::Time(time)) => ("AT_TIMESTAMP", None, Some(time / 1000)),
        _ => ("TRIM_HORIZON", None, None),
    };
    let members = [
        ("StreamArn", Some(stream.into())),
        ("ShardId", Some(shard.into())),
        ("ShardIteratorType", Some(kind.into())),
        ("SequenceNumber", sequence.map(Into::into)),
        ("Timestamp", second.map(Into::into)),
    ];
    Call::plain(Operation::GetShardIterator, None, &members)
}

pub(super) fn records(iterator: &str, limit: u32) -> Call {
    Call::plain(Operation::GetRecords, None, &[("ShardIterator", Some(iterator.into())), ("Limit", Some(limit.into()))])
}

/// The shards of a `StreamDescription`.
pub(super) fn read_shards(description: &RawObject<'_>) -> Option<Vec<Shard>> {
    let read = |shard: &RawObject<'_>| {
        let last = shard.object("SequenceNumberRange").and_then(|range| range.string("EndingSequenceNumber"));
        let (id, parents) = (shard.owned("ShardId")?, Vec::from_iter(shard.owned("ParentShardId")));
        // Lineage is worked out in order of id, which begins with the time of creation.
        let is_in_order = parents.iter().all(|parent| *parent < id);
        is_in_order.then_some(Shard { id, parents, hash_range: NO_RANGE, is_open: last.is_none(), is_stillborn: false })
    };
    description.objects("Shards").unwrap_or_default().iter().map(read).collect()
}

/// The records of a page. Each has its JSON as data, as the service sent it, and its sequence number as partition key.
pub(super) fn read_records(lease_key: &Arc<str>, page: &RawObject<'_>) -> Option<Vec<Record>> {
    let read = |json: &str| {
        let change = RawObject::parse(json).ok()?.object("dynamodb")?;
        let sequence_number = change.owned("SequenceNumber").filter(|digits| is_digits(digits))?;
        Some(Record {
            lease_key: lease_key.clone(),
            partition_key: sequence_number.clone(),
            sequence_number,
            sub_sequence_number: 0,
            explicit_hash_key: None,
            arrived_at_ms: change.scaled("ApproximateCreationDateTime", 1000.0).unwrap_or(0),
            data: json.into(),
        })
    };
    let entries: Vec<&serde_json::value::RawValue> = serde_json::from_str(page.get("Records")?).ok()?;
    entries.iter().map(|entry| read(entry.get())).collect()
}
