//! A batch, one record at a time.

use std::{fmt, panic::AssertUnwindSafe};

use futures_util::{FutureExt, future::BoxFuture};
use leasekit_core::stream::Record;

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
}

impl fmt::Debug for GiveUp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("GiveUp").field("attempts", &self.0.as_ref().map(|(attempts, _)| attempts)).finish()
    }
}

/// Fails with a checkpoint just before the record that it stopped at, so that the retry counts for that record alone.
pub(crate) async fn each_record<F: Future<Output = Result<(), BoxError>>>(
    batch: &Batch,
    handler: &impl Fn(Record, Batch) -> F,
    give_up: &GiveUp,
) -> Result<(), BoxError> {
    let is_stopping = || batch.signal().is_cancelled() || !batch.is_held();
    let mut pauses = Pauses::new();
    for (index, record) in batch.records().iter().enumerate() {
        pauses.take_if_due().await;
        let attempt = if index == 0 { batch.attempt() } else { 1 };
        let mut result = if is_stopping() {
            Err("the rest of the batch is left to the next holder".into())
        } else {
            caught(async { handler(record.clone(), batch.at_record(index)).await }).await
        };
        if result.is_err() {
            batch.hold.retract(record.position());
        }
        // A handler that was interrupted says nothing about its record.
        if let Some((_, callback)) = give_up.0.as_ref().filter(|(most, _)| attempt >= *most && !is_stopping())
            && let Err(error) = result
        {
            result = caught(async { callback(record.clone(), error).await }).await;
        }
        // A hold that is over has an event of its own, and must not hide the record's error.
        if result.is_err() && index > 0 {
            _ = batch.checkpoint_at(&batch.records()[index - 1]).await;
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
