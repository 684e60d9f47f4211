//! What an application's tests stand on: one hold without a worker, and a Kinesis stream in memory.
//! It may use `stream` and the layers below that.

mod hold;
mod stream;

pub use hold::{TEST_HOLD, TestHold};
pub use stream::MemoryStream;
