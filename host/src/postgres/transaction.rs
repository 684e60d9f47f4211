//! Checkpoints and fences inside the application's own transactions.

#[cfg(feature = "_streams")]
use leasekit_core::stream::Record;
use leasekit_core::{base::EndReason, hold::Link, stores::postgres::Statement};

use super::{InTransaction, PostgresStore};
#[cfg(feature = "_streams")]
use crate::stream::Batch;
use crate::{
    base::error::{CheckpointError, LeaseLost},
    hold::Hold,
    recipes::{Leadership, Run, Turn},
    scheduler,
};

/// Why a checkpoint, a fence, a wake or a timer is not in the transaction. Roll that back.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransactionError {
    /// The hold is over, or is of another store.
    #[error("{0}")]
    Lost(#[source] LeaseLost),
    /// What was given cannot be stored, a scheduler's tables cannot be opened, or the client is in no transaction.
    #[error("{0}")]
    Refused(String),
    /// The statement failed for another reason, such as a serialization failure.
    #[error(transparent)]
    Database(tokio_postgres::Error),
    /// The same in a transaction of sqlx.
    #[cfg(feature = "sqlx")]
    #[error("{0}")]
    Sqlx(#[source] sqlx::Error),
    /// The same from a [function](super::with_function) of yours.
    #[error(transparent)]
    Function(super::SqlError),
}

impl From<CheckpointError> for TransactionError {
    fn from(error: CheckpointError) -> TransactionError {
        match error {
            CheckpointError::Lost(lost) => TransactionError::Lost(lost),
            CheckpointError::Refused(message) => TransactionError::Refused(message),
        }
    }
}

/// What can [fence](PostgresStore::fence_in) a transaction. A hold, a turn, a leadership, a run and a batch turn into one.
#[derive(Clone, Copy, Debug)]
pub struct Fence<'a> {
    key: &'a str,
    token: u64,
    /// `None` for a turn.
    hold: Option<&'a Hold>,
}

impl<'a> From<&'a Hold> for Fence<'a> {
    fn from(hold: &'a Hold) -> Fence<'a> {
        Fence { key: hold.key(), token: hold.token(), hold: Some(hold) }
    }
}

impl<'a> From<&'a Turn> for Fence<'a> {
    fn from(turn: &'a Turn) -> Fence<'a> {
        Fence { key: turn.key(), token: turn.token(), hold: None }
    }
}

impl<'a> From<&'a Leadership> for Fence<'a> {
    fn from(leadership: &'a Leadership) -> Fence<'a> {
        Fence::from(&**leadership)
    }
}

impl<'a> From<&'a Run> for Fence<'a> {
    fn from(run: &'a Run) -> Fence<'a> {
        Fence::from(&**run)
    }
}

impl<'a> From<&'a scheduler::Run> for Fence<'a> {
    fn from(run: &'a scheduler::Run) -> Fence<'a> {
        Fence::from(&**run)
    }
}

#[cfg(feature = "_streams")]
impl<'a> From<&'a Batch> for Fence<'a> {
    fn from(batch: &'a Batch) -> Fence<'a> {
        Fence::from(&batch.hold)
    }
}

impl PostgresStore {
    /// Puts a checkpoint into the open `transaction`. That can then commit only if no later hold of the key has begun,
    /// and the hold's checkpoint before this one has committed.
    ///
    /// The next holder resumes from exactly what was committed. The same cursor again is a retry, which is refused if
    /// the first try has committed and this one writes. A refusal makes the transaction fail and ends the hold, so
    /// that work starts again from what is stored.
    pub async fn checkpoint_in(
        &self,
        transaction: impl InTransaction,
        hold: &Hold,
        cursor: impl Into<String>,
    ) -> Result<(), TransactionError> {
        self.link_in(transaction, hold, Ok(cursor.into())).await
    }

    /// The same for a batch: up to `record`. With `None` that is all of it, or under `run_records` the current record.
    #[cfg(feature = "_streams")]
    pub async fn checkpoint_batch_in(
        &self,
        transaction: impl InTransaction,
        batch: &Batch,
        record: Option<&Record>,
    ) -> Result<(), TransactionError> {
        let named = record.map(|record| batch.position_of(record).map(|position| position.to_string()));
        match named.or_else(|| batch.position().map(Ok)) {
            Some(position) => self.link_in(transaction, &batch.hold, position).await,
            None => self.fence_in(transaction, batch).await,
        }
    }

    /// Lets the open `transaction` commit only if no later hold or turn has begun.
    pub async fn fence_in(
        &self,
        mut transaction: impl InTransaction,
        fence: impl Into<Fence<'_>>,
    ) -> Result<(), TransactionError> {
        self.add(&mut transaction, fence.into(), false, None).await.map(drop)
    }

    /// For the Python package, whose cursor can be of a wrong type.
    #[doc(hidden)]
    pub async fn link_in(
        &self,
        mut transaction: impl InTransaction,
        hold: &Hold,
        cursor: Result<String, CheckpointError>,
    ) -> Result<(), TransactionError> {
        if hold.is_of_test() {
            return Ok(hold.checkpoint(cursor?).await?);
        }
        let link = match async { hold.link(cursor?).await }.await {
            Ok(link) => link,
            Err(error) => {
                hold.refused(false);
                _ = transaction.run(&Statement::fail_transaction()).await;
                return Err(error.into());
            }
        };
        let added = self.add(&mut transaction, hold.into(), hold.position().is_some(), Some(&link)).await;
        match &added {
            Err(TransactionError::Lost(lost)) if lost.reason() == EndReason::Taken => hold.disowned(),
            Err(TransactionError::Lost(lost)) => {
                hold.refused(lost.reason() == EndReason::Repeated);
                // So that a loop of retries finds the signal cancelled.
                hold.ended().await;
            }
            _ => {}
        }
        if added? {
            hold.bare(link);
        }
        Ok(())
    }

    /// Returns whether the transaction had written nothing yet.
    async fn add(
        &self,
        transaction: &mut impl InTransaction,
        Fence { key, token, hold }: Fence<'_>,
        is_shard: bool,
        link: Option<&Link>,
    ) -> Result<bool, TransactionError> {
        if let Some(hold) = hold.filter(|hold| hold.is_of_test()) {
            return hold.check().map(|()| false).map_err(TransactionError::Lost);
        }
        let scheduler = hold.and_then(|hold| hold.scheduler().get());
        let table = self.lease_table().map_err(|error| TransactionError::Refused(error.message))?;
        let table = scheduler.map_or(Ok(table.clone()), |name| table.of_scheduler(name));
        let table = table.map_err(|error| TransactionError::Refused(error.to_string()))?;
        let statement = table.checkpoint(key, token, is_shard, link);
        let answer = transaction.run(&statement).await.map_err(|(fault, error)| {
            fault.of_checkpoint(key, hold.is_none()).map_or(error, |known| CheckpointError::from_core(known).into())
        })?;
        Ok(answer == "bare")
    }
}
