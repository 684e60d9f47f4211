//! The clients for AWS.

use std::sync::Arc;

use aws_config::{BehaviorVersion, Region, SdkConfig};
use leasekit::Store;
use leasekit_core::stream::is_dynamodb_arn;

/// The usual AWS settings, from the environment and the shared files.
pub async fn config() -> SdkConfig {
    config_in(None).await
}

/// The same, with this region if there is one.
pub async fn config_in(region: Option<String>) -> SdkConfig {
    let loader = aws_config::defaults(BehaviorVersion::latest());
    region.into_iter().fold(loader, |loader, region| loader.region(Region::new(region))).load().await
}

pub fn store(
    client: aws_sdk_dynamodb::Client,
    table: &str,
    home_region: Option<&str>,
    creates: bool,
) -> Arc<dyn Store> {
    let store = leasekit::dynamodb(client, table).create(creates);
    Arc::new(home_region.into_iter().fold(store, |store, region| store.home_region(region)))
}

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
}
