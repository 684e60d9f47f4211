//! The Kinesis Client Library's lease API, and a worker's place in a fleet of KCL workers.
//!
//! A [`Job`] is one operation of KCL's lease manager, and a [`Taker`] is its lease taker. Both write as KCL does, so
//! they promise what KCL promises: less than a [`Worker`](crate::worker::Worker).

mod error;
mod job;
mod lease;
mod membership;
pub mod plan;
mod row;
mod taker;
mod wire;
mod writes;

pub use error::LeasingError;
pub use job::{Answer, Capacity, Job, JobStep, Task};
pub use lease::{Attribute, Lease};
pub(crate) use membership::Membership;
pub use membership::{KclMode, KclSettings};
pub use taker::{Taker, TakerSettings};
