//! A small Kinesis: shards, lineage, retention, iterators that expire, and the documented read limits.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use leasekit_core::stream::{Call, Operation};
use md5::{Digest, Md5};
use serde_json::{Value, json};

pub const EPOCH_MS: u64 = 1_800_000_000_000;

#[derive(Default)]
pub struct Shard {
    pub parents: Vec<usize>,
    range: (u128, u128),
    /// The partition key, the data and the time of arrival.
    pub records: Vec<(String, Vec<u8>, u64)>,
    /// How many records are past retention.
    pub trimmed: usize,
    pub is_closed: bool,
    pub is_expired: bool,
    /// When each read came, and its bytes.
    reads: Vec<(u64, usize)>,
}

#[derive(Default)]
pub struct Stream {
    pub name: String,
    pub created_at: u64,
    pub shards: Vec<Shard>,
    /// How many of the newest shards listings do not show yet.
    pub unlisted: usize,
    pub names_children: bool,
    /// Reads that were refused for exceeding a shard's limits.
    pub excess_reads: usize,
    pub expired_iterators: usize,
    /// As a DynamoDB stream: how many empty pages come before each that has records.
    pub empty_pages: usize,
    pub is_disabled: bool,
    /// As a DynamoDB stream: how long before the test its shards began.
    pub age_ms: u64,
}

pub fn id(shard: usize) -> String {
    format!("shardId-{shard:012}")
}

pub fn index_of(id: &str) -> usize {
    id.rsplit('-').next().unwrap().parse().unwrap()
}

pub fn hash(key: &str) -> u128 {
    u128::from_be_bytes(Md5::digest(key).into())
}

/// An aggregate whose parts each name a key by its index.
pub fn aggregate(keys: &[&str], parts: &[(u8, String)]) -> Vec<u8> {
    let field = |tag: u8, bytes: &[u8]| [&[tag, bytes.len() as u8], bytes].concat();
    let mut message: Vec<u8> = keys.iter().flat_map(|key| field(0x0a, key.as_bytes())).collect();
    for (key, data) in parts {
        message.extend(field(0x1a, &[vec![0x08, *key], field(0x1a, data.as_bytes())].concat()));
    }
    [&[0xf3, 0x89, 0x9a, 0xc2], &message[..], &Md5::digest(&message)].concat()
}

impl Stream {
    pub fn new(name: &str, count: u128) -> Stream {
        let start = |at: u128| u128::MAX / count * at;
        let range = |at| (start(at), if at + 1 == count { u128::MAX } else { start(at + 1) - 1 });
        let shards = (0..count).map(|at| Shard { range: range(at), ..Shard::default() }).collect();
        Stream { name: name.into(), created_at: 1_700_000_000, shards, names_children: true, ..Stream::default() }
    }

    pub fn open(&self) -> Vec<usize> {
        let mut open: Vec<usize> = (0..self.shards.len()).filter(|at| !self.shards[*at].is_closed).collect();
        open.sort_by_key(|at| self.shards[*at].range);
        open
    }

    pub fn shard_of(&self, key: &str) -> usize {
        self.open().into_iter().find(|at| hash(key) <= self.shards[*at].range.1).unwrap()
    }

    pub fn put(&mut self, key: &str, data: Vec<u8>, now: u64) {
        self.put_in(self.shard_of(key), key, data, now);
    }

    pub fn put_in(&mut self, at: usize, key: &str, data: Vec<u8>, now: u64) {
        self.shards[at].records.push((key.into(), data, now));
    }

    fn reshard(&mut self, parents: &[usize], ranges: &[(u128, u128)]) {
        parents.iter().for_each(|parent| self.shards[*parent].is_closed = true);
        self.shards.extend(ranges.iter().map(|&range| Shard { parents: parents.into(), range, ..Shard::default() }));
    }

    pub fn split(&mut self, at: usize) {
        let (start, end) = self.shards[at].range;
        self.reshard(&[at], &[(start, start.midpoint(end)), (start.midpoint(end) + 1, end)]);
    }

    pub fn roll_over(&mut self, at: usize) {
        self.reshard(&[at], &[self.shards[at].range]);
    }

    pub fn merge(&mut self, low: usize, high: usize) {
        self.reshard(&[low, high], &[(self.shards[low].range.0, self.shards[high].range.1)]);
    }

    pub fn sequence(&self, shard: usize, index: usize) -> String {
        format!("49{:030}{shard:012}{index:012}", self.created_at)
    }

    /// The sequence and sub-sequence number of each record of a shard. In random runs an aggregate has four parts.
    pub fn places(&self, shard: &str) -> impl Iterator<Item = (String, u64)> {
        let at: usize = index_of(shard);
        self.shards[at].records.iter().enumerate().flat_map(move |(index, (_, data, _))| {
            (0..if data.starts_with(&[0xf3]) { 4 } else { 1 }).map(move |part| (self.sequence(at, index), part))
        })
    }

    fn describe(&self, at: usize, is_closed: bool) -> Value {
        let Shard { parents, range, .. } = &self.shards[at];
        json!({
            "ShardId": id(at),
            "ParentShardId": parents.first().map(|at| id(*at)),
            "AdjacentParentShardId": parents.get(1).map(|at| id(*at)),
            "HashKeyRange": { "StartingHashKey": range.0.to_string(), "EndingHashKey": range.1.to_string() },
            "SequenceNumberRange": { "EndingSequenceNumber": is_closed.then_some("9") },
        })
    }

    pub fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        (0..self.shards.len()).filter(move |at| self.shards[*at].parents.contains(&parent))
    }

    fn list(&self, first: usize) -> Value {
        let (known, end) = (self.shards.len() - self.unlisted, first + 3);
        let page = (first..end.min(known)).filter(|at| !self.shards[*at].is_expired);
        let shards: Vec<Value> = page.map(|at| self.describe(at, self.children(at).any(|it| it < known))).collect();
        json!({ "Shards": shards, "NextToken": (end < known).then(|| format!("{}/{end}", self.name)) })
    }

    fn iterator(&self, shard: usize, index: usize, now: u64) -> String {
        format!("{}/{shard}/{index}/{now}", self.name)
    }

    /// The shard and the index of its next record.
    pub fn seek(&self, input: &Value, now: u64) -> Result<(usize, usize), &'static str> {
        let at = index_of(input["ShardId"].as_str().unwrap());
        let shard = self.shards.get(at).filter(|shard| !shard.is_expired).ok_or("ResourceNotFoundException")?;
        let index = match input["ShardIteratorType"].as_str().unwrap() {
            "TRIM_HORIZON" => 0,
            "AT_TIMESTAMP" => {
                let time = (input["Timestamp"].as_f64().unwrap() * 1000.0).round() as u64;
                if time > EPOCH_MS + now {
                    return Err("InvalidArgumentException");
                }
                shard.records.partition_point(|record| EPOCH_MS + record.2 < time)
            }
            kind => {
                assert_eq!(kind, "AT_SEQUENCE_NUMBER", "a bare LATEST loses records when the lease moves");
                let sequence = input["StartingSequenceNumber"].as_str().unwrap();
                sequence.strip_prefix(&self.sequence(at, 0)[..44]).ok_or("InvalidArgumentException")?.parse().unwrap()
            }
        };
        Ok((at, index))
    }

    fn read(&mut self, place: &[usize], limit: usize, now: u64) -> Result<Value, &'static str> {
        let &[at, index, issued_at] = place else { panic!("{place:?} is no iterator") };
        let shard = self.shards.get_mut(at).filter(|shard| !shard.is_expired).ok_or("ResourceNotFoundException")?;
        if now > issued_at as u64 + 300_000 {
            self.expired_iterators += 1;
            return Err("ExpiredIteratorException");
        }
        let is_paid_off = |(then, bytes): &(u64, usize)| now >= then + *bytes as u64 * 1000 / (2 << 20);
        let recent = shard.reads.iter().rev().take_while(|read| now < read.0 + 1000).count();
        if recent >= 5 || !shard.reads.last().is_none_or(is_paid_off) {
            self.excess_reads += 1;
            return Err("ProvisionedThroughputExceededException");
        }

        let first = index.max(shard.trimmed);
        let (mut end, mut bytes) = (first, 0);
        while let Some(record) =
            shard.records.get(end).filter(|it| end < first + limit && bytes + it.1.len() <= 10 << 20)
        {
            (end, bytes) = (end + 1, bytes + record.1.len());
        }
        shard.reads.push((now, bytes));
        Ok(self.page(at, first, end, now))
    }

    pub fn page(&self, at: usize, first: usize, end: usize, now: u64) -> Value {
        let shard = &self.shards[at];
        let record = |index: usize| {
            let (key, data, arrived_at) = &shard.records[index];
            json!({
                "SequenceNumber": self.sequence(at, index),
                "PartitionKey": key,
                "Data": BASE64.encode(data),
                "ApproximateArrivalTimestamp": (EPOCH_MS + arrived_at) as f64 / 1000.0,
            })
        };
        let has_ended = shard.is_closed && end == shard.records.len();
        let child = |child: usize| {
            let parents: Vec<String> = self.shards[child].parents.iter().map(|at| id(*at)).collect();
            let range = &self.describe(child, false)["HashKeyRange"];
            json!({ "ShardId": id(child), "ParentShards": parents, "HashKeyRange": range })
        };
        json!({
            "Records": (first..end).map(record).collect::<Vec<_>>(),
            "MillisBehindLatest": shard.records.get(end).map_or(0, |next| now - next.2),
            "NextShardIterator": (!has_ended).then(|| self.iterator(at, end, now)),
            "ChildShards": (has_ended && self.names_children).then(|| self.children(at).map(child).collect::<Vec<_>>()),
        })
    }
}

/// The body of the response, or the name of the error.
pub fn serve(streams: &mut [Stream], call: &Call, now: u64) -> Result<Value, &'static str> {
    let input: Value = serde_json::from_str(&call.body).unwrap();
    assert!(input["NextToken"].is_null() || input["StreamName"].is_null());
    let names = ["ShardIterator", "NextToken", "StreamName"];
    let mut address = names.iter().find_map(|name| input[name].as_str()).map(|text| text.split('/'));
    let name = address.as_mut().and_then(Iterator::next).or_else(|| input["StreamARN"].as_str()?.rsplit('/').next());
    let stream = streams.iter_mut().find(|stream| Some(&*stream.name) == name).ok_or("ResourceNotFoundException")?;
    let place: Vec<usize> = address.into_iter().flatten().map(|number| number.parse().unwrap()).collect();
    match call.operation {
        Operation::DescribeStreamSummary => Ok(json!({ "StreamDescriptionSummary": {
            "StreamARN": format!("arn:aws:kinesis:us-east-1:123456789012:stream/{}", stream.name),
            "StreamCreationTimestamp": stream.created_at as f64,
            "StreamStatus": "ACTIVE",
        }})),
        Operation::ListShards => Ok(stream.list(place.first().copied().unwrap_or(0))),
        Operation::GetShardIterator => {
            stream.seek(&input, now).map(|(at, index)| json!({ "ShardIterator": stream.iterator(at, index, now) }))
        }
        Operation::GetRecords => stream.read(&place, input["Limit"].as_u64().unwrap() as usize, now),
        other => panic!("{other:?} is for another model"),
    }
}
