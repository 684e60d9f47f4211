//! What a handler is given.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde::{Deserialize, Serialize};

use crate::{
    Millis,
    base::{bytes::is_digits, json::RawObject},
    lease::Position,
};

/// One record as its producer wrote it. An aggregate of the Kinesis Producer Library arrives as its parts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "KinesisRecord"),
    schemars(rename = "KinesisRecord")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Record {
    /// The key of its shard's lease.
    #[serde(skip)]
    pub lease_key: Arc<str>,
    /// Its place in the shard. The parts of an aggregate share one.
    pub sequence_number: String,
    /// Its index inside an aggregate, and otherwise 0.
    pub sub_sequence_number: u32,
    /// The key that chose its shard.
    pub partition_key: String,
    /// The hash key that the producer gave a part of an aggregate, in decimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub explicit_hash_key: Option<String>,
    /// About when Kinesis received it, in milliseconds from the Unix epoch.
    pub arrived_at_ms: Millis,
    /// The payload. On DynamoDB Streams it is the record's JSON.
    #[serde(with = "serde_bytes")]
    #[cfg_attr(test, ts(type = "Uint8Array"), schemars(with = "crate::base::Bytes"))]
    pub data: Vec<u8>,
}

impl Record {
    /// Reads an entry of `Records`.
    pub(super) fn read(lease_key: &Arc<str>, record: &RawObject<'_>) -> Option<Record> {
        Some(Record {
            lease_key: lease_key.clone(),
            sequence_number: record.owned("SequenceNumber").filter(|digits| is_digits(digits))?,
            sub_sequence_number: 0,
            partition_key: record.owned("PartitionKey").unwrap_or_default(),
            explicit_hash_key: None,
            arrived_at_ms: record.scaled("ApproximateArrivalTimestamp", 1000.0).unwrap_or(0),
            data: BASE64.decode(&*record.string("Data")?).ok()?,
        })
    }

    /// The checkpoint that says that this record, and every one before it, is handled.
    pub fn position(&self) -> Position {
        Position::new(&self.sequence_number, self.sub_sequence_number.into()).expect("`read` checked the digits")
    }

    /// The memory that it takes.
    pub(super) fn size(&self) -> usize {
        // A fixed overhead, so that every platform decides alike.
        128 + self.sequence_number.len() + self.partition_key.len() + self.data.len()
    }
}

/// Checks a checkpoint that is given as a sequence number. `delivered` is the position of a [`Delivery`](super::Delivery).
pub fn check_delivered(position: &str, delivered: Option<&str>) -> Result<(), String> {
    let position = position.parse::<Position>().map_err(|error| error.to_string())?;
    let delivered = delivered.and_then(|delivered| delivered.parse::<Position>().ok());
    if position.is_record() && delivered.is_some_and(|delivered| position <= delivered) {
        return Ok(());
    }
    Err(format!("cannot checkpoint at {position}, which was not delivered; give a delivered record's sequence number"))
}
