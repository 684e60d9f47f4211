//! A batch, one record at a time.

use std::{fmt, panic::AssertUnwindSafe};

use futures_util::{FutureExt, future::BoxFuture};
use leasekit_core::{
    base::InvalidSetting,
    stream::{Record, RecordFailure, check_record_attempts},
};

use super::Batch;
use crate::base::{error::BoxError, pace::Pauses, panics::describe_panic};

type Callback = Box<dyn Fn(Record, BoxError) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

/// What `run_records` does with a record that keeps failing.
pub struct GiveUp(Option<(u32, Callback)>);

impl GiveUp {
    /// The record is tried for ever, and holds up its shard.
    pub fn never() -> GiveUp {
        GiveUp(None)
    }

    /// After so many `attempts` by one holder, `callback` gets the record and its last error. The record is passed
    /// only once the callback succeeds.
    pub fn after<F>(attempts: u32, callback: impl Fn(Record, BoxError) -> F + Send + Sync + 'static) -> GiveUp
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        GiveUp(Some((attempts, Box::new(move |record, error| callback(record, error).boxed()))))
    }

    fn attempts(&self) -> Option<u64> {
        self.0.as_ref().map(|(attempts, _)| u64::from(*attempts))
    }

    pub(crate) fn check(&self) -> Result<(), InvalidSetting> {
        self.attempts().map_or(Ok(()), check_record_attempts)
    }
}

impl fmt::Debug for GiveUp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("GiveUp").field("attempts", &self.attempts()).finish()
    }
}

pub(crate) async fn each_record<F: Future<Output = Result<(), BoxError>>>(
    batch: &Batch,
    handler: &impl Fn(Record, Batch) -> F,
    give_up: &GiveUp,
) -> Result<(), BoxError> {
    let is_stopping = || batch.signal().is_cancelled() || !batch.is_held();
    let mut pauses = Pauses::new();
    for (index, record) in batch.records().iter().enumerate() {
        pauses.take_if_due().await;
        let result = if is_stopping() {
            Err("the rest of the batch is left to the next holder".into())
        } else {
            caught(async { handler(record.clone(), batch.at_record(index)).await }).await
        };
        let Err(error) = result else { continue };
        batch.hold.retract(record.position());
        let failure = RecordFailure::new(index, batch.attempt(), give_up.attempts(), is_stopping());
        let result = match give_up.0.as_ref().filter(|_| failure.gives_up) {
            Some((_, callback)) => caught(async { callback(record.clone(), error).await }).await,
            None => Err(error),
        };
        // A hold that is over has an event of its own, and must not hide the record's error.
        if let (Err(_), Some(before)) = (&result, failure.checkpoint_at) {
            _ = batch.checkpoint_at(&batch.records()[before]).await;
        }
        result?;
    }
    if batch.last().is_some() {
        batch.checkpoint().await?;
    }
    Ok(())
}

async fn caught(work: impl Future<Output = Result<(), BoxError>>) -> Result<(), BoxError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| Err(describe_panic(panic).into()))
}
