//! The task that sends all waiting requests for one lease table together.

use futures_util::future::join_all;
use leasekit_core::{
    store::{Reply, Request},
    stores::postgres::{MOST_REQUESTS, Table},
};
use tokio::sync::{mpsc, oneshot};

use super::session::Session;

pub(super) type Job = (Request, oneshot::Sender<Reply>);

/// It ends when the last sender is dropped.
pub(super) async fn serve(session: Session, table: Table, mut queue: mpsc::UnboundedReceiver<Job>) {
    let mut jobs = Vec::new();
    while queue.recv_many(&mut jobs, MOST_REQUESTS).await > 0 {
        let (requests, mut callers): (Vec<_>, Vec<_>) = jobs.drain(..).filter(|(_, it)| !it.is_closed()).unzip();
        let outcome = tokio::select! {
            biased;
            _ = join_all(callers.iter_mut().map(oneshot::Sender::closed)) => continue,
            outcome = session.run(table.call(&requests), false) => outcome,
        };
        for (caller, reply) in callers.into_iter().zip(table.replies(&requests, outcome)) {
            _ = caller.send(reply);
        }
    }
}
