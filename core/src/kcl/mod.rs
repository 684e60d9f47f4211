//! The Kinesis Client Library's lease API. It may use `stores` and the layers below that.
//!
//! A [`Job`] is one operation of KCL's lease manager, and a [`Taker`] is its lease taker. Both write as KCL does, so
//! they promise what KCL promises: less than a [`Worker`](crate::worker::Worker).

mod error;
mod job;
mod lease;
mod row;
mod taker;
mod writes;

pub use error::LeasingError;
pub use job::{Answer, Capacity, Job, JobStep, Task};
pub use lease::{Attribute, Lease};
pub use taker::{Taker, TakerSettings};
