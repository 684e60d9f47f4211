//! KCL's three kinds of failure, and a refused argument.

use serde::Serialize;

use crate::store::{StoreError, StoreErrorKind};

/// Why a lease manager or a lease taker failed. After a write, only the last kind means that nothing was stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
#[serde(tag = "kind", content = "message", rename_all = "camelCase")]
#[non_exhaustive]
pub enum LeasingError {
    /// The store is unreachable or failing, or refuses the credentials.
    #[error("{0}")]
    Dependency(String),
    /// The table is missing or has the wrong shape, or the row is damaged.
    #[error("{0}")]
    InvalidState(String),
    /// The store is out of capacity.
    #[error("{0}")]
    ProvisionedThroughput(String),
    /// A lease or a setting cannot work. Nothing was sent.
    #[error("{0}")]
    InvalidArgument(String),
}

impl From<StoreError> for LeasingError {
    fn from(StoreError { kind, message }: StoreError) -> LeasingError {
        match kind {
            StoreErrorKind::Throttled => LeasingError::ProvisionedThroughput(message),
            StoreErrorKind::MissingTable | StoreErrorKind::Invalid => LeasingError::InvalidState(message),
            StoreErrorKind::Unavailable | StoreErrorKind::Denied => LeasingError::Dependency(message),
        }
    }
}

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::kcl::LeasingError::InvalidArgument(format!($($message)+)));
        }
    };
}
pub(super) use require;
