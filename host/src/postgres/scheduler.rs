//! What a scheduler can do only on PostgreSQL: bulk calls, notifications, and orders in the application's transaction.

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use leasekit_core::{
    scheduler::caller::{Order, Outcome},
    stores::postgres::Statement,
};
use tokio::sync::broadcast::error::RecvError;
use tokio_postgres::GenericClient;

use super::{PostgresStore, TransactionError, connection::fault};
use crate::{
    scheduler::{Keys, Scheduler, When},
    store::{BulkCalls, StoreError, async_trait},
};

#[async_trait]
impl BulkCalls for PostgresStore {
    async fn bulk(&self, text: String, is_of_worker: bool) -> Result<String, StoreError> {
        let (table, session) =
            (self.lease_table()?, if is_of_worker { self.claiming_session() } else { self.session() });
        session
            .run(Statement { text: table.bulk(), parameter: Some(text) }, false)
            .await
            .map_err(|it| table.failure(&it))
    }

    fn nudges(&self) -> BoxStream<'static, ()> {
        let topic = self.lease_table().map(|table| table.topic().to_owned()).unwrap_or_default();
        let next = async |(mut heard, topic): (tokio::sync::broadcast::Receiver<String>, String)| loop {
            match heard.recv().await {
                Ok(payload) if payload != topic => {}
                Err(RecvError::Closed) => return None,
                _ => return Some(((), (heard, topic))),
            }
        };
        stream::unfold((self.notifications.subscribe(), topic), next).boxed()
    }

    fn mail(&self, letters: &str) -> Result<String, StoreError> {
        Ok(self.lease_table()?.mail(letters))
    }
}

impl Scheduler {
    /// Like [`wake`](Scheduler::wake), but it counts only if the open `transaction` commits.
    ///
    /// It locks no row and conflicts with nothing. A worker finds it within half a second of the commit.
    pub async fn wake_in(&self, transaction: &impl GenericClient, keys: impl Keys) -> Result<(), TransactionError> {
        self.mail(transaction, Order::Letters { keys: keys.into_keys(), when: None }).await
    }

    /// The same for [`schedule`](Scheduler::schedule).
    pub async fn schedule_in(
        &self,
        transaction: &impl GenericClient,
        keys: impl Keys,
        when: When,
    ) -> Result<(), TransactionError> {
        self.mail(transaction, Order::Letters { keys: keys.into_keys(), when: Some(when) }).await
    }

    async fn mail(&self, transaction: &impl GenericClient, order: Order) -> Result<(), TransactionError> {
        let refused = |error: &dyn ToString| TransactionError::Refused(error.to_string());
        let rows = self.rows().map_err(|error| refused(&error))?;
        let calls = rows.as_postgres().ok_or_else(|| refused(&"only a scheduler on PostgreSQL takes a transaction"))?;
        let Outcome::Letters(letters) = self.order(order).await.map_err(|error| refused(&error))? else {
            unreachable!("the core answers this order with letters")
        };
        let statement = calls.mail(&letters).map_err(|error| refused(&error))?;
        transaction.batch_execute(&statement).await.map_err(|error| match fault(&error).of_mail() {
            Some(words) => refused(&words),
            None => TransactionError::Database(error),
        })
    }
}
