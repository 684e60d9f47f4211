//! Reading Kinesis and DynamoDB Streams. It may use `lease` and the layers below that.
//!
//! A [`Consumer`] keeps the table in step with the streams, and reads the shards that it is told are held. It knows
//! nothing of how they come to be held: a worker that is given streams runs one as a part of itself.

mod aggregate;
mod api;
mod consumer;
mod context;
mod dynamodb;
mod identity;
mod lag;
mod lineage;
mod listing;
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
pub use consumer::Consumer;
pub(crate) use consumer::FIRST_ID;
pub(crate) use context::Outcome;
pub use dynamodb::is_dynamodb_arn;
pub(crate) use dynamodb::{NO_RANGE, names_stream};
pub use lag::LagProbe;
pub use listing::{Listing, Shard};
pub use message::{Action, Delivery, Failure, Input, LastBatch, Notice, NoticeKind};
pub use record::{Record, check_delivered};
pub use settings::{Settings, Start};
