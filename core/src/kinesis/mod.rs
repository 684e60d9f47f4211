//! Consuming Kinesis: a [`Consumer`] machine that runs beside a [`Worker`](crate::worker::Worker).
//!
//! The worker decides who holds each shard's lease. The consumer keeps the table in step with the streams, and reads
//! the shards that the worker holds. Start it first, and start the worker at [`Action::Ready`].

mod aggregate;
mod api;
mod consumer;
mod context;
mod identity;
mod keeper;
mod lineage;
mod message;
mod poller;
mod reader;
mod record;
mod rows;
mod settings;
mod survey;

pub use api::{Call, KinesisError, KinesisErrorKind, Operation, Response};
pub use consumer::Consumer;
pub use message::{Action, Delivery, Failure, Input, LastBatch, Notice, NoticeKind, Step};
pub use record::Record;
pub use settings::{Settings, Start};
pub use survey::{LagProbe, Listing, Shard};
