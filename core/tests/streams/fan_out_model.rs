//! Enhanced fan-out on the model's first stream: one consumer, the five-second rule, and subscriptions that end.

use std::collections::BTreeMap;

use leasekit_core::stream::{Call, Operation};
use serde_json::{Value, json};

use crate::model::{Stream, index_of};

const CREATING_MS: u64 = 300;

struct Subscription {
    shard: usize,
    next: usize,
    began_at: u64,
    spoke_at: Option<u64>,
    is_taken_over: bool,
}

#[derive(Default)]
pub struct FanOut {
    pub registered_at: Option<u64>,
    pub registrations: usize,
    pub refusals: usize,
    pub subscribed: usize,
    /// By host and call.
    open: BTreeMap<(usize, u64), Subscription>,
    began_at: BTreeMap<usize, u64>,
}

impl FanOut {
    pub fn arn(&self) -> String {
        format!("arn:aws:kinesis:us-east-1:123456789012:stream/clicks/consumer/app:{}", self.registrations)
    }

    pub fn count_open(&self) -> usize {
        self.open.len()
    }

    pub fn deregister(&mut self) {
        self.registered_at = None;
        self.open.values_mut().for_each(|it| it.is_taken_over = true);
    }

    pub fn register(&mut self, call: &Call, now: u64) -> Result<Value, &'static str> {
        let is_describing = call.operation == Operation::DescribeStreamConsumer;
        match self.registered_at {
            None if is_describing => return Err("ResourceNotFoundException"),
            Some(_) if !is_describing => return Err("ResourceInUseException"),
            None => (self.registered_at, self.registrations) = (Some(now), self.registrations + 1),
            Some(_) => {}
        }
        let status = if self.is_active(now) { "ACTIVE" } else { "CREATING" };
        let consumer = json!({ "ConsumerARN": self.arn(), "ConsumerStatus": status });
        Ok(json!({ (if is_describing { "ConsumerDescription" } else { "Consumer" }): consumer }))
    }

    fn is_active(&self, now: u64) -> bool {
        self.registered_at.is_some_and(|at| now >= at + CREATING_MS)
    }

    pub fn subscribe(
        &mut self,
        name: (usize, u64),
        stream: &Stream,
        call: &Call,
        now: u64,
    ) -> Result<(), &'static str> {
        let input: Value = serde_json::from_str(&call.body).unwrap();
        if self.registered_at.is_none() || input["ConsumerARN"] != self.arn() {
            return Err("ResourceNotFoundException");
        }
        let (start, shard) = (&input["StartingPosition"], index_of(input["ShardId"].as_str().unwrap()));
        // A continuation here is the sequence number that the next record will have.
        let kind = start["Type"].as_str().unwrap().replace("AFTER", "AT");
        let seek = json!({
            "ShardId": input["ShardId"],
            "ShardIteratorType": kind,
            "StartingSequenceNumber": start["SequenceNumber"],
            "Timestamp": start["Timestamp"],
        });
        let (_, next) = stream.seek(&seek, now)?;
        if !self.is_active(now) || self.began_at.get(&shard).is_some_and(|at| now < at + 5000) {
            self.refusals += 1;
            return Err("ResourceInUseException");
        }
        self.open.values_mut().for_each(|it| it.is_taken_over |= it.shard == shard);
        self.open.insert(name, Subscription { shard, next, began_at: now, spoke_at: None, is_taken_over: false });
        self.began_at.insert(shard, now);
        self.subscribed += 1;
        Ok(())
    }

    pub fn close(&mut self, name: (usize, u64)) {
        self.open.remove(&name);
    }

    /// The next event, or `Ok(None)` while there is none.
    pub fn event(&mut self, name: (usize, u64), stream: &Stream, now: u64) -> Result<Option<Value>, &'static str> {
        let it = self.open.get_mut(&name).ok_or("silence")?;
        let shard = &stream.shards[it.shard];
        let first = it.next.max(shard.trimmed);
        let end = shard.records.len().min(first + 25);
        if it.is_taken_over {
            return Err("ResourceInUseException");
        } else if now >= it.began_at + 300_000 {
            return Err("Closed");
        } else if end == first && !shard.is_closed && it.spoke_at.is_some_and(|at| now < at + 5000) {
            return Ok(None);
        }
        (it.next, it.spoke_at) = (end, Some(now));
        let mut event = stream.page(it.shard, first, end, now);
        if !event["NextShardIterator"].take().is_null() {
            event["ContinuationSequenceNumber"] = stream.sequence(it.shard, end).into();
        }
        Ok(Some(event))
    }
}
