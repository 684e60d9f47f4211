//! A Kinesis stream in memory.

use std::sync::{Arc, Mutex};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use leasekit_core::{
    stream::{Call, Response},
    testing as core,
};

use crate::{
    base::{clock::Clock, panics::locked},
    store::Store,
    stream::transport::Transport,
    worker::consume::Consume,
};

/// A stream that a real consumer reads as it would read Kinesis, always by polling. Clones share it.
///
/// A method panics if it is given a shard or a count that Kinesis would refuse.
#[derive(Clone, Debug)]
pub struct MemoryStream(Arc<Mutex<core::MemoryStream>>);

#[track_caller]
fn or_panic<T>(result: Result<T, impl std::fmt::Display>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}

impl MemoryStream {
    /// A stream with this many shards.
    pub fn new(shards: u32) -> MemoryStream {
        MemoryStream(Arc::new(Mutex::new(or_panic(core::MemoryStream::new(shards)))))
    }

    /// Sets up a worker that reads it.
    pub fn consume(&self, store: impl Store) -> Consume {
        Consume::new(store, self.clone(), ["test"], false)
    }

    /// Adds a record to the shard that its key hashes to, and returns its sequence number.
    pub fn put(&self, partition_key: &str, data: impl Into<Vec<u8>>) -> String {
        locked(&self.0).put(partition_key, data.into(), Clock::start().now().wall).sequence_number
    }

    /// The ids of the shards that take records, in order of their hash keys.
    pub fn open_shards(&self) -> Vec<String> {
        locked(&self.0).open_shards()
    }

    /// Closes a shard, and gives each half of its hash keys to a child.
    pub fn split(&self, shard: &str) {
        or_panic(locked(&self.0).split(shard));
    }

    /// Closes two shards that are next to each other, and gives their hash keys to one child.
    pub fn merge(&self, shard: &str, neighbour: &str) {
        or_panic(locked(&self.0).merge(shard, neighbour));
    }
}

impl Transport for MemoryStream {
    fn send(&self, call: Call) -> BoxStream<'static, Response> {
        stream::iter([locked(&self.0).serve(&call)]).boxed()
    }

    fn only_polls(&self) -> bool {
        true
    }
}
