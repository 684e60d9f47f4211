//! The store itself.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use leasekit_core::{
    base::InvalidSetting,
    postgres::{Names, Table},
    store::{Reply, Request},
};
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::{
    Config, Socket,
    tls::{MakeTlsConnect, TlsConnect},
};
use tokio_util::task::AbortOnDropHandle;

use super::connection::{Connect, Connection, Job};
use crate::{
    base::panics::locked,
    store::{Outcome, Page, Row, Store, StoreError, StoreErrorKind, Write, async_trait},
};

/// A store in the PostgreSQL database of `config`. Its tables are created on first use, and its workers have heartbeats.
///
/// It keeps two connections of its own, so that a busy pool cannot hold up a renewal, and connects again by itself.
pub fn postgres<T>(config: Config, tls: T) -> PostgresStore
where
    T: MakeTlsConnect<Socket, Stream: Send, TlsConnect: Send + TlsConnect<Socket, Future: Send>>,
    T: Clone + Send + Sync + 'static,
{
    let connect: Connect = Arc::new(move || {
        let (config, tls) = (config.clone(), tls.clone());
        Box::pin(async move {
            let (client, connection) = config.connect(tls).await?;
            Ok((client, AbortOnDropHandle::new(tokio::spawn(connection))))
        })
    });
    let (names, queues) = (Names::default(), Arc::default());
    PostgresStore { connect, names, foreign_schema: None, creates: true, is_of_workers: false, queues }
}

/// The store from [`postgres`]. Clones share their connections.
#[derive(Clone)]
pub struct PostgresStore {
    connect: Connect,
    names: Names,
    foreign_schema: Option<String>,
    creates: bool,
    is_of_workers: bool,
    /// For the leases and for the worker rows. A heartbeat never waits behind a batch of keys.
    queues: Arc<Mutex<[Option<mpsc::UnboundedSender<Job>>; 2]>>,
}

impl PostgresStore {
    /// The schema that has the tables. The default is `leasekit`.
    #[must_use]
    pub fn schema(mut self, name: impl Into<String>) -> PostgresStore {
        self.names.schema = Some(name.into());
        PostgresStore { queues: Arc::default(), ..self }
    }

    /// The table of the rows, after which the other objects are named. The default is `leases`.
    #[must_use]
    pub fn table(mut self, name: impl Into<String>) -> PostgresStore {
        self.names.table = Some(name.into());
        PostgresStore { queues: Arc::default(), ..self }
    }

    /// Names the job, which keeps its keys apart from those of other jobs in that table. `share` and `consume` need it.
    /// Locks, elections and `once` do not; without it they are in the scope `leases`.
    #[must_use]
    pub fn scope(mut self, name: impl Into<String>) -> PostgresStore {
        self.names.scope = Some(name.into());
        PostgresStore { queues: Arc::default(), ..self }
    }

    /// Whether missing tables are created, as they are by default.
    #[must_use]
    pub fn create(self, creates: bool) -> PostgresStore {
        PostgresStore { creates, ..self }
    }

    /// Refuses to open if leasekit has tables in this schema, which the command's URL names for another program.
    #[doc(hidden)]
    #[must_use]
    pub fn foreign_schema(self, name: String) -> PostgresStore {
        PostgresStore { foreign_schema: Some(name), ..self }
    }

    /// The SQL that creates the tables, and the least grants for `role`.
    ///
    /// # Errors
    ///
    /// If PostgreSQL cannot hold one of the names.
    pub fn schema_sql(&self, role: &str) -> Result<String, InvalidSetting> {
        Table::new(&self.names)?.schema_sql(role)
    }

    pub(super) fn lease_table(&self) -> Result<Table, StoreError> {
        let table =
            Table::new(&self.names).map_err(|error| StoreError::new(StoreErrorKind::Invalid, error.to_string()))?;
        Ok(if self.is_of_workers { table.of_workers() } else { table })
    }

    async fn open_creating(&self, creates: bool) -> Result<(), StoreError> {
        let (mut connection, table) = (Connection::new(self.connect.clone()), self.lease_table()?);
        if let Some(schema) = &self.foreign_schema {
            table.found_elsewhere(schema, connection.run(table.look_in(schema)).await)?;
        }
        connection.open(&table, creates).await
    }

    fn enqueue(&self, job: Job) -> Result<(), StoreError> {
        let queue = &mut locked(&self.queues)[usize::from(self.is_of_workers)];
        // The task ends with the runtime that it was started on.
        if queue.as_ref().is_none_or(mpsc::UnboundedSender::is_closed) {
            let (sender, jobs) = mpsc::unbounded_channel();
            tokio::spawn(Connection::new(self.connect.clone()).serve(self.lease_table()?, jobs));
            *queue = Some(sender);
        }
        _ = queue.as_ref().map(|queue| queue.send(job));
        Ok(())
    }

    async fn call(&self, request: Request) -> Result<Reply, StoreError> {
        let (caller, reply) = oneshot::channel();
        self.enqueue((request, caller))?;
        match reply.await {
            Ok(Reply::Failed(error)) => Err(error),
            reply => reply.map_err(|_| StoreError::new(StoreErrorKind::Unavailable, "the runtime is shutting down")),
        }
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn open(&self) -> Result<(), StoreError> {
        self.open_creating(self.creates).await
    }

    async fn open_existing(&self) -> Result<(), StoreError> {
        self.open_creating(false).await
    }

    async fn scan(&self, after: Option<&str>) -> Result<Page, StoreError> {
        match self.call(Request::Scan { after: after.map(Into::into) }).await? {
            Reply::Page(page) => Ok(page),
            _ => unreachable!("the core answers a scan with a page"),
        }
    }

    async fn get(&self, key: &str) -> Result<Option<Row>, StoreError> {
        let reply = self.call(Request::Get { key: key.into() }).await?;
        Ok(if let Reply::Found(row) = reply { Some(row) } else { None })
    }

    async fn write(&self, write: Write) -> Result<Outcome, StoreError> {
        match self.call(Request::Write(write)).await? {
            Reply::Written(outcome) => Ok(outcome),
            _ => unreachable!("the core answers a write with an outcome"),
        }
    }

    fn worker_rows(&self) -> Option<Arc<dyn Store>> {
        Some(Arc::new(PostgresStore { is_of_workers: true, ..self.clone() }))
    }

    fn heartbeats_by_default(&self) -> bool {
        true
    }

    fn check_scope(&self) -> Result<(), InvalidSetting> {
        Table::new(&self.names)?.check_scope()
    }

    async fn find_scope(&self) -> Result<Option<Arc<dyn Store>>, StoreError> {
        let table = self.lease_table()?;
        let Some(listing) = table.list_scopes() else { return Ok(None) };
        let scope = table.only_scope(Connection::new(self.connect.clone()).run(listing).await)?;
        Ok(Some(Arc::new(self.clone().scope(scope))))
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("PostgresStore").field("names", &self.names).finish_non_exhaustive()
    }
}
