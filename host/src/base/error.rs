//! What can go wrong.

use leasekit_core::{
    base::{EndReason, InvalidSetting, SaveError},
    store::StoreError,
    stores::postgres::Fault,
};

/// What a handler or a keys function fails with. `?` turns any error, and any string, into it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a worker could not start, or could not do all its work. Failures that can pass are only events.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot work.
    #[error(transparent)]
    Setting(#[from] InvalidSetting),
    /// The store cannot be opened, or refuses this worker.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A stream is missing, is not the table's, or cannot be reached from the start.
    #[cfg(feature = "_streams")]
    #[error(transparent)]
    Kinesis(#[from] leasekit_core::stream::KinesisError),
    /// Every key is finished but these, which have used up their [attempts](crate::Share::max_attempts).
    #[error("{message}")]
    #[non_exhaustive]
    GaveUp {
        /// Those keys.
        keys: Vec<String>,
        /// The same in words, with their last errors.
        message: String,
    },
    /// A handler failed, and the worker was to [stop on an error](crate::Share::stop_on_error).
    #[error("{message}")]
    #[non_exhaustive]
    Handler {
        /// The handler's key.
        key: String,
        /// Its error or its panic, in words.
        message: String,
    },
    /// The WASM component cannot be used.
    #[error("{0}")]
    Component(String),
}

/// A hold is over. Stop working on its key: another worker may have it already.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct LeaseLost {
    reason: EndReason,
    message: String,
}

impl LeaseLost {
    pub(crate) fn new(reason: EndReason, message: String) -> LeaseLost {
        LeaseLost { reason, message }
    }

    /// Why it is over.
    pub fn reason(&self) -> EndReason {
        self.reason
    }
}

/// Why progress was not acknowledged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// The hold is over. A write that was already on its way may still have been stored.
    #[error(transparent)]
    Lost(#[from] LeaseLost),
    /// The progress is too large, or is not a position that this shard can move to. The hold goes on.
    #[error("{0}")]
    Refused(String),
}

impl CheckpointError {
    pub(crate) fn from_core(SaveError { lost, message }: SaveError) -> CheckpointError {
        match lost {
            Some(reason) => LeaseLost::new(reason, message).into(),
            None => CheckpointError::Refused(message),
        }
    }
}

/// Whether `error` only passes on that a hold is over.
pub(crate) fn is_loss(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |cause| cause.source())
        .any(|cause| cause.is::<LeaseLost>() || matches!(cause.downcast_ref(), Some(CheckpointError::Lost(_))))
}

/// Whether `error` or one of its causes says that a hold is over: a [`LeaseLost`], or a `COMMIT` that PostgreSQL has refused.
pub fn is_lease_lost(error: &(dyn std::error::Error + 'static)) -> bool {
    let is_refusal = |code: String| Fault { code, message: String::new() }.is_loss();
    is_loss(error) || std::iter::successors(Some(error), |cause| cause.source()).filter_map(sqlstate).any(is_refusal)
}

#[cfg_attr(not(feature = "postgres"), expect(unused_variables, reason = "only the drivers' errors have one"))]
fn sqlstate(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    #[cfg(feature = "postgres")]
    if let Some(error) = error.downcast_ref::<tokio_postgres::error::DbError>() {
        return Some(error.code().code().into());
    }
    #[cfg(feature = "sqlx")]
    if let Some(error) = error.downcast_ref::<sqlx::Error>() {
        return error.as_database_error()?.code().map(Into::into);
    }
    None
}

/// An error and its causes, each said once.
pub(crate) fn describe_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}
