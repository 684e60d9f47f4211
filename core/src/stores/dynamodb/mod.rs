//! DynamoDB's side of the store interface: requests out, responses in, and what its errors mean.

mod index;
mod region;
mod request;
pub(crate) mod table;

pub use index::scheduler_table;
pub use request::{Call, failure, read_reply, render};
pub use table::Opening;
