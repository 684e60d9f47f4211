//! The usual AWS settings, and a store with them.

use std::sync::Arc;

use aws_config::{BehaviorVersion, Region, SdkConfig};

use crate::store::{Store, dynamodb::dynamodb};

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
    let store = dynamodb(client, table).create(creates);
    Arc::new(home_region.into_iter().fold(store, |store, region| store.home_region(region)))
}
