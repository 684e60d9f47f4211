//! The lines of KCL's MultiLang protocol. Python's library needs every member, even one that is null.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use leasekit::{CheckpointError, Position, kinesis::Batch};
use leasekit_core::base::text::excerpt;
use serde::Serialize;
use serde_json::{Value, value::RawValue};

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Message<'a> {
    Initialize {
        shard_id: &'a str,
        sequence_number: &'a str,
        sub_sequence_number: u64,
    },
    ProcessRecords {
        records: Vec<Message<'a>>,
        millis_behind_latest: u128,
    },
    Record {
        data: String,
        partition_key: &'a str,
        sequence_number: &'a str,
        sub_sequence_number: u32,
        approximate_arrival_timestamp: u64,
    },
    ShutdownRequested,
    LeaseLost,
    ShardEnded,
    /// KCL 1 sends it in place of those two.
    Shutdown {
        reason: &'static str,
    },
    Checkpoint {
        sequence_number: Option<&'a str>,
        sub_sequence_number: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        checkpoint: Option<Option<&'a str>>,
        error: Option<&'static str>,
    },
}

impl Message<'_> {
    pub fn records(batch: &Batch) -> Message<'_> {
        let records = batch.records().iter().map(|record| Message::Record {
            data: BASE64.encode(&record.data),
            partition_key: &record.partition_key,
            sequence_number: &record.sequence_number,
            sub_sequence_number: record.sub_sequence_number,
            approximate_arrival_timestamp: record.arrived_at_ms,
        });
        Message::ProcessRecords { records: records.collect(), millis_behind_latest: batch.lag().as_millis() }
    }

    /// What the processor names in its status.
    pub fn action(&self) -> &'static str {
        match self {
            Message::Initialize { .. } => "initialize",
            Message::ProcessRecords { .. } => "processRecords",
            Message::Record { .. } => "record",
            Message::ShutdownRequested => "shutdownRequested",
            Message::LeaseLost => "leaseLost",
            Message::ShardEnded => "shardEnded",
            Message::Shutdown { .. } => "shutdown",
            Message::Checkpoint { .. } => "checkpoint",
        }
    }

    pub fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("a message is always valid JSON");
        line.push(b'\n');
        line
    }
}

/// What a processor may say.
pub enum Reply {
    Status { response_for: Value },
    Checkpoint(Checkpoint),
}

impl Reply {
    /// `None` for any other line. KCL passes over those too, so processors print freely.
    pub fn parse(line: &[u8]) -> Option<Reply> {
        let mut members: BTreeMap<String, &RawValue> = serde_json::from_slice(line).ok()?;
        let is_early_kcl1 = members.contains_key("checkpoint") && !members.contains_key("sequenceNumber");
        members.retain(|_, json| json.get() != "null");
        let mut take = |name: &str| members.remove(name).map(text);
        match &*take("action")? {
            "status" => Some(Reply::Status { response_for: take("responseFor").into() }),
            "checkpoint" => {
                let (sequence, sub) = (take("sequenceNumber").or(take("checkpoint")), take("subSequenceNumber"));
                let unknown_member = members.into_keys().find(|name| name != "error");
                Some(Reply::Checkpoint(Checkpoint { sequence, sub, is_early_kcl1, unknown_member }))
            }
            _ => None,
        }
    }
}

/// KCL takes a number for a string and the reverse. A sequence number is too long for any type of number.
fn text(json: &RawValue) -> String {
    serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned())
}

pub struct Checkpoint {
    sequence: Option<String>,
    sub: Option<String>,
    is_early_kcl1: bool,
    unknown_member: Option<String>,
}

impl Checkpoint {
    pub fn is_early_kcl1(&self) -> bool {
        self.is_early_kcl1
    }

    /// `None` means all that was delivered.
    pub fn position(&self) -> Result<Option<Position>, CheckpointError> {
        let refuse = |cause: String| Err(CheckpointError::Refused(cause));
        let Some(sequence) = &self.sequence else {
            // It may be a position under another name, and "everything" would be more than that.
            let Some(name) = &self.unknown_member else { return Ok(None) };
            return refuse(format!("it has the unknown member {:?}; give sequenceNumber, or nothing", excerpt(name)));
        };
        let Ok(sub) = self.sub.as_ref().map_or(Ok(0), |sub| sub.parse()) else {
            return refuse("give the sub-sequence number as a whole number".into());
        };
        Position::new(sequence, sub).map(Some).or_else(|error| refuse(error.to_string()))
    }

    /// `error` is the name of the exception that KCL would throw.
    pub fn answer(&self, error: Option<&'static str>) -> Message<'_> {
        let (sequence_number, sub_sequence_number) =
            (self.sequence.as_deref(), self.sub.as_ref().and_then(|it| it.parse().ok()));
        let checkpoint = self.is_early_kcl1.then_some(sequence_number);
        Message::Checkpoint { sequence_number, sub_sequence_number, checkpoint, error }
    }
}
