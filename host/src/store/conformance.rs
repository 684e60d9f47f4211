//! Running the core's conformance suite on a store.

use std::sync::Arc;

use leasekit_core::conformance::Conformance;

use super::{Store, carry_out};
use crate::{BoxError, clock::random_seed};

/// Opens `store` and puts it through the checks that leasekit's own stores pass.
///
/// It writes about 1,100 rows under a random prefix, and deletes them if the store passes. Give it a table that no
/// worker is using.
///
/// # Errors
///
/// A [`StoreError`](super::StoreError) if the store does not open, or else a
/// [`Nonconformance`](super::Nonconformance) that names the first check that it fails.
pub async fn check_conformance(store: impl Store) -> Result<(), BoxError> {
    let store = Arc::new(store);
    store.open().await?;
    let mut suite = Conformance::new(random_seed());
    let mut replies = Vec::new();
    loop {
        let batch = suite.next(&replies)?;
        if batch.is_empty() {
            return Ok(());
        }
        // Tasks, so that on a threaded runtime the racing writes really race.
        let calls = batch.into_iter().map(|request| {
            let store = store.clone();
            tokio::spawn(async move { carry_out(&*store, request).await })
        });
        replies = futures_util::future::try_join_all(calls).await?;
    }
}
