//! The store itself.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::Instant,
};

use futures_util::{FutureExt, future::join_all};
use leasekit_core::{
    base::InvalidSetting,
    store::{Reply, Request},
    stores::postgres::{Names, Table},
};
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio_postgres::{
    Config, Socket,
    tls::{MakeTlsConnect, TlsConnect},
};

use super::{
    connection::Connection,
    connector::Connector,
    queue::{Job, serve},
    session::Session,
};
use crate::{
    base::{error::BoxError, panics::locked},
    store::{BulkCalls, Listed, Listing, Outcome, Page, Row, Store, StoreError, StoreErrorKind, Write, async_trait},
};

/// A store in the PostgreSQL database of `config`. Its tables are created on first use, and its workers have heartbeats.
///
/// It keeps two connections of its own, and a third for schedulers' workers, so that a busy pool cannot hold up a renewal, and connects again by itself.
/// Of several hosts it takes the first that answers and can write, and begins with the one that last worked.
pub fn postgres<T>(config: Config, tls: T) -> PostgresStore
where
    T: MakeTlsConnect<Socket, Stream: Send, TlsConnect: Send + TlsConnect<Socket, Future: Send>>,
    T: Clone + Send + Sync + 'static,
{
    let notifications = broadcast::Sender::new(64);
    let heard = notifications.clone();
    let open = move |config| Connection::open(config, tls.clone(), heard.clone()).boxed();
    PostgresStore {
        connector: Connector::new(&config, Arc::new(open)),
        names: Names::default(),
        foreign_schema: None,
        creates: true,
        is_of_workers: false,
        opening: Arc::default(),
        sessions: Arc::default(),
        queues: Arc::default(),
        notifications,
    }
}

/// The store from [`postgres`]. Clones share their connections, whatever their scopes.
#[derive(Clone)]
pub struct PostgresStore {
    connector: Connector,
    names: Names,
    foreign_schema: Option<String>,
    creates: bool,
    is_of_workers: bool,
    opening: Arc<tokio::sync::Mutex<Option<Opening>>>,
    /// For the leases, the worker rows, and the claims of schedulers. A heartbeat never waits behind a batch of keys.
    sessions: Arc<Mutex<[Option<Session>; 3]>>,
    queues: Arc<Mutex<[Option<Queue>; 2]>>,
    pub(super) notifications: broadcast::Sender<String>,
}

/// The latest opening that ran to its end.
struct Opening {
    key: (Table, Option<String>, bool),
    began: Instant,
    result: Result<(), StoreError>,
}

type Queue = (mpsc::UnboundedSender<Job>, Session);

impl PostgresStore {
    /// The store as what it is, if it is on PostgreSQL. It is for one from [`open`](crate::open).
    pub fn of(store: &impl Store) -> Option<&PostgresStore> {
        (store.as_postgres()? as &dyn std::any::Any).downcast_ref()
    }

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

    /// Calls `fetch` for the password of each new connection, as for an IAM token or a secret that is rotated. It is
    /// given the settings with the one host that is being tried. An empty password leaves the one in those settings.
    #[must_use]
    pub fn password<F>(mut self, fetch: impl Fn(Config) -> F + Send + Sync + 'static) -> PostgresStore
    where
        F: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        self.connector.password = Some(Arc::new(move |config| fetch(config).boxed()));
        PostgresStore { opening: Arc::default(), sessions: Arc::default(), queues: Arc::default(), ..self }
    }

    /// Cancels the calls that are under way, and closes the connections. A later call connects again.
    ///
    /// Dropping the store does that in the background. Await this if the runtime ends next, or a call that waits for a
    /// synchronous replica stays on the server. It takes about two seconds at most.
    pub async fn close(&self) {
        let sessions = std::mem::take(&mut *locked(&self.sessions));
        join_all(sessions.iter().flatten().map(Session::close)).await;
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

    /// The grants of [`schema_sql`](PostgresStore::schema_sql) alone.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn grants_sql(&self, role: &str) -> Result<String, InvalidSetting> {
        Table::new(&self.names)?.grants_sql(role)
    }

    pub(super) fn lease_table(&self) -> Result<Table, StoreError> {
        let table =
            Table::new(&self.names).map_err(|error| StoreError::new(StoreErrorKind::Invalid, error.to_string()))?;
        Ok(if self.is_of_workers { table.of_workers() } else { table })
    }

    pub(super) fn session(&self) -> Session {
        self.session_at(usize::from(self.is_of_workers))
    }

    pub(super) fn claiming_session(&self) -> Session {
        self.session_at(2)
    }

    fn session_at(&self, index: usize) -> Session {
        let session = &mut locked(&self.sessions)[index];
        session.take_if(|session| session.has_ended());
        session.get_or_insert_with(|| Session::start(self.connector.clone())).clone()
    }

    /// One at a time: each lock opens its store, and a thousand openings in line would hold up the renewals behind them.
    /// An opening that has begun since this call serves it too.
    async fn open_creating(&self, creates: bool) -> Result<(), StoreError> {
        let (asked, key) = (Instant::now(), (self.lease_table()?, self.foreign_schema.clone(), creates));
        let mut latest = self.opening.lock().await;
        if let Some(latest) = latest.as_ref().filter(|latest| latest.key == key && latest.began > asked) {
            return latest.result.clone();
        }
        let (began, result) = (Instant::now(), self.prepare(creates).await);
        latest.insert(Opening { key, began, result }).result.clone()
    }

    async fn prepare(&self, creates: bool) -> Result<(), StoreError> {
        let (table, session, mut tries) = (self.lease_table()?, self.session(), 0);
        if let Some(schema) = &self.foreign_schema {
            table.found_elsewhere(schema, session.run(table.look_in(schema), true).await)?;
        }
        loop {
            let found = session.run(table.inspect(), true).await;
            let existed = found.is_ok();
            let Some(creation) = table.inspected(found, creates)? else { return Ok(()) };
            tries += 1;
            let Some(news) = table.created(session.run(creation, false).await, existed, tries)? else { continue };
            tracing::info!(target: "leasekit", "{news}");
            if let Some(warning) = table.published(session.run(table.list_publications(), false).await) {
                tracing::warn!(target: "leasekit", "{warning}");
            }
        }
    }

    fn enqueue(&self, job: Job) -> Result<(), StoreError> {
        let queue = &mut locked(&self.queues)[usize::from(self.is_of_workers)];
        // Either task ends with the runtime that it was started on.
        if queue.as_ref().is_none_or(|(sender, session)| sender.is_closed() || session.has_ended()) {
            let ((sender, jobs), session) = (mpsc::unbounded_channel(), self.session());
            tokio::spawn(serve(session.clone(), self.lease_table()?, jobs));
            *queue = Some((sender, session));
        }
        _ = queue.as_ref().map(|(sender, _)| sender.send(job));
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

    fn scheduler_rows(&self, name: &str) -> Option<Arc<dyn Store>> {
        let mut rows = PostgresStore { queues: Arc::default(), ..self.clone() };
        rows.names.scheduler = Some(name.into());
        Some(Arc::new(rows))
    }

    async fn schedulers(&self) -> Result<Vec<String>, StoreError> {
        let table = self.lease_table()?;
        // A table whose name is too long for schedulers has none.
        let Ok(listing) = table.list_schedulers() else { return Ok(Vec::new()) };
        table.schedulers(self.session().run(listing, true).await)
    }

    async fn list(&self, listing: Listing) -> Result<Listed, StoreError> {
        let table = self.lease_table()?;
        table.listed(self.session().run(table.list(&listing), true).await)
    }

    fn as_postgres(&self) -> Option<&dyn BulkCalls> {
        Some(self)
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
        let scope = table.only_scope(self.session().run(listing, false).await)?;
        Ok(Some(Arc::new(self.clone().scope(scope))))
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("PostgresStore").field("names", &self.names).finish_non_exhaustive()
    }
}
