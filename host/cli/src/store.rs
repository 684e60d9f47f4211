//! The `--store` flag.

use std::{path::PathBuf, str::FromStr, sync::Arc};

use aws_config::{BehaviorVersion, SdkConfig};
use leasekit::Store;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreAddress {
    Sqlite(PathBuf),
    Dynamodb(String),
}

impl FromStr for StoreAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<StoreAddress, &'static str> {
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        match (scheme, rest.strip_prefix("//").unwrap_or(rest)) {
            ("sqlite", "") => Err("name a file, as in sqlite:leases.db"),
            ("sqlite", path) => Ok(StoreAddress::Sqlite(path.into())),
            ("dynamodb", "") => Err("name a table, as in dynamodb://leases"),
            ("dynamodb", table) => Ok(StoreAddress::Dynamodb(table.into())),
            _ => Err("a store is sqlite:PATH or dynamodb://TABLE"),
        }
    }
}

impl StoreAddress {
    /// The store, not yet opened.
    pub async fn store(&self) -> Arc<dyn Store> {
        match self {
            StoreAddress::Sqlite(path) => Arc::new(leasekit::sqlite(path)),
            StoreAddress::Dynamodb(table) => {
                Arc::new(leasekit::dynamodb(aws_sdk_dynamodb::Client::new(&aws_config().await), table))
            }
        }
    }
}

/// The usual AWS settings, from the environment and the shared files.
pub async fn aws_config() -> SdkConfig {
    aws_config::load_defaults(BehaviorVersion::latest()).await
}
