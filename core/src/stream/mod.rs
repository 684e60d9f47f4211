//! Reading Kinesis and DynamoDB Streams. It may use `worker` and the layers below that.
//!
//! A [`StreamWorker`] owns a worker, which gets the holds, and a `Consumer`, which keeps the table in step with the
//! streams and reads the shards that are held.

mod aggregate;
mod api;
mod consumer;
mod context;
mod dynamodb;
mod handling;
mod identity;
mod lag;
mod lineage;
mod listing;
mod machine;
mod message;
mod pacing;
mod reader;
mod record;
mod registration;
mod rows;
mod settings;
mod shard_end;
mod source;
mod syncer;

pub use api::{Call, KinesisError, KinesisErrorKind, Operation, Response};
pub use dynamodb::is_dynamodb_arn;
pub(crate) use dynamodb::{NO_RANGE, names_stream};
pub use handling::{RecordFailure, check_record_attempts, is_left_over};
pub use lag::LagProbe;
pub use listing::{Listing, Shard};
pub use machine::{Action, Input, StreamWorker};
use message::{Cue, Failure, Output};
pub use message::{Delivery, LastBatch, Notice, NoticeKind};
pub use record::{Record, check_delivered};
pub use settings::{Settings, Start};
