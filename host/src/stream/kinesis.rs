//! Sending the core's calls to Kinesis.

use aws_sdk_kinesis::{
    Client,
    error::ProvideErrorMetadata,
    operation::subscribe_to_shard::SubscribeToShardOutput,
    types::{ChildShard, Record, SubscribeToShardEvent},
};
use aws_smithy_types::base64;
use futures_util::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use leasekit_core::stream::{Call, Operation, Response};
use serde_json::json;

use super::{
    aws::{NO_REGION, response},
    transport::Transport,
};
use crate::base::{aws::SwapBodies, error::describe_chain};

impl Transport for Client {
    fn send(&self, call: Call) -> BoxStream<'static, Response> {
        match call.operation {
            Operation::SubscribeToShard => subscribe(self.clone(), call).flatten_stream().boxed(),
            _ => send(self.clone(), call).into_stream().boxed(),
        }
    }
}

async fn send(client: Client, Call { operation, body, arn }: Call) -> Response {
    let swap = SwapBodies::new(body, true);
    macro_rules! send {
        ($builder:ident) => {
            swap.response(client.$builder().set_stream_arn(arn).customize().interceptor(swap.clone()).send()).await
        };
    }
    response(match operation {
        _ if client.config().region().is_none() => Err((NO_REGION.0, NO_REGION.1.into())),
        Operation::DescribeStreamSummary => send!(describe_stream_summary),
        Operation::ListShards => send!(list_shards),
        Operation::GetShardIterator => send!(get_shard_iterator),
        Operation::GetRecords => send!(get_records),
        Operation::DescribeStreamConsumer => send!(describe_stream_consumer),
        Operation::RegisterStreamConsumer => send!(register_stream_consumer),
        _ => Err(("InvalidArgument", "this is a client for Kinesis".into())),
    })
}

async fn subscribe(client: Client, call: Call) -> BoxStream<'static, Response> {
    // A new client has a connection of its own. On a shared one, Kinesis allows few streams at once, and the unread
    // events of slow shards would use up the window of all the others.
    let client = Client::from_conf(client.config().clone());
    let swap = SwapBodies::request_only(call.body);
    let sent = client.subscribe_to_shard().set_consumer_arn(call.arn).customize().interceptor(swap.clone()).send();
    match Box::pin(sent).await {
        Ok(subscription) => stream::unfold(subscription, next_event).boxed(),
        Err(error) => stream::iter([response(swap.read_error(&error))]).boxed(),
    }
}

async fn next_event(mut subscription: SubscribeToShardOutput) -> Option<(Response, SubscribeToShardOutput)> {
    let response = loop {
        match subscription.event_stream.recv().await.transpose()? {
            Ok(event) => match event.as_subscribe_to_shard_event() {
                Ok(event) => break Response::Http { status: 200, body: encode(event), date: None },
                Err(_) => continue,
            },
            Err(error) => {
                // The SDK keeps no code for an exception that it has a type for, but its words begin with that.
                let words = error.as_service_error().map(ToString::to_string).unwrap_or_default();
                let code = error.code().or(words.split([':', ' ']).next()).filter(|code| !code.is_empty());
                let detail = error.message().map_or_else(|| describe_chain(&error), Into::into);
                break Response::Unanswered { code: code.unwrap_or("NetworkError").replacen("Kms", "KMS", 1), detail };
            }
        }
    };
    Some((response, subscription))
}

/// The SDK gives an event only decoded, and the core takes it as Kinesis sent it.
fn encode(event: &SubscribeToShardEvent) -> Vec<u8> {
    let record = |record: &Record| {
        json!({
            "SequenceNumber": record.sequence_number,
            "PartitionKey": record.partition_key,
            "ApproximateArrivalTimestamp": record.approximate_arrival_timestamp.map(|time| time.as_secs_f64()),
            "Data": base64::encode(&record.data),
        })
    };
    let child = |child: &ChildShard| {
        let range = child.hash_key_range.as_ref();
        let range =
            range.map(|it| json!({ "StartingHashKey": it.starting_hash_key, "EndingHashKey": it.ending_hash_key }));
        json!({ "ShardId": child.shard_id, "ParentShards": child.parent_shards, "HashKeyRange": range })
    };
    let mut json = json!({
        "ContinuationSequenceNumber": event.continuation_sequence_number,
        "MillisBehindLatest": event.millis_behind_latest,
    });
    json["Records"] = event.records.iter().map(record).collect();
    json["ChildShards"] = event.child_shards().iter().map(child).collect();
    serde_json::to_vec(&json).expect("a value is always valid JSON")
}
