//! The model's stream as DynamoDB Streams serves it: paged listings that lag, empty pages, and trimming.

use leasekit_core::stream::{Call, Operation};
use serde_json::{Value, json};

use crate::model::{EPOCH_MS, Stream, index_of};

pub const TABLE: &str = "arn:aws:dynamodb:us-east-1:123456789012:table/clicks";

pub fn arn(stream: &Stream) -> String {
    format!("{TABLE}/stream/2026-03-01T09:00:{}", stream.created_at)
}

pub fn id(stream: &Stream, at: usize) -> String {
    format!("shardId-{:020}-{at:08}", EPOCH_MS - stream.age_ms + at as u64)
}

fn describe(stream: &Stream, input: &Value) -> Value {
    let first = input["ExclusiveStartShardId"].as_str().map_or(0, |after| index_of(after) + 1);
    let parent = input["ShardFilter"]["ShardId"].as_str().map(index_of);
    let is_wanted = |at: &usize| parent.is_none_or(|parent| stream.shards[*at].parents == [parent]);
    let known = (first..stream.shards.len() - stream.unlisted).filter(|at| !stream.shards[*at].is_expired);
    let page: Vec<usize> = known.filter(is_wanted).take(3).collect();
    let shard = |at: &usize| {
        json!({
            "ShardId": id(stream, *at),
            "ParentShardId": stream.shards[*at].parents.first().map(|parent| id(stream, *parent)),
            "SequenceNumberRange": { "EndingSequenceNumber": stream.shards[*at].is_closed.then_some("9") },
        })
    };
    json!({ "StreamDescription": {
        "StreamStatus": if stream.is_disabled { "DISABLED" } else { "ENABLED" },
        "Shards": page.iter().map(shard).collect::<Vec<_>>(),
        "LastEvaluatedShardId": page.get(2).map(|last| id(stream, *last)),
    }})
}

fn seek(stream: &Stream, input: &Value) -> Result<Value, &'static str> {
    let at = index_of(input["ShardId"].as_str().unwrap());
    let shard = stream.shards.get(at).filter(|shard| !shard.is_expired).ok_or("ResourceNotFoundException")?;
    let index = match input["ShardIteratorType"].as_str().unwrap() {
        "TRIM_HORIZON" => shard.trimmed,
        "AFTER_SEQUENCE_NUMBER" => input["SequenceNumber"].as_str().unwrap()[44..].parse::<usize>().unwrap() + 1,
        "AT_TIMESTAMP" => {
            let second = input["Timestamp"].as_u64().unwrap();
            shard.records.partition_point(|record| (EPOCH_MS + record.2) / 1000 < second).max(shard.trimmed)
        }
        other => panic!("{other} would lose records"),
    };
    if index < shard.trimmed {
        return Err("TrimmedDataAccessException");
    }
    Ok(json!({ "ShardIterator": format!("{}|{at}|{index}|{}", arn(stream), stream.empty_pages) }))
}

fn read(stream: &Stream, input: &Value) -> Result<Value, &'static str> {
    let place = input["ShardIterator"].as_str().unwrap().split('|').skip(1).map(|number| number.parse().unwrap());
    let [at, first, empty] = place.collect::<Vec<usize>>()[..] else { panic!("{input} has no iterator") };
    let (shard, limit) = (&stream.shards[at], input["Limit"].as_u64().unwrap() as usize);
    match limit {
        1001.. => return Err("ValidationException"),
        _ if shard.is_expired => return Err("ResourceNotFoundException"),
        _ if first < shard.trimmed => return Err("TrimmedDataAccessException"),
        _ => {}
    }
    let end = if empty > 0 { first } else { shard.records.len().min(first + limit) };
    let record = |index: usize| {
        let (_, data, arrived_at) = &shard.records[index];
        json!({ "eventName": "INSERT", "dynamodb": {
            "SequenceNumber": stream.sequence(at, index),
            "ApproximateCreationDateTime": (EPOCH_MS + arrived_at) / 1000,
            "Keys": { "text": { "S": String::from_utf8_lossy(data) } },
        }})
    };
    let has_ended = empty == 0 && (shard.is_closed || stream.is_disabled) && end == shard.records.len();
    let empty = if end > first { stream.empty_pages } else { empty.saturating_sub(1) };
    Ok(json!({
        "Records": (first..end).map(record).collect::<Vec<_>>(),
        "NextShardIterator": (!has_ended).then(|| format!("{}|{at}|{end}|{empty}", arn(stream))),
    }))
}

pub fn serve(streams: &[Stream], call: &Call) -> Result<Value, &'static str> {
    let input: Value = serde_json::from_str(&call.body).unwrap();
    if call.operation == Operation::ListStreams {
        let first = streams.iter().position(|it| input["ExclusiveStartStreamArn"] == arn(it)).map_or(0, |at| at + 1);
        let arn = streams.get(first).filter(|_| input["TableName"] == "clicks").map(arn);
        let page = Vec::from_iter(arn.as_ref().map(|arn| json!({ "StreamArn": arn })));
        return Ok(json!({ "Streams": page, "LastEvaluatedStreamArn": arn }));
    }
    let named = ["StreamArn", "ShardIterator"].iter().find_map(|name| input[name].as_str()?.split('|').next());
    let stream = streams.iter().find(|it| Some(&*arn(it)) == named).ok_or("ResourceNotFoundException")?;
    match call.operation {
        Operation::DescribeStream => Ok(describe(stream, &input)),
        Operation::GetShardIterator => seek(stream, &input),
        Operation::GetRecords => read(stream, &input),
        other => panic!("{other:?} is Kinesis's"),
    }
}
