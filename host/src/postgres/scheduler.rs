//! What schedulers and locks can do only on PostgreSQL: bulk calls and notifications.

use futures_util::{
    Stream, StreamExt,
    future::ready,
    stream::{self, BoxStream},
};
use leasekit_core::stores::postgres::{SqlFunctions, Statement, Table};
use tokio::sync::broadcast::error::RecvError;

use super::PostgresStore;
use crate::store::{BulkCalls, StoreError, async_trait};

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

    fn statements(&self) -> Result<Table, StoreError> {
        self.lease_table()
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
