//! Consumes the changes of DynamoDB tables, with the lease table of KCL's Streams adapter and no JVM.
//!
//! Start with [`consume`]. Batches, checkpoints and errors are the same as for Kinesis.

use aws_sdk_dynamodbstreams::Client;
pub use leasekit_core::stream::{KinesisError, KinesisErrorKind, LastBatch, Notice, NoticeKind, Record, Shard, Start};

use crate::store::Store;
pub use crate::{
    stream::{
        Batch, GiveUp, ShardHold,
        change::{Change, InvalidChange},
    },
    worker::{consume::Consume, reading::Lag},
};

/// Sets up a worker that shares the shards of the stream with this ARN, or of the newest stream of the table with this
/// name or ARN. Nothing happens until [`Consume::run`].
///
/// Give each application a store of its own.
///
/// ```no_run
/// use leasekit::dynamodb_streams::{Change, consume};
///
/// # async fn example(client: aws_sdk_dynamodbstreams::Client) -> Result<(), leasekit::Error> {
/// consume(leasekit::memory(), client, "orders")
///     .run(|batch| async move {
///         for record in batch.records() {
///             let change = Change::try_from(record)?;
///             println!("{} of {:?}", change.event_name, change.keys);
///         }
///         Ok(())
///     })
///     .await
/// # }
/// ```
pub fn consume(store: impl Store, client: Client, stream: impl Into<String>) -> Consume {
    let mut consume = consume_streams(store, client, [stream]);
    consume.settings.multi_stream = false;
    consume
}

/// Like [`consume`], for a lease table with the adapter's multi-stream keys.
pub fn consume_streams(
    store: impl Store,
    client: Client,
    streams: impl IntoIterator<Item = impl Into<String>>,
) -> Consume {
    let mut consume = Consume::new(store, client, streams, true);
    consume.settings.dynamodb_streams = true;
    consume
}
