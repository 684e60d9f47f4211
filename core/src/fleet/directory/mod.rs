//! Finding the worker that holds a key.

mod buckets;
mod follow;

pub use buckets::{Buckets, buckets};
pub(crate) use buckets::{FIRST_BUCKET, bucket_number};
pub use follow::{Directory, Report};
use serde::{Deserialize, Serialize};

use crate::fleet::roster::row::Presence;

/// The worker that was last seen to hold a key. It is a hint: only that worker knows whether its hold is valid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[non_exhaustive]
pub struct Holder {
    /// Its id, as it appears in the table.
    pub holder: String,
    /// The address that it states.
    pub address: Option<String>,
}

impl Holder {
    pub(crate) fn new(id: &str, presence: Option<&Presence>) -> Holder {
        Holder { holder: id.to_owned(), address: presence.and_then(|presence| presence.address.clone()) }
    }
}
