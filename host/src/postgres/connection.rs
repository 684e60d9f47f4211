//! One connection of the store's own.

use std::time::Duration;

use futures_util::future::BoxFuture;
use leasekit_core::postgres::{Fault, LIMITS, Statement};
use tokio_postgres::{
    Client, Config, Error, SimpleQueryMessage, Socket,
    tls::{MakeTlsConnect, TlsConnect},
    types::Type,
};
use tokio_util::task::AbortOnDropHandle;

use crate::base::{clock::random_seed, error::describe_chain};

/// Dropping it closes the connection, whatever that is waiting for.
pub(super) struct Connection {
    /// Marks its statements, so that another connection can cancel them.
    pub tag: u64,
    client: Client,
    cancel: Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>,
    _task: AbortOnDropHandle<Result<(), Error>>,
}

pub(super) fn fault(error: &Error) -> Fault {
    match error.as_db_error() {
        Some(error) => Fault { code: error.code().code().into(), message: error.message().into() },
        None => own_fault(describe_chain(error)),
    }
}

/// A fault that is not the server's.
pub(super) fn own_fault(message: impl Into<String>) -> Fault {
    Fault { code: String::new(), message: message.into() }
}

impl Connection {
    /// It has no time limit.
    pub async fn open<T>(config: Config, tls: T) -> Result<Connection, Fault>
    where
        T: MakeTlsConnect<Socket, Stream: Send, TlsConnect: Send + TlsConnect<Socket, Future: Send>>,
        T: Clone + Send + Sync + 'static,
    {
        let (client, connection) = config.connect(tls.clone()).await.map_err(|error| fault(&error))?;
        let token = client.cancel_token();
        let cancel = move || -> BoxFuture<'static, ()> {
            let (token, tls) = (token.clone(), tls.clone());
            Box::pin(async move {
                _ = tokio::time::timeout(Duration::from_millis(LIMITS.parting_ms), token.cancel_query(tls)).await;
            })
        };
        let task = AbortOnDropHandle::new(tokio::spawn(connection));
        Ok(Connection { tag: random_seed(), client, cancel: Box::new(cancel), _task: task })
    }

    pub fn is_open(&self) -> bool {
        !self.client.is_closed()
    }

    /// It has no time limit.
    pub async fn run(&self, statement: &Statement) -> Result<String, Fault> {
        self.query(statement.tagged(self.tag)).await.map(Option::unwrap_or_default).map_err(|error| fault(&error))
    }

    async fn query(&self, Statement { text, parameter }: Statement) -> Result<Option<String>, Error> {
        let Some(parameter) = parameter else {
            return Ok(self.client.simple_query(&text).await?.iter().rev().find_map(|message| match message {
                SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
                _ => None,
            }));
        };
        let rows = self.client.query_typed(&text, &[(&parameter, Type::TEXT)]).await?;
        rows.last().map(|row| row.try_get(0)).transpose()
    }

    /// Asks the server to cancel the statement that runs.
    pub fn cancel(&self) -> BoxFuture<'static, ()> {
        (self.cancel)()
    }
}
