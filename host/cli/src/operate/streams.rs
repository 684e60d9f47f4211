//! The streams that `--stream` names.

use leasekit::operate::Status;
use leasekit_core::stream::Shard;

use crate::failure::Failure;
#[cfg(feature = "aws")]
use leasekit::url::{aws, streams::Client};

/// A stream as it was named, and its shards.
pub type Listing = (String, Vec<Shard>);

pub struct Streams {
    #[cfg(feature = "aws")]
    clients: Vec<(String, Client)>,
}

#[cfg(feature = "aws")]
impl Streams {
    pub async fn new(names: &[String]) -> Result<Streams, Failure> {
        if names.is_empty() {
            return Ok(Streams { clients: Vec::new() });
        }
        let config = aws::config().await;
        Ok(Streams { clients: names.iter().map(|name| (name.clone(), Client::new(&config, name))).collect() })
    }

    pub async fn add_lag(&self, status: &mut Status) -> Result<Vec<Listing>, Failure> {
        let mut listings = Vec::new();
        for (name, client) in &self.clients {
            let shards = match client {
                Client::Kinesis(client) => leasekit::operate::add_lag(status, client, name).await,
                Client::Dynamodb(client) => leasekit::operate::add_dynamodb_lag(status, client, name).await,
            };
            listings.push((name.clone(), shards.map_err(|error| Failure::Unusable(error.to_string()))?));
        }
        Ok(listings)
    }
}

#[cfg(not(feature = "aws"))]
impl Streams {
    pub async fn new(names: &[String]) -> Result<Streams, Failure> {
        if names.is_empty() { Ok(Streams {}) } else { Err(Failure::missing_feature("Kinesis", "aws")) }
    }

    pub async fn add_lag(&self, _: &mut Status) -> Result<Vec<Listing>, Failure> {
        Ok(Vec::new())
    }
}
