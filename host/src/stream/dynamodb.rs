//! Sending the core's calls to DynamoDB Streams.

use aws_sdk_dynamodbstreams::Client;
use futures_util::{FutureExt, StreamExt, stream::BoxStream};
use leasekit_core::stream::{Call, Operation, Response};

use super::{
    aws::{NO_REGION, response},
    transport::Transport,
};
use crate::base::aws::SwapBodies;

impl Transport for Client {
    fn send(&self, call: Call) -> BoxStream<'static, Response> {
        send(self.clone(), call).into_stream().boxed()
    }
}

async fn send(client: Client, call: Call) -> Response {
    let swap = SwapBodies::new(call.body, true);
    macro_rules! send {
        ($builder:ident) => {
            swap.response(client.$builder().customize().interceptor(swap.clone()).send()).await
        };
    }
    response(match call.operation {
        _ if client.config().region().is_none() => Err((NO_REGION.0, NO_REGION.1.into())),
        Operation::ListStreams => send!(list_streams),
        Operation::DescribeStream => send!(describe_stream),
        Operation::GetShardIterator => send!(get_shard_iterator),
        Operation::GetRecords => send!(get_records),
        _ => Err(("InvalidArgument", "this is a client for DynamoDB Streams".into())),
    })
}
