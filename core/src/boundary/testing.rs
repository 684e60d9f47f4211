//! The testing kit alone, so that no worker loads it.

use serde_bytes::ByteBuf;

use super::Refusal;
use crate::{
    Millis,
    base::{EndReason, SaveError},
    hold::{Grant, Progress},
    stream::{Call, Delivery, Response},
    testing::{MemoryStream, TestHold},
};

/// A hold and, on a shard, its batch.
struct Fixture(TestHold, Option<Delivery>);

/// Each record's partition key and data, and the time.
#[derive(serde::Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Records(#[cfg_attr(test, schemars(with = "Vec<(String, Vec<u8>)>"))] Vec<(String, ByteBuf)>, Millis);

module! {
    /// Holds and streams that a test controls.
    Testing;

    kinds {
        testHold((key, cursor): (String, Option<String>), _) -> Fixture =
            Fixture(TestHold::new(&key, cursor.as_deref(), false).map_err(Refusal::words)?, None);
        testRun((key, cursor): (String, Option<String>), _) -> Fixture =
            Fixture(TestHold::run(&key, cursor.as_deref()).map_err(Refusal::words)?, None);
        testBatch(records: Records as "[[string, Uint8Array][], number]", _) -> Fixture = on_shard(records);
        memoryStream(shards: f64, _) -> MemoryStream = MemoryStream::new(shards as u32).map_err(Refusal::words)?;
    }

    functions {}
}

exported!(Fixture as "TestHoldMachine", |Fixture(hold, delivery), _| {
    begin() -> (Grant, Option<Delivery>) = (hold.grant.clone(), delivery.clone());
    save(progress: Progress) -> Option<SaveError> = hold.save(progress).err();
    checkpoints() -> Vec<String> = hold.checkpoints.clone();
    lose() -> EndReason = *hold.ended.get_or_insert(EndReason::Taken);
    ended() -> Option<(EndReason, String)> = hold.ended.map(|reason| (reason, reason.describe(&hold.grant.key)));
});

exported!(MemoryStream as "MemoryStreamMachine", |stream, now| {
    put(partition_key: String, data: ByteBuf as "Uint8Array") -> String =
        stream.put(&partition_key, data.into_vec(), now.wall).sequence_number;
    openShards() -> Vec<String> = stream.open_shards();
    split(shard: String) -> () = stream.split(&shard).map_err(Refusal::words)?;
    merge(shard: String, neighbour: String) -> () = stream.merge(&shard, &neighbour).map_err(Refusal::words)?;
    serve(call: Call) -> Response = stream.serve(&call);
});

fn on_shard(Records(records, wall): Records) -> Fixture {
    let (hold, delivery) =
        MemoryStream::batch(records.into_iter().map(|(key, data)| (key, data.into_vec())).collect(), wall);
    Fixture(hold, Some(delivery))
}
