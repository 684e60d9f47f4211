//! How far a status's checkpoints are behind their stream.

use futures_util::{StreamExt, stream};
use leasekit_core::{
    lease::Position,
    stream::{KinesisError, LagProbe, Listing, Shard},
};

use super::{LeaseState, Status};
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
    for lease in status.leases.iter_mut().filter(|lease| lease.state != LeaseState::Finished) {
        let shard = lease.shard_of(stream).and_then(|id| shards.binary_search_by(|shard| (*shard.id).cmp(id)).ok());
        let position = lease.checkpoint.as_ref().and_then(|text| text.parse::<Position>().ok());
        // These two stand for a time that only their consumer knows.
        let position = position.filter(|position| !matches!(position.sequence(), "AT_TIMESTAMP" | "LATEST"));
        let Some((shard, position)) = shard.map(|at| &shards[at].id).zip(position) else { continue };
        probes.push(async move {
            match aws::measure(client, LagProbe::new(stream, shard, &position)).await {
                Ok(lag) => lease.lag_ms = Some(millis(lag)),
                Err(error) => tracing::warn!(target: "leasekit", "no lag for {shard:?}: {:?}", error.to_string()),
            }
        });
    }
    stream::iter(probes).buffer_unordered(PROBES_AT_ONCE).count().await;
    Ok(shards)
}
