//! One connection for one lease table, and the task that sends all waiting requests over it together.

use std::{sync::Arc, time::Duration};

use futures_util::future::{BoxFuture, join_all};
use leasekit_core::{
    postgres::{Fault, MOST_REQUESTS, Statement, TIMEOUT_MS, Table},
    store::{Reply, Request},
};
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::{Client, Error, SimpleQueryMessage, types::Type};
use tokio_util::task::AbortOnDropHandle;

use crate::{base::error::describe_chain, store::StoreError};

/// Connects. Dropping the second part closes the connection, whatever it is waiting for.
pub(super) type Connect = Arc<dyn Fn() -> BoxFuture<'static, Result<Connected, Error>> + Send + Sync>;
type Connected = (Client, AbortOnDropHandle<Result<(), Error>>);

pub(super) type Job = (Request, oneshot::Sender<Reply>);

pub(super) struct Connection {
    connect: Connect,
    /// It is out while a statement runs, so one that fails or is given up takes its connection along.
    idle: Option<Connected>,
}

pub(super) fn fault(error: &Error) -> Fault {
    match error.as_db_error() {
        Some(error) => Fault { code: error.code().code().into(), message: error.message().into() },
        None => Fault { code: String::new(), message: describe_chain(error) },
    }
}

impl Connection {
    pub fn new(connect: Connect) -> Connection {
        Connection { connect, idle: None }
    }

    pub async fn run(&mut self, statement: Statement) -> Result<String, Fault> {
        match tokio::time::timeout(Duration::from_millis(TIMEOUT_MS), self.try_run(statement)).await {
            Ok(outcome) => outcome.map_err(|error| fault(&error)),
            Err(_) => Err(Fault { code: String::new(), message: "no answer in time".into() }),
        }
    }

    async fn try_run(&mut self, Statement { text, parameter }: Statement) -> Result<String, Error> {
        let connected = match self.idle.take().filter(|(client, _)| !client.is_closed()) {
            Some(connected) => connected,
            None => (self.connect)().await?,
        };
        let answer = match parameter {
            Some(parameter) => {
                let rows = connected.0.query_typed(&text, &[(&parameter, Type::TEXT)]).await?;
                rows.last().map(|row| row.try_get(0)).transpose()?
            }
            None => connected.0.simple_query(&text).await?.iter().rev().find_map(|message| match message {
                SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
                _ => None,
            }),
        };
        self.idle = Some(connected);
        Ok(answer.unwrap_or_default())
    }

    pub async fn open(&mut self, table: &Table, creates: bool) -> Result<(), StoreError> {
        let mut tries = 0;
        while let Some(creation) = table.inspected(self.run(table.inspect()).await, creates)? {
            tries += 1;
            if let Some(news) = table.created(self.run(creation).await, tries)? {
                tracing::info!(target: "leasekit", "{news}");
            }
        }
        Ok(())
    }

    /// It ends when the last sender is dropped.
    pub async fn serve(mut self, table: Table, mut queue: mpsc::UnboundedReceiver<Job>) {
        let mut jobs = Vec::new();
        while queue.recv_many(&mut jobs, MOST_REQUESTS).await > 0 {
            let (requests, mut callers): (Vec<_>, Vec<_>) = jobs.drain(..).filter(|(_, it)| !it.is_closed()).unzip();
            let outcome = tokio::select! {
                biased;
                _ = join_all(callers.iter_mut().map(oneshot::Sender::closed)) => continue,
                outcome = self.run(table.call(&requests)) => outcome,
            };
            for (caller, reply) in callers.into_iter().zip(table.replies(&requests, outcome)) {
                _ = caller.send(reply);
            }
        }
    }
}
