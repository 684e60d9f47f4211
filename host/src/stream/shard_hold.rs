//! What a handler for a whole shard is given.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use leasekit_core::{hold::Prepared, lease::Position, stream::Delivery};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Batch;
use crate::hold::Hold;

/// One worker's hold on one shard, and the shard's batches.
pub struct ShardHold {
    hold: Hold,
    stream: String,
    shard: String,
    deliveries: mpsc::UnboundedReceiver<Delivery>,
    has_batch: bool,
    /// Tells the worker that the last delivery is handled.
    acknowledge: Box<dyn Fn() + Send + Sync>,
    pub(crate) took_last: Arc<AtomicBool>,
}

impl ShardHold {
    pub(crate) fn new(
        hold: Hold,
        stream: String,
        shard: String,
        acknowledge: impl Fn() + Send + Sync + 'static,
    ) -> (ShardHold, mpsc::UnboundedSender<Delivery>) {
        let (sender, deliveries) = mpsc::unbounded_channel();
        (
            ShardHold {
                hold,
                stream,
                shard,
                deliveries,
                has_batch: false,
                acknowledge: Box::new(acknowledge),
                took_last: Arc::default(),
            },
            sender,
        )
    }

    /// Says that the batch before is handled, and waits for the next. It is safe to cancel.
    ///
    /// `None` follows a [last batch](Batch::last), which counts as handled once the handler has succeeded. Without one
    /// it means that the shard is lost.
    pub async fn next(&mut self) -> Option<Batch> {
        if self.took_last.load(Relaxed) {
            return None;
        }
        if std::mem::take(&mut self.has_batch) {
            (self.acknowledge)();
        }
        let delivery = tokio::select! {
            delivery = self.deliveries.recv() => delivery.filter(|_| self.hold.is_held())?,
            _ = self.hold.ended() => return None,
        };
        self.has_batch = true;
        self.took_last.store(delivery.last.is_some(), Relaxed);
        Some(Batch::new(delivery, self.hold.clone()))
    }

    /// The stream, as it was given.
    pub fn stream(&self) -> &str {
        &self.stream
    }

    /// The shard's id.
    pub fn shard(&self) -> &str {
        &self.shard
    }

    /// The checkpoint that this hold starts from: a record's position, or a start such as `TRIM_HORIZON`.
    pub fn position(&self) -> Position {
        self.hold.position().unwrap_or_else(Position::trim_horizon)
    }

    /// See [`Batch::prepared`].
    pub fn prepared(&self) -> Option<&Prepared> {
        self.hold.prepared()
    }

    /// See [`Hold::token`].
    pub fn token(&self) -> u64 {
        self.hold.token()
    }

    /// See [`Hold::is_held`].
    pub fn is_held(&self) -> bool {
        self.hold.is_held()
    }

    /// Cancelled when the lease is about to move, or is lost.
    pub fn signal(&self) -> &CancellationToken {
        self.hold.signal()
    }

    /// For the command and the Python package. To finish the lease through it would skip records.
    #[doc(hidden)]
    pub fn hold(&self) -> &Hold {
        &self.hold
    }
}

impl fmt::Debug for ShardHold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ShardHold").field("hold", &self.hold).field("stream", &self.stream).finish_non_exhaustive()
    }
}
