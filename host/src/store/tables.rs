//! A store together with its table of worker rows.

use std::sync::Arc;

use leasekit_core::store::Request;

use super::{Store, StoreError, open_patiently};

#[derive(Clone)]
pub(crate) struct Tables {
    pub leases: Arc<dyn Store>,
    pub workers: Option<Arc<dyn Store>>,
}

impl Tables {
    /// It waits for a store that is only away.
    pub async fn open(&self) -> Result<(), StoreError> {
        for table in [&self.leases].into_iter().chain(&self.workers) {
            open_patiently(|| table.open(), None, false).await?;
        }
        Ok(())
    }

    /// The table that a request is for, and the request as that table takes it.
    pub fn route(&self, request: Request) -> (Arc<dyn Store>, Request) {
        match (request, &self.workers) {
            (Request::Workers(request), Some(workers)) => (workers.clone(), *request),
            (request, _) => (self.leases.clone(), request),
        }
    }
}

impl From<Arc<dyn Store>> for Tables {
    fn from(leases: Arc<dyn Store>) -> Tables {
        Tables { leases, workers: None }
    }
}
