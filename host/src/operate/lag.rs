//! How far a status's checkpoints are behind their stream.

use futures_util::{StreamExt, stream};
use leasekit_core::stream::{KinesisError, Listing, Shard};

use super::Status;
use crate::{
    base::clock::millis,
    stream::{aws, transport::Transport},
};

const PROBES_AT_ONCE: usize = 16;

/// Fills in [`lag_ms`](super::LeaseStatus::lag_ms) for the unfinished shards of the stream with this name or ARN, and
/// returns the stream's shards. It takes one read of each shard. A lag that cannot be measured stays `None`.
#[cfg(feature = "kinesis")]
pub async fn add_lag(
    status: &mut Status,
    client: &aws_sdk_kinesis::Client,
    stream: &str,
) -> Result<Vec<Shard>, KinesisError> {
    add(status, client, Listing::new(stream)).await
}

/// The same for a DynamoDB stream or table. A shard's lag is the age of the record after its checkpoint.
#[cfg(feature = "dynamodb-streams")]
pub async fn add_dynamodb_lag(
    status: &mut Status,
    client: &aws_sdk_dynamodbstreams::Client,
    stream: &str,
) -> Result<Vec<Shard>, KinesisError> {
    add(status, client, Listing::dynamodb(stream)).await
}

async fn add(status: &mut Status, client: &dyn Transport, mut listing: Listing) -> Result<Vec<Shard>, KinesisError> {
    let shards = aws::list(client, &mut listing).await?;
    let stream = listing.stream();
    let mut probes = Vec::new();
    for lease in &mut status.leases {
        let Some(probe) = lease.lag_probe(stream, &shards) else { continue };
        probes.push(async move {
            match aws::measure(client, probe).await {
                Ok(lag) => lease.lag_ms = Some(millis(lag)),
                Err(error) => tracing::warn!(target: "leasekit", "no lag for {:?}: {:?}", lease.key, error.to_string()),
            }
        });
    }
    stream::iter(probes).buffer_unordered(PROBES_AT_ONCE).count().await;
    Ok(shards)
}
