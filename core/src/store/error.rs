//! Why a store gave no definite answer.

use serde::{Deserialize, Serialize};

/// A failed store call. After a write it means "unknown", never "not applied".
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(rename = "Failure"), schemars(rename = "Failure"))]
#[error("{message}")]
#[non_exhaustive]
pub struct StoreError {
    /// What sort of failure it is.
    pub kind: StoreErrorKind,
    /// The cause and, where there is one, the remedy.
    pub message: String,
}

/// The sorts of [`StoreError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The store is unreachable, slow or failing.
    Unavailable,
    /// The store is out of capacity.
    Throttled,
    /// Credentials or permissions are missing.
    Denied,
    /// The table does not exist.
    MissingTable,
    /// The table or the request has the wrong shape.
    Invalid,
}

impl StoreError {
    /// An error of this kind.
    pub fn new(kind: StoreErrorKind, message: impl Into<String>) -> StoreError {
        StoreError { kind, message: message.into() }
    }

    /// What a call that has timed out counts as.
    #[doc(hidden)]
    pub fn late() -> StoreError {
        StoreError::new(StoreErrorKind::Unavailable, "the store did not answer in time")
    }

    pub(crate) fn invalid(message: impl Into<String>) -> StoreError {
        StoreError::new(StoreErrorKind::Invalid, message)
    }

    /// Whether one of the user's DynamoDB transactions was in the way. It is over within milliseconds.
    pub(crate) fn is_conflict(&self) -> bool {
        self.message.contains("(TransactionConflictException:")
    }

    /// Whether trying again can help without anyone changing the setup.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, StoreErrorKind::Unavailable | StoreErrorKind::Throttled)
    }
}
