//! The testing kit alone, so that no worker loads it. `js/src/testing/engine.ts` gives the types.

#[allow(unused, reason = "this module has no machine")]
#[path = "../../wasm/src/convert.rs"]
mod convert;
#[path = "../../wasm/src/heap.rs"]
mod heap;

use convert::{Answer, read, refusal, write};
use leasekit_core::{base::EndReason, stream::Delivery, testing};
use serde_bytes::ByteBuf;
use wasm_bindgen::prelude::*;

/// A hold and, on a shard, its batch.
#[wasm_bindgen]
pub struct TestHold(testing::TestHold, Option<Delivery>);

#[wasm_bindgen]
impl TestHold {
    /// A hold on a key.
    #[wasm_bindgen(js_name = onKey)]
    pub fn on_key(key: &str, cursor: Option<String>) -> Answer<TestHold> {
        testing::TestHold::new(key, cursor.as_deref(), false).map(|hold| TestHold(hold, None)).map_err(refusal)
    }

    /// A hold on a shard that has these keys and data.
    #[wasm_bindgen(js_name = onShard)]
    pub fn on_shard(records: JsValue, wall: f64) -> Answer<TestHold> {
        let records = read::<Vec<(String, ByteBuf)>>(records)?.into_iter().map(|(key, data)| (key, data.into_vec()));
        let (hold, delivery) = testing::MemoryStream::batch(records.collect(), wall as u64);
        Ok(TestHold(hold, Some(delivery)))
    }

    /// What a handler starts with.
    pub fn start(&self) -> JsValue {
        write(&(&self.0.grant, &self.1))
    }

    /// Returns why the progress is refused, if it is.
    pub fn save(&mut self, progress: JsValue) -> Answer {
        Ok(write(&self.0.save(read(progress)?).err()))
    }

    /// The checkpoints so far.
    pub fn checkpoints(&self) -> JsValue {
        write(&self.0.checkpoints)
    }

    /// Ends it, unless it is over.
    pub fn lose(&mut self) {
        self.0.ended.get_or_insert(EndReason::Taken);
    }

    /// Why it is over and the same in words, if it is.
    pub fn ended(&self) -> JsValue {
        write(&self.0.ended.map(|reason| (reason, reason.describe(&self.0.grant.key))))
    }
}

/// A Kinesis stream in memory.
#[wasm_bindgen]
pub struct MemoryStream(testing::MemoryStream);

#[wasm_bindgen]
impl MemoryStream {
    /// A stream with this many shards.
    #[wasm_bindgen(constructor)]
    pub fn new(shards: f64) -> Answer<MemoryStream> {
        testing::MemoryStream::new(shards as u32).map(MemoryStream).map_err(refusal)
    }

    /// Returns the record's sequence number.
    pub fn put(&mut self, partition_key: &str, data: Vec<u8>, wall: f64) -> String {
        self.0.put(partition_key, data, wall as u64).sequence_number
    }

    /// The ids of the shards that take records.
    #[wasm_bindgen(js_name = openShards)]
    pub fn open_shards(&self) -> JsValue {
        write(&self.0.open_shards())
    }

    /// Splits a shard in the middle.
    pub fn split(&mut self, shard: &str) -> Answer<()> {
        self.0.split(shard).map_err(refusal)
    }

    /// Merges two shards.
    pub fn merge(&mut self, shard: &str, neighbour: &str) -> Answer<()> {
        self.0.merge(shard, neighbour).map_err(refusal)
    }

    /// Answers a consumer's call.
    pub fn serve(&self, call: JsValue) -> Answer {
        Ok(write(&self.0.serve(&read(call)?)))
    }
}
