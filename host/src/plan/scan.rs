//! Reading all that a plan needs.

use futures_util::TryFutureExt;
use leasekit_core::plan::{Page, next_page};

use crate::store::{Store, StoreError, StoreErrorKind, require_scope};

/// Opens a store, and reads its rows and those of its workers, for [`plan`](super::plan). Read the clock afterwards.
pub async fn scan(store: impl Store) -> Result<Vec<Page>, StoreError> {
    require_scope(&store)?;
    store.open().await?;
    let mut pages = read(&store).await?;
    if let Some(workers) = store.worker_rows() {
        // A fleet without heartbeats has no such table, and may have no right to one.
        match workers.open_existing().and_then(|()| read(&*workers)).await {
            Ok(more) => pages.extend(more),
            Err(error) if matches!(error.kind, StoreErrorKind::MissingTable | StoreErrorKind::Denied) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(pages)
}

async fn read(store: &dyn Store) -> Result<Vec<Page>, StoreError> {
    let (mut pages, mut after) = (Vec::new(), None);
    loop {
        let page = store.scan(after.as_deref()).await?;
        after = next_page(&page)?;
        pages.push(page);
        if after.is_none() {
            return Ok(pages);
        }
    }
}
