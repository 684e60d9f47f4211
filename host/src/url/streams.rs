//! The client for a stream that is named by text.

use aws_config::{Region, SdkConfig};
use leasekit_core::stream::is_dynamodb_arn;

use crate::{store::Store, worker::consume::Consume};

fn region_of(arn: &str) -> Option<String> {
    arn.strip_prefix("arn:")?.split(':').nth(2).map(Into::into)
}

/// The client of the service that has a stream.
pub enum Client {
    Kinesis(aws_sdk_kinesis::Client),
    Dynamodb(aws_sdk_dynamodbstreams::Client),
}

impl Client {
    pub fn new(config: &SdkConfig, stream: &str) -> Client {
        if !is_dynamodb_arn(stream) {
            return Client::Kinesis(aws_sdk_kinesis::Client::new(config));
        }
        let config = aws_sdk_dynamodbstreams::config::Builder::from(config).region(region_of(stream).map(Region::new));
        Client::Dynamodb(aws_sdk_dynamodbstreams::Client::from_conf(config.build()))
    }

    /// Several streams have KCL's multi-stream keys in any case.
    pub fn consume(self, store: impl Store, streams: &[String], is_multi_stream: bool) -> Consume {
        let is_multi_stream = is_multi_stream || streams.len() != 1;
        match self {
            Client::Kinesis(client) => Consume::new(store, client, streams, is_multi_stream),
            Client::Dynamodb(client) => {
                let mut consume = Consume::new(store, client, streams, is_multi_stream);
                consume.settings.dynamodb_streams = true;
                consume
            }
        }
    }
}
