//! How a consumer is set up, and what makes a setup impossible.

use serde::{Deserialize, Serialize};

use super::dynamodb::Arn;
use crate::{
    Millis,
    base::{InvalidSetting, limits::MAX_DURATION_MS, text::excerpt},
    worker::{self, Keys, require_heartbeats},
};

/// The most records that Kinesis returns for one call.
pub(super) const MAX_RECORDS: u32 = 10_000;
/// A shard serves five reads a second.
pub(super) const LEAST_POLL_INTERVAL_MS: Millis = 200;

/// Where an application begins. It matters only until the stream has rows in the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Start {
    /// With the oldest record that the stream still has.
    #[default]
    Oldest,
    /// With the records that arrive after the first worker has started.
    Latest,
    /// With the records that arrived at or after this time, in milliseconds from the Unix epoch.
    Time(Millis),
}

/// A consumer's setup. `None` means the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(
    test,
    derive(ts_rs::TS, schemars::JsonSchema),
    ts(rename = "StreamSettings"),
    schemars(rename = "StreamSettings")
)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// Names or ARNs.
    pub streams: Vec<String>,
    /// Whether the table has KCL's multi-stream keys, which several streams need.
    pub multi_stream: bool,
    /// Where to begin.
    pub from: Start,
    /// Whether checkpoints are left to the handler.
    pub manual_checkpoints: bool,
    /// The most records in a batch; 10,000 by default.
    pub max_records: Option<u32>,
    /// How often a shard that has caught up is read; every second by default.
    pub poll_interval_ms: Option<Millis>,
    /// The most memory for records, over all shards; 64 MiB by default. One page is always allowed.
    pub max_buffered_bytes: Option<u64>,
    /// The least time between two reads of a shard, even of one that is behind; 200 ms by default.
    pub min_read_interval_ms: Option<Millis>,
    /// The least time between two automatic checkpoints of a shard; none by default.
    pub checkpoint_interval_ms: Option<Millis>,
    /// Whether to skip the parts of an aggregate that hash to another shard. The Producer Library sends those again.
    pub skip_foreign_parts: bool,
    /// Whether a finished shard keeps its row until it is past retention.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_finished_shards: bool,
    /// Whether each shard weighs 1 for every 1,000 bytes a second that are handled, and at least 1.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub weigh_by_throughput: bool,
    /// The name or the ARN of a consumer for enhanced fan-out. Without one, shards are polled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fan_out: Option<String>,
    /// Whether the streams are DynamoDB's: ARNs of streams, or names or ARNs of tables.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dynamodb_streams: bool,
    /// After how long without a batch a shard's handler gets an empty one; never by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_interval_ms: Option<Millis>,
    /// Whether one handler runs for the whole of each hold, and is given that shard's batches.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub per_shard: bool,
    /// How the shards are shared. It lists no keys.
    pub worker: worker::Settings,
}

fn is_name(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"_.-".contains(&it))
}

impl Settings {
    /// Checks everything, so that a host can refuse before it opens the store.
    pub fn check(&self) -> Result<(), InvalidSetting> {
        let refuse = |message: String| Err(InvalidSetting(message));
        self.worker.check()?;
        if self.worker.keys != Keys::Existing {
            return refuse("the shards of the streams are the keys; give no others".into());
        }
        if self.worker.max_attempts.is_some() {
            return refuse("a shard is never given up; limit the attempts of each record".into());
        }
        if self.weigh_by_throughput {
            require_heartbeats("weighing by throughput", self.worker.heartbeats)?;
        }
        if self.streams.is_empty() || (self.streams.len() > 1 && !self.multi_stream) {
            return refuse("give one stream, or several with multi-stream keys".into());
        }
        for stream in &self.streams {
            let last = stream.strip_prefix("arn:").and_then(|arn| arn.rsplit_once('/')).map_or(&**stream, |arn| arn.1);
            let remedy = match Arn::parse(stream) {
                Some(_) if !self.dynamodb_streams => "it is DynamoDB's, so read it with the API for DynamoDB Streams",
                None if !self.dynamodb_streams && is_name(last, 128) => continue,
                None if !self.dynamodb_streams => "give an ARN, or 1 to 128 letters, digits or \"_.-\"",
                arn if is_name(arn.as_ref().map_or(stream, |arn| arn.table), 255) => continue,
                _ => "give the ARN of a DynamoDB stream, or the name or ARN of its table",
            };
            return refuse(format!("{:?} is no stream: {remedy}", excerpt(stream)));
        }
        if let Some(consumer) = &self.fan_out {
            let is_arn = consumer.starts_with("arn:") && consumer.contains("/consumer/");
            let is_valid = is_name(consumer, 128) || (is_arn && self.streams.len() == 1);
            if self.dynamodb_streams {
                return refuse("DynamoDB Streams has no fan-out; leave it out".into());
            } else if !is_valid {
                return refuse(format!(
                    "{:?} is no fan-out consumer: give 1 to 128 letters, digits or \"_.-\", or with one stream an ARN",
                    excerpt(consumer)
                ));
            }
        }
        for (name, value, least, most) in [
            ("max records", self.max_records.map(u64::from), 1, MAX_RECORDS.into()),
            // An iterator that rests for five minutes expires.
            ("the poll interval in ms", self.poll_interval_ms, LEAST_POLL_INTERVAL_MS, 240_000),
            ("the least read interval in ms", self.min_read_interval_ms, LEAST_POLL_INTERVAL_MS, 240_000),
            ("the checkpoint interval in ms", self.checkpoint_interval_ms, 0, MAX_DURATION_MS),
            ("the idle interval in ms", self.idle_interval_ms, 1, MAX_DURATION_MS),
            ("max buffered bytes", self.max_buffered_bytes, 1, 1 << 40),
        ] {
            if let Some(value) = value.filter(|value| !(least..=most).contains(value)) {
                return refuse(format!("{name} is {value}; choose {least} to {most}"));
            }
        }
        Ok(())
    }
}
