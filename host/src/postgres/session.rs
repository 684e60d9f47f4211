//! A task that runs statements one at a time on one connection. `core/src/stores/postgres/connection.rs` has the rules.

use std::time::Duration;

use leasekit_core::stores::postgres::{Fault, LIMITS, Statement};
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};
use tokio_util::{
    sync::CancellationToken,
    task::{AbortOnDropHandle, TaskTracker},
};

use super::{
    connection::{Connection, own_fault},
    connector::Connector,
};

type Outcome = Result<String, Fault>;

struct Job {
    statement: Statement,
    is_read: bool,
    caller: oneshot::Sender<Outcome>,
}

/// The task ends when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Session {
    jobs: mpsc::UnboundedSender<Job>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

impl Session {
    pub fn start(connector: Connector) -> Session {
        let ((jobs, queue), closing, tasks) = (mpsc::unbounded_channel(), CancellationToken::new(), TaskTracker::new());
        let (connection, connecting, abandoned) = (None, None, None);
        let state = State { connector, connection, connecting, abandoned, closing: closing.clone() };
        tasks.spawn(state.serve(queue));
        tasks.close();
        Session { jobs, closing, tasks }
    }

    /// The task also ends with the runtime that it was started on.
    pub fn has_ended(&self) -> bool {
        self.closing.is_cancelled() || self.jobs.is_closed()
    }

    /// Dropping the future gives the statement up. One that `is_read` is repeated if the connection turns out stale.
    pub async fn run(&self, statement: Statement, is_read: bool) -> Outcome {
        let (caller, outcome) = oneshot::channel();
        _ = self.jobs.send(Job { statement, is_read, caller });
        outcome.await.unwrap_or_else(|_| Err(own_fault("the store or its runtime was closed")))
    }

    /// Gives up what runs, and waits until the server has been told.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.wait().await;
    }
}

struct State {
    connector: Connector,
    connection: Option<Connection>,
    /// It outlasts a call that has waited in vain, or a server that is slow to connect would serve none.
    connecting: Option<AbortOnDropHandle<Result<Connection, Fault>>>,
    /// The tag of a closed connection whose statement may still run.
    abandoned: Option<u64>,
    closing: CancellationToken,
}

fn late() -> Fault {
    own_fault("no answer in time")
}

/// Whether the server has ended the statement.
fn is_answer(outcome: &Outcome) -> bool {
    outcome.as_ref().err().is_none_or(Fault::is_from_server)
}

async fn given_up(caller: &mut oneshot::Sender<Outcome>, closing: &CancellationToken) {
    closing.run_until_cancelled(caller.closed()).await;
}

impl State {
    async fn serve(mut self, mut queue: mpsc::UnboundedReceiver<Job>) {
        while let Some(Some(mut job)) = self.closing.run_until_cancelled(queue.recv()).await {
            if !job.caller.is_closed() {
                let outcome = self.run(&mut job).await;
                _ = job.caller.send(outcome);
            }
        }
        if self.abandoned.is_some() {
            _ = timeout(Duration::from_millis(LIMITS.parting_ms), self.connect()).await;
        }
    }

    async fn run(&mut self, job: &mut Job) -> Outcome {
        // An attempt that has failed while nobody waited says nothing about now.
        if self.connecting.as_ref().is_some_and(AbortOnDropHandle::is_finished) {
            self.connection = self.connect().await.ok();
        }
        if let Some(kept) = self.connection.take().filter(Connection::is_open) {
            let outcome = self.exchange(kept, job, if job.is_read { LIMITS.hasty_ms } else { LIMITS.answer_ms }).await;
            if !job.is_read || outcome.is_ok() {
                return outcome;
            }
        }
        let closing = self.closing.clone();
        let connection = tokio::select! {
            biased;
            () = given_up(&mut job.caller, &closing) => return Err(late()),
            connection = self.connect() => connection?,
        };
        self.exchange(connection, job, LIMITS.answer_ms).await
    }

    fn start_connecting(&mut self) -> &mut AbortOnDropHandle<Result<Connection, Fault>> {
        let start = || AbortOnDropHandle::new(tokio::spawn(self.connector.clone().connect(self.abandoned)));
        self.connecting.get_or_insert_with(start)
    }

    async fn connect(&mut self) -> Result<Connection, Fault> {
        let outcome = self.start_connecting().await;
        self.connecting = None;
        let connection = outcome.map_err(|error| own_fault(error.to_string()))??;
        self.abandoned = None;
        Ok(connection)
    }

    async fn exchange(&mut self, connection: Connection, job: &mut Job, limit_ms: u64) -> Outcome {
        let unwanted = async {
            given_up(&mut job.caller, &self.closing).await;
            sleep(Duration::from_millis(LIMITS.grace_ms)).await;
        };
        let outcome = tokio::select! {
            biased;
            outcome = connection.run(&job.statement) => outcome,
            () = unwanted => Err(late()),
            () = sleep(Duration::from_millis(limit_ms)) => Err(late()),
        };
        let tag = connection.tag;
        // After any failure it may be dead, or lead to a server that is no longer the primary.
        self.connection = outcome.is_ok().then_some(connection);
        if !is_answer(&outcome) {
            self.abandoned = Some(tag);
            self.start_connecting();
        }
        outcome
    }
}
