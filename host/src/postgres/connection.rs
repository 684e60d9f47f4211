//! One connection of the store's own.

use std::future::poll_fn;

use leasekit_core::stores::postgres::{Fault, Statement};
use tokio::sync::broadcast;
use tokio_postgres::{
    AsyncMessage, Client, Config, Error, SimpleQueryMessage, Socket,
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
    /// It has no time limit. The payloads of its `notifications` are passed on.
    pub async fn open<T>(config: Config, tls: T, notifications: broadcast::Sender<String>) -> Result<Connection, Fault>
    where
        T: MakeTlsConnect<Socket, Stream: Send, TlsConnect: Send + TlsConnect<Socket, Future: Send>>,
        T: Send + 'static,
    {
        let (client, mut connection) = config.connect(tls).await.map_err(|error| fault(&error))?;
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(message) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notification(notification) = message? {
                    _ = notifications.send(notification.payload().into());
                }
            }
            Ok(())
        }));
        Ok(Connection { tag: random_seed(), client, _task: task })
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
}
