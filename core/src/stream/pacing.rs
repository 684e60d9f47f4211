//! How often a worker may list shards, so that its whole fleet stays within the service's limit.
//!
//! DynamoDB Streams takes ten `DescribeStream` calls a second, each for a page of 100 shards. Kinesis takes twenty
//! `DescribeStreamSummary` calls a second from an account, and a listing needs one.

use crate::Millis;

/// Between the pages of one listing of DynamoDB's.
pub(super) const PAGE_INTERVAL_MS: Millis = 200;

/// The least time between a worker's audits of streams that have so many pages each. A fleet then uses a fifth of the limit.
pub(super) fn audit_interval(is_dynamodb: bool, peers: usize, pages: impl Iterator<Item = u32>) -> Millis {
    let cost = |pages: u32| if is_dynamodb { 500 * Millis::from(pages) } else { 250 };
    (peers as Millis + 1) * pages.map(cost).sum::<Millis>()
}

/// How long a worker rests after it has listed a stream of DynamoDB's in search of a shard's children. If all workers
/// are searching, they use half of the limit.
pub(super) fn relist_interval(peers: usize, pages: u32) -> Millis {
    peers as Millis * Millis::from(pages) * PAGE_INTERVAL_MS
}
