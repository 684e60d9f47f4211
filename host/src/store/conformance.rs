//! Running the core's conformance suite on a store.

use std::sync::Arc;

use leasekit_core::stores::conformance::Conformance;

use super::{Store, rounds};
use crate::base::{clock::random_seed, error::BoxError};

/// Opens `store` and puts it through the checks that leasekit's own stores pass.
///
/// It writes about 1,100 rows under a random prefix, and deletes them if the store passes. Give it a table that no
/// worker is using. If the store has rows for schedulers, it also checks those of one named `conformance`.
///
/// # Errors
///
/// A [`StoreError`](super::StoreError) if the store does not open, or else a
/// [`Nonconformance`](super::Nonconformance) that names the first check that it fails.
pub async fn check_conformance(store: impl Store) -> Result<(), BoxError> {
    let store = Arc::new(store);
    store.open().await?;
    rounds::run(Conformance::new(random_seed()), store.clone()).await?;
    let Some(rows) = store.scheduler_rows("conformance") else { return Ok(()) };
    rows.open().await?;
    Ok(rounds::run(Conformance::of_index(random_seed()), rows).await?)
}
