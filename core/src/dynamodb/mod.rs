//! DynamoDB's side of the store interface: items in, requests out, and what its errors mean.

pub(crate) mod compact;
pub(crate) mod decode;
pub(crate) mod item;
pub(crate) mod page;
mod request;
pub(crate) mod table;

pub use request::{Call, Direct, Operation, failure, read_reply, render};
pub use table::{Opening, OpeningStep};

use crate::{
    lease::{Lease, Problem},
    store::Row,
};
use decode::Decoded;

/// Decodes one row. `None` is a row that is not a lease, such as KCL 3.5's leader lock.
pub fn decode(row: &Row) -> Result<Option<Lease>, Problem> {
    match decode::decode_text(row.as_str()) {
        Decoded::Lease(view) => Ok(Some(view.into_lease())),
        Decoded::Other(_) => Ok(None),
        Decoded::Bad(problem) => Err(problem),
    }
}
