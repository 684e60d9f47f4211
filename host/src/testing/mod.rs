//! For the tests of your handlers: a hold, a run and a batch that need no worker, and a Kinesis stream in memory.
//!
//! To run whole workers, use [`memory`](crate::memory), tokio's paused time and
//! [`stop_on_error`](crate::Share::stop_on_error).
// It may use every other layer.

mod hold;
mod run;
mod stream;

pub use hold::{TestBatch, TestHold};
pub use leasekit_core::stream::{LastBatch, Record, Start};
pub use run::TestRun;
pub use stream::MemoryStream;

pub use crate::{
    stream::{Batch, GiveUp, ShardHold},
    worker::consume::Consume,
};
