//! A stream that answers a consumer's calls as Kinesis does. It has no limits, and keeps every record.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::TestHold;
use crate::{
    Millis,
    base::{InvalidSetting, text::excerpt},
    stream::{Call, Delivery, Operation, Record, Response},
};

const MAX_SHARDS: u32 = 1000;
/// A sequence number is this plus the number of records up to its own, so that all have one length.
const SEQUENCE_BASE: u128 = 10u128.pow(20);

#[derive(Debug)]
struct Shard {
    parents: Vec<usize>,
    range: (u128, u128),
    is_open: bool,
    records: Vec<Record>,
}

/// A Kinesis stream in memory.
#[derive(Debug)]
pub struct MemoryStream {
    shards: Vec<Shard>,
    count: u128,
}

fn id(index: usize) -> String {
    format!("shardId-{index:012}")
}

impl MemoryStream {
    /// A stream with this many shards.
    pub fn new(shards: u32) -> Result<MemoryStream, InvalidSetting> {
        if !(1..=MAX_SHARDS).contains(&shards) {
            return Err(InvalidSetting(format!("the stream has {shards} shards; give it 1 to {MAX_SHARDS}")));
        }
        let start = |at: u32| u128::MAX / u128::from(shards) * u128::from(at);
        let ranges: Vec<_> = (1..=shards)
            .map(|next| (start(next - 1), if next == shards { u128::MAX } else { start(next) - 1 }))
            .collect();
        let mut stream = MemoryStream { shards: Vec::new(), count: 0 };
        stream.replace(&[], &ranges);
        Ok(stream)
    }

    /// The first batch of a shard that has these records, and the hold on that shard.
    pub fn batch(records: Vec<(String, Vec<u8>)>, wall: Millis) -> (TestHold, Delivery) {
        let mut stream = MemoryStream::new(1).expect("one shard is allowed");
        let records: Arc<[Record]> = records.into_iter().map(|(key, data)| stream.put(&key, data, wall)).collect();
        let position = records.last().map(|last| last.position().to_string());
        let (stream, shard) = ("test".into(), id(0));
        let hold = TestHold::new(&shard, None, true).expect("a shard's id is a key");
        (hold, Delivery { stream, shard, records, lag_ms: 0, attempt: 1, position, checkpoints: false, last: None })
    }

    fn replace(&mut self, parents: &[usize], ranges: &[(u128, u128)]) {
        parents.iter().for_each(|parent| self.shards[*parent].is_open = false);
        let shard =
            |range: &(u128, u128)| Shard { parents: parents.into(), range: *range, is_open: true, records: Vec::new() };
        self.shards.extend(ranges.iter().map(shard));
    }

    /// The ids of the shards that take records, in order of their hash keys.
    pub fn open_shards(&self) -> Vec<String> {
        let mut open: Vec<usize> = (0..self.shards.len()).filter(|at| self.shards[*at].is_open).collect();
        open.sort_by_key(|at| self.shards[*at].range);
        open.into_iter().map(id).collect()
    }

    fn find(&self, shard: &str) -> Option<usize> {
        shard.strip_prefix("shardId-")?.parse().ok().filter(|at| *at < self.shards.len())
    }

    fn find_open(&self, shard: &str) -> Result<usize, InvalidSetting> {
        let fault =
            || InvalidSetting(format!("{:?} is no open shard; give one of {:?}", excerpt(shard), self.open_shards()));
        self.find(shard).filter(|at| self.shards[*at].is_open).ok_or_else(fault)
    }

    /// Adds a record to the shard that its key hashes to, and returns it.
    pub fn put(&mut self, partition_key: &str, data: Vec<u8>, wall: Millis) -> Record {
        let hash = u128::from_be_bytes(Md5::digest(partition_key).into());
        let has_key = |shard: &Shard| shard.is_open && (shard.range.0..=shard.range.1).contains(&hash);
        let at = self.shards.iter().position(has_key).expect("the open shards cover every hash key");
        self.count += 1;
        let record = Record {
            lease_key: id(at).into(),
            sequence_number: (SEQUENCE_BASE + self.count).to_string(),
            sub_sequence_number: 0,
            partition_key: partition_key.into(),
            explicit_hash_key: None,
            arrived_at_ms: wall,
            data,
        };
        self.shards[at].records.push(record.clone());
        record
    }

    /// Closes a shard, and gives each half of its hash keys to a child.
    pub fn split(&mut self, shard: &str) -> Result<(), InvalidSetting> {
        let at = self.find_open(shard)?;
        let (start, end) = self.shards[at].range;
        if end - start < 3 {
            return Err(InvalidSetting(format!("{shard:?} has too few hash keys to be split")));
        }
        self.replace(&[at], &[(start, start.midpoint(end)), (start.midpoint(end) + 1, end)]);
        Ok(())
    }

    /// Closes two neighbouring shards, and gives their hash keys to one child.
    pub fn merge(&mut self, shard: &str, neighbour: &str) -> Result<(), InvalidSetting> {
        let parents = [self.find_open(shard)?, self.find_open(neighbour)?];
        let [one, other] = parents.map(|at| self.shards[at].range);
        let (low, high) = (one.min(other), one.max(other));
        if low.1.checked_add(1) != Some(high.0) {
            return Err(InvalidSetting(format!(
                "{shard:?} and {neighbour:?} are not next to each other among the open shards"
            )));
        }
        self.replace(&parents, &[(low.0, high.1)]);
        Ok(())
    }

    fn describe(&self, at: usize) -> Value {
        let Shard { parents, range, is_open, .. } = &self.shards[at];
        json!({
            "ShardId": id(at),
            "ParentShards": parents.iter().map(|parent| id(*parent)).collect::<Vec<_>>(),
            "HashKeyRange": { "StartingHashKey": range.0.to_string(), "EndingHashKey": range.1.to_string() },
            "SequenceNumberRange": { "EndingSequenceNumber": (!is_open).then_some("9") },
        })
    }

    fn seek(&self, input: &Value) -> Option<Value> {
        let at = self.find(input["ShardId"].as_str()?)?;
        let sequence = input["StartingSequenceNumber"].as_str().unwrap_or_default();
        let time = (input["Timestamp"].as_f64().unwrap_or(0.0) * 1000.0 + 0.5) as Millis;
        let is_before = |record: &&Record| *record.sequence_number < *sequence || record.arrived_at_ms < time;
        Some(
            json!({ "ShardIterator": format!("{}/{}", id(at), self.shards[at].records.iter().take_while(is_before).count()) }),
        )
    }

    fn read(&self, input: &Value) -> Option<Value> {
        let (shard, first) = input["ShardIterator"].as_str()?.split_once('/')?;
        let (at, first) = (self.find(shard)?, first.parse::<usize>().ok()?);
        let Shard { records, is_open, .. } = &self.shards[at];
        let end = records.len().min(first + input["Limit"].as_u64()? as usize);
        let encode = |record: &Record| {
            json!({
                "SequenceNumber": record.sequence_number,
                "PartitionKey": record.partition_key,
                "ApproximateArrivalTimestamp": record.arrived_at_ms as f64 / 1000.0,
                "Data": BASE64.encode(&record.data),
            })
        };
        let children = (0..self.shards.len()).filter(|child| self.shards[*child].parents.contains(&at));
        Some(json!({
            "Records": records.get(first..end)?.iter().map(encode).collect::<Vec<_>>(),
            "MillisBehindLatest": records.get(end).zip(records.last()).map_or(0, |(next, last)| last.arrived_at_ms.saturating_sub(next.arrived_at_ms)),
            "NextShardIterator": (*is_open || end < records.len()).then(|| format!("{shard}/{end}")),
            "ChildShards": children.map(|child| self.describe(child)).collect::<Vec<_>>(),
        }))
    }

    /// Answers a call, whichever stream that names.
    pub fn serve(&self, call: &Call) -> Response {
        let input: Value = serde_json::from_str(&call.body).unwrap_or_default();
        let name = input["StreamName"].as_str().unwrap_or_default();
        let output = match call.operation {
            Operation::DescribeStreamSummary => Some(json!({ "StreamDescriptionSummary": {
                "StreamARN": call.arn.clone().unwrap_or(format!("arn:aws:kinesis:memory:000000000000:stream/{name}")),
                "StreamCreationTimestamp": 1,
            }})),
            Operation::ListShards => {
                Some(json!({ "Shards": (0..self.shards.len()).map(|at| self.describe(at)).collect::<Vec<_>>() }))
            }
            Operation::GetShardIterator => self.seek(&input),
            Operation::GetRecords => self.read(&input),
            _ => None,
        };
        let (status, output) =
            output.map_or((400, json!({ "__type": "InvalidArgumentException" })), |output| (200, output));
        Response::Http { status, body: output.to_string().into(), date: None }
    }
}
