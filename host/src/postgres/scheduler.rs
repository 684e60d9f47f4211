//! What schedulers and locks can do only on PostgreSQL: bulk calls, notifications, and orders in the application's transaction.

use futures_util::{
    Stream, StreamExt,
    future::ready,
    stream::{self, BoxStream},
};
use leasekit_core::{
    scheduler::caller::{Order, Outcome},
    stores::postgres::{SqlFunctions, Statement},
};
use tokio::sync::broadcast::error::RecvError;

use super::{InTransaction, PostgresStore, TransactionError};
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
        self.heard().filter(move |payload| ready(payload.as_ref().is_none_or(|it| *it == topic))).map(drop).boxed()
    }

    fn news_of_turns(&self, start: String) -> BoxStream<'static, String> {
        self.heard().filter_map(move |payload| ready(payload.filter(|it| it.starts_with(&start)))).boxed()
    }

    fn mail(&self, letters: &str) -> Result<Statement, StoreError> {
        Ok(self.lease_table()?.mail(letters))
    }

    fn sql_functions(&self) -> Option<SqlFunctions> {
        self.lease_table().ok().map(|table| table.sql_functions())
    }
}

impl PostgresStore {
    /// The payload of each notification, and `None` where some were missed.
    fn heard(&self) -> impl Stream<Item = Option<String>> + use<> {
        stream::unfold(self.notifications.subscribe(), async |mut heard| match heard.recv().await {
            Err(RecvError::Closed) => None,
            payload => Some((payload.ok(), heard)),
        })
    }
}

impl Scheduler {
    /// Like [`wake`](Scheduler::wake), but it counts only if the open `transaction` commits.
    ///
    /// It locks no row and conflicts with nothing. A worker finds it within half a second of the commit.
    pub async fn wake_in(&self, transaction: impl InTransaction, keys: impl Keys) -> Result<(), TransactionError> {
        self.mail(transaction, Order::Letters { keys: keys.into_keys(), when: None }).await
    }

    /// The same for [`schedule`](Scheduler::schedule).
    pub async fn schedule_in(
        &self,
        transaction: impl InTransaction,
        keys: impl Keys,
        when: When,
    ) -> Result<(), TransactionError> {
        self.mail(transaction, Order::Letters { keys: keys.into_keys(), when: Some(when) }).await
    }

    async fn mail(&self, mut transaction: impl InTransaction, order: Order) -> Result<(), TransactionError> {
        let refused = |error: &dyn ToString| TransactionError::Refused(error.to_string());
        let rows = self.rows().map_err(|error| refused(&error))?;
        let calls = rows.as_postgres().ok_or_else(|| refused(&"only a scheduler on PostgreSQL takes a transaction"))?;
        let Outcome::Letters(letters) = self.order(order).await.map_err(|error| refused(&error))? else {
            unreachable!("the core answers this order with letters")
        };
        let statement = calls.mail(&letters).map_err(|error| refused(&error))?;
        let outcome = transaction.run(&statement).await;
        outcome.map(drop).map_err(|(fault, error)| fault.of_mail().map_or(error, |words| refused(&words)))
    }
}
