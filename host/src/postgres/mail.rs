//! A scheduler's wakes and timers in the application's own transaction.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use leasekit_core::{
    scheduler::caller::{Letters, Look, PATIENCE_MS, letters},
    stores::postgres::{Statement, Table},
};

use super::{InTransaction, TransactionError};
use crate::{
    base::{clock::Clock, zone::zone_offsets},
    scheduler::{Keys, Scheduler, When},
};

fn refused(error: impl ToString) -> TransactionError {
    TransactionError::Refused(error.to_string())
}

impl Scheduler {
    /// Like [`wake`](Scheduler::wake), but it counts only if the open `transaction` commits.
    ///
    /// It locks no row and conflicts with nothing. A worker finds it within half a second of the commit. A refusal makes
    /// the transaction fail.
    pub async fn wake_in(&self, transaction: impl InTransaction, keys: impl Keys) -> Result<(), TransactionError> {
        self.order_in(transaction, Ok((keys.into_keys(), None))).await
    }

    /// The same for [`schedule`](Scheduler::schedule).
    pub async fn schedule_in(
        &self,
        transaction: impl InTransaction,
        keys: impl Keys,
        when: When,
    ) -> Result<(), TransactionError> {
        self.order_in(transaction, Ok((keys.into_keys(), Some(when)))).await
    }

    /// For the Python package, whose arguments can be of a wrong type.
    #[doc(hidden)]
    pub async fn order_in(
        &self,
        mut transaction: impl InTransaction,
        order: Result<(Vec<String>, Option<When>), String>,
    ) -> Result<(), TransactionError> {
        let calls = self.rows().map_err(refused)?.as_postgres();
        let calls = calls.ok_or_else(|| refused("only a scheduler on PostgreSQL takes a transaction"))?;
        let mailed = async {
            let (table, (keys, when)) = (calls.statements().map_err(refused)?, order.map_err(refused)?);
            let letters = self.write_letters(&mut transaction, &table, &keys, when.as_ref()).await?;
            let outcome = transaction.run(&table.mail(&letters)).await;
            outcome.map(drop).map_err(|(fault, error)| fault.of_mail().map_or(error, refused))
        }
        .await;
        self.0.has_mailed.store(mailed.is_ok(), Relaxed);
        if let Err(TransactionError::Refused(_)) = mailed {
            _ = transaction.run(&Statement::fail_transaction()).await;
        }
        mailed
    }

    async fn write_letters(
        &self,
        transaction: &mut impl InTransaction,
        table: &Table,
        keys: &[String],
        when: Option<&When>,
    ) -> Result<String, TransactionError> {
        let (wall, mut time, mut zone) = (Clock::start().now().wall, None, None);
        loop {
            match letters(keys, when, wall, self.0.has_mailed.load(Relaxed), time, zone.clone()).map_err(refused)? {
                Letters::Ready(letters) => return Ok(letters),
                Letters::NeedsZone(query) => zone = Some((query.clone(), zone_offsets(&query).map_err(refused)?)),
                Letters::NeedsLook => time = Some(self.look(transaction, table).await?),
            }
        }
    }

    /// Creates the tables if they are missing, and returns the store's time.
    async fn look(&self, transaction: &mut impl InTransaction, table: &Table) -> Result<u64, TransactionError> {
        let answer = transaction.run(&table.look_from_inside()).await.map_err(|(_, error)| error)?;
        let unread = |_| refused("the function that runs SQL must return the first column of the first row");
        let Look { exists, time_ms } = serde_json::from_str(&answer).map_err(unread)?;
        if !exists {
            self.forget_opening();
            self.open(Duration::from_millis(PATIENCE_MS)).await.map_err(refused)?;
        }
        Ok(time_ms)
    }
}
