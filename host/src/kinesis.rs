//! Consumes Kinesis streams, with the Kinesis Client Library's lease table and no JVM.
//!
//! Start with [`consume`].

use std::time::Duration;

use aws_sdk_kinesis::Client;
pub use leasekit_core::{
    lease::HashRange,
    stream::{KinesisError, KinesisErrorKind, LastBatch, Notice, NoticeKind, Record, Shard, Start},
};
use leasekit_core::{
    lease::Position,
    stream::{LagProbe, Listing},
};

use crate::{store::Store, stream::aws};
pub use crate::{
    stream::{Batch, GiveUp, ShardHold},
    worker::{consume::Consume, reading::Lag},
};

/// Sets up a worker that shares the shards of the stream with this name or ARN. Nothing happens until [`Consume::run`].
///
/// Give each application a store of its own.
///
/// ```no_run
/// # async fn example(client: aws_sdk_kinesis::Client) -> Result<(), leasekit::Error> {
/// leasekit::kinesis::consume(leasekit::memory(), client, "clicks")
///     .run(|batch| async move { Ok(println!("{:?}", batch.records())) })
///     .await
/// # }
/// ```
pub fn consume(store: impl Store, client: Client, stream: impl Into<String>) -> Consume {
    Consume::new(store, client, [stream], false)
}

/// Like [`consume`], for a table with KCL's multi-stream keys. A table has one kind of key or the other.
pub fn consume_streams(
    store: impl Store,
    client: Client,
    streams: impl IntoIterator<Item = impl Into<String>>,
) -> Consume {
    Consume::new(store, client, streams, true)
}

/// Every shard that the stream with this name or ARN still has, parents first.
pub async fn list_shards(client: &Client, stream: &str) -> Result<Vec<Shard>, KinesisError> {
    aws::list(client, &mut Listing::new(stream)).await
}

/// How far a checkpoint is behind the newest record of its shard. It uses one of the shard's five reads a second.
pub async fn measure_lag(
    client: &Client,
    stream: &str,
    shard: &str,
    checkpoint: &Position,
) -> Result<Duration, KinesisError> {
    aws::measure(client, LagProbe::new(stream, shard, checkpoint)).await
}
