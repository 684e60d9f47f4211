//! `leasekit consume`: a stream's records as JSON lines, or through MultiLang processors.

#[cfg(feature = "aws")]
mod execute;
#[cfg(feature = "aws")]
mod multilang;
#[cfg(feature = "aws")]
mod outlet;
#[cfg(feature = "aws")]
mod output;
#[cfg(feature = "aws")]
mod properties;

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args};
use leasekit_core::stream::Start;

#[cfg(not(feature = "aws"))]
use crate::failure::Failure;
use crate::flags::{Common, duration, start};

const DETAILS: &str = r#"Each line has stream, shard, sequenceNumber, subSequenceNumber, partitionKey, explicitHashKey, arrivedAtMs and data (in base64).
From DynamoDB it has stream, shard, sequenceNumber and record, which is the change as DynamoDB Streams sends it. A record counts
as handled once its line is written to a file, or a pipe's reader has taken it.

With --multilang or --properties, each held shard has a processor instead, which speaks KCL's MultiLang protocol and makes its
own checkpoints. One that exits, is too slow or breaks the protocol starts again from its shard's checkpoint.

The first SIGTERM, SIGINT or SIGHUP hands the shards over, and a second hurries.

Exit status:
  0         A signal asked for a stop, or the reader of the output has gone
  1         The store, a stream or the output is unusable, or the table belongs to another stream
  2         A flag, a setting or the properties file is wrong
  3         A processor failed, with --stop-on-error
  126, 127  The processor is not executable, or not found

Examples:
  leasekit consume clicks --store sqlite:clicks.db --from latest | jq -r '.data | @base64d'
  leasekit consume clicks --from 2026-03-01T09:00:00Z --store dynamodb://clicks-to-warehouse
  leasekit consume clicks --store dynamodb://warehouse --fan-out warehouse --multilang -- python3 processor.py
  leasekit consume arn:aws:dynamodb:us-east-1:123456789012:table/orders --store sqlite:orders.db
  leasekit consume --properties kcl.properties"#;

/// Print the records of a Kinesis or DynamoDB stream as JSON lines, or give them to KCL's processors
///
/// Start it as often as you like, on one store: the workers split the shards, and resume from their checkpoints.
#[derive(Args)]
#[command(after_help = DETAILS, group(ArgGroup::new("processors")), mut_arg("stop_on_error", |it| it.requires("processors")))]
pub struct Consume {
    /// A Kinesis stream's name or ARN, or the ARN of a DynamoDB stream or table. Several imply --multi-stream
    #[arg(value_name = "STREAM", required_unless_present = "properties")]
    streams: Vec<String>,
    /// Read Kinesis with enhanced fan-out, as the consumer with this name or ARN. A name is registered if it is missing
    #[arg(long, value_name = "NAME")]
    fan_out: Option<String>,
    /// Run CMD for each held shard, as KCL's MultiLang daemon does
    #[arg(long, group = "processors", requires = "command")]
    multilang: bool,
    /// The same, with the stream, the table, the processor and all else from that daemon's properties file
    #[arg(long, value_name = "FILE", group = "processors", conflicts_with_all = [
        "streams", "multi_stream", "command", "store", "from", "fan_out", "max_leases", "max_records", "poll_interval",
        "min_read_interval", "lease_duration", "wind_up_timeout", "idle_interval",
    ])]
    properties: Option<PathBuf>,
    /// How long a processor may take to answer a message, or to make its next checkpoint [default: 10m, or as the properties say]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true, requires = "processors")]
    response_timeout: Option<Duration>,
    /// Give a processor an empty batch whenever it has had none for this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true, requires = "processors")]
    idle_interval: Option<Duration>,
    /// How long a shard gets to wind up before it moves [default: the lease duration]
    #[arg(long, value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    wind_up_timeout: Option<Duration>,
    /// Where to begin if the store has no checkpoints: oldest, latest, a time (RFC 3339), or how long ago (15m)
    #[arg(long, value_name = "START", default_value = "oldest", value_parser = start, allow_hyphen_values = true)]
    from: Start,
    /// Use KCL's multi-stream keys, even for one stream
    #[arg(long)]
    multi_stream: bool,
    /// A name for people to read; it need not be unique [default: the host name]
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// The most shards that this worker holds [default: no limit]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_leases: Option<u32>,
    /// The most records between checkpoints
    #[arg(long, value_name = "N", default_value_t = 10_000, allow_negative_numbers = true)]
    max_records: u32,
    /// How often a shard that has caught up is read
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = duration, allow_hyphen_values = true)]
    poll_interval: Duration,
    /// The least time between two reads of a shard, even of one that is behind
    #[arg(long, value_name = "DURATION", default_value = "200ms", value_parser = duration, allow_hyphen_values = true)]
    min_read_interval: Duration,
    /// The least time between two checkpoints of a shard
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration, allow_hyphen_values = true, conflicts_with = "processors")]
    checkpoint_interval: Duration,
    /// Skip the parts of an aggregate that hash to another shard, as KCL does. Only the KPL sends those again
    #[arg(long)]
    skip_foreign_parts: bool,
    /// Balance by each shard's bytes a second, not by the number of shards. It needs --heartbeats
    #[arg(long)]
    weigh_by_throughput: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    kcl: crate::kcl::KclFlags,
    /// The processor and its arguments. No shell is involved
    #[arg(value_name = "CMD", last = true, requires = "multilang")]
    command: Vec<OsString>,
}

#[cfg(not(feature = "aws"))]
impl Consume {
    pub async fn execute(self) -> Result<(), Failure> {
        Err(Failure::missing_feature("Kinesis", "aws"))
    }
}
