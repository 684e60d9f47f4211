//! Waiting for a store that is away when it is opened.

use std::time::Duration;

use leasekit_core::store::LEAST_OPENING_MS;
use tokio::time::{Instant, sleep, timeout};

use super::StoreError;
use crate::base::clock::millis;

/// Calls `open` until it works or `wait` has passed. A wait of zero tries once. `cuts_short` says whether a try that
/// is under way ends with the wait.
pub(crate) async fn open_patiently<F: Future<Output = Result<(), StoreError>>>(
    open: impl Fn() -> F,
    wait: Option<Duration>,
    cuts_short: bool,
) -> Result<(), StoreError> {
    let (started, mut failures) = (Instant::now(), 0);
    let left = || wait.map(|wait| wait.saturating_sub(started.elapsed()));
    loop {
        let outcome = match left().filter(|_| cuts_short && wait != Some(Duration::ZERO)) {
            Some(left) => timeout(left.max(Duration::from_millis(LEAST_OPENING_MS)), open()).await,
            None => Ok(open().await),
        };
        let Err(error) = outcome.unwrap_or_else(|_| Err(StoreError::late())) else { return Ok(()) };
        failures += 1;
        let Some(next) = error.reopening(failures, left().map(millis)) else { return Err(error) };
        if let Some(warning) = next.warning {
            tracing::warn!(target: "leasekit", "{warning}");
        }
        sleep(Duration::from_millis(next.pause_ms)).await;
    }
}
