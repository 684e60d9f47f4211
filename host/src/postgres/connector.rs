//! Getting a connection from servers that may be slow or silent. `core/src/stores/postgres/connection.rs` has the rules.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use leasekit_core::stores::postgres::{Fault, LIMITS, Statement, what_held_up};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::{Config, config::LoadBalanceHosts};

use super::{
    connection::{Connection, own_fault},
    servers::each_server,
};
use crate::base::{
    clock::random_seed,
    error::{BoxError, describe_chain},
    panics::locked,
};

/// How long a server has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

type Open = Arc<dyn Fn(Config) -> BoxFuture<'static, Result<Connection, Fault>> + Send + Sync>;
pub(super) type Password = Arc<dyn Fn(Config) -> BoxFuture<'static, Result<String, BoxError>> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Connector {
    open: Open,
    pub password: Option<Password>,
    servers: Arc<[Config]>,
    /// The server that last worked.
    first: Arc<AtomicUsize>,
    warned_at: Arc<Mutex<Option<Instant>>>,
}

impl Connector {
    pub fn new(config: &Config, open: Open) -> Connector {
        let is_random = config.get_load_balance_hosts() == LoadBalanceHosts::Random;
        let first = AtomicUsize::new(if is_random { usize::from(random_seed() as u16) } else { 0 });
        Connector {
            open,
            password: None,
            servers: each_server(config).into(),
            first: first.into(),
            warned_at: Arc::default(),
        }
    }

    /// The first of a patient attempt and a row of hasty ones. It has cancelled what ran under the tag `abandoned`.
    pub async fn connect(self, abandoned: Option<u64>) -> Result<Connection, Fault> {
        let haste = Duration::from_millis(LIMITS.hasty_ms);
        let hasty = async {
            sleep(haste).await;
            loop {
                if let Ok(outcome) = timeout(haste, self.attempt(abandoned)).await {
                    return outcome;
                }
            }
        };
        tokio::select! {
            outcome = self.attempt(abandoned) => outcome,
            outcome = hasty => outcome,
            () = sleep(Duration::from_millis(LIMITS.connect_ms)) => Err(own_fault("no answer to a new connection in time")),
        }
    }

    async fn attempt(&self, abandoned: Option<u64>) -> Result<Connection, Fault> {
        let connection = self.any_server().await?;
        let Some(tag) = abandoned else { return Ok(connection) };
        match connection.run(&Statement::cancel(tag)).await {
            Err(fault) if !fault.is_from_server() => Err(fault),
            // A server that refuses this cannot be helped, and is used all the same.
            outcome => {
                outcome.ok().as_deref().and_then(what_held_up).into_iter().for_each(|cause| self.warn(cause));
                Ok(connection)
            }
        }
    }

    fn warn(&self, message: &str) {
        let mut warned_at = locked(&self.warned_at);
        if warned_at.is_none_or(|at| at.elapsed() >= Duration::from_millis(LIMITS.warning_ms)) {
            *warned_at = Some(Instant::now());
            tracing::warn!(target: "leasekit", "{message}");
        }
    }

    async fn any_server(&self) -> Result<Connection, Fault> {
        let (first, count) = (self.first.load(Relaxed), self.servers.len());
        let mut untried = (first..first + count).map(|index| index % count);
        let (mut tries, mut worst) = (FuturesUnordered::new(), None::<Fault>);
        loop {
            tries.extend(untried.next().map(|index| self.server(index)));
            match timeout(HEAD_START, tries.next()).await {
                Ok(Some(Ok(connection))) => return Ok(connection),
                Ok(Some(Err(fault))) if fault.is_final() => return Err(fault),
                // That some other server is down says the least.
                Ok(Some(Err(fault))) => worst = worst.filter(|it| !it.message.contains("os error")).or(Some(fault)),
                Ok(None) => return Err(worst.expect("there is a server, and it has failed")),
                Err(_) => {}
            }
        }
    }

    async fn server(&self, index: usize) -> Result<Connection, Fault> {
        let mut config = self.servers[index].clone();
        if let Some(password) = &self.password {
            let failed = |error: BoxError| own_fault(format!("no password: {}", describe_chain(&*error)));
            let password = password(config.clone()).await.map_err(failed)?;
            if !password.is_empty() {
                config.password(password);
            }
        }
        let connection = (self.open)(config).await?;
        self.first.store(index, Relaxed);
        Ok(connection)
    }
}
