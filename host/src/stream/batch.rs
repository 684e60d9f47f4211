//! What a handler is given.

use std::{sync::Arc, time::Duration};

use leasekit_core::{
    hold::Prepared,
    lease::Position,
    stream::{Delivery, LastBatch, Record, check_delivered},
};
use tokio_util::sync::CancellationToken;

use crate::{base::error::CheckpointError, hold::Hold};

/// Records of one shard, in order.
#[derive(Clone, Debug)]
pub struct Batch {
    pub(crate) delivery: Arc<Delivery>,
    pub(crate) hold: Hold,
    /// Under a handler for single records, the index of the current one.
    current: Option<usize>,
}

impl Batch {
    pub(crate) fn new(delivery: Delivery, hold: Hold) -> Batch {
        Batch { delivery: Arc::new(delivery), hold, current: None }
    }

    /// The batch as the handler of one of its records sees it.
    pub(super) fn at_record(&self, index: usize) -> Batch {
        Batch { current: Some(index), ..self.clone() }
    }

    /// The position of the last record that the handler has been given.
    pub(crate) fn position(&self) -> Option<String> {
        match self.current {
            Some(index) => Some(self.records()[index].position().to_string()),
            None => self.delivery.position.clone(),
        }
    }

    /// The records. Only a [last batch](Batch::last), and one for an idle shard, has none.
    pub fn records(&self) -> &[Record] {
        &self.delivery.records
    }

    /// For the Python package. To finish the lease through it would skip records.
    #[doc(hidden)]
    pub fn hold(&self) -> &Hold {
        &self.hold
    }

    /// The stream, as it was given.
    pub fn stream(&self) -> &str {
        &self.delivery.stream
    }

    /// The shard's id.
    pub fn shard(&self) -> &str {
        &self.delivery.shard
    }

    /// How much older the first record is than the shard's newest.
    pub fn lag(&self) -> Duration {
        Duration::from_millis(self.delivery.lag_ms)
    }

    /// 1, and one more with each retry by this holder that begins at the same record.
    pub fn attempt(&self) -> u32 {
        self.delivery.attempt
    }

    /// Why no batch follows, so that a handler with manual checkpoints can flush what it has buffered.
    pub fn last(&self) -> Option<LastBatch> {
        self.delivery.last
    }

    /// See [`Hold::token`].
    pub fn token(&self) -> u64 {
        self.hold.token()
    }

    /// See [`Hold::is_held`].
    pub fn is_held(&self) -> bool {
        self.hold.is_held()
    }

    /// Cancelled when the lease is about to move, or is lost. To stop in the middle of a batch, return an error.
    pub fn signal(&self) -> &CancellationToken {
        self.hold.signal()
    }

    /// A checkpoint that an earlier holder prepared and did not commit. Its cursor is a record's position.
    pub fn prepared(&self) -> Option<&Prepared> {
        self.hold.prepared()
    }

    /// Stores that every record so far is handled: this whole batch, or under `run_records` up to the current record.
    pub async fn checkpoint(&self) -> Result<(), CheckpointError> {
        match self.position() {
            Some(position) => self.hold.checkpoint(position).await,
            None => Ok(()),
        }
    }

    /// Stores that `record`, from this batch or an earlier one, is handled, with all before it.
    pub async fn checkpoint_at(&self, record: &Record) -> Result<(), CheckpointError> {
        self.hold.checkpoint(self.position_of(record)?.to_string()).await
    }

    /// The same by sequence number, as parsed from `SEQUENCE` or `SEQUENCE:SUB`. One that was not delivered is refused.
    pub async fn checkpoint_position(&self, position: &Position) -> Result<(), CheckpointError> {
        let position = position.to_string();
        check_delivered(&position, self.position().as_deref()).map_err(CheckpointError::Refused)?;
        self.hold.checkpoint(position).await
    }

    /// Stores the first phase of a checkpoint at `record`. The next holder finds it in [`prepared`](Batch::prepared).
    pub async fn prepare(&self, record: &Record, state: Option<Vec<u8>>) -> Result<(), CheckpointError> {
        self.hold.prepare(self.position_of(record)?.to_string(), state).await
    }

    pub(crate) fn position_of(&self, record: &Record) -> Result<Position, CheckpointError> {
        let (key, other) = (self.hold.key(), &*record.lease_key);
        if key != other {
            return Err(CheckpointError::Refused(format!("cannot checkpoint {key:?} at a record of {other:?}")));
        }
        Position::new(&record.sequence_number, record.sub_sequence_number.into())
            .map_err(|error| CheckpointError::Refused(error.to_string()))
    }
}
